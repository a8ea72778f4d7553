"""Whose fault a reply is, in a live sweep and in a batch."""

import threading
from collections import Counter

import pytest

import stepsweep
from providers.simulator.protocols.base import ErrorInfo
from tests.orchestrator.harness import grid, models
from tests.orchestrator.reply_validation.vendor import (
    HELLO,
    ITEMS,
    NAN,
    is_control,
    item_of,
    right,
    said,
    vendor,
)
from tests.orchestrator.sweeping import chat, simulating, sweep, sweep_with

ONE_AT_A_TIME = "model_defaults.limits.concurrency=1"
PRICES = "model_defaults.price={input:1000000,output:1000000}"  # a dollar a token
BOTH_WAYS = pytest.mark.parametrize("batch", ["false", "true"], ids=["live", "batch"])
ECHO = said(None, "tool_calls", tool_calls=[{"id": "a", "function": {"name": "echo", "arguments": "{}"}}])
TOO_LONG = ErrorInfo(400, "context_length_exceeded", "The messages pass the maximum context length of 512.")


def half_right(failure):
    """A sound server, whose model fails in that way on every other item."""

    def answer(body):
        if (item := item_of(body)) is None:
            return ECHO if "tools" in body else HELLO
        return failure if item.sample % 2 else right(item)

    return answer


def accuracy(out):
    return stepsweep.open_run(out).table().select("first_correct", "counted_right", "failed").row(0)


def rows_of(out):
    return stepsweep.open_run(out).generations().collect().sort("item_id")


def times_asked(server):
    return Counter(item.item_id for body in server.bodies if (item := item_of(body)))


@BOTH_WAYS
@pytest.mark.parametrize(
    ("failure", "doubt"),
    [
        (said(None, tokens=5000), None),
        (said("", "length", 5000), None),
        (said("", reasoning="It must be 3, or 4."), None),
        (said("", tokens=0), "silent"),
        (NAN, "garbled"),
        (said("S3 = ", "something_new"), "unknown_finish"),
        (said(None, refusal="I cannot help with that."), None),
        (ErrorInfo(400, "tool_use_failed", "Failed to call a function."), None),
        (ErrorInfo(400, "json_validate_failed", "Failed to generate JSON."), None),
        (ErrorInfo(400, "invalid", "Could not finish: max_tokens or model output limit was reached."), None),
    ],
    ids=[
        "hidden",
        "hidden to the cap",
        "reasoning",
        "nothing",
        "!",
        "finish",
        "refusal",
        "tool",
        "json",
        "cap",
    ],
)
def test_a_failure_on_a_sound_server_is_scored_and_paid_for_once(tmp_path, failure, doubt, batch):
    with vendor(half_right(failure)) as server:
        assert sweep(tmp_path, server, f"models.endpoint.batch={batch}").left == 0
    assert accuracy(tmp_path)[::2] == (0.5, 0)
    assert list(times_asked(server).values()) == [1] * 4
    assert rows_of(tmp_path)["doubt"].to_list() == [None, doubt] * 2


def test_an_end_token_at_once_on_raw_completions_is_scored(tmp_path):
    def answer(body):
        text = " hello, hello" if is_control(body) else ""
        return {"choices": [{"text": text, "finish_reason": "stop"}]}

    with vendor(answer) as server:
        assert sweep(tmp_path, server, "models.endpoint.provider=openai_completions").left == 0
    assert accuracy(tmp_path)[::2] == (0, 0) and sum(times_asked(server).values()) == 4


def test_the_simulators_empty_replies_are_the_servers_and_are_drawn_again(tmp_path):
    with simulating(empty_replies=0.3) as server:
        result = sweep(tmp_path, server, ONE_AT_A_TIME, samples=20)
    assert accuracy(tmp_path) == (1, 1, 0) and server.requests > 20 and not result.left


@pytest.mark.parametrize(("strategy", "symptom"), [("answer_only", "missing_answer"), ("chunked", "doubt")])
def test_a_simulated_models_planted_silence_is_scored(tmp_path, strategy, symptom):
    settings = "experiment=rehearsal", "models=[sim_12]", f"strategies=[{strategy}]", "suite.steps=[15]"
    with simulating() as server:
        at = f"models.sim_12.base_url={server.url}"
        assert sweep_with(tmp_path, [*settings, "suite.samples=1", at]).left == 0
    rows = rows_of(tmp_path)
    assert set(rows["status"]) == {"ok"} and any(rows[symptom])


