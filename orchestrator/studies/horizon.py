"""The rounds of `stepsweep horizon`."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache
from itertools import islice
from math import inf
from typing import Any

import polars as pl

from analysis.answers import HorizonQuestion, Study
from analysis.questions.horizon import tallies
from analysis.statistics.horizon_curves import MOST_NEIGHBOURS, Start, Tally
from analysis.statistics.horizon_search import HorizonSearch
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.rounds import Rounds, Work
from orchestrator.runs.answering import horizon_question, search_outcomes, start_from, start_of
from orchestrator.runs.positions import axis_of_run
from orchestrator.runs.results import grid_rows
from orchestrator.runs.run import StoredRun
from orchestrator.store.manifest import Neighbour
from suites.base import Item
from suites.by_length import ItemsByLength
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
        searches = _Searches(run, known, self._search, self._asked, self._source)
        places = list(searches.axis.places)
        in_order = sorted(models, key=lambda each: places.index(each.label) if each.label in places else 0)
        for strategy in self.config.strategies:
            going_on: set[str] = set()
            for model in in_order:
                work = searches.next_work(model, strategy, going_on)
                if work.items:
                    going_on.add(model.label)
                yield work


class _Searches:
    """A run's searches between two rounds. `known` are their `search_outcomes`."""

    def __init__(
        self,
        run: StoredRun,
        known: pl.DataFrame,
        search: HorizonSearch,
        asked: HorizonQuestion,
        source: ItemsByLength,
    ) -> None:
        self.axis = axis_of_run(run.manifest)
        self._run, self._known, self._search, self._asked = run, known, search, asked
        self._draw = cache(source.draw)  # models often ask for the same
        most = known.group_by("model", "strategy", "steps").len().group_by("steps").agg(pl.max("len"))
        # The most items of any search, by length.
        self._planned: Counter[int] = Counter(dict(most.iter_rows()))

    def next_work(self, model: Model, strategy: str, going_on: Collection[str]) -> Work:
        """`going_on` are the models before it in its series, among others, that have work in this round."""
        label = model.label
        rows = self._known.filter(model=label, strategy=strategy)
        if len(rows) >= _FEWEST_TO_GIVE_UP and rows["right"].null_count() > len(rows) / 2:
            return Work(label, strategy, [])
        seen, entry = tallies(rows), self._run.manifest.models[label]
        rounds = sum(each.strategy == strategy for each in entry.planned)
        if not rounds:
            entry.started_from.pop(strategy, None)  # of a search that was dropped
        # The first round is the same for all, and may be planned long before the model's turn comes.
        if self._asked.neighbours and rounds == 1 and self._search.next_round(seen):
            # A server of ours would idle or start twice, and a batch's round may take a day.
            can_wait = not (model.config.managed or model.config.batch)
            if can_wait and any(each in going_on for each in self.axis.neighbours(label)):
                return Work(label, strategy, [], is_put_off=True)
            finished = list(islice(self._finished_neighbours(label, strategy), MOST_NEIGHBOURS))
            # It is recorded only with a round, so that the answer of a finished search never changes.
            if finished and (items := self._next_items(seen, start_from(finished, self._search))):
                entry.started_from[strategy] = finished
                return Work(label, strategy, items)
        return Work(label, strategy, self._next_items(seen, self._start(label, strategy)))

    def _finished_neighbours(self, label: str, strategy: str) -> Iterator[Neighbour]:
        """Nearest first, and only those that have every verdict and a horizon within the lengths."""
        places = list(self.axis.places)
        for other in self.axis.neighbours(label):
            rows = self._known.filter(model=other, strategy=strategy)
            if rows.is_empty() or rows["right"].null_count():
                continue
            seen, start = tallies(rows), self._start(other, strategy)
            is_over = not self._search.next_round(seen, start=start)
            if is_over and 0 < self._search.estimate(seen, start).horizon < inf:
                counts = [(length, *tally) for length, tally in seen.items()]
                yield Neighbour(other, places.index(other) - places.index(label), self._asked.score, counts)

    def _start(self, label: str, strategy: str) -> Start | None:
        return start_of(self._run, label, strategy, self._search, self._asked)

    def _next_items(self, seen: Mapping[int, Tally], start: Start | None) -> list[Item]:
        used_up: set[int] = set()
        items: list[Item] = []
        while not items and (wanted := self._search.next_round(seen, used_up, start, self._planned)):
            for length, count in wanted.items():
                first = seen[length].n if length in seen else 0
                items += (drawn := self._draw(length, range(first, first + count)))
                self._planned[length] = max(self._planned[length], first + len(drawn))
            used_up.update(wanted)
        return items
