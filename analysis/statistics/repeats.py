"""What asking several times buys: pass@k and the majority vote."""

import polars as pl

from analysis.statistics import intervals
from analysis.statistics.sample import IS_OK, ITEM, SERIES, WEIGHT, Sample

VOTE = "majority vote"
_KEYS = (*SERIES, ITEM)


def with_repeats(sample: Sample) -> pl.DataFrame:
    """Estimates named `pass@k` and VOTE, over the items that have all their repeats. `n` counts items."""
    complete = sample.rows.lazy().filter(IS_OK.all().over(_KEYS))
    correct = pl.col(sample.measures.headline)
    items = complete.group_by(_KEYS).agg(_tries=pl.len().cast(pl.Int64), _hits=correct.sum().cast(pl.Int64))
    items = items.collect().lazy()
    sizes = sorted({2**power for power in range(sample.repeats.bit_length())} | {sample.repeats})
    parts = [_mean(items.filter(pl.col("_tries") >= k), f"pass@{k}", _pass_at(k)) for k in sizes]
    if sample.measures.answer is not None:
        parts.append(_mean(_votes(complete, sample.measures.answer, correct), VOTE, pl.col("_won")))
    return pl.concat(parts).sort(SERIES, maintain_order=True)


def _pass_at(k: int) -> pl.Expr:
    """The chance that k of an item's repeats, drawn without replacement, hold a right one."""
    tries, misses = pl.col("_tries"), pl.col("_tries") - pl.col("_hits")
    all_miss = pl.lit(1.0)
    for drawn in range(k):
        all_miss *= (misses - drawn).clip(lower_bound=0) / (tries - drawn)
    return 1 - all_miss


def _votes(rows: pl.LazyFrame, answer: str, correct: pl.Expr) -> pl.LazyFrame:
    """A generation with no answer abstains, and a tie scores what drawing lots would on average."""
    ballots = rows.group_by(*_KEYS, answer).agg(_votes=pl.col(answer).count(), _won=correct.mean())
    winners = ballots.filter(pl.col("_votes") == pl.col("_votes").max().over(_KEYS))
    return winners.group_by(_KEYS).agg(pl.col("_won").mean())


def _mean(items: pl.LazyFrame, name: str, value: pl.Expr) -> pl.DataFrame:
    groups = intervals.moments(items.with_columns(pl.lit(1.0).alias(WEIGHT)), SERIES, {name: value}, False)
    return intervals.for_shares(groups).select(*SERIES, "metric", *intervals.ESTIMATE)
