"""What a sweep, and then a resume, does with each reply that was no fair try."""

import random
from collections import Counter

import pytest
from aiohttp import web
from rich.console import Console

import stepsweep
from analysis.tables.summary import print_summary
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.runs.status import causes_in_words, checks_in_words
from providers.messages import Request
from suites.arithmetic import simulated
from suites.errors import InputError
from tests.orchestrator import harness
from tests.orchestrator.harness import grid, models, reply, scripted
from tests.orchestrator.sweeping import simulating, sweep

PRICES = "model_defaults.price={input:1000000,output:1000000}"  # a dollar a token
ONE_AT_A_TIME = "model_defaults.limits.concurrency=1"


def rows_of(out):
    return stepsweep.open_run(out).generations().collect()


def status_of(out):
    return stepsweep.open_run(out).status()["models"]["sim-m"]


def summary(out):
    console = Console(record=True, width=300, quiet=False)
    print_summary(results_of(StoredRun.open(out)), console)
    return console.export_text()


def named(model):
    choice = {"message": {"content": "<answer>1</answer>"}, "finish_reason": "stop"}
    return web.json_response({"model": model, "choices": [choice]})


def test_a_filtered_reply_is_kept_counted_and_not_paid_for_again_unless_asked(tmp_path):
    async def script(body, _):
        if filtering and body["messages"][0]["content"] == server.prompts[0]:
            return reply("S3 = ", "content_filter")

    with scripted(script) as server:
        filtering = True
        assert sweep(tmp_path, server).left == sweep(tmp_path, server).left == 0
        assert len(server.bodies) == 4
        kept = rows_of(tmp_path).filter(status="failed")
        assert kept.select("response", "output_tokens", "outcome").rows() == [("S3 = ", 20, None)]
        status = stepsweep.open_run(tmp_path).status()
        assert (status["finished"], status["done"], status["not_resent"]) == (True, 3, 1)
        assert "content_filter" in "".join(causes_in_words(status))
        assert "not held against any model: 1 filtered" in summary(tmp_path)
        filtering = False
        sweep(tmp_path, server, "retry_all=true")
    assert len(server.bodies) == 5 and set(rows_of(tmp_path)["status"]) == {"ok"}
    assert not StoredRun.open(tmp_path).manifest.models["sim-m"].source["retry_all"]


def test_a_cut_prompt_fails_and_longer_ones_are_not_sent(tmp_path):
    lengths = "suite.steps=[2,300]", ONE_AT_A_TIME
    with simulating(window=1024) as server:
        assert sweep(tmp_path, server, *lengths, samples=12).left == 12
    rows = rows_of(tmp_path)
    assert Counter(rows.select("steps", "status").rows()) == {(2, "ok"): 12, (300, "failed"): 12}
    assert all("context" in error for error in rows["error"].drop_nulls())
    assert status_of(tmp_path)["failed_by_cause"] == {"prompt_cut": 12} and server.requests < 24


def test_another_model_stops_the_sweep_and_its_resume_until_it_is_an_alias(tmp_path):
    async def script(*_):
        return named(["small-2025-01-01", "Host/Small", "large"][min(len(server.bodies), 3) - 1])

    with scripted(script) as server:
        for _ in range(2):
            stopped = sweep(tmp_path, server, ONE_AT_A_TIME, samples=10).stopped
            assert "from small-2025-01-01, and then from large" in stopped
            assert status_of(tmp_path)["done"] == 2
        assert len(server.bodies) == 4
        assert sweep(tmp_path, server, "models.endpoint.aliases=[large]", samples=10).left == 0
    assert status_of(tmp_path)["done"] == 10


def test_replies_that_cannot_be_read_are_paid_for_twice_and_then_the_model_stops(tmp_path):
    async def script(*_):
        return reply({"text": "7"})

    with scripted(script) as server:
        stopped = sweep(tmp_path, server, ONE_AT_A_TIME, samples=30).stopped
    assert "wrong shape" in stopped and "provider" in stopped
    assert max(Counter(server.prompts).values()) == 2 and len(server.bodies) < 15


@pytest.mark.parametrize(
    ("fault", "words"), [({"max_output": 16_384}, "decoding.max_tokens"), ({"out_of_quota": True}, "per day")]
)
def test_a_setting_or_quota_that_every_item_meets_stops_the_model_at_once(tmp_path, fault, words):
    with simulating(**fault) as server:
        assert words in sweep(tmp_path, server, ONE_AT_A_TIME, "decoding.max_tokens=32000").stopped
    assert server.requests == 1


@pytest.mark.parametrize(
    ("strategy", "fault", "words"),
    [
        ("calculator", {"tools": "as_text"}, "--tool-call-parser"),
        ("calculator", {"tools": "swallowed"}, "--tool-call-parser"),
        ("calculator", {"tools": "ignored"}, "does not show tools"),
        ("constrained", {"schemas": "ignored"}, "structured output"),
    ],
)
def test_a_strategy_that_cannot_run_stops_before_any_item_is_paid_for(tmp_path, strategy, fault, words):
    with simulating(**fault) as server:
        stopped = sweep(tmp_path, server, f"strategies=[trace,{strategy}]").stopped
    assert stopped.startswith(strategy) and words in stopped
    assert rows_of(tmp_path).filter(status="ok")["strategy"].to_list() == ["trace"] * 4
    (check,) = status_of(tmp_path)["checks"]
    assert check["works"] is False and server.requests == 4 + check["calls"]


