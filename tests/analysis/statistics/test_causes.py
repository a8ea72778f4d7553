import polars as pl
import pytest

from analysis.statistics.causes import diagnose
from bench.accuracy.probe import PLANTED, probed
from orchestrator.config.schema import ProbeConfig
from suites.probing import CONDITIONS


def replies(steps, **right):
    rows = [(str(step), name, right.get(name, True)) for step in range(steps) for name in CONDITIONS]
    schema = {"item_key": pl.String, "strategy": pl.String, "right": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")


@pytest.mark.parametrize("cause", PLANTED)
def test_it_names_the_planted_cause_and_no_other(cause):
    assert probed(PLANTED[cause], 0, ProbeConfig(steps=80, draws=2)) == [cause]


def test_a_few_steps_decide_nothing():
    assert diagnose(replies(5, alone=False)).causes == diagnose(replies(12)).causes == []


def test_unreadable_replies_are_no_evidence_that_the_step_is_hard():
    diagnosis = diagnose(replies(100, alone=None))
    assert (diagnosis.causes, diagnosis.unreadable["alone"], diagnosis.context) == ([], 1, None)
    assert diagnose(replies(100, alone=False)).causes == ["hard_step"]
