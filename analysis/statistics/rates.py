"""Scores by group: for each model, averaged over models, and with the unfinished rows counted either way."""

from collections.abc import Sequence
from math import inf

import polars as pl

from analysis.statistics import intervals, sequential
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import CELL, IS_OK, IS_UNFINISHED, SERIES, SHARED, WEIGHT, Sample


def by_model(
    sample: Sample, metrics: Sequence[Metric], by: Sequence[str] = (), shared: bool = False
) -> pl.DataFrame:
    """One estimate for each model, strategy, group and `metric`. `shared` keeps the cells that all have."""
    keys, scored = [*SERIES, *by], in_shared_cells(sample.ok, sample.cells) if shared else sample.ok
    parts = [
        _estimate(rows, keys, batch, clustered=sample.repeats > 1)
        for rows, batch in _batches(scored, metrics)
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
        for rows, batch in _batches(in_shared_cells(sample.ok, sample.cells), metrics)
    ]
    return pl.concat(parts).sort(keys, maintain_order=True)


def in_shared_cells(rows: pl.LazyFrame, cells: pl.DataFrame) -> pl.LazyFrame:
    if cells[SHARED].all():
        return rows
    shared = cells.filter(SHARED).drop(SHARED)
    return rows.join(shared.lazy(), on=shared.columns, how="semi")


def weigh_models_equally(rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    return rows.with_columns(pl.col(WEIGHT) / pl.col(WEIGHT).sum().over("model", *keys))


def progress(sample: Sample, by: Sequence[str] = ()) -> pl.DataFrame:
    """Rows by status, and the headline score with the failed and missing counted wrong and counted right."""
    wanted = pl.col("status") != "skipped"
    weight = (
        wanted * (pl.len() / wanted.sum().clip(lower_bound=1)).over(CELL) if sample.stopped_early else wanted
    )
    right = IS_OK & pl.col(sample.measures.headline).fill_null(False)
    keys = [*SERIES, *by]
    total = pl.col(WEIGHT).sum()
    return (
        sample.rows.lazy()
        .with_columns(weight.cast(pl.Float64).alias(WEIGHT))
        .group_by(keys)
        .agg(
            *(
                (pl.col("status") == status).sum().cast(pl.Int64).alias(status)
                for status in ("ok", "failed", "missing", "skipped")
            ),
            counted_wrong=((pl.col(WEIGHT) * right).sum() / total).fill_nan(None),
            counted_right=((pl.col(WEIGHT) * (right | IS_UNFINISHED)).sum() / total).fill_nan(None),
        )
        .sort(keys)
        .collect()
    )


def progress_over_models(sample: Sample, by: Sequence[str] = ()) -> pl.DataFrame:
    keys = ["strategy", *by]
    counts, bounds = pl.col("ok", "failed", "missing", "skipped"), pl.col("counted_wrong", "counted_right")
    return progress(sample, by).group_by(keys).agg(counts.sum(), bounds.mean()).sort(keys)


def _batches(rows: pl.LazyFrame, metrics: Sequence[Metric]) -> list[tuple[pl.LazyFrame, list[Metric]]]:
    """Metrics that every row has are computed in one pass, and each of the others on its own rows."""
    batches = [(rows, [metric for metric in metrics if not metric.partial])]
    batches += [(rows.filter(metric.value.is_not_null()), [metric]) for metric in metrics if metric.partial]
    return [(part, batch) for part, batch in batches if batch]


def _estimate(rows: pl.LazyFrame, keys: list[str], metrics: list[Metric], clustered: bool) -> pl.DataFrame:
    groups = intervals.moments(rows, keys, {metric.name: metric.value for metric in metrics}, clustered)
    is_share = pl.col("metric").is_in([metric.name for metric in metrics if metric.is_share])
    floor = pl.when(
        pl.col("metric").is_in([metric.name for metric in metrics if metric.never_negative])
    ).then(0)
    means = intervals.for_means(groups.filter(~is_share)).with_columns(
        pl.col("low").clip(floor.otherwise(-inf))
    )
    parts = [intervals.for_shares(groups.filter(is_share)), means]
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
