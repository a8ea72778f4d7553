from dataclasses import replace
from math import inf, log

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import isotonic_regression
from scipy.special import stdtrit
from scipy.stats import binomtest, ttest_1samp

from analysis.statistics import efficiency, hazard, horizons, metrics, paired, rates, repeats, sequential
from analysis.statistics.intervals import student
from analysis.statistics.isotonic import non_increasing
from analysis.statistics.sample import Sample
from analysis.statistics.scores import table
from suites.errors import InputError
from tests.analysis.runs import make_run, with_columns, with_status

STEPS, SAMPLE, MODEL = pl.col("steps"), pl.col("sample"), pl.col("model")


def only(frame, **where):
    return (frame.filter(**where) if where else frame).row(0, named=True)


def wilson(hits, n):
    return pytest.approx(tuple(binomtest(hits, n).proportion_ci(method="wilson")))


def bounds(row, name="correct"):
    return row[f"{name}_low"], row[f"{name}_high"]


@pytest.mark.parametrize("hits", [0, 1, 17, 50])
def test_a_plain_rate_has_wilsons_interval(hits):
    row = only(table(with_columns(make_run(lengths=[5], datasets=1), correct=hits > SAMPLE)))
    assert (row["correct"], row["correct_n"]) == (hits / 50, 50)
    assert bounds(row) == wilson(hits, 50)


def test_a_mean_has_students_interval_over_the_rows_that_have_it():
    run = make_run()
    values = run.rows["position"].drop_nulls()
    row = only(table(run))
    assert row["position_n"] == len(values) < run.rows.height
    assert bounds(row, "position") == pytest.approx(tuple(ttest_1samp(values, 0).confidence_interval()))


@pytest.mark.parametrize("copies", [{"repeats": 5}, {"slips": {"a": 0, "b": 0, "c": 0}}])
@pytest.mark.parametrize("hits", [20, 50])
def test_copies_of_one_answer_add_no_certainty(copies, hits):
    run = with_columns(make_run(lengths=[5], datasets=1, **copies), correct=hits > SAMPLE)
    assert bounds(only(table(run, []))) == wilson(hits, 50)


def test_failed_is_not_wrong():
    run = with_columns(make_run(lengths=[5], datasets=1, samples=10), correct=SAMPLE < 3)
    run = with_status(with_status(run, SAMPLE >= 8, "failed"), SAMPLE.is_between(6, 7), "missing")
    row = only(table(run))
    assert (row["ok"], row["failed"], row["missing"], row["correct_n"]) == (6, 2, 2, 6)
    assert (row["correct"], row["counted_wrong"], row["counted_right"]) == pytest.approx((0.5, 0.3, 0.7))


def test_the_average_weighs_models_equally_over_shared_cells():
    run = make_run({"strong": 0, "weak": 0, "absent": 0}, lengths=[5, 15])
    run = with_columns(run, correct=(MODEL == "strong") & (STEPS == 5))
    run = with_status(
        run, (MODEL == "absent") | (MODEL == "weak") & ((STEPS == 15) | (SAMPLE > 4)), "missing"
    )
    row = only(table(run, []))
    assert (row["correct"], row["correct_n"]) == pytest.approx((0.5, 110))
    assert only(table(run, ["steps"]), steps=15)["correct"] is None


def test_strategies_are_never_pooled():
    run = with_columns(make_run(strategies={"trace": 1, "other": 1}), correct=pl.col("strategy") == "other")
    assert table(run).select("strategy", "correct").rows() == [("other", 1), ("trace", 0)]


def test_the_subset_counts_only_its_items():
    row = only(table(with_columns(make_run(), correct=pl.col("soundness") == "sound")))
    assert (row["correct"], row["correct_on_sound"], row["correct_on_sound_n"]) == (0.8, 1, 240)


def test_text_columns_may_be_categories():
    run = make_run({"a": 0.01, "sim-b": 0.03})
    categories = replace(run, rows=run.rows.with_columns(pl.col(pl.String).cast(pl.Categorical)))
    expected = table(run, ["model", "soundness"])
    assert_frame_equal(table(categories, ["model", "soundness"]), expected)
    assert expected["simulated"].to_list() == [False, False, True, True]


def test_an_unknown_key_is_refused():
    with pytest.raises(InputError, match="Did you mean look_back"):
        table(make_run(), ["lookback"])


def test_early_stopping_has_sequential_intervals_and_does_not_tilt_what_is_pooled():
    run = with_columns(make_run(lengths=[5, 15], samples=200), correct=(STEPS == 5) | (SAMPLE % 2 == 0))
    run = replace(with_status(run, (STEPS == 5) & (SAMPLE >= 30), "skipped"), precision=0.05)
    by_length = table(run, ["model", "steps"])
    assert bounds(only(by_length, steps=5)) == sequential.interval(60, 60, 400, 0.05)
    assert bounds(only(by_length, steps=15)) == wilson(200, 400)
    pooled = only(table(run))
    assert (pooled["correct"], pooled["counted_wrong"], pooled["counted_right"]) == pytest.approx([0.75] * 3)