def test_tools_are_checked_once_by_all_workers_and_billed_to_no_generation(tmp_path):
    async def script(body, _):
        if body["tools"][0]["function"]["name"] == "echo":
            return reply(None, "tool_calls", tool_calls=[{"id": "a", "function": {"name": "echo"}}])

    with scripted(script) as server:
        limits = "model_defaults.limits.concurrency=3"
        result = sweep(tmp_path, server, "strategies=[calculator]", PRICES, limits, samples=9, workers=3)
    assert rows_of(tmp_path).select("status", "calls", "cost_usd").rows() == [("ok", 1, 120)] * 9
    assert len(server.bodies) == 10 and result.spent.confirmed == 10 * 120
    assert list(checks_in_words(stepsweep.open_run(tmp_path).status())) == [
        "sim-m: checks of tools took 1 call, $120.00, counted in no generation."
    ]


@pytest.mark.parametrize("temperature", ["0.7", "null"])
@pytest.mark.parametrize(
    "sample", [("echo hello", "stop"), ("The echo function", "length"), ("<tool_call>echo(hello)", "stop")]
)
def test_a_sampled_model_that_passes_over_the_tool_is_no_fault_of_its_server(tmp_path, sample, temperature):
    async def script(body, _):
        if body.get("temperature") == 0:
            return reply(None, "tool_calls", tool_calls=[{"id": "a", "function": {"name": "echo"}}])
        if "echo" in body["messages"][0]["content"]:
            return reply(*sample)

    with scripted(script) as server:
        result = sweep(tmp_path, server, "strategies=[calculator]", f"decoding.temperature={temperature}")
    (check,) = status_of(tmp_path)["checks"]
    assert (check["works"], result.stopped, result.left) == (True, None, 0)
    assert [body.get("temperature") for body in server.bodies].count(0) == 1


def test_a_model_that_refuses_the_checks_temperature_goes_on_with_its_other_strategies(tmp_path):
    async def script(body, _):
        if body["temperature"] != 1:
            error = {"message": "temperature must be 1", "code": "unsupported_value"}
            return web.json_response({"error": error}, status=400)

    with scripted(script) as server:
        settings = "strategies=[calculator,trace]", "decoding.temperature=1", ONE_AT_A_TIME
        stopped = sweep(tmp_path, server, *settings).stopped
    assert stopped.startswith("calculator") and "does not show tools" in stopped
    assert rows_of(tmp_path).filter(status="ok")["strategy"].to_list() == ["trace"] * 4


def test_a_strategy_with_no_tools_or_schema_is_not_checked(tmp_path):
    with simulating(tools="refused", schemas="refused") as server:
        assert sweep(tmp_path, server).left == 0
    assert server.requests == 4 and not status_of(tmp_path)["checks"]


@pytest.mark.parametrize("field", ["messages", "contents", "prompt", "input"])
def test_an_extra_body_that_would_replace_the_task_is_refused(field):
    chosen = ["models=[endpoint]", "models.endpoint.model=m", "models.endpoint.base_url=http://127.0.0.1:1"]
    with pytest.raises(InputError, match=r"models\.endpoint\.system"):
        resolve(compose_tree([*chosen, f"+models.endpoint.extra_body.{field}=[hi]"]))


@pytest.mark.slow
def test_the_command_counts_each_cause_in_its_summary_status_report_and_export(tmp_path):
    # Under this seed, the filter leaves the tool check's prompts alone.
    with simulating(filtered=0.3, seed=1, tools="as_text") as server:
        settings = [*models(server, "sim-m"), *grid(20)[:-1], "ray.workers=2", "out=run"]
        printed = harness.stepsweep(*settings, cwd=tmp_path)
        filtered = status_of(tmp_path / "run")["failed_by_cause"]["filtered"]
        assert f"{filtered} filtered" in printed
        assert f"{filtered} filtered" in (tmp_path / "run/report/report.html").read_text()
        assert f"{filtered} failed with filtered" in harness.stepsweep("status", "run", cwd=tmp_path)
        harness.stepsweep("export", "run", "rows.csv", cwd=tmp_path)
        assert (tmp_path / "rows.csv").read_text().count('failed,"filtered: ') == filtered
        server_requests = server.requests
        printed = harness.stepsweep("resume", "run", "strategies=[trace,calculator]", cwd=tmp_path, expect=1)
        assert "--tool-call-parser" in printed and server.requests == server_requests + 3


def test_a_models_file_says_that_its_cut_off_reply_is_all_reasoning(tmp_path):
    async def script(body, _):
        written = simulated.respond(Request.of(body["messages"][0]["content"]), {}, random.Random(0))
        return reply(f"{written.text} But wait", "length")

    with scripted(script) as server:
        sweep(tmp_path, server, samples=1)
        assert rows_of(tmp_path)["final_correct"].item()
        sweep(tmp_path, server, "models.endpoint.thinks_first=true", samples=1)
    assert rows_of(tmp_path).select("first_correct", "final_correct").row(0) == (True, False)
    assert len(server.bodies) == 1


def test_a_manuals_strategies_share_one_check_and_none_is_taken_to_have_found_nothing(tmp_path):
    async def script(*_):
        return reply("<answer>10</answer>")

    with scripted(script) as server:
        chosen = "suite=manual", "suite.samples=1", "strategies=[agentic_rag,react,ledger,harness]"
        stopped = sweep(tmp_path, server, *chosen, samples=None).stopped
    assert stopped.count("does not show tools") == 4 and sum("echo" in each for each in server.prompts) == 5
    assert status_of(tmp_path)["done"] == 0
