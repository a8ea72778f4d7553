"""Why a model's steps go wrong, from asking for each again in four ways."""

from collections.abc import Mapping

import polars as pl

from analysis.answers import Cause, Diagnosis, ProbeRate
from analysis.statistics import intervals
from analysis.statistics.sample import ITEM, WEIGHT
from suites.probing import ALONE, AS_IT_WAS, CONDITIONS, CORRUPTED_HISTORY, RIGHT_HISTORY

FEWEST_STEPS = 10
HARD_BELOW = 0.75  # a step that is right less often than this, when asked alone, is hard
NEGLIGIBLE = 0.1  # chance is named only once both effects of the history are known to be smaller
MOST_UNREADABLE = 1 / 3  # with more, a condition's readable replies may not stand for the rest


def diagnose(rows: pl.DataFrame) -> Diagnosis:
    """A row is one reply: `item_key`, the condition as `strategy`, and `right`, null if unreadable."""
    unreadable = dict(rows.group_by("strategy").agg(pl.col("right").is_null().mean()).iter_rows())
    usable = [name for name in CONDITIONS if unreadable.get(name, 1) <= MOST_UNREADABLE]
    replies = rows.drop_nulls("right").with_columns(pl.col("item_key").alias(ITEM), pl.lit(1.0).alias(WEIGHT))
    groups = intervals.moments(replies.lazy(), ["strategy"], {"right": pl.col("right")}, clustered=True)
    found = {row["strategy"]: _rate(row) for row in intervals.for_shares(groups).to_dicts()}
    rates = {name: found[name] for name in CONDITIONS if name in found}

    def difference(first: str, *second: str) -> ProbeRate | None:
        others = [name for name in second if name in usable]
        return _paired(replies, first, others) if first in usable and others else None

    context, imitation = (
        difference(ALONE, RIGHT_HISTORY, AS_IT_WAS),
        difference(RIGHT_HISTORY, CORRUPTED_HISTORY),
    )
    known = {name: rates[name] for name in usable if rates[name].n >= FEWEST_STEPS}
    causes: list[Cause] = []
    if ALONE in known and known[ALONE].high < HARD_BELOW:
        causes.append("hard_step")
    if context and context.low > 0:
        causes.append("long_context")
    if imitation and imitation.low > 0:
        causes.append("imitation")
    mostly_right = all(name in known and known[name].low > HARD_BELOW for name in (ALONE, AS_IT_WAS))
    no_effect = context and all(each.high < NEGLIGIBLE for each in (context, imitation) if each)
    if not causes and mostly_right and no_effect:
        causes.append("chance")
    return Diagnosis(causes, rates, unreadable, context, imitation)


def _paired(replies: pl.DataFrame, first: str, second: list[str]) -> ProbeRate | None:
    right, condition = pl.col("right"), pl.col("strategy")
    change = right.filter(condition == first).mean() - right.filter(condition.is_in(second)).mean()
    pairs = replies.group_by(ITEM).agg(change=change).drop_nulls()
    if len(pairs) < FEWEST_STEPS:
        return None
    groups = intervals.mean_of(pairs, pl.col("change"))
    return _rate(intervals.for_share_differences(groups).row(0, named=True))


def _rate(row: Mapping[str, float]) -> ProbeRate:
    return ProbeRate(row["value"], row["low"], row["high"], int(row["items"]))
