"""The strategies through the real client: on the simulator over each protocol, and on a real model."""

import asyncio

import pytest

from orchestrator.reply_validation.feature_checks import check_tools
from providers.endpoint import Decoding
from providers.messages import UnsupportedFeature
from suites.arithmetic import simulated
from tests.providers.real_servers import OLLAMA_MODEL, ollama, transformers_serve
from tests.providers.servers import CHAT_PROVIDERS, client, simulator
from tests.suites.arithmetic.running import Runner, item_of

ITEM = item_of(7.5, 3, "1 + 2", "3 / 2", "2 - 4", "5 * 3", "6 / 4")
EASY = item_of(7, 3, "1 + 2", "3 + 2")


async def on_simulator(name, provider, stream=False):
    async with simulator(simulated.respond, faults={"reasoning": "apart"}) as url:
        runner = Runner(name, chunk_steps=2)
        return await runner.served(ITEM, f"{url}/v1", Decoding(2000, 0), provider=provider, stream=stream)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", CHAT_PROVIDERS)
@pytest.mark.parametrize(("name", "calls"), [("chunked", 3), ("calculator", 6), ("constrained", 1)])
def test_each_protocol_carries_each_strategy(name, calls, provider, stream):
    attempt = asyncio.run(on_simulator(name, provider, stream))
    assert attempt.has(outcome="correct", paper_first_correct=True, no_trace=False, first_error_step=None)
    assert len(attempt.requests) == calls


@pytest.mark.parametrize("name", ["trace", "few_shot", "scratchpad", "chunked"])
def test_raw_completions_carry_the_strategies_that_need_only_text(name):
    assert asyncio.run(on_simulator(name, "openai_completions")).has(outcome="correct", no_trace=False)


@pytest.fixture(scope="module", params=[transformers_serve, ollama])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server")) as address_and_model:
        yield address_and_model


def on_real_model(server, name):
    url, model = server
    return asyncio.run(Runner(name, chunk_steps=1, shots=1).served(EASY, url, Decoding(150, 0), model=model))


@pytest.mark.model
@pytest.mark.parametrize("name", ["few_shot", "scratchpad", "chunked"])
def test_a_real_model_writes_something_to_grade(server, name):
    attempt = on_real_model(server, name)
    # What so small a model writes varies with the server, so only its arrival is checked.
    assert attempt.generation.response.strip()
    assert attempt.generation.finish_reason in ("stop", "length")


@pytest.mark.model
def test_a_real_server_that_has_no_tools_for_the_model_is_reported(server):
    async def check(url, model):
        async with client(model=model) as connection:
            return await check_tools(lambda request: connection.send(url, request, Decoding(150, 0), 300))

    finding = asyncio.run(check(*server))
    assert finding.works is False and "tools" in finding.detail


@pytest.mark.model
def test_a_real_server_keeps_to_the_schema_or_is_reported(server):
    if server[1] == OLLAMA_MODEL:
        assert on_real_model(server, "constrained").has(
            missing_answer=False, no_trace=False, under_executed=False
        )
    else:
        with pytest.raises(UnsupportedFeature, match="JSON schema"):
            on_real_model(server, "constrained")
