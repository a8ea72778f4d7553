"""The client and `check` against three real servers, each running SmolLM2-360M-Instruct."""

import json

import pytest

from orchestrator.reply_validation.feature_checks import ECHO
from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import FINISH_LENGTH, FINISH_LOOP, Request, UnsupportedFeature
from tests.orchestrator.checking.checking import check_at
from tests.providers.real_servers import (
    LLAMACPP_MODEL,
    MODEL,
    OLLAMA_MODEL,
    llamacpp,
    ollama,
    transformers_serve,
)
from tests.providers.servers import ADD, QUESTION, SCHEMA, client

pytestmark = pytest.mark.model

STORY = Request.of("Once upon a time there was a")
DEADLINE_S = 120


@pytest.fixture(scope="module", params=[transformers_serve, ollama, llamacpp])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server")) as address_and_model:
        yield address_and_model


async def ask(server, request, decoding, watch=None, **settings):
    url, name = server
    async with client(**{"model": name, **settings}) as model:
        return await model.send(url, request, decoding, DEADLINE_S, watch)


def is_ollama(server):
    return server[1] == OLLAMA_MODEL


@pytest.mark.parametrize("provider", ["openai", "openai_completions"])
async def test_a_capped_reply_is_the_same_streamed_or_not(server, provider):
    whole = await ask(server, STORY, Decoding(4, 0), provider=provider)
    streamed = await ask(server, STORY, Decoding(4, 0), provider=provider, stream=True)
    assert whole == streamed
    assert (whole.finish_reason, whole.output_tokens) == (FINISH_LENGTH, 4)
    assert whole.text and whole.input_tokens and whole.served_model.startswith(server[1])


@pytest.mark.parametrize("stream", [False, True])
async def test_the_responses_api_tells_a_capped_reply_from_a_finished_one(server, stream):
    if server[1] == LLAMACPP_MODEL:
        pytest.skip("this llama.cpp has no Responses API")
    settings = {"provider": "openai_responses", "stream": stream}
    capped = await ask(server, STORY, Decoding(4, 0), **settings)
    assert (capped.finish_reason, capped.output_tokens) == (FINISH_LENGTH, 4)
    whole = await ask(server, QUESTION, Decoding(100, 0), **settings)
    assert whole.finish_reason == "stop" and "7" in whole.text and whole.input_tokens


@pytest.mark.parametrize("stream", [False, True])
async def test_a_reply_that_ends_by_itself(server, stream):
    reply = await ask(server, QUESTION, Decoding(100, 0), stream=stream)
    assert reply.finish_reason == "stop" and "7" in reply.text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", ["openai", "openai_completions"])
async def test_an_unknown_model_is_fatal(server, provider, stream):
    if server[1] == LLAMACPP_MODEL:
        pytest.skip("llama.cpp answers to any name")
    with pytest.raises(RequestError, match="no-such-model") as caught:
        await ask(server, QUESTION, Decoding(4), provider=provider, stream=stream, model="no-such-model")
    assert caught.value.kind is Failure.FATAL


async def test_the_server_carries_on_after_we_hang_up(server):
    cut = await ask(server, STORY, Decoding(2000, 0), lambda piece: True, stream=True)
    whole = await ask(server, STORY, Decoding(12, 0))
    assert cut.finish_reason == FINISH_LOOP and cut.text and whole.text.startswith(cut.text)


async def test_only_transformers_ignores_a_schema(server):
    reply = await ask(server, Request(QUESTION.messages, schema=SCHEMA), Decoding(20, 0))
    if server[1] != MODEL:
        assert json.loads(reply.text) == {"sum": 7}
    else:
        assert not reply.text.startswith("{")


async def test_ollama_refuses_tools_transformers_ignores_them_and_llamacpp_parses_a_call(server):
    request = Request(QUESTION.messages, (ADD,))
    if is_ollama(server):
        with pytest.raises(UnsupportedFeature, match="tools"):
            await ask(server, request, Decoding(4, 0))
    elif server[1] == MODEL:
        assert await ask(server, request, Decoding(4, 0)) == await ask(server, QUESTION, Decoding(4, 0))
    else:
        request = Request(Request.of("Call the echo tool with the text hello.").messages, (ECHO,))
        for stream in (False, True):
            (call,) = (await ask(server, request, Decoding(40, 0), stream=stream)).tool_calls
            assert (call.name, json.loads(call.arguments)) == ("echo", {"text": "hello"})


async def test_temperature_takes_effect_once_transformers_is_told_to_sample(server):
    extra = {"generation_config": '{"do_sample": true}'} if server[1] == MODEL else {}

    async def texts(temperature):
        decodings = [Decoding(6, temperature, seed=seed) for seed in (1, 2, 3)]
        return {(await ask(server, STORY, decoding, extra_body=extra)).text for decoding in decodings}

    assert len(await texts(0)) == 1
    assert len(await texts(2)) > 1


async def test_the_anthropic_client_against_ollama(server):
    if not is_ollama(server):
        pytest.skip("only Ollama has a Messages API")
    expected = (await ask(server, STORY, Decoding(4, 0))).text
    for stream in (False, True):
        reply = await ask(server, STORY, Decoding(4, 0), provider="anthropic", stream=stream)
        assert (reply.text, reply.finish_reason, reply.output_tokens) == (expected, FINISH_LENGTH, 4)


# For each server: the window, then the states of tools, schemas and temperature, and what mends the last.
TRUTH = {
    MODEL: ("at least", "FAILED", "FAILED", "FAILED", "do_sample"),
    OLLAMA_MODEL: ("4,096 tokens", "FAILED", "ok", "ok", "has effect"),
    LLAMACPP_MODEL: ("2,048 tokens", "ok", "ok", "ok", "has effect"),
}


def test_check_tells_the_truth(server, capsys):
    url, name = server
    window, *states, temperature = TRUTH[name]
    grid = ["suite.steps=[2]", "strategies=[trace,calculator,constrained]", "decoding.temperature=0.7"]
    # The small context bounds the longest prompt that is tried, which is slow on a CPU.
    found = check_at(capsys, url, *grid, model=name, context=1024, decoding__max_tokens=128)
    assert [found.state[topic] for topic in ("tools", "schemas", "temperature")] == states, found.output
    working = ("address", "key", "streaming", "token counts", "output cap", "context", "model")
    assert {found.state[topic] for topic in working} == {"ok"}, found.output
    assert window in found.text["context"] and temperature in found.text["temperature"]
    assert found.status == ("FAILED" in states)
    assert "connection" not in found.text.get("retries", ""), found.output


def test_check_notices_that_llamacpp_has_another_model_and_a_smaller_window(server, capsys):
    if server[1] != LLAMACPP_MODEL:
        pytest.skip("the others refuse an unknown name")
    settings = {"model": "Qwen/Qwen3-14B", "context": 4096, "decoding__max_tokens": 32}
    found = check_at(capsys, server[0], "suite.steps=[2]", **settings)
    assert found.failed == ["context", "model"], found.output
    assert LLAMACPP_MODEL in found.text["model"] and "models.endpoint.context=2048" in found.text["context"]