def horizons_of(*hits):
    lengths = [10 * (index + 1) for index in range(len(hits))]
    correct = STEPS.replace_strict(lengths, hits) > SAMPLE
    return horizons.horizons(Sample(with_columns(make_run(lengths=lengths, samples=100), correct=correct)))


def test_a_horizon_is_interpolated_geometrically():
    row = only(horizons_of(70, 35), level=0.5)
    assert 10 < row["low"] < row["value"] == pytest.approx(14.854, abs=0.001)
    assert row["value"] < row["high"] < 20


def test_the_interval_of_a_cliff_holds_every_length_at_which_it_may_stand():
    found = horizons_of(100, 100, 0, 0)
    assert found.select("low", "high").rows() == [(20, 30), (20, 30)]
    assert found["value"].is_between(20, 30).all()


def test_a_horizon_outside_the_grid_is_a_bound():
    found = horizons_of(80, 70)
    assert found.select("level", "value", "shortest", "longest").rows() == [
        (0.9, -inf, 10, 20),
        (0.5, inf, 10, 20),
    ]


def test_one_dip_does_not_set_the_horizon():
    assert only(horizons_of(90, 48, 70, 10), level=0.5)["value"] > 30


def test_the_hazard_counts_only_steps_that_were_at_risk():
    run = make_run(lengths=[3], datasets=1, samples=5)
    run = with_columns(
        run, first_error_step=pl.Series([1, 3, None, None, None]), traced=pl.Series([3, 3, 3, 3, 0])
    )
    sample = Sample(run)
    assert hazard.by_step(sample).select("step", "errors", "n").rows() == [(1, 1, 4), (2, 0, 3), (3, 1, 3)]
    assert hazard.by_step(sample, 2).select("step", "last_step", "n").rows() == [(1, 2, 7), (3, 3, 3)]
    assert only(hazard.per_step(sample))["value"] == pytest.approx(2 / 10)


def test_unknown_cost_is_not_zero():
    run = with_columns(make_run(lengths=[5], datasets=1, samples=8), correct=SAMPLE % 2 == 0)
    assert "cost_usd" not in efficiency.per_correct(Sample(run))["metric"]
    spent = efficiency.per_correct(Sample(with_columns(run, cost_usd=pl.when(SAMPLE < 4).then(0.25))))
    assert spent.select("metric", "value", "n").rows() == [
        ("output_tokens", 100, 8),
        ("tokens", 300, 8),
        ("cost_usd", 0.5, 4),
    ]


def test_pass_at_k_and_the_vote():
    answers = [["a", "a", "b", "c"], ["a", "b", None, None], [None] * 4, ["b", "b", "b", "a"], ["a"] * 4]
    run = make_run(lengths=[5], datasets=1, samples=5, repeats=4)
    given = pl.Series([answers[item][repeat] for item, repeat in run.rows.select("sample", "repeat").rows()])
    run = with_columns(run, answer=given, correct=(given == "a").fill_null(False))
    found = repeats.with_repeats(Sample(with_status(run, (SAMPLE == 4) & (pl.col("repeat") == 0), "failed")))
    expected = {
        "pass@1": 1 / 4,
        "pass@2": (5 / 6 + 1 / 2 + 1 / 2) / 4,
        "pass@4": 3 / 4,
        "pass^2": (1 / 6) / 4,
        "pass^4": 0,
        "majority vote": 1.5 / 4,
    }
    assert dict(found.select("metric", "value").rows()) == pytest.approx(expected)
    assert set(found["n"]) == {4}


def test_a_gain_is_over_trace_on_the_same_items():
    better = pl.col("strategy") == "better"
    run = make_run(lengths=[5], datasets=1, strategies={"better": 1, "trace": 1})
    run = with_columns(run, correct=(SAMPLE < 10) | better & (SAMPLE < 20), output_tokens=50 + 150 * better)
    row = only(paired.gains(Sample(with_status(run, ~better & (SAMPLE >= 40), "failed"))))
    assert (row["strategy"], row["items"], row["value"]) == ("better", 40, 0.25)
    assert (row["first_tokens"], row["second_tokens"]) == (150, 300)


TRIALS = 400
SLIP = 0.03
LENGTHS = (2, 5, 15, 25, 40)


def covered(frame, truth):
    assert frame.height >= TRIALS
    return ((frame["low"] <= truth) & (frame["high"] >= truth)).mean()


@pytest.fixture(scope="module")
def trials():
    """Each model is one trial of the same experiment."""
    slips = {f"trial-{index}": SLIP for index in range(TRIALS)}
    return Sample(make_run(slips, LENGTHS, samples=40, datasets=1, strategies={"trace": 1, "careful": 0.5}))


def accuracy(slip):
    return np.mean([(1 - slip) ** length for length in LENGTHS])


