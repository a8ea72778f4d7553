"""The steps that `stepsweep probe` asks for again, and what the replies show."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from analysis.statistics.causes import Diagnosis, diagnose
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.dry_run import opening_requests
from orchestrator.planning.rounds import Study, Work
from orchestrator.store.items import items_of
from orchestrator.store.results import grid_rows
from orchestrator.store.rows import OK, TEXT_COLUMNS, generation_of
from orchestrator.store.run import StoredRun
from orchestrator.studies.probe_suite import Case, ProbeSuite
from providers.messages import Message
from suites.base import Generation, Item, Strategy, Suite
from suites.errors import InputError
from suites.grading.answers import reasoning_mark, whole_text
from suites.locating import locate
from suites.probing import CONDITIONS, CORRUPTED_HISTORY
from suites.strategies.variants import VARIANT_MARK


@dataclass(frozen=True)
class WrongSteps:
    """A model's first wrong steps under one strategy."""

    strategy: str
    without_value: int  # first errors that are a step left out, which asking for that step cannot explain
    cases: dict[str, Case]  # by generation id
    has_more: bool  # than `probe.steps` took


def wrong_steps(source: StoredRun, config: Config, label: str) -> WrongSteps:
    """`config` is the probed run's own. The choice is the same each time, and grows with `probe.steps`."""
    rows = source.scored(["generation_id", "calls"]).filter(
        pl.col("calls").fill_null(1) == 1, model=label, status=OK
    )
    erring = rows.drop_nulls("first_error_step")
    default = config.suite.default_strategies[0]
    names = sorted(
        set(erring["strategy"]), key=lambda name: (name.partition(VARIANT_MARK)[0] != default, name)
    )
    strategy = names[0] if names else default
    erring = erring.filter(strategy=strategy).sort("generation_id").unique("item_key", maintain_order=True)
    left_out = erring["first_error_type"].is_in(["stopped_early", "skipped_step"]).fill_null(False)
    chosen = erring.filter(~left_out).sort(pl.col("generation_id").str.reverse()).head(config.run.probe.steps)
    table = source.items().join(chosen, on="item_key", how="semi")
    items = dict(zip(table["item_key"], items_of(table.to_arrow()), strict=True))
    asking = config.make_strategy(strategy if strategy in config.strategies else default)
    cases = {}
    for batch in source.with_text(chosen, TEXT_COLUMNS):
        for row in batch.iter_rows(named=True):
            item, number = items[row["item_key"]], row["first_error_step"]
            logged = row["prompt"] if label in source.manifest.imported else None
            question = [Message("user", logged)] if logged else _question(asking, item)
            own_text = text_before(config.suite, item, generation_of(row), number)
            cases[row["generation_id"]] = Case(item, number, question, own_text)
    has_more = len(chosen) < (~left_out).sum()
    return WrongSteps(strategy, int(left_out.sum()), dict(sorted(cases.items())), has_more)


def _question(strategy: Strategy, item: Item) -> list[Message]:
    return list(asyncio.run(opening_requests(strategy, item))[0].messages)


def text_before(suite: Suite[Any], item: Item, generation: Generation, number: int) -> str | None:
    """Up to the end of the line with the step before. None where steps share a line, as in a JSON object."""
    place, text = locate(suite, item, generation, number - 2) if number > 1 else None, whole_text(generation)
    if place is None or not text[: place.end].endswith("\n"):
        return None
    # Chat templates drop the reasoning of earlier turns.
    return text[: place.end].replace(reasoning_mark(text) or "", "").strip()


class ProbeStudy(Study):
    command = "probe"

    def __init__(self, config: Config, found: dict[str, WrongSteps]) -> None:
        """`found` is by model. A resumed run needs none, since it has planned its steps."""
        super().__init__(config)
        self._found = dict(found)
        if not isinstance(config.suite, ProbeSuite):
            raise InputError("This run names the command probe, but holds no probes.")
        self._suite = config.suite

    def next_round(self, run: StoredRun, models: Sequence[Model]) -> Iterator[Work]:
        for model in models:
            cases = found.cases if (found := self._found.pop(model.label, None)) else {}
            items = [self._suite.item_of(case, name) for name, case in cases.items()]
            corruptible = [
                item
                for item, case in zip(items, cases.values(), strict=True)
                if self._suite.step(case).corruptible
            ]
            for name in CONDITIONS:
                chosen = corruptible if name == CORRUPTED_HISTORY else items
                yield Work(model.label, name, chosen, self.config.run.probe.draws)

    def diagnoses(self, run: StoredRun) -> dict[str, Diagnosis]:
        if not run.manifest.planned:
            return {}
        right = pl.when(pl.col("outcome") != "unreadable").then(pl.col("step_correct"))
        rows = grid_rows(run).filter(status=OK).select("model", "item_key", "strategy", right=right)
        return {str(model): diagnose(own) for (model,), own in rows.group_by("model")}
