"""The most that the rest of a grid can cost, whatever the models write."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from orchestrator.config.price import Price
from orchestrator.config.resolve import Model
from orchestrator.planning.estimates.dry_run import opening_requests
from orchestrator.planning.estimates.pricing import billed_price, unbounded_output
from orchestrator.planning.plan import Plan
from orchestrator.planning.tokens import fitted_cap, most_tokens
from orchestrator.store.items import items_of
from suites.base import Growth
from suites.waiting import run_to_end

# A later turn's role, call ids and template.
_TURN_TOKENS = 100
# Prompt sizes are rounded up to a multiple of this, so that few distinct ones need pricing.
_SIZE_STEP = 16
_ITEMS_AT_ONCE = 1000


@dataclass(frozen=True)
class Bound:
    usd: float | None
    why_none: str = ""


class Bounds:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def of(self, model: Model, jobs_left: pl.Series) -> Bound:
        config, strategies, usd = model.config, self._plan.strategies, 0.0
        if field := unbounded_output(model):
            return Bound(None, f"{field} lifts the output cap")
        price, cap = billed_price(model), fitted_cap(config.decoding.max_tokens, config.context, 0)
        # A hosted model takes prompts up to its own window, even where `context` says less.
        window = (model.listing and model.listing.context) or config.context
        system = len(str(config.sent_system or "").encode(errors="replace"))
        jobs = jobs_left % len(self._limits)
        for name, calls, size, count in (
            self._limits[jobs].group_by(pl.all()).len().sort(pl.all()).iter_rows()
        ):
            growth, first = strategies[name].growth or (Growth() if calls == 1 else None), size + system
            if calls is None:
                return Bound(None, f"the strategy {name} states no max_calls")
            if growth:
                usd += count * _most_for_item(price, calls, first, growth, cap, window)
            elif window:
                usd += count * (price.most(first, cap) + (calls - 1) * price.most(window, cap))
            else:
                return Bound(
                    None, f"the strategy {name} states no growth, and {model.key('context')} is unset"
                )
        return Bound(usd)

    @cached_property
    def _limits(self) -> pl.DataFrame:
        """For each job of one repeat: its strategy, its most calls, and the size of its first prompt."""
        columns = {"strategy": pl.String, "calls": pl.Int64, "first": pl.Int64}
        limits = pl.DataFrame(run_to_end(self._measure()), columns, orient="row")
        return limits.with_columns((pl.col("first") + _SIZE_STEP - 1) // _SIZE_STEP * _SIZE_STEP)

    async def _measure(self) -> list[tuple[str, int | None, int]]:
        rows = []
        for name in self._plan.config.strategies:
            strategy = self._plan.strategies[name]
            for start in range(0, self._plan.codec.items, _ITEMS_AT_ONCE):
                for item in items_of(self._plan.items.slice(start, _ITEMS_AT_ONCE)):
                    calls = strategy.most_calls(item)
                    opening = await opening_requests(strategy, item) if calls else []
                    rows.append((name, calls, max(map(most_tokens, opening), default=0)))
        return rows


def _most_for_item(
    price: Price, calls: int, first: int, growth: Growth, cap: int, window: int | None
) -> float:
    def most(prompt: int) -> float:
        return price.most(min(prompt, window or prompt), cap)

    if growth.each_turn is None:
        return calls * most(first + growth.once)
    turn = growth.reply_factor * cap + growth.each_turn + _TURN_TOKENS
    return sum(most(first + growth.once + earlier * turn) for earlier in range(calls))
