"""`stepsweep check` against the simulator's faults, and against scripted servers."""

import asyncio
import socket
from contextlib import contextmanager

import pytest
from aiohttp import web

import stepsweep as api
from orchestrator.checking.window import window_in
from providers.failures import Failure, RequestError
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.arithmetic import simulated
from tests.orchestrator.checking.checking import check, check_at
from tests.orchestrator.harness import grid, models, reply, scripted, serving, stepsweep
from tests.orchestrator.servers.test_servers import logged_server, simulators
from tests.orchestrator.sweeping import simulating

TOOLS, SCHEMA = "strategies=[calculator]", "strategies=[constrained]"
THINKS = {"faults": {"reasoning": "apart"}}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def simulator(**behaviour):
    with serving(make_app(simulated.respond, Behaviour(**behaviour))) as url:
        yield url


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_sound_server_passes_cheaply_and_nothing_is_written(capsys, tmp_path, provider):
    with simulator() as url:
        everything = "strategies=[trace,calculator,constrained]"
        found = check_at(capsys, url, everything, provider=provider, stream=True, system="Be exact.")
    assert found.status == 0 and set(found.state.values()) == {"ok"}, found.output
    assert len(found.state) == 12 and "(simulated)" in found.output
    assert int(found.output.split(" requests")[0].split()[-1]) <= 20
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "overrides", "topic", "remedy"),
    [
        ({"api_key": "right"}, [], "key", "models.endpoint.api_key_env"),
        ({"out_of_quota": True}, [], "key", "per day"),
        ({"served_model": "sim-b"}, [], "model", "has sim-b. Set models.endpoint.model"),
        ({"empty_replies": 1}, [], "first reply", "an empty reply"),
        ({"filtered": 1}, [], "first reply", "filter"),
        ({"max_output": 16_384}, [], "output cap", "models.endpoint.decoding.max_tokens"),
        ({"context": 8192}, [], "output cap", "Set models.endpoint.context=8192"),
        ({"window": 2048}, ["models.endpoint.context=8192"], "context", "Set models.endpoint.context=2048"),
        ({"window": 1024}, ["suite.steps=[200]"], "context", "OLLAMA_CONTEXT_LENGTH"),
        ({"tools": "as_text"}, [TOOLS], "tools", "as text (<tool_call>)"),
        ({"tools": "swallowed"}, [TOOLS], "tools", "--tool-call-parser"),
        ({"tools": "ignored"}, [TOOLS], "tools", "does not show tools"),
        ({"tools": "refused"}, [TOOLS], "tools", "--enable-auto-tool-choice"),
        ({"schemas": "ignored"}, [SCHEMA], "schemas", "constrained cannot run"),
        ({"schemas": "refused"}, [SCHEMA], "schemas", "structured output"),
        ({}, [TOOLS, "models.endpoint.provider=openai_completions"], "tools", "provider=openai"),
        ({"ignores_temperature": True}, ["decoding.temperature=0.6"], "temperature", "no effect"),
    ],
)
def test_each_fault_fails_alone_and_names_its_remedy(capsys, fault, overrides, topic, remedy):
    with simulator(**fault) as url:
        found = check_at(capsys, url, *overrides)
    assert (found.status, found.failed) == (1, [topic]), found.output
    assert remedy in found.text[topic]


def test_what_the_strategies_do_not_need_is_told_but_does_not_fail(capsys):
    faults = {"tools": "refused", "schemas": "ignored", "ignores_temperature": True, "window": 4096}
    with simulator(**faults, server_errors=0.35) as url:
        found = check_at(capsys, url)
    assert found.status == 0, found.output
    assert [found.state[topic] for topic in ("tools", "schemas", "temperature")] == ["no"] * 3
    assert found.state["context"] == found.state["retries"] == "warning"
    assert "Set models.endpoint.context=4096" in found.text["context"]


@pytest.mark.parametrize(
    ("spelling", "state", "said"),
    [
        ("apart", "ok", "apart"),
        ("brackets", "ok", "[THINK]"),
        ("opened", "warning", "models.endpoint.thinks_first=true"),
    ],
)
def test_it_says_where_reasoning_arrives(capsys, spelling, state, said):
    with simulator(**THINKS, reasoning_format=spelling) as url:
        found = check_at(capsys, url, SCHEMA)
    assert found.state["reasoning"] == state and said in found.text["reasoning"]
    assert ("--reasoning-parser" in found.text["schemas"]) == (spelling != "apart")


def test_each_model_and_replica_is_checked_whatever_came_before(capsys):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        dead = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
    with simulator() as url:
        keyless = f"+models.keyless={{model:sim-k,base_url:{url},api_key_env:NOT_SET_ANYWHERE}}"
        found = check_at(capsys, f"[{dead},{url}]", keyless)
    assert found.failed == ["address", "key"] and found.state["tools"] == "ok"
    assert "connection refused. Check models.endpoint.base_url" in found.output
    assert "Not ready for trace: sim-a (address); sim-k (key)." in found.output


def refusal(message):
    return web.json_response({"error": {"message": message}}, status=400)


