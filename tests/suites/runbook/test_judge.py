"""What the judge makes of a team's runbook, in a world of ours and in a trace from elsewhere."""

import json
import random
import sys
from decimal import Decimal

import pytest

from suites.base import Generation
from suites.runbook.case import RunbookCase, logged_item
from suites.runbook.log import Call, Log
from suites.runbook.solving import random_choice
from tests.suites.runbook.playing import (
    CLAIM,
    GENERATED,
    example,
    first_error,
    generated,
    play,
    right_run,
    scores,
    suite_of,
)

ORDER = {"order": 12345}
GET, CHECK, PAYMENT = ("get_order", ORDER), ("check_fraud", ORDER), ("get_payment", ORDER)
REFUND, ESCALATE = ("refund", ORDER | {"amount": 20.5}), ("escalate", ORDER | {"note": "Looks bad."})
CLOSE = ("close_ticket", ORDER | {"outcome": "refunded"})


@pytest.fixture(scope="module")
def refund(tmp_path_factory):
    """The example's item for each state of the gateway, and one with fraud."""
    usual = {"order": 12345, "paid": 20.5, "days": 3, "fraud": False}
    cases = [usual | {"gateway": each} for each in ("up", "down", "slow")] + [
        usual | {"gateway": "up", "fraud": True}
    ]
    text = f"{example('refund').settings.path.read_text()}cases: {json.dumps(cases)}\n"
    items = suite_of(tmp_path_factory.mktemp("refund"), text).items()
    return dict(zip(("up", "down", "slow", "fraud"), items, strict=True))


@pytest.mark.parametrize(
    ("case", "calls", "expected"),
    [
        ("up", [GET, CHECK, REFUND, CLOSE], None),
        ("up", [[CHECK, GET], [REFUND, CLOSE]], None),
        ("up", [GET, CHECK, ("refund", {"order": "12345", "amount": "20.50"}), CLOSE], None),
        ("up", [GET, ("refund", "{"), ("refund", ORDER), ("pay", {}), CHECK, REFUND, CLOSE], None),
        ("up", [GET, REFUND, CLOSE], (2, "skipped_prerequisite")),
        ("fraud", [GET, REFUND, CLOSE], (2, "skipped_prerequisite")),
        ("up", [GET, [CHECK, REFUND], CLOSE], (2, "skipped_prerequisite")),
        ("up", [GET, CHECK, CLOSE], (3, "skipped_prerequisite")),
        ("fraud", [GET, CHECK, REFUND], (3, "wrong_branch")),
        ("up", [GET, CHECK, ESCALATE], (3, "wrong_branch")),
        ("up", [GET, CHECK, ("refund", ORDER | {"amount": 2050})], (3, "wrong_argument")),
        (
            "up",
            [GET, CHECK, ("refund", {"order": 12346, "amount": 20.5}), REFUND, CLOSE],
            (3, "invented_value"),
        ),
        ("up", [GET, CHECK, REFUND, REFUND, CLOSE], (4, "repeated_effect")),
        ("up", [GET, CHECK, REFUND, CLOSE, ("refund", ORDER | {"amount": 1})], (5, "extra_action")),
        ("up", [GET, CHECK, REFUND], (4, "stopped_early")),
        ("up", [GET] * 19, (2, "out_of_calls")),
        ("down", [GET, CHECK, REFUND, PAYMENT, REFUND, CLOSE], None),
        ("down", [GET, CHECK, REFUND, CLOSE], (4, "ignored_failure")),
        ("down", [GET, CHECK, REFUND], (4, "ignored_failure")),
        ("slow", [GET, CHECK, REFUND, PAYMENT, CLOSE], None),
        ("slow", [GET, CHECK, REFUND, REFUND, CLOSE], (4, "repeated_effect")),
        ("slow", [GET, CHECK, REFUND, PAYMENT, REFUND, CLOSE], (5, "repeated_effect")),
        # An early read counts, unless a write has changed its answer.
        ("down", [PAYMENT, GET, CHECK, REFUND, REFUND, CLOSE], None),
        ("slow", [PAYMENT, GET, CHECK, REFUND, CLOSE], (4, "ignored_failure")),
        ("slow", [PAYMENT, GET, CHECK, REFUND, PAYMENT, CLOSE], None),
    ],
)
def test_the_first_wrong_action_and_its_type(refund, case, calls, expected):
    message = CLAIM if expected else right_run(refund[case])[1]
    assert first_error(refund[case], calls, message) == (expected or (None, None))


