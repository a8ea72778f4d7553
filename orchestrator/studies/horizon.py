"""The rounds of `stepsweep horizon`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from math import inf
from typing import Any

import polars as pl

from analysis.answers import Study
from analysis.questions.horizon import tallies
from analysis.statistics.horizon_search import HorizonSearch
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.rounds import Rounds, Work
from orchestrator.runs.answering import horizon_question, search_outcomes
from orchestrator.runs.results import grid_rows
from orchestrator.runs.run import StoredRun
from suites.base import Item
from suites.errors import InputError, suggest

_FEWEST_TO_GIVE_UP = 32
_NO_OUTCOMES = pl.DataFrame(
    schema={"model": pl.String, "strategy": pl.String, "steps": pl.Int64, "right": pl.Boolean}
)


class HorizonRounds(Rounds):
    command = "horizon"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        settings, measures = config.run.horizon, config.suite.measures
        if config.run.repeats > 1:
            raise InputError("stepsweep horizon draws a new item for each generation, so it needs repeats=1.")
        score = settings.score or measures.headline
        if score not in (known := [name for name, each in measures.scores.items() if each.kind is bool]):
            raise InputError(f"horizon.score cannot be {score}. {suggest(score, known)}")
        self._source = config.suite.by_length()
        lengths = [length for length in self._source.lengths if length <= (settings.longest or inf)]
        if len(lengths) < 2:
            within = f" up to horizon.longest={settings.longest}" if settings.longest else ""
            raise InputError(
                f"A horizon needs items of two lengths or more. This suite has {len(lengths)}{within}."
            )
        self._asked = horizon_question(config.suite, asdict(settings), lengths)
        self._search = HorizonSearch(lengths, settings.level, settings.precision)

    def question(self, stored: Study | None) -> Study:
        return Study("horizon", searched_for=self._asked)

    def identity(self) -> Mapping[str, Any]:
        """A horizon is that of one mix of datasets."""
        return {**super().identity(), "datasets": sorted(self._source.datasets)}

    def next_round(self, run: StoredRun, models: Sequence[Model]) -> Iterator[Work]:
        known = search_outcomes(run, grid_rows(run), self._asked) if run.manifest.planned else _NO_OUTCOMES
        drawn: dict[tuple[int, range], list[Item]] = {}  # models often ask for the same
        for model in models:
            for strategy in self.config.strategies:
                rows = known.filter(model=model.label, strategy=strategy)
                if len(rows) < _FEWEST_TO_GIVE_UP or rows["right"].null_count() <= len(rows) / 2:
                    yield Work(model.label, strategy, self._next_items(rows, drawn))

    def _next_items(self, rows: pl.DataFrame, drawn: dict[tuple[int, range], list[Item]]) -> list[Item]:
        seen = tallies(rows)
        used_up: set[int] = set()
        items: list[Item] = []
        while not items and (wanted := self._search.next_round(seen, used_up)):
            for length, count in wanted.items():
                start = seen[length].n if length in seen else 0
                key = length, range(start, start + count)
                drawn[key] = drawn.get(key) or self._source.draw(*key)
                items += drawn[key]
            used_up.update(wanted)
        return items
