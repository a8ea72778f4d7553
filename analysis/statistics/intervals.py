"""Weighted means and their 95% intervals, with the item as the unit that was sampled."""

from collections.abc import Mapping, Sequence
from functools import cache

import polars as pl

from analysis.statistics.sample import ITEM, WEIGHT

Z = 1.959963984540054
# Student's t for a 95% interval, from 1 degree of freedom up.
_T_TABLE = (
    *(12.7062047, 4.3026527, 3.1824463, 2.7764451, 2.5705818, 2.4469119, 2.3646243, 2.3060041),
    *(2.2621572, 2.2281389, 2.2009852, 2.1788128, 2.1603687, 2.1447867, 2.1314495, 2.1199053),
    *(2.1098156, 2.1009220, 2.0930241, 2.0859634, 2.0796138, 2.0738731, 2.0686576, 2.0638986),
    *(2.0595386, 2.0555294, 2.0518305, 2.0484071, 2.0452296, 2.0422725),
)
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
        (pl.col(*totals) * pl.col("_size")).sum().name.suffix("_crossed"),
        _item_square=(weight * pl.col("_size")).sum(),
        items=pl.len().cast(pl.Int64),
    )
    each_metric = sums.with_columns(
        metric=pl.lit(list(values)),
        _total=pl.concat_list(*totals),
        _squared=pl.concat_list(f"{total}_squared" for total in totals),
        _crossed=pl.concat_list(f"{total}_crossed" for total in totals),
    ).explode("metric", "_total", "_squared", "_crossed")
    return _ratio(each_metric, by).collect()


def mean_of(items: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    """The `moments` of one value over all the items, which weigh alike unless they have a WEIGHT."""
    weighed = items if WEIGHT in items else items.with_columns(pl.lit(1.0).alias(WEIGHT))
    return moments(weighed.lazy().with_columns(_all=True), ["_all"], {"": value}, clustered=False)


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


@cache
def student(freedom: int) -> float | None:
    """Student's t for a 95% interval, to 7 digits. Importing SciPy for it would slow every summary."""
    if freedom <= len(_T_TABLE):
        return _T_TABLE[freedom - 1] if freedom > 0 else None
    # Fisher's expansion: Abramowitz and Stegun, 26.7.5.
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def _student(groups: pl.DataFrame) -> pl.Expr:
    return pl.lit(pl.Series([student(items - 1) for items in groups["items"]], dtype=pl.Float64))
