from dataclasses import replace

import polars as pl
import pytest
from scipy.stats import binomtest, ttest_rel

from analysis.compare import Side, compare, print_comparison
from suites.errors import InputError
from tests.analysis.runs import make_run, with_columns, with_status

SAMPLE, IS_A = pl.col("sample"), pl.col("model") == "a"


@pytest.fixture
def two():
    """At each length, both get 10 right, only a gets 2 and only b gets 12."""
    run = make_run({"a": 0.02, "sim-b": 0.02}, lengths=[5, 15], datasets=1)
    return with_columns(run, correct=pl.when(IS_A).then(SAMPLE < 12).otherwise(SAMPLE.is_between(2, 23)))


def test_yes_or_no_scores_get_mcnemars_exact_test(two):
    found = compare(Side(two, "a"), Side(two, "sim-b"))
    row = found.overall.row(0, named=True)
    assert (row["items"], row["better"], row["worse"]) == (100, 24, 4)
    assert (row["value"], row["p"]) == pytest.approx((0.2, binomtest(4, 28).pvalue))
    centre = 20 / 102
    margin = 1.96 * ((30 / 102 - centre**2) / 102) ** 0.5
    assert (row["low"], row["high"]) == pytest.approx((centre - margin, centre + margin), abs=1e-5)
    assert found.by_length["p"].to_list() == pytest.approx([2 * binomtest(2, 14).pvalue] * 2)


def test_fractional_scores_get_the_paired_t_test(two):
    row = compare(Side(two, "a"), Side(two, "sim-b"), "prefix").overall.row(0, named=True)
    first, second = (part["prefix"] for part in two.rows.partition_by("model"))
    assert row["p"] == pytest.approx(ttest_rel(first, second).pvalue)


def test_runs_are_paired_by_item_key_and_not_by_order(printed):
    run = make_run()
    other = replace(with_status(run, SAMPLE >= 40, "failed"), name="other")
    found = compare(Side(run), Side(replace(other, rows=other.rows.reverse())))
    row = found.overall.row(0, named=True)
    assert (row["items"], row["value"], row["p"]) == (240, 0, 1)
    assert row["low"] < 0 < row["high"]
    text = printed(print_comparison, found)
    assert "No clear difference" in text
    assert "B is partial: 60 failed or missing" in text


def test_repeats_are_one_item():
    run = make_run(repeats=3, strategies={"trace": 1, "other": 0.2})
    assert compare(Side(run, strategy="trace"), Side(run, strategy="other")).overall["items"][0] == 300


def test_lengths_that_stopped_early_keep_their_weight():
    run = with_columns(make_run({"a": 0, "b": 0}, lengths=[5, 15]), correct=~IS_A & (pl.col("steps") == 5))
    run = replace(with_status(run, (pl.col("steps") == 5) & (SAMPLE >= 10), "skipped"), precision=0.1)
    assert compare(Side(run, "a"), Side(run, "b")).overall["value"][0] == pytest.approx(0.5)


def test_the_printer(printed, two):
    text = printed(print_comparison, compare(Side(two, "a"), Side(two, "sim-b")))
    assert "B: sim-b / trace in made-up (simulated)" in text
    assert "B is higher than A in accuracy: +20.0 (+9.8 to +29.4) points" in text


def test_bad_sides_are_refused(two):
    elsewhere = with_columns(make_run(), item_key=pl.format("other {}", "item_key"))
    for first, second, metric, message in [
        (Side(two), Side(two), None, "--models A B, from: sim-b, a"),
        (Side(two, "a"), Side(two, "a"), None, "Both sides are a / trace"),
        (Side(two, "a"), Side(two, "sim-c"), None, "Did you mean sim-b"),
        (Side(two, "a"), Side(elsewhere), None, "share no items"),
        (Side(two, "a"), Side(replace(elsewhere, suite="another")), None, "Compare runs of one suite"),
        (Side(two, "a"), Side(two, "sim-b"), "outcome", "no numeric score outcome"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(first, second, metric)
