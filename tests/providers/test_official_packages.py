"""The vendors' own packages accept the simulator, and send what our clients send."""

import json
import os
from contextlib import asynccontextmanager

import anthropic
import openai
import pytest
from aiohttp import web
from google import genai
from openai.lib.streaming.chat import ChatCompletionStreamState

from providers.endpoint import Decoding
from providers.messages import Message, Request
from providers.simulator.behaviour import Behaviour
from providers.simulator.generation import embedding
from providers.simulator.server import make_app
from tests.providers.servers import ADD, ANSWER, CALLS, SCHEMA, THOUGHT, client, running, tutor, with_results

KEY = "sk-simulated"
SYSTEM, PROMPT = "Be brief.", "Add."
MESSAGES = (Message("system", SYSTEM), Message("user", PROMPT))
REQUESTS = {
    "text": Request(MESSAGES),
    "tools": Request(MESSAGES, (ADD,)),
    "schema": Request(MESSAGES, schema=SCHEMA),
}
TEXTS = {"text": ANSWER, "tools": "call_a=0 call_b=1", "schema": '{"sum": 7}'}
DECODING = Decoding(500, temperature=0.5, top_p=0.9, seed=3, stop=("END",))

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
streamed_or_not = pytest.mark.parametrize("stream", [False, True])
each_feature = pytest.mark.parametrize("feature", REQUESTS)


