"""The vendors' own packages can run a batch on the simulator, and send what our clients send."""

import json
from contextlib import asynccontextmanager

import anthropic
import pytest
from aiohttp import web
from google import genai

from providers.endpoint import Decoding
from providers.messages import Request
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from tests.providers.batch.batching import TOKEN, batch_api, run_batch
from tests.providers.servers import ANSWER, running, tutor
from tests.providers.test_official_packages import KEY, no_vendor_variables, strict_openai  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
PROMPTS = {f"{TOKEN}-0": "Add.", f"{TOKEN}-1": "Add again."}


@asynccontextmanager
async def recording_simulator():
    """Keeps each call but the listings, with an uploaded file as its lines."""
    sent = []

    @web.middleware
    async def record(request, handler):
        if request.content_type == "multipart/form-data":
            form = await request.post()
            body = [form["purpose"], *map(json.loads, form["file"].file)]
            form["file"].file.seek(0)
        else:
            body = await request.json() if request.method == "POST" else None
        call = (request.method, request.path, body)
        if call not in sent and not (request.method == "GET" and request.path.endswith("/batches")):
            sent.append(call)
        return await handler(request)

    app = make_app(tutor, Behaviour(api_key=KEY))
    app.middlewares.append(record)
    async with running(app) as url:
        yield url, sent


async def ours(provider):
    async with (
        recording_simulator() as (url, sent),
        batch_api(provider, url, api_key=KEY, stream=True) as api,
    ):
        replies = await run_batch(api, list(map(Request.of, PROMPTS.values())), Decoding(500))
    assert [reply.text for reply in replies] == [ANSWER] * 2
    return sent


@pytest.mark.parametrize("provider", ["openai", "openai_responses"])
async def test_openai(provider):
    def body(prompt):
        messages = [{"role": "user", "content": prompt}]
        if provider == "openai":
            return {"model": "sim-a", "messages": messages, "max_tokens": 500}
        return {"model": "sim-a", "input": messages, "max_output_tokens": 500, "store": False}

    endpoint = "/v1/chat/completions" if provider == "openai" else "/v1/responses"
    lines = [
        json.dumps({"custom_id": line_id, "method": "POST", "url": endpoint, "body": body(prompt)})
        for line_id, prompt in PROMPTS.items()
    ]
    async with recording_simulator() as (url, sent), strict_openai(url) as sdk:
        file = await sdk.files.create(
            file=("in.jsonl", "\n".join(lines).encode()),
            purpose="batch",
            expires_after={"anchor": "created_at", "seconds": 14 * 86_400},
        )
        batch = await sdk.batches.create(
            input_file_id=file.id,
            endpoint=endpoint,
            completion_window="24h",
            metadata={"stepsweep": TOKEN},
            output_expires_after={"anchor": "created_at", "seconds": 30 * 86_400},
        )
        batch = await sdk.batches.retrieve(batch.id)
        assert (batch.status, batch.request_counts.completed) == ("completed", 2)
        assert [each.id async for each in sdk.batches.list()] == [batch.id]
        results = list(map(json.loads, (await sdk.files.content(batch.output_file_id)).text.splitlines()))
    assert {line["custom_id"] for line in results} == set(PROMPTS)
    assert all(ANSWER in json.dumps(line["response"]["body"], ensure_ascii=False) for line in results)
    assert sent == await ours(provider)


async def test_anthropic():
    requests = [
        {
            "custom_id": line_id,
            "params": {
                "model": "sim-a",
                "max_tokens": 500,
                "messages": [{"role": "user", "content": prompt}],
            },
        }
        for line_id, prompt in PROMPTS.items()
    ]
    options = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
    async with recording_simulator() as (url, sent), anthropic.AsyncAnthropic(base_url=url, **options) as sdk:
        batches = sdk.messages.batches
        batch = await batches.retrieve((await batches.create(requests=requests)).id)
        assert (batch.processing_status, batch.request_counts.succeeded) == ("ended", 2)
        assert [each.id async for each in batches.list()] == [batch.id]
        results = await batches.results(batch.id)
        texts = {line.custom_id: line.result.message.content[-1].text async for line in results}
    assert texts == dict.fromkeys(PROMPTS, ANSWER)
    assert sent == await ours("anthropic")


async def test_gemini():
    requests = [
        {"contents": prompt, "config": {"max_output_tokens": 500}, "metadata": {"key": line_id}}
        for line_id, prompt in PROMPTS.items()
    ]
    async with recording_simulator() as (url, sent):
        options = {"base_url": url, "api_version": "v1beta"}
        async with genai.Client(vertexai=False, api_key=KEY, http_options=options).aio as sdk:
            job = await sdk.batches.create(model="sim-a", src=requests, config={"display_name": TOKEN})
            job = await sdk.batches.get(name=job.name)
            assert [each.display_name async for each in await sdk.batches.list()] == [TOKEN]
        assert job.state.name == "JOB_STATE_SUCCEEDED"
    texts = {line.metadata["key"]: line.response.text for line in job.dest.inlined_responses}
    assert texts == dict.fromkeys(PROMPTS, ANSWER)
    assert sent == await ours("gemini")
