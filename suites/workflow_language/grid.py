"""The items that a workflow's or a runbook's file gives under the `suite.*` keys, listed or drawn."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from suites.base import Item
from suites.by_length import ItemsByLength, at_places
from suites.errors import InputError, short_list
from suites.measures import DRAWN_AS, EDGE_OF, OWN_AXIS
from suites.workflow_language.cases import Case, Cases, content_id
from suites.workflow_language.drawing import Drawing, mistake
from suites.workflow_language.procedure import ExecutionProblem
from suites.workflow_language.values import from_json, to_json

TRIAL_SETTING = "suite.most_cases=1"


class GridSettings(Protocol):
    @property
    def steps(self) -> Sequence[int]: ...
    @property
    def samples(self) -> int: ...
    @property
    def most_cases(self) -> int | None: ...
    @property
    def edge_cases(self) -> bool | None: ...


@dataclass(frozen=True)
class CaseGrid:
    name: str
    settings: GridSettings
    cases: Cases
    drawing: Drawing
    listed: Callable[[], Iterable[tuple[Case, int]]]  # checks the listed cases, and gives each one's length
    data_of: Callable[[Case], dict[str, object]]  # an item's, with the case's `inputs` as JSON text

    def items(self, with_edges: bool = True) -> Iterator[Item]:
        settings = self.settings
        cases = self.listed() if self.cases.listed else self._drawn(with_edges)
        samples: Counter[int] = Counter()
        for case, steps in cases:
            is_wanted = settings.most_cases is None or samples[steps] < settings.most_cases
            if is_wanted and (steps in settings.steps or not settings.steps):
                yield self.item(case, steps, samples[steps])
            samples[steps] += 1
        if absent := [steps for steps in settings.steps if steps not in samples]:
            raise InputError(
                f"suite.steps: no inputs were found for which {self.name} takes {absent[0]} steps. "
                f"Choose from: {short_list(sorted(samples))}."
            )

    def item(self, case: Case, steps: int, sample: int) -> Item:
        columns = self.cases.columns if self.cases.listed else (DRAWN_AS, EDGE_OF)
        axes = {OWN_AXIS + name: case.columns.get(name) for name in columns}
        try:
            data = self.data_of(case)
        except ExecutionProblem as problem:
            raise mistake(self.drawing.places.of(problem.part), problem, case.source) from problem
        return Item(self.name, case.id or f"{steps}-{sample}", steps, sample, axes, data)

    def items_following(self, earlier: Iterable[Item]) -> Iterator[Item]:
        if self.cases.listed:
            return self.items() if self.cases.id_column else _with_earlier_ids(self.items(), earlier)
        if self.settings.edge_cases is None and _predates_edges(earlier):
            return (replace(item, axes={}) for item in self.items(with_edges=False))
        return self.items()

    def still_lists(self, item: Item) -> bool:
        if not self.cases.listed:
            return True
        case = self._cases_by_inputs.get(item.data.get("inputs", ""))
        return case is not None and (not self.cases.id_column or case.id == item.item_id)

    def item_count(self) -> int | None:
        settings = self.settings
        if self.cases.listed:
            return None if settings.steps or settings.most_cases else len(self.cases.listed)
        # Inputs with few values can give fewer items, and the lengths are known only once they are drawn.
        return max(1, len(set(settings.steps))) * min(self._samples, self.drawing.inputs.variety)

    def by_length(self) -> ItemsByLength:
        """A search or a confirmation needs items that were drawn alike, so it gets no edge cases."""
        grid = ItemsByLength.of_grid(self.items(with_edges=False))
        drawn: dict[int, tuple[int, list[Item]]] = {}  # by length: how many were asked for, and the items

        def draw(length: int, places: range) -> list[Item]:
            # Items of a rare length take many draws, so they are kept for the rounds that follow.
            if length not in drawn or drawn[length][0] < places.stop:
                cases = [
                    case for case, steps in self.drawing.at_random(places.stop, [length]) if steps == length
                ]
                drawn[length] = places.stop, [self.item(case, length, at) for at, case in enumerate(cases)]
            return at_places(drawn[length][1], places)

        return grid if self.cases.listed else replace(grid, draw=draw)

    def notes(self) -> Sequence[str]:
        """What the search for edge cases could not reach."""
        if self.cases.listed or self.settings.edge_cases is False:
            return ()
        return self.drawing.edges.notes

    @property
    def _samples(self) -> int:
        return min(self.settings.samples, self.settings.most_cases or self.settings.samples)

    def _drawn(self, with_edges: bool) -> Iterator[tuple[Case, int]]:
        """The random cases, and then the edge cases that are not among them."""
        ids = set()
        for case, steps in self.drawing.at_random(self._samples, self.settings.steps):
            ids.add(case.id)
            yield case, steps
        if with_edges and self.settings.edge_cases is not False:
            yield from (each for each in self.drawing.edges.cases if each[0].id not in ids)

    @cached_property
    def _cases_by_inputs(self) -> dict[str, Case]:
        return {to_json(case.inputs): case for case in self.cases.listed}


def _predates_edges(earlier: Iterable[Item]) -> bool:
    """Whether a release that had no edge cases drew the run's items. It then goes on as it was."""
    drawn = [OWN_AXIS + DRAWN_AS in item.axes for item in earlier if re.fullmatch(r"\d+-\d+", item.item_id)]
    return bool(drawn) and not any(drawn)


def _with_earlier_ids(items: Iterable[Item], earlier: Iterable[Item]) -> Iterator[Item]:
    """Cases with no id of their own go by the id that their inputs had before, wherever they now stand."""
    known = {item.data.get("inputs"): item.item_id for item in earlier}
    taken, used = set(known.values()), set[str]()
    for item in items:
        name = known.get(item.data["inputs"])
        if name is None or name in used:
            name = item.item_id
            if name in taken or name in used:
                name = content_id(from_json(item.data["inputs"]))
        used.add(name)
        yield replace(item, item_id=name)