@pytest.fixture(autouse=True)
def no_vendor_variables(monkeypatch):
    """The packages would otherwise pick up the developer's own keys and addresses."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")):
            monkeypatch.delenv(name)


@asynccontextmanager
async def recording_simulator():
    sent = []

    @web.middleware
    async def record(request, handler):
        sent.append({"path": request.path_qs, "type": request.content_type, "body": await request.json()})
        return await handler(request)

    app = make_app(tutor, Behaviour(api_key=KEY, chunk_tokens=2))
    app.middlewares.append(record)
    async with running(app) as url:
        yield url, sent


async def ours(provider, request, stream, version="v1"):
    """What our client sends for the same conversation."""
    async with recording_simulator() as (url, sent), client(provider, api_key=KEY, stream=stream) as model:
        reply = await model.send(f"{url}/{version}", request, DECODING, 20)
        if reply.tool_calls:
            await model.send(f"{url}/{version}", with_results(request, reply), DECODING, 20)
    return sent


def without(value, unwanted):
    """Drops, at any depth, the fields for which `unwanted(name, value)` holds."""
    if isinstance(value, dict):
        return {name: without(each, unwanted) for name, each in value.items() if not unwanted(name, each)}
    return [without(each, unwanted) for each in value] if isinstance(value, list) else value


def openai_options(stream):
    options = {
        "model": "sim-a",
        "max_tokens": 500,
        "temperature": 0.5,
        "top_p": 0.9,
        "seed": 3,
        "stop": ["END"],
    }
    return options | ({"stream": True, "stream_options": {"include_usage": True}} if stream else {})


@streamed_or_not
@each_feature
async def test_openai_chat(feature, stream):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": PROMPT}]
    function = {"name": ADD.name, "description": ADD.description, "parameters": ADD.parameters}
    schema = {"name": "reply", "strict": True, "schema": SCHEMA}
    options = {
        "text": {},
        "tools": {"tools": [{"type": "function", "function": function}]},
        "schema": {"response_format": {"type": "json_schema", "json_schema": schema}},
    }[feature]

    async def ask():
        result = await sdk.chat.completions.create(messages=messages, **options, **openai_options(stream))
        if stream:
            state = ChatCompletionStreamState()
            async for chunk in result:
                state.handle_chunk(chunk)
            result = state.current_completion_snapshot
        assert result.usage.completion_tokens > 0
        return result.choices[0].message

    async with recording_simulator() as (url, sent), strict_openai(url) as sdk:
        message = await ask()
        if message.tool_calls:
            assert [call.function.arguments for call in message.tool_calls] == [
                call.arguments for call in CALLS
            ]
            messages.append(without(message.to_dict(), lambda name, value: value is None or name == "index"))
            for at, call in enumerate(message.tool_calls):
                messages.append({"role": "tool", "tool_call_id": call.id, "content": str(at)})
            message = await ask()
    assert message.content == TEXTS[feature]
    assert await ours("openai", REQUESTS[feature], stream) == sent


@streamed_or_not
@each_feature
async def test_openai_responses(feature, stream):
    items = [{"role": "user", "content": PROMPT}]
    tool = {
        "type": "function",
        "name": ADD.name,
        "description": ADD.description,
        "parameters": ADD.parameters,
    }
    options = {
        "text": {},
        "tools": {"tools": [tool | {"strict": False}]},
        "schema": {
            "text": {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": SCHEMA}}
        },
    }[feature]
    options |= {"model": "sim-a", "max_output_tokens": 500, "temperature": 0.5, "top_p": 0.9}
    options |= {"instructions": SYSTEM, "store": False}

    async def ask():
        if not stream:
            return await sdk.responses.create(input=items, **options)
        async with sdk.responses.stream(input=items, **options) as events:
            seen = [event async for event in events]
            response = await events.get_final_response()
        numbers = [event.sequence_number for event in seen]
        assert numbers == sorted(set(numbers))
        deltas = [event for event in seen if event.type == "response.output_text.delta"]
        assert deltas[-1].snapshot == response.output_text
        return response

    async with recording_simulator() as (url, sent), strict_openai(url) as sdk:
        response = await ask()
        if calls := [item for item in response.output if item.type == "function_call"]:
            assert [call.arguments for call in calls] == [call.arguments for call in CALLS]
            assert response.output[0].summary[0].text == THOUGHT
            items += without([item.to_dict() for item in response.output], lambda _, value: value is None)
            for at, call in enumerate(calls):
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": str(at)})
            response = await ask()
    assert (response.output_text, response.status) == (TEXTS[feature], "completed")
    assert await ours("openai_responses", REQUESTS[feature], stream) == sent


def strict_openai(url, validate=True):
    return openai.AsyncOpenAI(
        base_url=f"{url}/v1", api_key=KEY, max_retries=0, _strict_response_validation=validate
    )


@streamed_or_not
async def test_openai_completions(stream):
    # The package's own type wrongly wants a finish reason in every chunk.
    async with recording_simulator() as (url, sent), strict_openai(url, validate=not stream) as sdk:
        result = await sdk.completions.create(prompt=PROMPT, **openai_options(stream))
        chunks = [chunk async for chunk in result] if stream else [result]
    assert "".join(choice.text for chunk in chunks for choice in chunk.choices).endswith(ANSWER)
    assert await ours("openai_completions", Request.of(PROMPT), stream) == sent


async def test_openai_embeddings_and_errors():
    async with recording_simulator() as (url, _), strict_openai(url) as sdk:
        result = await sdk.embeddings.create(model="sim-a", input=["red fox"])
        with pytest.raises(openai.NotFoundError) as caught:
            await sdk.embeddings.create(model="real", input="red fox")
    assert result.data[0].embedding == embedding("red fox")
    assert caught.value.code == "model_not_found"


@streamed_or_not
@each_feature
async def test_anthropic(feature, stream):
    messages = [{"role": "user", "content": PROMPT}]
    options = {
        "text": {},
        "tools": {
            "tools": [{"name": ADD.name, "description": ADD.description, "input_schema": ADD.parameters}]
        },
        "schema": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
    }[feature]
    options |= {"model": "sim-a", "max_tokens": 500, "system": SYSTEM, "stop_sequences": ["END"]}
    options["extra_body"] = {"temperature": 0.5, "top_p": 0.9}  # newer releases have no such arguments

    async def ask():
        if not stream:
            return await sdk.messages.create(messages=messages, **options)
        async with sdk.messages.stream(messages=messages, **options) as events:
            return await events.get_final_message()

    async with recording_simulator() as (url, sent):
        sdk = anthropic.AsyncAnthropic(
            base_url=url, api_key=KEY, max_retries=0, _strict_response_validation=True
        )
        async with sdk:
            message = await ask()
            if calls := [block for block in message.content if block.type == "tool_use"]:
                assert (message.content[0].thinking, calls[0].input) == (THOUGHT, {"a": 3, "b": 4})
                results = [
                    {"type": "tool_result", "tool_use_id": call.id, "content": str(at)}
                    for at, call in enumerate(calls)
                ]
                messages += [
                    {"role": "assistant", "content": message.content},
                    {"role": "user", "content": results},
                ]
                message = await ask()
    assert (message.content[-1].text, message.stop_reason) == (TEXTS[feature], "end_turn")
    sent = without(sent, lambda name, value: value is None)
    assert await ours("anthropic", REQUESTS[feature], stream) == sent


@streamed_or_not
@each_feature
async def test_gemini(feature, stream):
    contents = [genai.types.UserContent(PROMPT)]
    declaration = {"name": ADD.name, "description": ADD.description, "parameters_json_schema": ADD.parameters}
    config = {
        "text": {},
        "tools": {"tools": [{"function_declarations": [declaration]}]},
        "schema": {"response_mime_type": "application/json", "response_json_schema": SCHEMA},
    }[feature]
    config |= {
        "max_output_tokens": 500,
        "temperature": 0.5,
        "top_p": 0.9,
        "seed": 3,
        "stop_sequences": ["END"],
    }
    config["system_instruction"] = SYSTEM

    async def ask():
        if stream:
            events = await sdk.models.generate_content_stream(model="sim-a", contents=contents, config=config)
            responses = [response async for response in events]
        else:
            responses = [await sdk.models.generate_content(model="sim-a", contents=contents, config=config)]
        assert responses[-1].candidates[0].finish_reason == genai.types.FinishReason.STOP
        assert responses[-1].usage_metadata.candidates_token_count > 0
        return [part for response in responses for part in response.parts]

    async with recording_simulator() as (url, sent):
        options = {"base_url": url, "api_version": "v1beta"}
        async with genai.Client(vertexai=False, api_key=KEY, http_options=options).aio as sdk:
            parts = await ask()
            if calls := [part.function_call for part in parts if part.function_call]:
                results = [
                    {"function_response": {"id": call.id, "name": call.name, "response": {"output": str(at)}}}
                    for at, call in enumerate(calls)
                ]
                contents += [genai.types.ModelContent(parts), {"role": "user", "parts": results}]
                parts = await ask()
    assert "".join(part.text for part in parts if not part.thought) == TEXTS[feature]
    # The API takes a field in either spelling, and the package leaves this one in snake case.
    sent = json.loads(json.dumps(sent).replace("parameters_json_schema", "parametersJsonSchema"))
    assert await ours("gemini", REQUESTS[feature], stream, "v1beta") == sent
