import asyncio
import pickle
import random
from dataclasses import replace
from itertools import count, cycle

import pytest

from providers.messages import Reply
from suites.strategies import pilot, stepwise
from suites.strategies.stepwise import StepwiseSettings
from tests.suites.test_stepping import SUITES, every_suite, items_of

ARITHMETIC = SUITES["arithmetic"]
ONE_STEP = next(item for item in items_of("arithmetic") if item.steps == 1)


def run(suite, item, reply_to, **settings):
    strategy = pickle.loads(pickle.dumps(stepwise.make(suite, StepwiseSettings(**settings))))
    requests = []

    async def ask(request):
        requests.append(request)
        return reply_to(request)

    generation = asyncio.run(strategy.run(item, ask))
    assert len(requests) == sum(map(len, generation.notes["votes"])) <= strategy.most_calls(item)
    return generation, requests


def scripted(values, **settings):
    replies = (Reply(f"S3 = {each}" if each else "No idea. <answer>9</answer>") for each in values)
    return run(ARITHMETIC, ONE_STEP, lambda _: next(replies), **settings)


def right_share(name, faults, **settings):
    suite, rng = SUITES[name], random.Random(1)
    items = [item for item in items_of(name) if item.steps > 2][:4]
    made = [run(suite, item, lambda r: suite.simulate(r, faults, rng), **settings)[0] for item in items]
    return sum(suite.grade(*each)["steps_correct"] for each in zip(items, made, strict=True)) / len(items)


@pytest.mark.parametrize("name", ["arithmetic", "procbench", "invoice"])
def test_votes_mend_errors_that_one_draw_keeps(name):
    faults = {"error_rate": 0.12, "missing_answer": 0.1}
    assert right_share(name, faults, votes=1) < right_share(name, faults, votes=4) == 1


@every_suite
def test_no_vote_mends_errors_that_repeat(name):
    assert right_share(name, {}, votes=2, chunk_steps=4) == 1
    assert right_share(name, {"fixed_error_rate": 1.0}, votes=2, chunk_steps=4) == 0


def test_it_draws_until_one_result_leads_by_the_votes():
    generation, _ = scripted(["7", "0.5", None, "1/2", "7", "8", "0.50", "0.5", "7"], votes=2)
    assert generation.notes == {"votes": [[1, 0, None, 0, 1, 2, 0, 0]], "chunk_steps": 1}
    assert generation.response == "Step 1: S3 = 0.5\n<answer>0.5</answer>"


@pytest.mark.parametrize(
    ("values", "why", "calls"),
    [(cycle([None]), "unreadable", 8), (cycle("12"), "undecided", 20), (count(1), "undecided", 20)],
)
def test_a_vote_that_cannot_end_gives_no_answer(values, why, calls):
    generation, requests = scripted(values, votes=2, redraws=3)
    assert (generation.notes["stopped"], len(requests), generation.finish_reason) == (why, calls, "stop")
    assert not ARITHMETIC.grade(ONE_STEP, generation)["paper_answered"]


def test_the_pilots_most_calls_cover_many_redraws():
    strategy, requests = pilot.make(ARITHMETIC, StepwiseSettings(redraws=100)), []

    async def ask(request):
        requests.append(request)
        return Reply("No idea.")

    asyncio.run(strategy.run(ONE_STEP, ask))
    assert len(requests) == strategy.most_calls(ONE_STEP) == 101


def test_replies_that_the_cap_always_cuts_count_as_cut_off():
    assert run(ARITHMETIC, ONE_STEP, lambda _: Reply("S3 = 1", finish_reason="length"))[0].cut_off


def test_every_vote_and_redraw_is_sampled():
    def temperatures(values, votes):
        return [each.temperature_if_zero for each in scripted(values, votes=votes, temperature=0.4)[1]]

    assert temperatures(["1", "1"], votes=2) == [0.4, 0.4]
    assert temperatures([None, "1"], votes=1) == [None, 0.4]


def test_it_never_sees_the_reference_and_offers_no_word_for_giving_up():
    item = next(item for item in items_of("arithmetic") if item.steps > 1)
    blind = replace(item, data={**item.data, "expected_output": "0"})
    generation, requests = run(ARITHMETIC, blind, lambda r: ARITHMETIC.simulate(r, {}, random.Random(0)))
    assert ARITHMETIC.grade(item, generation)["outcome"] == "correct"
    assert not any("undefined" in request.messages[0].content for request in requests)
