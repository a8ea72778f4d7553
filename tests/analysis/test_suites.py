"""The analysis against real suites: their simulated models, graded by their own graders."""

from math import log

import polars as pl
import pytest

from analysis.overview import print_tables
from analysis.statistics import hazard, horizons
from analysis.statistics.sample import Sample
from analysis.statistics.scores import table
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.manual.settings import ManualSettings
from suites.manual.suite import ManualSuite
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite
from suites.simulation.faults import Faults
from tests.analysis.runs import with_columns
from tests.analysis.simulation import simulate

FAULTS = {
    "sim-steady": {"error_rate": 0.03},
    "sim-tiring": {"error_rate": 0.01, "step_growth": 0.2},
    "sim-lapsing": {"missing_answer": 0.2, "no_trace": 0.1},
    "sim-fading": {"wrong_answer": 0.025, "lapse_growth": 1},
}


@pytest.fixture(scope="module")
def arithmetic():
    """The sound variant, on which a flawless executor is always right."""
    settings = ArithmeticSettings(
        inputs=("float_1_10",),
        operations=("mixed",),
        look_back=(2,),
        steps=(2, 6, 15, 25, 40),
        samples=200,
        variant="sound",
    )
    return simulate(ArithmeticSuite(settings), FAULTS)


def holds(row, truth, prefix=""):
    return row[f"{prefix}low"] <= truth <= row[f"{prefix}high"]


def test_it_recovers_a_steady_error_rate(arithmetic):
    row = hazard.per_step(Sample(arithmetic)).filter(model="sim-steady").row(0, named=True)
    assert holds(row, 0.03)
    assert row["high"] - row["low"] < 0.01


def test_it_recovers_an_error_rate_that_grows(arithmetic):
    faults = Faults.of(FAULTS["sim-tiring"])
    steps = hazard.by_step(Sample(arithmetic)).filter(model="sim-tiring").to_dicts()
    assert len(steps) == 40
    assert sum(holds(row, faults.error_chance(row["step"])) for row in steps) >= 35
    early, late = hazard.by_step(Sample(arithmetic), 20).filter(model="sim-tiring").to_dicts()
    assert early["high"] < late["low"]


@pytest.mark.parametrize("level", horizons.LEVELS)
def test_it_recovers_the_horizons(arithmetic, level):
    # Later steps can wash an error out, so the simulator's rates fix only how many answers are right by
    # merit.
    merited = with_columns(arithmetic, paper_first_correct=pl.col("paper_first_correct") & ~pl.col("lucky"))
    for run, model, truth in [
        (merited, "sim-steady", log(level) / log(1 - 0.03)),
        (arithmetic, "sim-fading", (1 - level) / 0.025),
    ]:
        row = horizons.horizons(Sample(run)).filter(model=model, level=level).row(0, named=True)
        assert holds(row, truth)
        assert row["high"] <= 40


def test_it_recovers_lapses(arithmetic):
    row = table(arithmetic).filter(model="sim-lapsing").row(0, named=True)
    assert holds(row, 0.2, "missing_answer_")
    assert holds(row, 0.1, "no_trace_")


@pytest.mark.parametrize(
    ("suite", "strategies", "expected"),
    [
        (
            ProcBenchSuite(ProcBenchSettings(steps=(2, 8), samples=1)),
            ["standard", "one_go"],
            "Scores by task",
        ),
        (
            ManualSuite(ManualSettings(hops=(1, 3), samples=3, sections=100)),
            ["rag", "react"],
            "Scores by hops",
        ),
    ],
)
def test_other_suites_are_summarised_in_their_own_terms(printed, suite, strategies, expected):
    text = printed(print_tables, simulate(suite, {"sim-a": {"error_rate": 0.1}}, strategies))
    assert expected in text
    assert f"Gain over {strategies[0]}" in text
