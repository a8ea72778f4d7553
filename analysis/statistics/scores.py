"""Every score of a run in one frame, for the Python API."""

from collections.abc import Sequence

import polars as pl

from analysis.results import Results
from analysis.statistics import metrics, rates
from analysis.statistics.sample import SERIES, Sample
from suites.errors import InputError, suggest
from suites.ordering import natural


def table(results: Results, by: Sequence[str] = ("model",)) -> pl.DataFrame:
    """One row for each group, with each score as NAME, NAME_low, NAME_high and NAME_n.

    `strategy` is always one of the keys. Without `model`, models weigh equally over the cells that they
    share. The counts of rows and the bounds are those of `rates.progress`.
    """
    wanted = list(dict.fromkeys([by] if isinstance(by, str) else by))
    valid = [*SERIES, "dataset", "steps", "repeat", *results.measures.axes]
    for name in wanted:
        if name not in valid:
            raise InputError(f"Results cannot be grouped by {name}. {suggest(name, valid)}")
    sample, measures = Sample(results), results.measures
    names = [measures.headline, *measures.summary, *measures.flags, "outcome"]
    chosen = metrics.expand(sample, [*names, *filter(None, [measures.position])]) + metrics.on_subset(sample)
    groups = [name for name in wanted if name not in SERIES]
    wide = rates.progress(sample, groups)
    if "model" in wanted:
        estimates = rates.by_model(sample, chosen, groups)
        simulated = pl.col("model").cast(pl.String).is_in(sample.simulated)
    else:
        wide, estimates = rates.progress_over_models(wide, groups), rates.over_models(sample, chosen, groups)
        simulated = pl.lit(bool(sample.simulated))
    keys = list(dict.fromkeys([*wanted, "strategy"]))
    wide = wide.select(*keys, simulated.alias("simulated"), pl.exclude(keys))
    wide = with_estimates(wide, estimates, keys, [metric.name for metric in chosen])
    wide = wide.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
    return wide.sort(
        pl.col(key).map_elements(natural, pl.String) if wide.schema[key] == pl.String else pl.col(key)
        for key in keys
    )


def with_estimates(
    frame: pl.DataFrame, estimates: pl.DataFrame, keys: Sequence[str], metric_names: Sequence[str]
) -> pl.DataFrame:
    """Adds each metric as NAME, NAME_low, NAME_high and NAME_n."""
    for name in metric_names:
        named = pl.col("value").alias(name), pl.col("low", "high", "n").name.prefix(f"{name}_")
        columns = estimates.filter(metric=name).select(*keys, *named)
        frame = frame.join(columns, keys, "left", nulls_equal=True, maintain_order="left")
    return frame.with_columns(pl.col(f"{name}_n").fill_null(0) for name in metric_names)
