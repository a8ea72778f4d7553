"""Turns a suite's scores into numbers that can be averaged."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import polars as pl

from analysis.results import commonest_first
from analysis.statistics.sample import DTYPES, SERIES, Sample
from suites.errors import InputError, suggest

FIRST_ERRORS = ("first_error_type", "first_error_name")  # the text scores that describe a first error
STEPS_CORRECT = "steps_correct"
FAILURE = "failure"
LOOPING, SCORING_DIFFERS = "looping", "scoring_differs"  # the failures that are no outcome of a suite


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    title: str
    value: pl.Expr
    is_share: bool = True  # lies between 0 and 1, and is shown as a percentage
    is_binary: bool = True
    partial: bool = False  # null on some scored rows, which then do not count
    never_negative: bool = False
    # The scored rows that should have a value and were given none, whatever `value` makes of them.
    is_unknown: pl.Expr = field(default_factory=lambda: pl.lit(False))


def score(sample: Sample, name: str) -> Metric:
    """A yes-or-no or numeric score."""
    column, values = sample.measures.scores[name], sample.rows[name]
    value = pl.col(name)
    if column.kind is float:
        value = pl.when(value.is_finite()).then(value)
    is_unknown = value.is_null()
    if name in sample.unscored:
        value = pl.when(sample.unscored[name]).then(pl.lit(column.kind(0))).otherwise(value)
    known = sample.ok.select(value.count()).collect().item()
    is_share = column.kind is bool or (column.kind is float and values.is_between(0, 1).all())
    partial, never_negative = known < sample.count("ok"), is_share or (values >= 0).all()
    return Metric(
        name, column.title, value, is_share, column.kind is bool, partial, never_negative, is_unknown
    )


def headline(sample: Sample) -> Metric:
    return score(sample, sample.measures.headline)


def on_steps(sample: Sample) -> list[Metric]:
    """Whether every step was right, whatever the answer says, where the run has that score."""
    if STEPS_CORRECT not in sample.measures.scores or not sample.rows[STEPS_CORRECT].count():
        return []
    return [] if sample.measures.headline == STEPS_CORRECT else [score(sample, STEPS_CORRECT)]


def values_of(sample: Sample, name: str) -> list[str]:
    """A text score's values: those that the suite lists, then any others with the commonest first."""
    listed = sample.measures.outcomes if name == "outcome" else sample.measures.scores[name].values
    return list(dict.fromkeys([*listed, *commonest_first(sample.rows[name])]))


def shares(sample: Sample, name: str) -> list[Metric]:
    """One share of all scored generations for each value of a text score, titled by that value."""
    hidden = _untraced(sample) if name in FIRST_ERRORS else []
    measurable = pl.all_horizontal(True, *(~series for series in hidden))
    return [
        Metric(
            f"{name}_{value}",
            value,
            pl.when(measurable).then((pl.col(name) == value).fill_null(False)),
            partial=bool(hidden),
        )
        for value in values_of(sample, name)
    ]


def failure(sample: Sample) -> pl.Expr:
    """How a scored row failed, or null where the score that the run is judged by counts it as right.

    `outcome` alone will not do, since a suite may work it out under another scoring.
    """
    outcome, flags = pl.col("outcome").cast(pl.String), sample.measures.flags
    looped = pl.col(LOOPING) & pl.col("truncated") if {LOOPING, "truncated"} <= set(flags) else pl.lit(False)
    kind = (
        pl.when(outcome == "correct")
        .then(pl.lit(SCORING_DIFFERS))
        .when(looped)
        .then(pl.lit(LOOPING))
        .otherwise(outcome)
    )
    return pl.when(~pl.col(sample.judged_by).fill_null(False)).then(kind).alias(FAILURE)


def failures(sample: Sample) -> pl.LazyFrame:
    """The scored rows that count as wrong, each with its FAILURE."""
    return sample.ok.with_columns(failure(sample)).drop_nulls(FAILURE)


def judged_outcomes(sample: Sample) -> list[Metric]:
    """The share that is correct, and that of each `failure` that occurs."""
    outcome = failure(sample).fill_null("correct")
    seen = set(sample.ok.select(outcome.unique()).collect().to_series())
    order = dict.fromkeys(["correct", SCORING_DIFFERS, *values_of(sample, "outcome"), LOOPING])
    return [Metric(f"judged_{each}", each, outcome == each) for each in order if each in seen]


def _untraced(sample: Sample) -> list[pl.Expr]:
    """Each model and strategy that never shows a step, where no first error found does not mean none made."""
    if sample.measures.traced is None:
        return []
    seen = (pl.col(sample.measures.traced) > 0) | pl.any_horizontal(
        pl.col("first_error_step", "first_error_type").is_not_null()
    )
    series = sample.ok.group_by(SERIES).agg(_seen=seen.any()).filter(~pl.col("_seen")).collect()
    return [
        (pl.col("model") == model) & (pl.col("strategy") == name) for model, name, _ in series.iter_rows()
    ]


def on_subset(sample: Sample) -> list[Metric]:
    """The suite's second score on the items where it is fair, if there is one."""
    subset = sample.measures.subset
    if subset is None:
        return []
    is_fair = pl.col(subset.axis).cast(DTYPES[type(subset.value)]) == subset.value
    every = score(sample, subset.score)
    name, value = f"{subset.score}_on_{subset.value}", pl.when(is_fair).then(every.value)
    return [Metric(name, subset.title, value, partial=True, is_unknown=is_fair & every.is_unknown)]


def expand(sample: Sample, names: Iterable[str]) -> list[Metric]:
    metrics = []
    for name in dict.fromkeys(names):
        column = sample.measures.scores[name]
        if column.kind is str:
            metrics += [
                replace(share, title=f"{column.title}: {share.title}") for share in shares(sample, name)
            ]
        else:
            metrics.append(score(sample, name))
    return metrics


def find(sample: Sample, name: str | None) -> Metric:
    """The metric that a user named, or the headline one."""
    if name is None:
        return headline(sample)
    numeric = [each for each, column in sample.measures.scores.items() if column.kind is not str]
    if name in numeric:
        return score(sample, name)
    derived = {metric.name: metric for metric in on_subset(sample)}
    if name in derived:
        return derived[name]
    advice = suggest(name, [*numeric, *derived])
    raise InputError(f"The {sample.results.suite} suite has no numeric score {name}. {advice}")