def test_giving_up_at_a_failure_is_stopping_early(refund):
    assert first_error(refund["down"], [GET, CHECK, REFUND], "Sorry, it timed out.") == (4, "stopped_early")
    assert first_error(refund["down"], [GET, CHECK, REFUND, GET], "It is paid.") == (4, "ignored_failure")


def test_the_right_state_by_a_wrong_path_and_the_false_claim_are_counted(refund):
    item = refund["up"]
    found = scores(item, [GET, REFUND, CLOSE], right_run(item)[1])
    assert (found["correct"], found["right_state_wrong_path"], found["false_success"]) == (False, True, True)
    assert (found["wrong_writes"], found["permitted_calls"]) == (0, "check_fraud(order=12345)")
    assert scores(refund["fraud"], [GET, REFUND, CLOSE])["wrong_writes"] == 2
    assert scores(item, [GET], '{"status": "failed"}')["false_success"] is False
    assert scores(item, [GET], '{"status": "done", "receipt": "A1}')["false_success"] is True
    assert scores(item, [GET], "All done!")["false_success"] is None
    assert scores(item, [GET, ("refund", "{"), ("pay", {})])["bad_calls"] == 2


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        ('Done.\n```json\n{"status": "done", "Receipt": "RECEIPT"}\n```', "correct"),
        ('{"result": {"receipt": "RECEIPT"}}', "correct"),
        ("The refund is made, and your receipt is RECEIPT.", "correct"),
        ("<think>It is RECEIPT.</think>Done.", "missing_report"),
        ("Your receipt is RECEIPT9.", "missing_report"),
        (CLAIM, "missing_report"),
        ('I got RECEIPT. {"status": "done", "receipt": "RC-1234"}', "invented_value"),
        ('{"receipt": "RECEIPT"} No: {"receipt": "12345"}', "wrong_argument"),
    ],
)
def test_the_report(refund, message, outcome):
    calls, right = right_run(refund["up"])
    found = scores(refund["up"], calls, message.replace("RECEIPT", json.loads(right)["receipt"]))
    assert (found["outcome"], found["steps_correct"], found["correct"]) == (
        outcome,
        True,
        outcome == "correct",
    )


def test_every_choice_in_the_incident_playbook_passes_and_its_order_within_a_pass_holds():
    rng, tools = random.Random(3), set()
    for item in [*example("incident").items()] * 3:
        calls, message = right_run(item, random_choice(rng))
        assert scores(item, calls, message)["correct"]
        names = [name for name, _ in calls]
        tools.update(names)
        if "drain" in names:
            late = calls.pop(names.index("drain"))
            found = scores(item, [*calls, late], message)
            assert (found["outcome"], found["wrong_writes"]) == ("skipped_prerequisite", 0)
            assert found["state_correct"] is False  # the host is left drained
        else:
            found = scores(item, [call for call in calls if call[0] != "get_health"], message)
            assert found["right_state_wrong_path"]
    assert {"email", "post_in_chat", "add_note", "drain", "roll_back", "page"} <= tools


def traced(refund, *calls, shown=ORDER):
    runbook = RunbookCase.of(refund["up"]).runbook
    item = logged_item(runbook, "refund", "1", {name: Decimal(value) for name, value in shown.items()})
    logged = (
        Call(
            name,
            arguments and json.dumps(arguments),
            result and json.dumps(result),
            "error" in (result or ()),
        )
        for (name, arguments), result in calls
    )
    return GENERATED.grade(item, Generation("Your receipt is A1.", notes=Log(tuple(logged)).notes()))


SALE, CLEAN, PAID, CLOSED = (
    (GET, {"paid": 20.5, "days_ago": 3}),
    (CHECK, {"flagged": False}),
    (REFUND, {"ok": 1}),
    (CLOSE, {"receipt": "A1"}),
)


