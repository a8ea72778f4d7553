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
    if "model" in wanted:
        wide, estimates = rates.progress(sample, groups), rates.by_model(sample, chosen, groups)
        simulated = pl.col("model").cast(pl.String).is_in(sample.simulated)
    else:
        wide, estimates = (
            rates.progress_over_models(sample, groups),
            rates.over_models(sample, chosen, groups),
        )
        simulated = pl.lit(bool(sample.simulated))
    keys = list(dict.fromkeys([*wanted, "strategy"]))
    wide = wide.select(*keys, simulated.alias("simulated"), pl.exclude(keys))
    for metric in chosen:
        columns = estimates.filter(pl.col("metric") == metric.name).select(
            *keys,
            pl.col("value").alias(metric.name),
            pl.col("low", "high", "n").name.prefix(f"{metric.name}_"),
        )
        wide = wide.join(columns, on=keys, how="left", nulls_equal=True)
        wide = wide.with_columns(pl.col(f"{metric.name}_n").fill_null(0))
    wide = wide.with_columns(pl.selectors.by_dtype(pl.Categorical, pl.Enum).cast(pl.String))
    return wide.sort(
        pl.col(key).map_elements(natural, pl.String) if wide.schema[key] == pl.String else pl.col(key)
        for key in keys
    )