@pytest.mark.parametrize(
    ("field", "message", "keys", "remedy"),
    [
        ("max_tokens", "Use 'max_completion_tokens' instead.", {}, "max_tokens_field=max_completion_tokens"),
        ("temperature", "temperature is deprecated for this model", {}, "decoding.temperature=null"),
        ("stream", "Your organization must be verified to stream", {"stream": True}, "stream=false"),
    ],
)
def test_a_refused_field_names_its_key(capsys, field, message, keys, remedy):
    async def script(body, _):
        return refusal(message) if field in body else reply()

    with scripted(script) as server:
        found = check_at(capsys, server.url, **keys)
    assert found.status == 1 and f"models.endpoint.{remedy}" in found.text["first reply"]


def test_a_thinking_budget_above_the_checks_small_cap_is_no_fault(capsys):
    async def script(body, _):
        is_small = body["max_tokens"] <= 10_000
        return refusal("max_tokens must be greater than thinking.budget_tokens") if is_small else reply()

    with scripted(script) as server:
        found = check_at(capsys, server.url)
    assert found.state["key"] == found.state["output cap"] == "ok"


def test_a_dropped_system_prompt_a_large_schema_and_an_echoed_key(capsys, monkeypatch):
    monkeypatch.setenv("THE_KEY", "sentinel-key-123")

    async def script(body, _):
        if len(schema := str(body.get("response_format", ""))) > 1000:
            return refusal("Too many states, for sentinel-key-123")
        return reply('{"greeting": "hi"}' if schema else "Hello")

    with scripted(script) as server:
        found = check_at(
            capsys, server.url, SCHEMA, "suite.steps=[2,40]", system="Hi.", api_key_env="THE_KEY"
        )
    assert found.failed == ["system prompt", "schemas"], found.output
    assert "Too many states" in found.text["schemas"] and "sentinel" not in found.output


def test_a_stated_window_is_believed_and_missing_counts_fail_under_a_budget(capsys):
    async def answer(request):
        bodies.append(await request.json())
        return web.json_response({"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]})

    async def listing(_):
        return web.json_response({"data": [{"id": "sim-a", "max_model_len": 16_384}]})

    app, bodies = web.Application(), []
    app.add_routes([web.post("/v1/chat/completions", answer), web.get("/v1/models", listing)])
    with serving(app) as url:
        found = check_at(capsys, url, "budget.usd=1", context=32_768, price__input=1, price__output=1)
    assert found.failed == ["token counts", "context"] and found.state["streaming"] == "no"
    assert "Set models.endpoint.context=16384" in found.text["context"]
    assert max(len(str(body)) for body in bodies) < 2000


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens",
        "max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=8192.",
        "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "prompt is too long: 9000 tokens > 8192 maximum",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
    ],
)
def test_the_window_is_read_from_a_refusal(message):
    assert window_in(RequestError(Failure.REJECTED, message)).tokens == 8192


def test_a_slow_server_that_counts_too_few_tokens_is_not_sent_one_prompt_for_ever(capsys, monkeypatch):
    def long_prompts():
        return sum("Ignore those words" in prompt for prompt in server.prompts)

    async def give_up(*_):
        if long_prompts() > 5:
            return web.Response(status=400)

    monkeypatch.setattr("orchestrator.checking.window._QUICK_S", 0)
    with scripted(give_up) as server:  # It counts 100 tokens in every prompt.
        check_at(capsys, server.url)
    assert 1 <= long_prompts() <= 2


def test_a_managed_server_that_does_not_start_is_named(capsys):
    found = check(capsys, "models=[sim_01]", "models.sim_01.serve.command='sh -c \"echo no weights; false\"'")
    assert found.status == 1 and "models.sim_01.serve.command" in found.text["server"]
    assert found.text["server"].endswith("no weights")


@pytest.mark.slow
def test_managed_servers_take_turns_on_the_gpu_and_none_is_left(tmp_path):
    needs = {"sim_01": 1, "sim_02": 2, "sim_03": 1}
    serves = [f"models.{n}.serve={{command:{logged_server(tmp_path)},gpus:{g}}}" for n, g in needs.items()]
    output = stepsweep("check", f"models=[{','.join(needs)}]", *serves, "ray.gpus=1", cwd=tmp_path, expect=1)
    assert "Not ready for trace: sim-02 (server)." in output and "the largest node has 1" in output
    turns = [line.split()[:3] for line in (tmp_path / "turns").read_text().splitlines()]
    assert turns == [
        ["start", "sim-01", "0"],
        ["stop", "sim-01"],
        ["start", "sim-03", "0"],
        ["stop", "sim-03"],
    ]
    assert not simulators(tmp_path)


def test_the_function_gives_the_commands_lines_inside_a_running_event_loop():
    async def in_a_notebook(*more):
        return api.check(*models(server, "sim-a"), *grid(1), *more)

    with simulating(tools="ignored") as server:
        plain, with_tools = (
            asyncio.run(in_a_notebook()),
            asyncio.run(in_a_notebook("strategies=[calculator]")),
        )
    assert plain.ready and plain.conclusion == "Ready for trace: 1 model checked."
    assert not with_tools and with_tools.table.filter(state="FAILED")["topic"].to_list() == ["tools"]
