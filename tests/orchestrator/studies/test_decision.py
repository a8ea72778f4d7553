"""`prescribe` chooses one of several models, and `elapsed_s` is what a caller would wait."""

import asyncio
from types import SimpleNamespace

import polars as pl
import pytest
from scipy.stats import binom

import stepsweep
from analysis.answers import Advice, Measured, PilotFindings, PrescribeQuestion
from analysis.questions import deciding
from analysis.questions.prescribe import Adviser, Wanted
from analysis.results import Results
from analysis.statistics.vote_planning import Pilot, confirmation
from providers.messages import Reply, Request
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.base import Generation
from suites.strategies.pilot import Disputed
from suites.workflow.grading import MEASURES
from tests.orchestrator import sweeping
from tests.orchestrator.harness import models, serving
from tests.orchestrator.studies.asking import SMALL, model_for

ASKED = PrescribeQuestion(4, 0.9, "trace", 4, 1, True, volume=1000)


def advice(model, cost, unit="usd", status="confirmed"):
    measured = Measured("stepwise@chunk_steps=2,votes=3", 100, 100, 0.95, cost)
    return Advice(model, status, unit, PilotFindings(), measured=measured)


@pytest.mark.parametrize(
    ("given", "taken", "words"),
    [
        ([advice("a", 2), advice("b", 1)], "b", "$10.00 a month for 1,000 results"),
        ([advice("a", 2), advice("b", 1, "tokens")], "a", "Not ranked: b with 2 steps a call"),
        ([advice("a", 2), advice("b", 1, status="not_confirmed")], "a", "b, failed its confirmation"),
        ([advice("a", 2, status="too_close"), advice("b", 1, "calls")], "b", "alone reaches 90%"),
        ([advice("a", 2, "tokens"), advice("b", 1, "tokens")], None, "none of them has a price"),
        ([advice("a", 2), advice("b", 1, status="unfinished")], None, "No decision yet: b"),
        ([advice("a", 2, status="out_of_reach"), advice("b", 1, status="predicted")], None, "None passes"),
    ],
)
def test_only_a_finished_passing_model_is_taken_and_no_price_is_not_free(given, taken, words):
    decision = deciding.decide(given, 1000)
    assert (decision.take and decision.take.model) == taken
    assert words in " ".join(deciding.sentences(ASKED, decision))


@pytest.mark.parametrize("target", [0.8, 0.9, 0.95, 0.99])
@pytest.mark.parametrize("contenders", [2, 3, 10])
def test_many_models_at_the_target_pass_no_more_often_than_one_may(target, contenders):
    for room in (2, 5, 100):
        items, allowed, _ = confirmation(target, 1 - (1 - target) / room, contenders)
        assert 1 - (1 - binom.cdf(allowed, items, 1 - target)) ** contenders <= 0.025


def test_where_a_vote_is_too_close_to_call_the_plain_strategy_is_tried():
    pilot = Pilot(1, 1000, [Disputed(0, (12,), "total")] * 24, 1.0)
    right = {"status": "ok", MEASURES.headline: True, "cost": 1.0, "waiting": False, "elapsed_s": 1.0}
    right |= {"model": "m", "dataset": "d", "steps": 4, "repeat": 0, "cause": None}
    rows, wanted = [], [Wanted("pilot@chunk_steps=1", 4, range(250))]
    while wanted:
        rows += [right | {"strategy": w.strategy, "item_key": str(at)} for w in wanted for at in w.places]
        results = Results("run", "custom", MEASURES, pl.DataFrame(rows), {}.get)
        found, wanted = Adviser(ASKED, results, {1: pilot}, lambda _, count: count).advise("m", "usd")
    assert (found.status, found.passing.strategy, found.passing.n) == ("too_close", "trace", 35)


def test_calls_that_run_side_by_side_are_waited_for_once(tmp_path):
    async def two_votes_of_four(item, ask):
        for step in range(2):
            replies = await asyncio.gather(*(ask(Request.of(f"Step {step}")) for _ in range(4)))
        return Generation.of(replies[0])

    with serving(make_app(lambda *_: Reply("Done."), Behaviour(latency_s=0.05))) as url:
        sweeping.sweep(tmp_path, SimpleNamespace(url=url), samples=1, run=two_votes_of_four)
    for elapsed, summed in stepsweep.open_run(tmp_path).scores()["elapsed_s", "latency_s"].iter_rows():
        # The slowest of each four is no quicker than their mean, and the other six took 0.05 s at least.
        assert summed / 4 <= elapsed <= summed - 6 * 0.049


@pytest.mark.slow
def test_a_volume_ranks_the_models_on_more_evidence_and_the_tables_show_no_pilot(tmp_path):
    with model_for(*SMALL) as server:
        three = [*models(server, "sim-unpriced", "sim-dear", "sim-cheap"), "report=false"]
        for name, price in (("sim-dear", 10), ("sim-cheap", 1)):
            three += [f"+models.{name}.price.{side}={price}" for side in ("input", "output")]
        asked = ["prescribe.steps=2", "prescribe.target=0.86", "prescribe.largest_chunk=1", f"out={tmp_path}"]
        apart = stepsweep.prescribe(*SMALL, *three, *asked)
        answer = stepsweep.prescribe(f"out={tmp_path}", "prescribe.volume=100000")
    assert apart.decision is None and answer.finished
    assert all(new.plain.n > old.plain.n for old, new in zip(apart.advice, answer.advice, strict=True))
    table = answer.table.sort("rank", nulls_last=True)
    ranked = [("sim-cheap", 1, True), ("sim-dear", 2, False), ("sim-unpriced", None, False)]
    assert table["model", "rank", "take"].rows() == ranked
    rows = stepsweep.open_run(tmp_path).scores().filter(model="sim-cheap")
    costs = (
        rows.filter(~pl.col("strategy").str.starts_with("pilot"))
        .group_by("strategy")
        .agg(pl.mean("cost_usd"))
    )
    rows = rows.filter(strategy=costs.sort("cost_usd")["strategy"][0])
    assert table["usd_a_month"][0] == pytest.approx(100_000 * rows["cost_usd"].mean())
    assert table["median_s"][0] == pytest.approx(rows["elapsed_s"].median())
    assert "Take sim-cheap" in str(answer)
    tables = stepsweep.report(tmp_path, tables=True).tables.values()
    shown = {name for each in tables if "strategy" in each for name in each["strategy"]}
    assert "trace" in shown and not any(name.startswith("pilot") for name in shown)