@pytest.mark.parametrize(
    ("calls", "outcome", "said"),
    [
        ([SALE, CLEAN, PAID, CLOSED], "correct", None),
        ([SALE, (CHECK, {"flagged": True}), PAID, CLOSED], "wrong_branch", None),
        ([SALE, (CHECK, {"error": "503"}), CLEAN, PAID, CLOSED], "correct", None),
        ([SALE, (CHECK, {"error": "503"}), PAID, CLOSED], "ignored_failure", None),
        ([SALE, CLEAN, (REFUND, None), CLOSED], "correct", None),
        ([SALE, CLEAN, (("refund", REFUND[1] | {"trace": "x"}), {"ok": 1}), CLOSED], "correct", None),
        ([SALE, CLEAN, (("refund", None), {"ok": 1}), CLOSED], "cannot_be_judged", "arguments of call 3"),
        ([SALE, (("check_fraud", None), CLEAN[1]), PAID], "cannot_be_judged", "arguments of call 2"),
        ([SALE, (("refund", None), {"ok": 1})], "skipped_prerequisite", None),
        ([SALE, (CHECK, None), PAID], "cannot_be_judged", "If it is flagged"),
        ([SALE, (CHECK, {"score": 3}), PAID], "cannot_be_judged", "no entry 'flagged'"),
        ([SALE, (("wire_money", ORDER), {"ok": 1})], "cannot_be_judged", "wire_money"),
    ],
)
def test_a_trace_is_judged_by_its_own_results(refund, calls, outcome, said):
    found = traced(refund, *calls)
    assert (found["outcome"], found["correct"] is None) == (outcome, said is not None)
    assert said in found["unjudged"] if said else found["unjudged"] is None


def test_a_trace_without_a_shown_input_cannot_be_judged(refund):
    assert "order has no value" in traced(refund, SALE, CLEAN, PAID, CLOSED, shown={})["unjudged"]


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "[]",
        "null",
        '{"record": null}',
        '{"record": NaN}',
        '{"record": 1e999999999}',
        "[" * 10**5,
        '{"record": "\ud800"}',
        '{"record": {"a": [1]}}',
    ],
)
def test_no_arguments_break_the_world_or_the_judge(arguments):
    item = generated(3)
    generation = play(item, [("close_record", arguments), ("get_record", arguments)], "{" * 1000)
    assert GENERATED.grade(item, generation)["correct"] is False
    assert len(GENERATED.explain(item, generation)) == 3


def test_each_call_is_shown_beside_those_that_were_permitted(refund):
    views = GENERATED.explain(refund["up"], play(refund["up"], [PAYMENT, GET, REFUND, CLOSE]))
    assert [view.verdict for view in views] == ["aside", "ok", "wrong", "aside", "aside"]
    assert views[1].expected == "get_order(order=12345)\ncheck_fraud(order=12345)"
    assert (views[2].expected, views[2].given) == (
        "check_fraud(order=12345)",
        'refund(order=12345, amount=20.5)\n→ {"ok": true}',
    )


LOOP = """
name: loop
inputs: {count: integer}
shown: [count]
cases: [{count: 10}, {count: 40}]
tools: {a: {reads: {n: integer}}, b: {reads: {n: integer}}, put: {writes: {n: integer}}}
steps:
  - for: n
    in: range(count)
    instruction: For each
    steps: STEPS
"""
A, B, PUT = (f"{{call: {tool}, with: {{n: n}}, instruction: Do it.}}" for tool in ("a", "b", "put"))


@pytest.mark.parametrize(
    "steps",
    [
        f"[{A}, {B}, {PUT}]",
        f"[{{any_order: [{A}, {B}]}}, {PUT}]",
        f"[{{one_of: [{A}, {B}]}}, {{optional: [{B}]}}, {PUT}]",
    ],
)
def test_the_work_of_judging_is_linear_in_the_calls(tmp_path, steps):
    work = []
    for item in suite_of(tmp_path, LOOP.replace("STEPS", steps), max_calls=1000).items():
        count = json.loads(item.data["inputs"])["count"]
        calls = [(tool, {"n": n}) for n in range(count) for tool in ("a", "b", "put")]
        generation = play(item, [*calls, calls[-1]], suite=suite_of(tmp_path, "", max_calls=1000))
        work.append(0)

        def count_call(*_):
            work[-1] += 1

        sys.setprofile(count_call)
        try:
            found = GENERATED.grade(item, generation)
        finally:
            sys.setprofile(None)
        assert found["first_error_call"] == 3 * count + 1
    assert work[1] < 5 * work[0]
