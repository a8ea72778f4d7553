"""The simulated agent's planted faults are what the judge finds, and votes remove them safely."""

import asyncio
import pickle
import random
from collections import Counter
from dataclasses import replace

import pytest

from bench.accuracy.runbook_horizon import searched
from providers.messages import Reply
from suites.errors import InputError
from suites.runbook.by_call.conversation import tool_call
from suites.runbook.judge.mistakes import TYPES
from suites.runbook.settings import RunbookSettings
from suites.runbook.suite import RunbookSuite
from suites.strategies.stepwise import StepwiseSettings
from tests.suites.runbook.playing import GENERATED, example, generated


def graded(suite, items, faults, strategy=None, change=None):
    strategy, rng = pickle.loads(pickle.dumps(strategy or suite.strategies()["tools"]())), random.Random(5)

    async def attempt(item):
        requests = []

        async def ask(request):
            requests.append(request)
            reply = suite.simulate(request, faults, rng)
            return change(reply) if change else reply

        generation = await strategy.run(item, ask)
        assert len(requests) <= strategy.most_calls(item)
        return suite.grade(item, generation)

    return [asyncio.run(attempt(item)) for item in items]


@pytest.mark.parametrize("name", ["refund", "incident"])
def test_with_only_harmless_faults_it_passes_the_examples(name):
    suite = example(name)
    found = graded(suite, suite.items(), {"bad_call_rate": 0.2, "extra_read_rate": 0.1})
    assert all(each["correct"] for each in found) and any(each["bad_calls"] for each in found)


@pytest.mark.parametrize("kind", TYPES[:-1])
def test_each_planted_type_is_found(kind):
    items = [generated(10, sample) for sample in range(40)]
    found = graded(GENERATED, items, {"error_rate": 0.15, "error_types": {kind: 1}})
    # Where the type cannot happen, a write has a wrong argument and a read is skipped. Any other
    # action in place of a retry is an ignored failure.
    types = Counter(each["first_error_type"] for each in found)
    assert types[kind] and set(types) <= {
        kind,
        None,
        "wrong_argument",
        "skipped_prerequisite",
        "ignored_failure",
    }


def test_a_search_finds_the_horizon_that_was_planted():
    estimate, _ = searched(0, {"error_rate": 0.02}, precision=1.6)
    assert estimate.low <= 34 <= estimate.high < 3 * estimate.low


def test_an_agent_that_never_stops_is_stopped_at_the_cap():
    (found,) = graded(RunbookSuite(RunbookSettings(max_calls=7)), [generated(3)], {"bad_call_rate": 1})
    assert (found["outcome"], found["tool_calls"], found["bad_calls"]) == ("out_of_calls", 7, 7)


def test_a_reply_that_is_cut_off_makes_no_call():
    (found,) = graded(
        GENERATED, [generated(3)], {}, change=lambda reply: replace(reply, finish_reason="length")
    )
    assert (found["outcome"], found["tool_calls"], found["truncated"]) == ("cut_off", 0, True)


def test_votes_come_before_a_write_and_never_double_it():
    items, faults = (
        [generated(12, sample) for sample in range(15)],
        {"error_rate": 0.1, "error_types": {"repeated_effect": 1}},
    )

    def twice(reply):
        return replace(reply, tool_calls=reply.tool_calls * 2)

    assert sum(each["correct"] for each in graded(GENERATED, items, faults)) < 9
    found = graded(GENERATED, items, faults, GENERATED.voting(StepwiseSettings(votes=4)), twice)
    assert [(each["correct"], each["tool_calls"]) for each in found] == [(True, 12)] * 15


def test_free_arguments_do_not_split_a_vote():
    suite, notes, requests = example("incident"), iter(range(10**6)), []

    def own_words(reply):
        requests.append(reply)
        calls = [
            replace(each, arguments=each.arguments.replace('"none"', f'"{next(notes)}"'))
            for each in reply.tool_calls
        ]
        return replace(reply, tool_calls=tuple(calls))

    item = next(suite.items())
    (found,) = graded(suite, [item], {}, suite.voting(StepwiseSettings(votes=3)), own_words)
    assert found["correct"] and len(requests) == 3 * (item.steps + 1)


def test_a_probe_counts_any_permitted_call_right_and_a_write_beside_its_read_wrong():
    item = next(
        each
        for each in map(generated, [3] * 30, range(30))
        if "check_owner" in str(GENERATED.record(each)["calls"])
    )
    owner, history, close = (
        tool_call(0, each["name"], each["arguments"]) for each in GENERATED.record(item)["calls"]
    )
    step = GENERATED.probed(item, 1, None)
    replies = [
        (owner,),
        (history,),
        (history, owner),
        (owner, history, close),
        (),
        (replace(owner, name="check_risk"),),
    ]
    verdicts = [step.view(Reply("", tool_calls=calls)).verdict for calls in replies]
    assert verdicts == ["ok", "ok", "ok", "wrong", "wrong", "missing"]


def test_an_unknown_fault_is_refused():
    with pytest.raises(InputError, match=r"error_types\.typo is not a simulated fault"):
        graded(GENERATED, [generated(1)], {"error_types": {"typo": 1}})


def test_a_pilots_wrong_reply_that_the_cap_cut_off_stays_cut_off():
    async def ask(_):
        return Reply("I will now", finish_reason="length")

    assert asyncio.run(GENERATED.piloting(StepwiseSettings()).run(generated(3), ask)).cut_off
