"""What a correct answer costs."""

import polars as pl

from analysis.statistics import intervals, metrics
from analysis.statistics.sample import SERIES, Sample

TOKENS = pl.col("input_tokens") + pl.col("output_tokens")
AMOUNTS = {"output_tokens": pl.col("output_tokens"), "tokens": TOKENS, "cost_usd": pl.col("cost_usd")}


def per_correct(sample: Sample) -> pl.DataFrame:
    """Each of AMOUNTS, spent on right and wrong answers alike, over the number of right ones.

    A generation whose amount is unknown is in neither sum nor `n`. With no right answer the value is null.
    """
    correct, rows = metrics.headline(sample).value, sample.poolable()
    parts = [
        intervals.moments(
            sample.reweighed(rows.filter(amount.is_not_null())),
            SERIES,
            {name: amount},
            sample.repeats > 1,
            per=correct,
        )
        for name, amount in AMOUNTS.items()
    ]
    estimates = intervals.for_ratios(pl.concat(parts))
    return estimates.select(*SERIES, "metric", *intervals.ESTIMATE).sort(SERIES, maintain_order=True)
