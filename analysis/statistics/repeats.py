"""What asking several times buys: pass@k, pass^k and the majority vote."""

import numpy as np
import polars as pl

from analysis.statistics import intervals, metrics
from analysis.statistics.sample import IS_OK, ITEM, SERIES, WEIGHT, Sample

VOTE = "majority vote"
_KEYS = (*SERIES, ITEM)


def with_repeats(sample: Sample) -> pl.DataFrame:
    """Estimates named `pass@k`, `pass^k` and VOTE, over the `n` items that have all their repeats."""
    complete = sample.rows.lazy().filter(IS_OK.all().over(_KEYS), ~sample.is_searched)
    correct = metrics.headline(sample).value
    tallied = complete.group_by(_KEYS).agg(_tries=pl.len().cast(pl.Int64), _hits=correct.sum().cast(pl.Int64))
    # A k that only some items reach would speak of those that were seen most often.
    items = tallied.with_columns(_fewest=pl.col("_tries").min().over(SERIES)).collect()
    most = max(items["_fewest"], default=1)
    sizes = sorted({2**power for power in range(most.bit_length())} | {most})
    passes, always = [], []
    for k in sizes:
        own = items.filter(pl.col("_fewest") >= k)
        hits, tries = own["_hits"], own["_tries"]
        passes.append(_mean(own.lazy(), f"pass@{k}", 1 - _all_among(tries - hits, tries, k)))
        always.append(_mean(own.lazy(), f"pass^{k}", _all_among(hits, tries, k)))
    parts = [*passes, *always[1:]]
    if sample.measures.answer is not None:
        parts.append(_mean(_votes(complete, sample.measures.answer, correct), VOTE, pl.col("_won")))
    return pl.concat(parts).sort(SERIES, maintain_order=True)


def _all_among(count: pl.Series, tries: pl.Series, k: int) -> pl.Expr:
    """The chance that k of an item's repeats, drawn without replacement, are all among `count` of them."""
    chance = np.ones(len(count))
    for drawn in range(k):
        chance *= (count.to_numpy() - drawn).clip(min=0) / (tries.to_numpy() - drawn)
    return pl.lit(pl.Series(chance))


def _votes(rows: pl.LazyFrame, answer: str, correct: pl.Expr) -> pl.LazyFrame:
    """A generation with no answer abstains, and a tie scores what drawing lots would on average."""
    ballots = rows.group_by(*_KEYS, answer).agg(_votes=pl.col(answer).count(), _won=correct.mean())
    winners = ballots.filter(pl.col("_votes") == pl.col("_votes").max().over(_KEYS))
    return winners.group_by(_KEYS).agg(pl.col("_won").mean())


def _mean(items: pl.LazyFrame, name: str, value: pl.Expr) -> pl.DataFrame:
    groups = intervals.moments(items.with_columns(pl.lit(1.0).alias(WEIGHT)), SERIES, {name: value}, False)
    return intervals.for_shares(groups).select(*SERIES, "metric", *intervals.ESTIMATE)