@pytest.mark.parametrize("level", horizons.LEVELS)
def test_horizon_coverage(trials, level):
    found = horizons.horizons(trials).filter(strategy="trace", level=level)
    assert covered(found, log(level) / log(1 - SLIP)) >= 0.93


def test_hazard_coverage(trials):
    assert 0.92 <= covered(hazard.per_step(trials).filter(strategy="trace"), SLIP) <= 0.99
    assert 0.93 <= covered(hazard.by_step(trials, 5).filter(strategy="trace"), SLIP) <= 0.98


def test_gain_coverage(trials):
    found = paired.gains(trials).drop_nulls("model")
    assert 0.92 <= covered(found, accuracy(SLIP / 2) - accuracy(SLIP)) <= 0.98


def test_tokens_per_correct_coverage(trials):
    found = efficiency.per_correct(trials).filter(strategy="trace", metric="output_tokens")
    assert covered(found, 10 * np.mean(LENGTHS) / accuracy(SLIP)) >= 0.93


@pytest.mark.parametrize("copies", [{"repeats": 6}, {"slips": dict.fromkeys("abcdef", 0)}])
def test_coverage_where_items_differ_in_difficulty(copies):
    """Each look-back is one trial. An interval that took the rows as independent would cover about 75%."""
    run = make_run(lengths=[5], samples=30, datasets=TRIALS, **copies)
    rng = np.random.default_rng(2)
    difficulty = rng.beta(0.7, 0.3, 30 * TRIALS)[run.rows["item_key"].rank("dense").to_numpy() - 1]
    sample = Sample(with_columns(run, correct=rng.random(run.rows.height) < difficulty))
    assert 0.92 <= covered(rates.over_models(sample, [metrics.headline(sample)], ["look_back"]), 0.7) <= 0.98


def test_the_interval_of_a_count_stops_at_zero():
    run = with_columns(make_run(lengths=[5], datasets=1, samples=3), traced=pl.Series([0, 1, 30]))
    assert only(table(run))["traced_low"] == 0


def test_a_strategy_that_shows_no_steps_has_no_shares_of_first_errors():
    shown = pl.col("strategy") == "trace"
    run = with_columns(
        make_run(strategies={"trace": 1, "answer_only": 1}),
        traced=pl.col("traced") * shown,
        **{name: pl.when(shown).then(name) for name in ("first_error_step", "first_error_type")},
    )
    sample = Sample(run)
    assert set(rates.by_model(sample, metrics.shares(sample, "first_error_type"))["strategy"]) == {"trace"}


def test_names_sort_as_people_read_them():
    bands = STEPS.replace_strict({5: "short", 15: "medium", 25: "long"})
    sample = Sample(with_columns(make_run(datasets=10, samples=1), soundness=bands))
    assert sample.rows["soundness"].unique().sort().to_list() == ["short", "medium", "long"]
    assert sample.rows["dataset"].unique().sort().to_list()[-2:] == ["set-9", "set-10"]
    assert rates.by_model(sample, metrics.on_subset(sample)).is_empty()


def test_coverage_of_what_is_pooled_after_early_stopping():
    """Easy lengths stop soonest, so an unweighted mean would be too low."""
    run = make_run({f"trial-{index}": SLIP for index in range(TRIALS)}, LENGTHS, samples=150, datasets=1)
    outcomes = run.rows["correct"].to_numpy().reshape(-1, 150).cumsum(axis=1).tolist()
    stops = [
        next(n for n in range(10, 151, 10) if sequential.is_settled(hits[n - 1], n, 150, 0.12))
        for hits in outcomes
    ]
    skipped = pl.Series(np.repeat(stops, 150)) <= SAMPLE
    sample = Sample(replace(with_status(run, skipped, "skipped"), precision=0.12))
    pooled = rates.by_model(sample, [metrics.headline(sample)])
    assert sample.rows["correct"].mean() < accuracy(SLIP) - 0.02
    assert pooled["value"].mean() == pytest.approx(accuracy(SLIP), abs=0.01)
    assert covered(pooled, accuracy(SLIP)) >= 0.93


def test_an_unknown_length_is_in_no_horizon():
    run = with_columns(make_run(lengths=[1, 10, 20]), steps=STEPS.replace(1, 0), correct=STEPS > 1)
    assert horizons.horizons(Sample(run)).select("value", "shortest").rows() == [(inf, 10)] * 2


def test_students_t_agrees_with_scipy():
    freedoms = [*range(1, 200), 1000, 10**7]
    assert list(map(student, freedoms)) == pytest.approx(stdtrit(freedoms, 0.975).tolist(), rel=1e-7)
    assert student(0) is None


def test_the_falling_fit_agrees_with_scipy():
    rng = np.random.default_rng(0)
    for size in range(1, 40):
        values, weights = rng.random(size).round(1), rng.integers(1, 50, size)
        fit = isotonic_regression(values, weights=weights, increasing=False).x
        assert non_increasing(values, weights) == pytest.approx(fit.tolist())
