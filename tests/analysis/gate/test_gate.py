from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest

from analysis.gate import Rule, judge, print_verdicts, write_junit
from suites.errors import InputError
from tests.analysis.runs import HOSTILE, make_run, with_columns, with_status

SAMPLE, STEPS = pl.col("sample"), pl.col("steps")
FLAWLESS = make_run({"a": 0})


def failures(run, **rule):
    (verdict,) = judge(run, Rule(**rule))
    found = [check.text for check in verdict.checks if not check.passed]
    assert verdict.passed == (not found)
    return " ".join(found)


def test_it_is_the_lower_bound_that_must_clear_the_minimum():
    run = with_columns(FLAWLESS, correct=SAMPLE >= 3)
    assert "accuracy 94.00%, lower bound 87.52% < 90.00%" in failures(run)
    assert not failures(run, minimum=0.87)


def test_short_lengths_cannot_hide_a_fall():
    run = with_columns(FLAWLESS, correct=(STEPS < 25) | (SAMPLE >= 6))
    assert failures(run).startswith("25 steps")
    assert not failures(run, up_to=15)
    assert failures(run, up_to=16).startswith("25 steps")


def test_a_length_that_the_grid_does_not_reach():
    assert "The grid ends at 25 steps, short of 26" in failures(FLAWLESS, up_to=26)


def test_repeats_are_not_more_samples():
    run = make_run({"a": 0}, samples=10, repeats=5, lengths=[5])
    assert "too few samples, 20 items of the 30 needed" in failures(run, minimum=0.1)
    assert not failures(run, minimum=0.1, min_samples=20)


@pytest.mark.parametrize("status", ["failed", "missing"])
def test_unfinished_work_fails_where_it_is_in_scope(status):
    run = with_status(FLAWLESS, (STEPS == 25) & (SAMPLE == 0), status)
    assert "unfinished" in failures(run)
    assert not failures(run, up_to=15)
    assert "too few" in failures(with_status(FLAWLESS, pl.lit(True), status))


def test_early_stopping_is_finished_but_cannot_flatter_a_small_cell():
    assert not failures(replace(with_status(FLAWLESS, SAMPLE >= 45, "skipped"), precision=0.03))
    small = replace(with_status(make_run({"a": 0}, samples=17), SAMPLE == 16, "skipped"), precision=0.1)
    assert "lower bound 89.28%" in failures(small)


def test_a_fall_against_a_baseline():
    old = with_columns(make_run({"old": 0}), correct=SAMPLE >= 25)
    assert not failures(with_columns(FLAWLESS, correct=SAMPLE >= 25), baseline=old)
    worse = with_columns(FLAWLESS, correct=SAMPLE >= 28)
    assert "Against old / trace in made-up: accuracy -6.0" in failures(worse, baseline=old)
    assert not failures(worse, baseline=old, max_drop=0.1)
    assert "lower bound" in failures(worse, baseline=old, max_drop=0.1, minimum=0.9)


@pytest.mark.parametrize(
    ("baseline", "message"),
    [
        (with_status(FLAWLESS, SAMPLE == 0, "failed"), "The baseline is unfinished"),
        (make_run({"a": 0}, lengths=[5, 15]), "No item is shared with the baseline at 25 steps"),
        (make_run({"a": 0}, samples=4), "too few samples, 24 items"),
        (make_run({"a": 0}, samples=10), "More samples may settle it"),
        (make_run({"b": 0, "c": 0}), "The baseline has no a / trace"),
    ],
)
def test_a_baseline_that_cannot_vouch(baseline, message):
    assert message in failures(FLAWLESS, baseline=baseline)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"minimum": 90}, "write 0.9"),
        ({"minimum": float("nan")}, "--min must be"),
        ({"up_to": 0}, "--up-to must be"),
        ({"metric": "looping"}, "higher is better"),
        ({"metric": "corect"}, "Did you mean correct"),
        ({"metric": "traced"}, "no default minimum"),
        ({"model": "b"}, "has no model b"),
    ],
)
def test_bad_rules(rule, message):
    with pytest.raises(InputError, match=message):
        judge(FLAWLESS, Rule(**rule))


def test_an_empty_run_is_never_a_pass():
    with pytest.raises(InputError, match="no generations"):
        judge(replace(FLAWLESS, rows=FLAWLESS.rows.clear()), Rule())


def test_a_verdict_for_each_model_and_strategy(printed, tmp_path):
    run = make_run({"sim-a": 0, HOSTILE: 0.05}, strategies={"trace": 1, "other": 1})
    verdicts = judge(run, Rule())
    assert [verdict.passed for verdict in verdicts] == [True, True, False, False]
    assert len(judge(run, Rule(strategy="other"))) == 2
    text = printed(print_verdicts, verdicts)
    assert "PASS sim-a / trace (simulated)" in text
    assert "2 of 4 passed" in text

    write_junit(verdicts, tmp_path / "new" / "gate.xml")
    suite = ElementTree.parse(tmp_path / "new" / "gate.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "2")
    assert [case.find("failure") is None for case in suite] == [True, True, False, False]
    assert suite[2].get("name").startswith("=1+1 <img")
    with pytest.raises(InputError, match="Cannot write"):
        write_junit(verdicts, tmp_path)


def test_rare_lengths_cannot_hide_behind_a_common_one():
    run = make_run({"a": 0}, lengths=range(1, 9), samples=400, datasets=1)
    run = replace(run, rows=run.rows.filter((STEPS == 1) | (SAMPLE < 3)))
    assert not failures(with_columns(run, correct=(STEPS != 4) | (SAMPLE > 0)))
    assert "2 to 8 steps: accuracy 66.67% on 21 items, plainly below" in failures(
        with_columns(run, correct=(STEPS == 1) | (SAMPLE > 0))
    )


def test_a_dataset_may_not_fall_or_be_left_out():
    old = make_run({"a": 0}, samples=20, datasets=60)
    is_last = pl.col("dataset") == "set-60"
    fallen = with_columns(old, correct=~is_last | (SAMPLE >= 5))
    assert failures(fallen, baseline=old) == "The dataset set-60 fell from 100.0% to 75.0%, on 60 items."
    assert failures(replace(old, rows=old.rows.filter(~is_last)), baseline=old).startswith(
        "Left out: the dataset set-60"
    )
    assert not failures(replace(old, rows=old.rows.filter(SAMPLE < 5)), baseline=old), "a smaller grid"


def test_a_score_that_is_not_known_never_helps():
    gaps = with_columns(
        FLAWLESS, prefix=pl.when(SAMPLE < 20).then(1.0), position=pl.when(SAMPLE > 0).then(90.0)
    )
    assert "prefix accuracy 40.00%" in failures(gaps, metric="prefix")
    assert "has no position in 6 generations" in failures(gaps, metric="position", minimum=5)
    poor = with_columns(FLAWLESS, prefix=(SAMPLE < 20).cast(pl.Float64))
    assert "-60.0" in failures(poor, baseline=gaps, metric="prefix")


def test_a_score_that_is_no_share():
    old = with_columns(FLAWLESS, traced=10 + SAMPLE % 3)
    assert not failures(old, metric="traced", minimum=10, baseline=old)
    assert "lower bound" in failures(old, metric="traced", minimum=11)
    moved = with_columns(old, traced=pl.col("traced") + pl.when(STEPS == 5).then(-2).otherwise(3))
    assert failures(moved, metric="traced", baseline=old, max_drop=1).startswith(
        "5 steps fell from 11.0 to 8.98"
    )