@BOTH_WAYS
@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (NAN, "garbled"),
        (said("S3 = 1 + 2 = 3\nS4 = " + "<unk>" * 400, "length", 400), "garbled"),
        (said("", "length", 4096), "empty"),
        (said("", tokens=0), "empty"),
    ],
    ids=["!", "<unk>", "special tokens", "nothing"],
)
def test_a_server_that_breaks_is_not_scored_and_a_resume_finishes(tmp_path, broken, cause, batch):
    def answer(body):
        item = item_of(body)
        return broken if len(server.bodies) > 10 and not mended else right(item) if item else HELLO

    settings = f"models.endpoint.batch={batch}", ONE_AT_A_TIME, "model_defaults.limits.outage_timeout=0.5"
    with vendor(answer) as server:
        mended = False
        assert sweep(tmp_path, server, *settings, samples=20).left == 10
        rows = rows_of(tmp_path)
        assert rows.filter(status="ok")["first_correct"].to_list() == [True] * 10
        assert set(rows["cause"].drop_nulls()) == {cause}
        mended = True
        assert sweep(tmp_path, server, *settings, samples=20).left == 0
    assert accuracy(tmp_path) == (1, 1, 0)


def test_a_server_that_garbles_every_reply_is_stopped_long_before_the_grid_is_paid_for(tmp_path):
    with vendor(lambda _: NAN) as server:
        result = sweep(tmp_path, server, ONE_AT_A_TIME, samples=200)
    assert "garbled text" in result.stopped and len(server.bodies) < 20 and not len(result.ok)


@BOTH_WAYS
def test_a_parser_that_files_every_reply_as_reasoning_stops_the_model_and_is_named(tmp_path, batch):
    with vendor(lambda _: said(None, reasoning="The answer is <answer>7</answer>")) as server:
        result = sweep(tmp_path, server, f"models.endpoint.batch={batch}", ONE_AT_A_TIME, samples=20)
    assert "--reasoning-parser" in result.stopped and not len(result.ok)


def test_the_control_question_leaves_a_thinking_model_room_to_answer(tmp_path):
    def answer(body):
        if is_control(body):
            return said("", "length", body["max_tokens"]) if body["max_tokens"] < 1000 else HELLO
        return said("", "length", 50)

    with vendor(answer) as server:
        sweep(tmp_path, server, "decoding.max_tokens=50", samples=1)
    assert rows_of(tmp_path).select("status", "doubt").rows() == [("ok", None)]


def test_a_cap_that_is_too_low_for_every_request_is_no_fault_of_the_server(tmp_path):
    spent = ErrorInfo(400, "invalid", "Could not finish: max_tokens or model output limit was reached.")
    with vendor(lambda _: spent) as server:
        assert sweep(tmp_path, server).left == 0
    assert rows_of(tmp_path)["truncated"].all() and len(server.bodies) == 4


def test_a_control_question_that_fails_excuses_nothing(tmp_path):
    with vendor(lambda body: ErrorInfo(400, "bad", "No.") if is_control(body) else said("")) as server:
        assert sweep(tmp_path, server, samples=2).left == 0
    assert rows_of(tmp_path).select("status", "doubt").rows() == [("ok", "silent")] * 2


def test_the_control_question_goes_to_the_replica_that_gave_the_reply(tmp_path):
    with vendor(half_right(said("<answer>0</answer>"))) as sound, vendor(lambda _: NAN) as broken:
        both = f"models.endpoint.base_url=[{sound.url},{broken.url}]"
        result = sweep(tmp_path, sound, both, samples=6)
    assert "!" not in "".join(result.ok["response"])
    assert any(map(is_control, broken.bodies)) and not any(map(is_control, sound.bodies))


@BOTH_WAYS
def test_control_questions_are_in_the_spend_and_in_no_generation(tmp_path, batch):
    with vendor(half_right(said("", tokens=30))) as server:
        result = sweep(tmp_path, server, f"models.endpoint.batch={batch}", PRICES)
    controls = sum(map(is_control, server.bodies))
    assert controls and result.spent.total == pytest.approx(result.rows["cost_usd"].sum() + controls * 102)
    (check,) = stepsweep.open_run(tmp_path).status()["models"]["sim-m"]["checks"]
    assert (check["feature"], check["calls"]) == ("control", controls)


