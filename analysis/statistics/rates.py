"""Turns rows into rates. Every figure that a table, a gate or a question gives starts here.

An item weighs the same however often it was seen, and a search's lengths are never pooled. `by_model` gives
what the scored rows show, and `progress` what was planned, what was left out, and how far that could move it.
"""

from collections.abc import Sequence
from math import inf

import polars as pl

from analysis.statistics import intervals, sequential
from analysis.statistics.metrics import Metric, headline
from analysis.statistics.sample import CELL, IS_DOUBTED, IS_OK, IS_UNFINISHED, SERIES, SHARED, WEIGHT, Sample

STATUSES = ("ok", "failed", "missing", "skipped")


def by_model(
    sample: Sample, metrics: Sequence[Metric], by: Sequence[str] = (), shared: bool = False
) -> pl.DataFrame:
    """One estimate for each model, strategy, group and `metric`. `shared` keeps the cells that all have."""
    keys, scored = [*SERIES, *by], sample.poolable(by)
    parts = [
        _estimate(rows, keys, batch, clustered=sample.repeats > 1)
        for rows, batch in _batches(
            sample, in_shared_cells(scored, sample.cells) if shared else scored, metrics, by
        )
    ]
    estimates = pl.concat(parts).sort(keys, maintain_order=True)
    if sample.results.precision is not None and list(by) == ["steps"]:
        return _with_sequential_intervals(sample, estimates, metrics, sample.results.precision)
    return estimates


def over_models(sample: Sample, metrics: Sequence[Metric], by: Sequence[str] = ()) -> pl.DataFrame:
    """The mean of the models' own figures, over the cells that they share, for each strategy and group."""
    if len(sample.models) == 1:
        return by_model(sample, metrics, by).drop("model")
    keys = ["strategy", *by]
    parts = [
        _estimate(weigh_models_equally(rows, keys), keys, batch, clustered=True)
        for rows, batch in _batches(sample, in_shared_cells(sample.poolable(by), sample.cells), metrics, by)
    ]
    return pl.concat(parts).sort(keys, maintain_order=True)


def in_shared_cells(rows: pl.LazyFrame, cells: pl.DataFrame) -> pl.LazyFrame:
    if cells[SHARED].all():
        return rows
    shared = cells.filter(SHARED).drop(SHARED)
    return rows.join(shared.lazy(), on=shared.columns, how="semi")


def weigh_models_equally(rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    return rows.with_columns(pl.col(WEIGHT) / pl.col(WEIGHT).sum().over("model", *keys))


def progress(sample: Sample, by: Sequence[str] = (), metric: Metric | None = None) -> pl.DataFrame:
    """Rows by status, how many are `doubted`, and the least and the most that the score could be.

    `counted_wrong` takes the failed and missing as wrong. `counted_right` takes them as right, and with them
    the replies in doubt and those that lack the score.
    """
    metric = metric or headline(sample)
    keys, weight = [*SERIES, *by], pl.col(WEIGHT)
    least = pl.when(IS_OK).then(metric.value.cast(pl.Float64)).fill_null(0)
    most = pl.when(IS_UNFINISHED | IS_DOUBTED | (IS_OK & metric.is_unknown)).then(1).otherwise(least)
    rows = sample.weighed(sample.rows.lazy(), pl.col("status") != "skipped", by)
    if "steps" not in by:
        rows = rows.with_columns(weight * ~sample.is_searched)
    return (
        rows.group_by(keys)
        .agg(
            *((pl.col("status") == status).sum().cast(pl.Int64).alias(status) for status in STATUSES),
            doubted=IS_DOUBTED.sum().cast(pl.Int64),
            counted_wrong=((weight * least).sum() / weight.sum()).fill_nan(None),
            counted_right=((weight * most).sum() / weight.sum()).fill_nan(None),
        )
        .sort(keys)
        .collect()
    )


def progress_over_models(each_model: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Adds up the models' `progress`, and averages their bounds."""
    keys = ["strategy", *by]
    counts, bounds = pl.col(*STATUSES, "doubted"), pl.col("counted_wrong", "counted_right")
    return each_model.group_by(keys).agg(counts.sum(), bounds.mean()).sort(keys)


def _batches(
    sample: Sample, rows: pl.LazyFrame, metrics: Sequence[Metric], by: Sequence[str]
) -> list[tuple[pl.LazyFrame, list[Metric]]]:
    """Metrics that every row has are computed in one pass, and each of the others on its own rows."""
    batches = [(rows, [metric for metric in metrics if not metric.partial])]
    batches += [(rows.filter(metric.value.is_not_null()), [metric]) for metric in metrics if metric.partial]
    return [(sample.reweighed(part, by), batch) for part, batch in batches if batch]


def _estimate(rows: pl.LazyFrame, keys: list[str], metrics: list[Metric], clustered: bool) -> pl.DataFrame:
    groups = intervals.moments(rows, keys, {metric.name: metric.value for metric in metrics}, clustered)
    is_share = pl.col("metric").is_in([metric.name for metric in metrics if metric.is_share])
    parts = [intervals.for_shares(groups.filter(is_share))]
    if not all(metric.is_share for metric in metrics):
        never_negative = pl.col("metric").is_in([metric.name for metric in metrics if metric.never_negative])
        floor = pl.when(never_negative).then(0).otherwise(-inf)
        parts.append(intervals.for_means(groups.filter(~is_share)).with_columns(pl.col("low").clip(floor)))
    return pl.concat(part.select(*keys, "metric", *intervals.ESTIMATE) for part in parts)


def _with_sequential_intervals(
    sample: Sample, estimates: pl.DataFrame, metrics: Sequence[Metric], precision: float
) -> pl.DataFrame:
    """A cell that was sampled whole keeps its ordinary interval: the sequence's would be a single point."""
    planned = {tuple(cell): size for *cell, size in sample.rows.group_by(CELL).len().iter_rows()}
    counted = {metric.name for metric in metrics if metric.is_binary and not metric.partial}
    rows = estimates.to_dicts()
    for row in rows:
        population = planned[tuple(row[key] for key in CELL)]
        if row["metric"] in counted and row["n"] < population:
            hits = round(row["value"] * row["n"])
            row["low"], row["high"] = sequential.interval(hits, row["n"], population, precision)
    return pl.DataFrame(rows, schema=estimates.schema)
