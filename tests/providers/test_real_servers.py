"""The client against `transformers serve` and Ollama, each running SmolLM2-360M-Instruct."""

import json

import pytest

from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import FINISH_LENGTH, FINISH_LOOP, Request, UnsupportedFeature
from tests.providers.real_servers import OLLAMA_MODEL, ollama, transformers_serve
from tests.providers.servers import ADD, QUESTION, SCHEMA, client

pytestmark = pytest.mark.model

STORY = Request.of("Once upon a time there was a")
DEADLINE_S = 120


@pytest.fixture(scope="module", params=[transformers_serve, ollama])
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
async def test_a_reply_that_ends_by_itself(server, stream):
    reply = await ask(server, QUESTION, Decoding(100, 0), stream=stream)
    assert reply.finish_reason == "stop" and "7" in reply.text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", ["openai", "openai_completions"])
async def test_an_unknown_model_is_fatal(server, provider, stream):
    with pytest.raises(RequestError, match="no-such-model") as caught:
        await ask(server, QUESTION, Decoding(4), provider=provider, stream=stream, model="no-such-model")
    assert caught.value.kind is Failure.FATAL


async def test_the_server_carries_on_after_we_hang_up(server):
    cut = await ask(server, STORY, Decoding(2000, 0), lambda piece: True, stream=True)
    whole = await ask(server, STORY, Decoding(12, 0))
    assert cut.finish_reason == FINISH_LOOP and cut.text and whole.text.startswith(cut.text)


async def test_ollama_enforces_a_schema_and_transformers_ignores_it(server):
    reply = await ask(server, Request(QUESTION.messages, schema=SCHEMA), Decoding(20, 0))
    if is_ollama(server):
        assert json.loads(reply.text) == {"sum": 7}
    else:
        assert not reply.text.startswith("{")


async def test_ollama_refuses_tools_for_this_model_and_transformers_ignores_them(server):
    request = Request(QUESTION.messages, (ADD,))
    if is_ollama(server):
        with pytest.raises(UnsupportedFeature, match="tools"):
            await ask(server, request, Decoding(4, 0))
    else:
        assert await ask(server, request, Decoding(4, 0)) == await ask(server, QUESTION, Decoding(4, 0))


async def test_temperature_takes_effect_once_transformers_is_told_to_sample(server):
    extra = {} if is_ollama(server) else {"generation_config": '{"do_sample": true}'}

    async def texts(temperature):
        decodings = [Decoding(6, temperature, seed=seed) for seed in (1, 2, 3)]
        return {(await ask(server, STORY, decoding, extra_body=extra)).text for decoding in decodings}

    assert len(await texts(0)) == 1
    assert len(await texts(2)) > 1


async def test_the_anthropic_client_against_ollama(server):
    if not is_ollama(server):
        pytest.skip("transformers serve has no Messages API")
    expected = (await ask(server, STORY, Decoding(4, 0))).text
    for stream in (False, True):
        reply = await ask(server, STORY, Decoding(4, 0), provider="anthropic", stream=stream)
        assert (reply.text, reply.finish_reason, reply.output_tokens) == (expected, FINISH_LENGTH, 4)
