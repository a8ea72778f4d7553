"""Turns a suite's scores into numbers that can be averaged."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from analysis.sample import Sample
from suites.errors import InputError, suggest


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    title: str
    value: pl.Expr
    is_share: bool = True  # lies between 0 and 1, and is shown as a percentage
    is_binary: bool = True
    partial: bool = False  # null on some scored rows, which then do not count


def score(sample: Sample, name: str) -> Metric:
    """A yes-or-no or numeric score."""
    column, values = sample.measures.scores[name], sample.rows[name]
    value = pl.col(name)
    if column.kind is float:
        value = pl.when(value.is_finite()).then(value)
    known = sample.ok.select(value.count()).collect().item()
    is_share = column.kind is bool or (column.kind is float and values.is_between(0, 1).all())
    return Metric(name, column.title, value, is_share, column.kind is bool, known < sample.count("ok"))


def headline(sample: Sample) -> Metric:
    return score(sample, sample.measures.headline)


def values_of(sample: Sample, name: str) -> list[str]:
    """A text score's values: those that the suite lists, then any others with the commonest first."""
    listed = sample.measures.outcomes if name == "outcome" else sample.measures.scores[name].values
    counts = sample.rows[name].drop_nulls().value_counts(name="_count")
    seen = [value for value, _ in sorted(counts.iter_rows(), key=lambda pair: (-pair[1], pair[0]))]
    return list(dict.fromkeys([*listed, *seen]))


def shares(sample: Sample, name: str) -> list[Metric]:
    """One share of all scored generations for each value of a text score, titled by that value."""
    return [
        Metric(f"{name}_{value}", value, (pl.col(name) == value).fill_null(False))
        for value in values_of(sample, name)
    ]


def on_subset(sample: Sample) -> list[Metric]:
    """The suite's second score on the items where it is fair, if there is one."""
    subset = sample.measures.subset
    if subset is None:
        return []
    value = pl.when(pl.col(subset.axis) == subset.value).then(pl.col(subset.score))
    return [Metric(f"{subset.score}_on_{subset.value}", subset.title, value, partial=True)]


def expand(sample: Sample, names: Iterable[str]) -> list[Metric]:
    metrics = []
    for name in dict.fromkeys(names):
        column = sample.measures.scores[name]
        if column.kind is str:
            metrics += [
                Metric(share.name, f"{column.title}: {share.title}", share.value)
                for share in shares(sample, name)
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
