"""The rounds of `stepsweep prescribe`: a pilot, and then the prescription on fresh items."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil
from typing import Any, Literal

import msgspec
import polars as pl

from analysis.statistics.vote_planning import (
    FEWEST_ITEMS,
    Pilot,
    Prescription,
    cheapest,
    confirmation,
    pooled,
)
from orchestrator.config import variants
from orchestrator.config.resolve import Config, Model
from orchestrator.config.schema import Variants
from orchestrator.planning.rounds import Study, Work
from orchestrator.store.expected import against_plan
from orchestrator.store.rows import OK
from orchestrator.store.run import StoredRun
from orchestrator.store.study import is_too_long
from orchestrator.studies.piloting import LONGEST_ITEM, PilotPlanner, is_out_of_reach
from suites.base import Item, Strategy
from suites.errors import InputError, short_list
from suites.strategies import pilot, stepwise
from suites.strategies.pilot import PilotNotes
from suites.strategies.variants import VARIANT_MARK, takes_template, with_variant

Status = Literal[
    "confirmed", "predicted", "too_close", "not_confirmed", "out_of_reach", "too_few_items", "unfinished"
]
_SETTINGS = re.compile(rf"({pilot.NAME}|{stepwise.NAME}){VARIANT_MARK}chunk_steps=(\d+)(?:,votes=(\d+))?")
_MOST_ATTEMPTS = 3
_MOST_PLAIN_ITEMS = 100
_LEAST_CHANCE = 0.5  # a confirmation that would more likely fail than pass is not paid for
_PARTS = 4  # a confirmation runs a part at a time, so that one which can no longer pass is given up


@dataclass(frozen=True)
class Measured:
    """One strategy on the items of the target's length. Costs are in the study's unit."""

    right: int
    n: int
    cost: float

    @property
    def cost_per_correct(self) -> float | None:
        return self.cost / self.right if self.right else None


@dataclass(frozen=True)
class Advice:
    status: Status
    unit: str  # usd, tokens or calls
    pilots: Mapping[int, Pilot]
    prescription: Prescription | None = None
    items: int = 0  # that confirming takes
    measured: Measured | None = None
    failed: Sequence[tuple[Prescription, Measured]] = ()  # the confirmations that did not pass
    plain: Measured | None = None
    next_work: Sequence[Work] = ()
    target_may_change: bool = False

    @property
    def repeating_kinds(self) -> list[tuple[str, int]]:
        return Counter(each.kind for one in self.pilots.values() for each in one.repeating).most_common()


class PrescribeStudy(Study):
    command = "prescribe"

    def __init__(self, config: Config, announce: Callable[[Model, Advice], None]) -> None:
        """`announce` is called before a confirmation's first request."""
        super().__init__(config)
        suite, self._announce = config.suite, announce
        if suite.stepper_type is None:
            raise InputError(
                f"The {suite.name} suite cannot be taken step by step, so nothing is prescribed."
            )
        if config.run.variants != Variants() or config.run.repeats > 1:
            raise InputError("stepsweep prescribe takes no variants or repeats. Use prompt.* for one prompt.")
        for model in config.models:
            variants.refuse_identical_votes(config.run, model.config, model.key(""))
        self._source, self.target = suite.by_length(), config.run.prescribe.target
        self.steps = config.run.prescribe.steps or max(item.steps for item in suite.items())
        if self.steps not in self._source.lengths:
            lengths = self._source.lengths
            offered = (
                f"{lengths[0]} to {lengths[-1]:,}" if isinstance(lengths, range) else short_list(lengths)
            )
            raise InputError(f"prescribe.steps={self.steps}: this suite's items have the lengths {offered}.")
        self._pilot_steps = min(self.steps, LONGEST_ITEM) if suite.steps_are_alike else self.steps
        largest = config.run.prescribe.largest_chunk
        self._planner = PilotPlanner(self.steps, self.target, self._pilot_steps, largest)
        self._drawn = cache(self._source.draw)
        self.plain = suite.default_strategies[0]

    def identity(self) -> Mapping[str, Any]:
        settings = {"prescribe.steps": self.steps, "prescribe.target": self.target}
        return {**super().identity(), **settings, "datasets": sorted(self._source.datasets)}

    def may_change(self, run: StoredRun) -> Sequence[str]:
        """A pilot serves any target. Choosing one after a confirmation's results would flatter the model."""
        confirming = any(each.strategy.startswith(stepwise.NAME) for each in run.manifest.planned)
        return () if confirming else ("prescribe.target",)

    def is_finding(self) -> pl.Expr:
        return is_too_long() & (pl.col("strategy") == self.plain)

    def strategy(self, name: str) -> Strategy:
        suite, variant = self.config.suite, variants.run_wide(self.config.run)
        if not (match := _SETTINGS.fullmatch(name)):
            return with_variant(suite, name, suite.strategies()[name](), variant)
        settings = replace(self.config.run.stepwise, chunk_steps=int(match[2]), votes=int(match[3] or 1))
        if not takes_template(suite, name, variant.prompting.template):
            variant = replace(variant, prompting=replace(variant.prompting, template=None))
        return with_variant(
            suite, name, (pilot if match[1] == pilot.NAME else stepwise).make(suite, settings), variant
        )

    def next_round(self, run: StoredRun, models: Sequence[Model]) -> Iterator[Work]:
        for model in models:
            advice = self.advice(run, model)
            if advice.next_work and advice.prescription and not advice.measured:
                self._announce(model, advice)
            yield from advice.next_work

    def advice(self, run: StoredRun, model: Model) -> Advice:
        rows, unit = self._rows(run, model)
        trials = rows.filter(pl.col("strategy").str.starts_with(pilot.NAME + VARIANT_MARK))
        pilots = _pilots(run, trials.filter(status=OK))
        plain, may_change = _measured(rows.filter(strategy=self.plain)), bool(self.may_change(run))
        advice = Advice("unfinished", unit, pilots, plain=plain, target_may_change=may_change)
        # A request that failed is sent again by a resume, and nothing is concluded without it.
        if rows["right"].has_nulls():
            return advice
        sizes = {_chunk_steps(name): count for name, count in trials["strategy"].value_counts().iter_rows()}
        confirming = rows["strategy"].str.starts_with(stepwise.NAME).any()
        if not confirming and (work := list(self._more_pilots(model, pilots, sizes))):
            return replace(advice, next_work=work)
        # The pilot's items come first at their length, so those after them are fresh.
        return self._confirming(model, advice, rows, max(sizes.values(), default=0))

    def _more_pilots(
        self, model: Model, pilots: Mapping[int, Pilot], sizes: Mapping[int, int]
    ) -> Iterator[Work]:
        for size, count in self._planner.wanted(pilots, sizes).items():
            if items := self._drawn(self._pilot_steps, range(sizes.get(size, 0), count)):
                yield Work(model.label, f"{pilot.NAME}{VARIANT_MARK}chunk_steps={size}", items)

    def _confirming(self, model: Model, advice: Advice, rows: pl.DataFrame, used: int) -> Advice:
        """Each attempt has more votes than the last, and items of its own."""
        fewest_votes = 1
        for _ in range(0 if is_out_of_reach(advice.pilots, self.steps, self.target) else _MOST_ATTEMPTS):
            if not (chosen := cheapest(advice.pilots.values(), self.steps, self.target, fewest_votes)):
                break
            name = f"{stepwise.NAME}{VARIANT_MARK}chunk_steps={chosen.chunk_steps},votes={chosen.votes}"
            count, allowed, chance = confirmation(self.target, chosen.success)
            if chance < _LEAST_CHANCE:
                if advice.failed:
                    break
                return replace(advice, status="too_close", prescription=chosen, items=count)
            measured = _measured(rows.filter(strategy=name))
            if measured and measured.n - measured.right > allowed:
                advice = replace(advice, failed=[*advice.failed, (chosen, measured)])
                fewest_votes, used = chosen.votes + 1, used + count
                continue
            advice = replace(advice, prescription=chosen, items=count, measured=measured)
            done = measured.n if measured else 0
            if done >= count:
                return replace(advice, status="confirmed")
            if not self.config.run.prescribe.confirm:
                return replace(advice, status="predicted")
            items = self._drawn(self.steps, range(used, used + count))
            if len(items) < count:
                return replace(advice, status="too_few_items")
            batch = items[done : done + ceil(count / _PARTS)]
            work = [Work(model.label, name, batch), *self._plain_work(model, advice, items)]
            return replace(advice, next_work=work)
        if advice.failed:
            return replace(advice, status="not_confirmed")
        items = self._drawn(self.steps, range(used, used + FEWEST_ITEMS)) * self.config.run.prescribe.confirm
        work = self._plain_work(model, advice, items)
        return replace(advice, status="unfinished" if work else "out_of_reach", next_work=work)

    def _plain_work(self, model: Model, advice: Advice, items: list[Item]) -> list[Work]:
        return (
            [Work(model.label, self.plain, items[:_MOST_PLAIN_ITEMS])] if items and not advice.plain else []
        )

    def _rows(self, run: StoredRun, model: Model) -> tuple[pl.DataFrame, str]:
        """A row for each planned generation, with `right`, null where there is no verdict, and `cost`."""
        if not run.manifest.planned:
            columns = {"strategy": pl.String, "status": pl.String, "right": pl.Boolean, "cost": pl.Float64}
            return pl.DataFrame(schema=columns), "tokens"
        scored = run.scored(["input_tokens", "output_tokens", "cost_usd", "calls"])
        rows = against_plan(run, scored).filter(model=model.label)
        amounts = {
            "usd": pl.col("cost_usd"),
            "tokens": pl.col("input_tokens") + pl.col("output_tokens"),
            "calls": pl.col("calls"),
        }
        ok = rows.filter(status=OK)
        known = (
            name for name, each in amounts.items() if ok.select((each > 0).all(ignore_nulls=False)).item()
        )
        unit = next(known, "calls")
        right = pl.when(self.is_finding()).then(False).otherwise(self.config.suite.measures.headline)
        return rows.with_columns(right=right, cost=amounts[unit].cast(pl.Float64).fill_null(0)), unit


def _chunk_steps(strategy: str) -> int:
    return int(strategy.rpartition("=")[2])


def _pilots(run: StoredRun, rows: pl.DataFrame) -> dict[int, Pilot]:
    pilots = []
    for (name,), own in rows.group_by("strategy"):
        texts = (text for batch in run.with_text(own, ["notes"]) for text in batch["notes"])
        notes = [msgspec.json.decode(text, type=PilotNotes) for text in texts]
        pilots.append(
            Pilot.of(_chunk_steps(str(name)), notes, float(own["cost"].sum()), int(own["calls"].sum()))
        )
    return pooled(pilots)


def _measured(rows: pl.DataFrame) -> Measured | None:
    known = rows.drop_nulls("right")
    return Measured(int(known["right"].sum()), len(known), float(known["cost"].sum())) if len(known) else None
