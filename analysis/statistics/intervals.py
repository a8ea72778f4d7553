"""Weighted means and their 95% intervals, with the item as the unit that was sampled."""

from collections.abc import Mapping, Sequence

import polars as pl

from analysis.statistics.sample import ITEM, WEIGHT

Z = 1.959963984540054
ESTIMATE = ("value", "low", "high", "n", "items")

_VALUE, _VARIANCE, _ITEMS = pl.col("value"), pl.col("_variance"), pl.col("items")


def moments(
    rows: pl.LazyFrame,
    by: Sequence[str],
    values: Mapping[str, pl.Expr],
    clustered: bool,
    per: pl.Expr | None = None,
) -> pl.DataFrame:
    """For each group and `metric`, the weighted sum of its values over that of `per` (1 a row by default).

    The variance is the sandwich estimate over items. Without `clustered`, each row must be a different item.
    """
    weight = pl.col(WEIGHT)
    size = weight if per is None else weight * per
    totals = {
        f"_total{index}": weight * value.cast(pl.Float64) for index, value in enumerate(values.values())
    }
    items = rows.select(*by, ITEM, WEIGHT, n=pl.lit(1, pl.Int64), _size=size, _square=weight * size, **totals)
    if clustered:
        items = items.group_by(*by, ITEM).agg(pl.all().sum())
    sums = items.group_by(by).agg(
        pl.col("n", "_size", "_square", *totals).sum(),
        (pl.col("_size", *totals) ** 2).sum().name.suffix("_squared"),
        *((pl.col(total) * pl.col("_size")).sum().alias(f"{total}_crossed") for total in totals),
        _item_square=(weight * pl.col("_size")).sum(),
        items=pl.len().cast(pl.Int64),
    )
    groups, shared = sums.collect(), [*by, "n", "items", "_size", "_size_squared", "_square", "_item_square"]
    each_metric = (
        groups.lazy().select(
            *shared,
            metric=pl.lit(metric),
            _total=total,
            _squared=f"{total}_squared",
            _crossed=f"{total}_crossed",
        )
        for metric, total in zip(values, totals, strict=True)
    )
    return _ratio(pl.concat(each_metric, parallel=False), by).collect()


def _ratio(groups: pl.LazyFrame, by: Sequence[str]) -> pl.LazyFrame:
    size = pl.col("_size")
    value = pl.when(size > 0).then(pl.col("_total") / size)
    residual = pl.col("_squared") - 2 * value * pl.col("_crossed") + value**2 * pl.col("_size_squared")
    return groups.select(
        *by,
        "n",
        "items",
        "metric",
        value=value,
        _variance=residual.clip(lower_bound=0) / size**2,
        _trials=size**2 / pl.col("_square"),  # Kish's effective count, were the rows independent
        _one_per_item=size**2 / pl.col("_item_square"),  # the same, were each item's rows all alike
    )


def wilson(share: pl.Expr, n: pl.Expr, z: float = Z) -> tuple[pl.Expr, pl.Expr]:
    centre = share + z**2 / (2 * n)
    spread = z * (share * (1 - share) / n + z**2 / (4 * n**2)).sqrt()
    scale = 1 + z**2 / n
    return (
        ((centre - spread) / scale).clip(0, share).alias("low"),
        ((centre + spread) / scale).clip(share, 1).alias("high"),
    )


def lower_limit(share: float, n: int, z: float = Z) -> float:
    """The lower end of Wilson's interval for one share."""
    return float(pl.select(wilson(pl.lit(share).clip(0, 1), pl.lit(n), z)[0]).item())


def for_shares(groups: pl.DataFrame) -> pl.DataFrame:
    """Wilson's interval at the effective sample size. With one row an item it is the ordinary one."""
    share = _VALUE.clip(0, 1)
    spread = share * (1 - share)
    one_per_item = pl.col("_one_per_item")
    measured = pl.when(spread > 1e-12).then(spread / _VARIANCE).otherwise(one_per_item)
    measured = measured.clip(upper_bound=pl.col("_trials"))
    # What repeats seem to add is itself an estimate, so few items earn less of it.
    trust = ((Z / _student(groups)) ** 2).fill_null(0)
    effective = pl.min_horizontal(measured, one_per_item + (measured - one_per_item) * trust)
    # As a column it is worked out once, and not at each of its places in the formula.
    return groups.with_columns(share, _effective=effective).with_columns(wilson(_VALUE, pl.col("_effective")))


def for_means(groups: pl.DataFrame) -> pl.DataFrame:
    margin = _student(groups) * standard_error()
    return groups.with_columns(low=_VALUE - margin, high=_VALUE + margin)


def for_ratios(groups: pl.DataFrame) -> pl.DataFrame:
    """The delta method on the log scale, since a ratio of positive amounts is skewed."""
    factor = pl.when(_VALUE > 0).then((_student(groups) * standard_error() / _VALUE).exp()).otherwise(1)
    return groups.with_columns(low=_VALUE / factor, high=_VALUE * factor)


def for_share_differences(groups: pl.DataFrame) -> pl.DataFrame:
    """Bonett and Price's interval: one imagined pair each way, so that no disagreement is not certainty."""
    n = pl.col("_one_per_item")
    centre = _VALUE * n / (n + 2)
    squares = n * (n * _VARIANCE + _VALUE**2) + 2
    margin = Z * ((squares / (n + 2) - centre**2) / (n + 2)).sqrt()
    return groups.with_columns(low=(centre - margin).clip(-1, _VALUE), high=(centre + margin).clip(_VALUE, 1))


def standard_error() -> pl.Expr:
    return pl.when(_ITEMS > 1).then((_VARIANCE * _ITEMS / (_ITEMS - 1)).sqrt())


def _student(groups: pl.DataFrame) -> pl.Expr:
    from scipy.special import stdtrit  # slow to import, and most commands never need it

    return pl.lit(pl.Series(stdtrit(groups["items"].to_numpy() - 1, 0.975), dtype=pl.Float64).fill_nan(None))
