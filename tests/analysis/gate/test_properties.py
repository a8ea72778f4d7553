"""What must hold of the gate on any run."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from analysis.gate import Rule, judge
from bench.accuracy import gate as bench
from tests.analysis.runs import make_run, with_status

MODELS = 12  # each is one trial


def logged(rng, sizes, chance, most_tries):
    """Logs of models near the gate's limit, with rare lengths, branches, and items seen unevenly often."""
    names = [f"m{number}" for number in range(MODELS)]
    run = make_run(dict.fromkeys(names, 0), list(sizes), max(sizes.values()), repeats=most_tries, datasets=1)
    rows = run.rows.filter(pl.col("sample") < pl.col("steps").replace_strict(sizes))
    rows = rows.filter((pl.col("repeat") == 0) | pl.Series(rng.random(len(rows)) < 0.4))
    rows = rows.with_columns(correct=rng.random(len(rows)) < chance, finished_at=rng.permutation(len(rows)))
    paths = [(key, {"side": key.endswith("7")}) for key in rows["item_key"].unique()]
    return replace(run, rows=rows, imported=tuple(names), optional_steps=lambda: paths)


def some(run, rng, share, among):
    return pl.Series(rng.random(len(run.rows)) < share) & among


def with_copies(run, rng, among):
    """Some rows are logged again, many times over."""
    chosen = run.rows.filter(some(run, rng, rng.choice([0.3, 1]), among))
    copies = [
        chosen.with_columns(pl.col("repeat") + 10 * turn, pl.col("finished_at") + 10**6 * turn)
        for turn in range(1, 12)
    ]
    return replace(run, rows=pl.concat([run.rows, *copies]))


def passing(run, **rule):
    return {verdict.model for verdict in judge(run, Rule(**rule)) if verdict.passed}


RIGHT = pl.col("correct")


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_losing_failing_or_repeating_rows_never_passes_a_minimum(seed):
    rng = np.random.default_rng(seed)
    run = logged(rng, {5: 60, 15: 31, 25: 8}, 0.94, most_tries=3)
    passed = passing(run, minimum=0.8)
    assert 0 < len(passed) < MODELS
    for changed in (
        with_status(run, some(run, rng, 0.8, ~RIGHT), "missing"),
        with_status(run, ~RIGHT, "failed"),
        with_copies(run, rng, RIGHT),
        with_copies(run, rng, True),
    ):
        assert passing(changed, minimum=0.8) <= passed


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_losing_failing_or_repeating_rows_of_either_side_never_passes_a_baseline(seed):
    rng = np.random.default_rng(seed)
    run, old = (logged(rng, {5: 120, 15: 31, 25: 4}, chance, most_tries=3) for chance in (0.9, 0.92))
    passed = passing(run, baseline=old, max_drop=0.08)
    assert 0 < len(passed) < MODELS
    for new, before in (
        (with_status(run, ~RIGHT, "missing"), old),
        (run, with_status(old, some(old, rng, 0.2, RIGHT), "failed")),
        (with_copies(run, rng, RIGHT), old),
        (run, with_copies(old, rng, ~RIGHT)),
    ):
        assert passing(new, baseline=before, max_drop=0.08) <= passed


def test_a_log_without_its_wrong_cases_does_not_pass_a_baseline():
    rng = np.random.default_rng(0)
    run, old = (logged(rng, {5: 200, 25: 6}, chance, most_tries=1) for chance in (0.9, 1))
    assert not passing(replace(run, rows=run.rows.filter(RIGHT)), baseline=old)


def test_a_length_does_not_pass_by_becoming_rare():
    rng = np.random.default_rng(0)
    run = logged(rng, {5: 300, 15: 60}, 0.96, most_tries=1)
    passed = passing(run)
    assert 0 < len(passed) < MODELS
    for share in (0.2, 0.5, 0.8):
        lost = some(run, rng, share, RIGHT & (pl.col("steps") == 15))
        assert passing(replace(run, rows=run.rows.filter(~lost))) <= passed


def test_a_sweeps_repeats_of_the_same_replies_change_nothing():
    run = make_run(dict.fromkeys("abcdefgh", 0.004), [15], repeats=2)
    again = replace(
        run, rows=pl.concat(run.rows.with_columns(pl.col("repeat") + 2 * turn) for turn in range(8))
    )
    assert 0 < len(passing(run, minimum=0.875)) < 8
    assert passing(again, minimum=0.875) == passing(run, minimum=0.875)


def test_planted_models_seldom_get_the_wrong_verdict():
    rng = np.random.default_rng(0)
    assert bench.passes(bench.Planted("bad", {5: (300, 0.89)}), 40, rng) <= 2
    assert bench.passes(bench.Planted("good", {5: (300, 0.99), 9: (10, 0.99)}), 40, rng) >= 38
