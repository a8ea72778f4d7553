"""Generated runbooks have exactly their length, accept every valid order and forgive no error."""

import json
import random
from collections import Counter

import pytest

from suites.errors import InputError
from suites.runbook.case import RunbookCase
from suites.runbook.generated import LONGEST, TOOLS
from suites.runbook.prompts import task
from suites.runbook.settings import RunbookSettings
from suites.runbook.solving import random_choice
from tests.suites.runbook.playing import CLAIM, first_error, generated, play, right_run, scores

READS = [name for name, tool in TOOLS.items() if not tool.writes]
ITEMS = [generated(calls, sample) for calls, sample in [(1, 0), (2, 0), (2, 1), (3, 2), (7, 0), (23, 0)]]
OTHER_BRANCH = {"approve_record": "escalate_record", "escalate_record": "approve_record"}


@pytest.mark.parametrize(
    "lengths", [[*range(1, 31), LONGEST], pytest.param(range(31, LONGEST), marks=pytest.mark.slow)]
)
def test_a_perfect_agent_passes_at_every_length_in_any_valid_order_with_extra_reads(lengths):
    rng = random.Random(1)
    for length in lengths:
        item = generated(length)
        calls, message = right_run(item, random_choice(rng))
        assert len(calls) == item.steps == length
        extra = 1 + length // 10
        for _ in range(extra):
            calls.insert(
                rng.randint(0, len(calls)), (rng.choice(READS), {"record": rng.choice(calls)[1]["record"]})
            )
        found = scores(item, calls, message)
        assert (found["outcome"], found["extra_reads"], found["steps_checked"]) == ("correct", extra, length)


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item.item_id)
def test_each_dropped_call_fails_where_it_was_dropped(item):
    calls, _ = right_run(item)
    for at, (name, _) in enumerate(calls):
        step, kind = at + 1, "skipped_prerequisite" if at + 1 < len(calls) else "stopped_early"
        if calls.count(calls[at]) == 2:
            # Whichever of a call and its retry is dropped, the one that is left fails.
            step, kind = calls.index(calls[at]) + 2, "ignored_failure"
        elif name == "check_owner":
            step += 1  # the other check is done, and counts
        assert first_error(item, calls[:at] + calls[at + 1 :]) == (step, kind), calls[at]


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item.item_id)
def test_each_doubled_write_fails_at_the_next_step(item):
    calls, message = right_run(item)
    for at, call in enumerate(calls):
        if TOOLS[call[0]].writes and call not in calls[at + 1 :]:
            found = scores(item, [*calls[: at + 1], *calls[at:]], message)
            assert (found["first_error_step"], found["first_error_call"]) == (at + 2, at + 2)
            assert (found["outcome"], found["wrong_writes"], found["state_correct"]) == (
                "repeated_effect",
                1,
                False,
            )


@pytest.mark.parametrize("item", ITEMS, ids=lambda item: item.item_id)
def test_each_changed_argument_and_flipped_branch_fails_at_its_step(item):
    calls, message = right_run(item)
    records = RunbookCase.of(item).inputs["records"]
    for at, (name, arguments) in enumerate(calls):
        decoy = next(
            each for each in records if each != arguments["record"] and each[:-1] == arguments["record"][:-1]
        )
        if TOOLS[name].writes:
            changes = [((name, arguments | {key: "Q77777"}), "invented_value") for key in arguments]
            changes += [((name, arguments | {key: "other"}), "wrong_argument") for key in arguments]
            changes += [((name, arguments | {"record": decoy}), "invented_value")]
            changes += [((OTHER_BRANCH[name], arguments), "wrong_branch")] if name in OTHER_BRANCH else []
        else:
            changes = [((name, {"record": decoy}), "skipped_prerequisite")]
        for changed, kind in changes:
            step = at + 1 + (name == "check_owner")
            assert first_error(item, [*calls[:at], changed, *calls[at + 1 :]], message) == (step, kind), (
                changed
            )


def test_a_code_that_was_given_for_something_else_is_wrong_but_not_invented():
    item = next(
        each for each in map(generated, [2] * 20, range(20)) if right_run(each)[0][0][0] == "get_record"
    )
    (read, (name, arguments)), message = right_run(item)
    old = json.loads(play(item, [read]).notes["log"]["calls"][0]["result"])["old_code"]
    assert first_error(item, [read, (name, arguments | {"code": old})], message) == (2, "wrong_argument")


@pytest.mark.parametrize("length", [1, 2, 3, 5, 12])
def test_doing_nothing_claiming_success_and_calling_every_tool_score_zero(length):
    for sample in range(10):
        item = generated(length, sample)
        calls, message = right_run(item)
        every = [
            (name, {"record": calls[0][1]["record"]} | ({"code": "x"} if name == "update_record" else {}))
            for name in TOOLS
        ]
        assert scores(item, [], "")["outcome"] == "stopped_early"
        for claim in (CLAIM, message):
            found = scores(item, [], claim)
            assert (found["correct"], found["false_success"], found["state_correct"]) == (False, True, False)
        for order in (every, every[::-1], [every]):
            assert scores(item, order, message)["correct"] is False


def test_the_mix_is_the_same_at_any_length_and_branches_have_equal_odds():
    for length, samples in ((10, 100), (200, 5)):
        tools = Counter(
            name for sample in range(samples) for name, _ in right_run(generated(length, sample))[0]
        )
        assert [tools[name] for name in ("get_record", "check_risk", "close_record", "send_notice")] == [
            100,
            100,
            100,
            300,
        ]
        assert 35 < tools["approve_record"] < 65


def test_the_task_shows_nothing_that_a_call_should_find_out():
    item = generated(20)
    text, (calls, message) = task(RunbookCase.of(item)), right_run(item)
    codes = [arguments["code"] for _, arguments in calls if "code" in arguments]
    assert codes and not any(code in text for code in [*codes, json.loads(message)["last_receipt"], "busy"])


def test_a_length_past_the_longest_is_refused():
    with pytest.raises(InputError, match="1 to 200 calls, not 201"):
        RunbookSettings(steps=(5, 201))
