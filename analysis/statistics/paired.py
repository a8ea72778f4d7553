"""Differences between two sides on the items that both have answered."""

from collections.abc import Sequence

import polars as pl

from analysis.statistics import intervals, metrics, rates
from analysis.statistics.efficiency import TOKENS
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import ITEM, SERIES, WEIGHT, Sample

_CHANGE = pl.col("second") - pl.col("first")


def item_means(rows: pl.LazyFrame, metric: Metric, by: Sequence[str] = ()) -> pl.LazyFrame:
    """Each item's score and tokens, averaged over its repeats."""
    return (
        rows.filter(metric.value.is_not_null())
        .group_by(*by, ITEM)
        .agg(
            pl.col("dataset", "steps").first(),
            _score=metric.value.cast(pl.Float64).mean(),
            _tokens=TOKENS.mean(),
        )
    )


def pair(first: pl.LazyFrame, second: pl.LazyFrame, on: Sequence[str] = ()) -> pl.LazyFrame:
    """Joins two sets of `item_means`, as `first` and `second`."""
    left = first.select(*on, ITEM, first="_score", _first_tokens="_tokens")
    right = second.rename({"_score": "second", "_tokens": "_second_tokens"})
    return right.join(left, on=[*on, ITEM]).with_columns(pl.lit(1.0).alias(WEIGHT))


def weigh_by_plan(pairs: pl.LazyFrame, planned: pl.LazyFrame, by: Sequence[str] = ()) -> pl.LazyFrame:
    """After early stopping, gives each length the weight of its planned items."""
    keys = [*by, "steps"]
    sizes = planned.group_by(keys).agg(_planned=pl.col(ITEM).n_unique())
    return pairs.join(sizes, on=keys).with_columns((pl.col("_planned") / pl.len().over(keys)).alias(WEIGHT))


def differences(pairs: pl.LazyFrame, by: Sequence[str], metric: Metric) -> pl.DataFrame:
    """For each group: both means, `value` (second less first) with its interval, and a two-sided `p`."""
    groups = intervals.moments(pairs, by, {metric.name: _CHANGE}, clustered=True)
    estimate = intervals.for_share_differences if metric.is_share else intervals.for_means
    weight = pl.col(WEIGHT)
    counted = weight * (pl.col("_first_tokens") + pl.col("_second_tokens")).is_not_null()
    sides = pairs.group_by(by).agg(
        *(((weight * pl.col(side)).sum() / weight.sum()).alias(side) for side in ("first", "second")),
        *(
            ((counted * pl.col(f"_{side}_tokens")).sum() / counted.sum())
            .fill_nan(None)
            .alias(f"{side}_tokens")
            for side in ("first", "second")
        ),
        better=(_CHANGE > 0).sum().cast(pl.Int64),
        worse=(_CHANGE < 0).sum().cast(pl.Int64),
        _signs_suffice=_CHANGE.abs().is_in([0.0, 1.0]).all() & (weight.min() == weight.max()),
    )
    joined = estimate(groups).join(sides.collect(), on=by).with_columns(_error=intervals.standard_error())
    p = pl.Series("p", [_p_value(row) for row in joined.iter_rows(named=True)], dtype=pl.Float64)
    return joined.select(
        *by, "first", "second", *intervals.ESTIMATE, "better", "worse", p, "first_tokens", "second_tokens"
    ).sort(by)


def _p_value(row: dict[str, float]) -> float:
    from scipy.special import bdtr, stdtr  # slow to import, and most commands never need it

    discordant = row["better"] + row["worse"]
    if discordant == 0:
        return 1.0
    # Where every item moved by the same amount there is no spread for a t test, and the signs are all there
    # is.
    if (row["_signs_suffice"] and row["n"] == row["items"]) or (row["_error"] or 0) < 1e-9:
        return min(1.0, 2 * float(bdtr(min(row["better"], row["worse"]), discordant, 0.5)))
    return 2 * float(stdtr(row["items"] - 1, -abs(row["value"]) / row["_error"]))


def gains(sample: Sample, metric: Metric | None = None) -> pl.DataFrame:
    """Each strategy's score less the baseline's. A null model marks the average over models."""
    metric = metric or metrics.headline(sample)
    means = item_means(sample.poolable(), metric, SERIES).collect().lazy()
    is_baseline = pl.col("strategy") == sample.strategies[0]
    pairs = pair(means.filter(is_baseline), means.filter(~is_baseline), on=["model"])
    if sample.stopped_early:
        pairs = weigh_by_plan(pairs, sample.rows.lazy(), SERIES)
    pairs = pairs.collect().lazy()
    each = differences(pairs, SERIES, metric)
    if each["model"].n_unique() < 2:
        return each
    equal = rates.weigh_models_equally(rates.in_shared_cells(pairs, sample.cells_of(pairs)), ["strategy"])
    return pl.concat([each, differences(equal, ["strategy"], metric)], how="diagonal")