def test_a_doubtful_reply_is_not_drawn_again_after_an_interruption(tmp_path):
    asked = threading.Event()

    def answer(body):
        if is_control(body):
            asked.set()
            return ErrorInfo(503, "busy", "Busy.")
        return right(ITEMS[0]) if asked.is_set() else said("")

    with vendor(answer) as server:
        settings = [*models(server, "sim-m", limits__backoff=30), *grid(1)]
        assert not len(sweep_with(tmp_path, settings, stop_when=asked.is_set).rows)
        sweep_with(tmp_path, settings)
    assert rows_of(tmp_path).select("response", "doubt").rows() == [("", "silent")]


@BOTH_WAYS
@pytest.mark.parametrize("tokens", [3, 900])
def test_an_aborted_reply_is_tried_twice_and_keeps_its_text_and_usage(tmp_path, tokens, batch):
    with vendor(lambda _: said("S3 =", "abort", tokens)) as server:
        sweep(tmp_path, server, f"models.endpoint.batch={batch}", samples=1)
    kept = rows_of(tmp_path).select("cause", "response", "output_tokens", "attempts").rows()
    assert kept == [("aborted", "S3 =", tokens, 2)] and len(server.bodies) == 2


@BOTH_WAYS
@pytest.mark.parametrize("full", [TOO_LONG, said("A guess", prompt_tokens=512)], ids=["refused", "cut"])
def test_a_conversation_that_fills_its_window_is_a_result(tmp_path, full, batch):
    with vendor(lambda body: full if len(body["messages"]) > 3 else said("Step 1")) as server:
        settings = f"models.endpoint.batch={batch}", "models.endpoint.context=512"
        assert sweep(tmp_path, server, *settings, run=chat(3), samples=2).left == 0
    ended = rows_of(tmp_path).select("status", "finish_reason", "response", "truncated").rows()
    assert ended == [("ok", "context_exceeded", "", True)] * 2


def test_a_task_that_does_not_fit_and_a_cap_that_does_not_fit_are_not_the_models_failure(tmp_path):
    with vendor(lambda _: TOO_LONG) as server:
        assert sweep(tmp_path / "task", server, run=chat(3), samples=1).rows["cause"][0] == "context_exceeded"
    refusal = ErrorInfo(400, "bad", "The maximum context length is 32010, and 32000 are for the completion.")
    with vendor(lambda body: refusal if len(body["messages"]) > 1 else said("Step 1")) as server:
        result = sweep(tmp_path / "cap", server, "decoding.max_tokens=32000", run=chat(3))
    assert set(result.rows["cause"]) == {"context_exceeded"} and result.rows["calls"].min() > 0


@pytest.mark.parametrize(
    ("strategy", "fault"), [("calculator", {"tools": "ignored"}), ("constrained", {"schemas": "ignored"})]
)
def test_a_batch_is_not_sent_to_a_server_that_drops_tools_or_schemas(tmp_path, strategy, fault):
    with simulating(**fault) as server:
        result = sweep(tmp_path, server, f"strategies=[trace,{strategy}]", "models.endpoint.batch=true")
    assert result.stopped.startswith(strategy) and result.ok["strategy"].to_list() == ["trace"] * 4


@pytest.mark.parametrize(
    "message", ["error parsing tool call: raw='{', err=EOF", "Failed to parse tool call"]
)
def test_a_call_that_does_not_parse_is_scored_once_the_parser_has_passed(tmp_path, message):
    unparsed = ErrorInfo(500, "server_error", message)
    with vendor(half_right(unparsed)) as server:
        assert sweep(tmp_path / "sound", server, "strategies=[calculator]").left == 0
    assert accuracy(tmp_path / "sound")[::2] == (0.5, 0) and list(times_asked(server).values()) == [1] * 4
    with vendor(lambda _: unparsed) as server:
        result = sweep(tmp_path / "broken", server, "strategies=[calculator]")
    assert "--tool-call-parser" in result.stopped and not len(result.ok)
