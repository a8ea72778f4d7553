"""The chance that a step is the first to go wrong, given that those before it were right."""

import polars as pl

from analysis.statistics import intervals
from analysis.statistics.sample import ITEM, ITEM_WEIGHT, SERIES, WEIGHT, Sample

_ERRED = pl.col("first_error_step").is_not_null()


def per_step(sample: Sample) -> pl.DataFrame:
    """One rate for each model and strategy: first errors over steps at risk. `n` counts generations."""
    groups = intervals.moments(
        _at_risk(sample), SERIES, {"first_error": _ERRED}, sample.repeats > 1, per=pl.col("_last")
    )
    return intervals.for_shares(groups).select(*SERIES, *intervals.ESTIMATE).sort(SERIES)


def by_step(sample: Sample, width: int = 1) -> pl.DataFrame:
    """The rate in each band of `width` steps, from `step` to `last_step`. `n` counts the steps at risk.

    `reached` counts the generations that came to the band.
    """
    weight = pl.col(WEIGHT)
    rows = _at_risk(sample)
    ends = rows.group_by(*SERIES, "_last").agg(
        errors=_ERRED.sum().cast(pl.Int64),
        n=pl.len().cast(pl.Int64),
        _errors=(weight * _ERRED).sum(),
        _size=weight.sum(),
        # An item's repeats count as one, which is exact where they are alike and cautious where they are not.
        _square=(weight * pl.col(ITEM_WEIGHT)).sum(),
    )
    series = rows.group_by(SERIES).agg(_longest=pl.col("_last").max())
    counts = pl.col("errors", "n", "_errors", "_size", "_square")
    steps = (
        series.with_columns(_last=pl.int_ranges(1, pl.col("_longest") + 1))
        .explode("_last")
        .join(ends, on=[*SERIES, "_last"], how="left")
        .with_columns(counts.fill_null(0))
        .sort(*SERIES, "_last")
        .with_columns(pl.col("n", "_size", "_square").cum_sum(reverse=True).over(SERIES))
    )
    bands = steps.group_by(*SERIES, step=(pl.col("_last") - 1) // width * width + 1).agg(
        counts.sum(), last_step=pl.col("_last").max(), reached=pl.col("n").max()
    )
    value = (pl.col("_errors") / pl.col("_size")).clip(0, 1)
    effective = pl.col("_size") ** 2 / pl.col("_square")
    return (
        bands.select(
            *SERIES,
            "step",
            "last_step",
            value.alias("value"),
            *intervals.wilson(value, effective),
            "errors",
            "n",
            "reached",
        )
        .sort(*SERIES, "step")
        .collect()
    )


def by_name(sample: Sample) -> pl.DataFrame:
    """The rate at each named step that has `errors`. `n` counts the times that it ran with none before it."""
    schema = pl.Schema({"item_key": pl.String(), "name": pl.List(pl.String)})
    ran = pl.DataFrame(list(sample.results.step_names()), schema, orient="row")
    if ran.is_empty():
        return pl.DataFrame()
    name, place, blamed = pl.col("name"), pl.col("_place"), pl.col("first_error_name").cast(pl.String)
    # A JSON reply may name its first wrong step, but give it no number.
    last = pl.coalesce("first_error_step", place.filter(name == blamed).min().over("_row"))
    steps = (
        sample.reweighed(sample.ok.filter(blamed.is_not_null() | pl.col("steps_correct")))
        .select(*SERIES, ITEM, WEIGHT, "first_error_step", blamed, pl.col("item_key").cast(pl.String))
        .with_row_index("_row")
        .join(ran.lazy().with_columns(_place=pl.int_ranges(1, name.list.len() + 1)), on="item_key")
        .explode("name", "_place")
        .with_columns(_erred=((place == last) & (name == blamed)).fill_null(False), _last=last)
        .filter((place <= pl.col("_last")).fill_null(True))
    )
    keys = [*SERIES, "name"]
    found = intervals.for_shares(intervals.moments(steps, keys, {"erred": pl.col("_erred")}, clustered=True))
    errors = steps.filter("_erred").group_by(keys).agg(errors=pl.len().cast(pl.Int64)).collect()
    found = found.select(*keys, *intervals.ESTIMATE).join(errors, on=keys)
    return found.sort(*SERIES, -pl.col("value"), "name")


def _at_risk(sample: Sample) -> pl.LazyFrame:
    """The generations that show their steps, with `_last`, the last step that each was seen to attempt."""
    measures = sample.measures
    checked: pl.Expr
    if measures.traced is None:
        checked = pl.when(pl.col(measures.headline)).then(pl.col("steps"))
    else:
        checked = pl.col(measures.traced)
    last = pl.coalesce("first_error_step", checked).cast(pl.Int64)
    return sample.reweighed(sample.ok.with_columns(_last=last).filter(pl.col("_last") > 0))
