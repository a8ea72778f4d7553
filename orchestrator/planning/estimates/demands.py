"""What a grid asks of a server, found by running its strategies against the suite's flawless model."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from orchestrator.config.resolve import Config, Model
from orchestrator.config.variants import prompted_by
from orchestrator.planning.estimates.dry_run import DryCall, flawless_calls
from orchestrator.planning.plan import Plan
from orchestrator.planning.tokens import fitted_cap
from orchestrator.store.items import items_of
from suites.base import Suite
from suites.strategies import stepwise
from suites.strategies.variants import takes_template
from suites.waiting import run_to_end


class Demands:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        lengths = pl.DataFrame(plan.items.select(["steps"])).with_row_index("row")
        self._rows = dict(lengths.group_by("steps").agg(pl.col("row").first()).sort("steps").iter_rows())
        self.lengths: list[int] = list(self._rows)
        self._calls: dict[tuple[str, int], list[DryCall]] = {}

    def calls(self, strategy: str, steps: int) -> list[DryCall]:
        """Those that one item of this length takes."""
        if (strategy, steps) not in self._calls:
            (item,) = items_of(self._plan.items.slice(self._rows[steps], 1))
            dry_run = flawless_calls(self._plan.strategies[strategy], item, self._plan.config.suite)
            self._calls[strategy, steps] = run_to_end(dry_run)
        return self._calls[strategy, steps]


def grid_notices(plan: Plan, models: Sequence[Model], demands: Demands | None = None) -> Iterator[str]:
    """What the user should know before sending, of the things that take the run or the items to tell."""
    yield from prompt_warnings(plan.config, plan.config.strategies)
    suite = plan.config.suite
    # With an embedder, a dry run would send requests.
    if type(suite).simulate is not Suite.simulate and not suite.embedder:
        # A user's strategy that raises is reported when it is run, with its item.
        with suppress(Exception):
            yield from _cap_warnings(demands or Demands(plan), models, plan.config.strategies)


def prompt_warnings(config: Config, strategies: Sequence[str]) -> Iterator[str]:
    """Names the strategies whose own wording may not agree with the user's prompts."""
    suite, own, usual = config.suite, config.suite.prompting(), prompted_by(config.run.prompt)
    for name in strategies:
        strategy, variant = config.variants.get(name, (name, usual))
        # A template that a strategy cannot take is not in its variant.
        prompting = own.under(usual.prompting).under(variant.prompting)
        template, system = prompting.template, prompting.system
        if template and not takes_template(suite, strategy, template):
            yield (
                f"Warning: {name} asks in its own words, and does not send {template.source}. So it tests "
                "the procedure, and not that prompt."
            )
        elif strategy != stepwise.NAME:
            continue
        if system:
            yield (
                f"Warning: {name} sets the form of each reply, and is sent under {system.source}. If that "
                "asks for another form, such as JSON, replies will be unreadable and count as wrong. Give "
                "prompt.system=FILE a system prompt that leaves the form open."
            )


def _cap_warnings(demands: Demands, models: Sequence[Model], strategies: Sequence[str]) -> Iterator[str]:
    """Names the lengths at which the output cap would cut off even a flawless model."""
    alike: dict[tuple[int, int | None], list[Model]] = {}
    for model in models:
        alike.setdefault((model.config.decoding.max_tokens, model.config.context), []).append(model)
    for first, *others in alike.values():
        for strategy in strategies:
            cut_call = partial(_first_cut_off, demands, first, strategy)
            if not cut_call(demands.lengths[-1]):
                continue
            steps = demands.lengths[bisect_left(demands.lengths, True, key=lambda n: bool(cut_call(n)))]
            if call := cut_call(steps):
                cap = _cap(first, call)
                key = "decoding.max_tokens" if cap == first.config.decoding.max_tokens else "context"
                who = f"{first.label} and {len(others)} more" if others else first.label
                yield (
                    f"Warning: under {strategy}, a flawless reply at {steps:,} steps takes about "
                    f"{call.reply_tokens:,} tokens, and the output cap of {who} is {cap:,}. From that length "
                    f"on, replies are likely to be cut off, and count as wrong. Raise {first.key(key)}, or "
                    "leave those lengths out."
                )


def _first_cut_off(demands: Demands, model: Model, strategy: str, steps: int) -> DryCall | None:
    return next((c for c in demands.calls(strategy, steps) if c.reply_tokens > _cap(model, c)), None)


def _cap(model: Model, call: DryCall) -> int:
    return fitted_cap(model.config.decoding.max_tokens, model.config.context, call.prompt_tokens)
