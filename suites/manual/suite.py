"""The manual suite."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from suites.base import Item, Strategy, Suite, digest
from suites.by_length import ItemsByLength
from suites.grading.version import code_version
from suites.manual import generated, grading, items, prompts, simulated, strategies
from suites.manual.browsing.view import with_titles
from suites.manual.cases import read_cases
from suites.manual.sections import Manual
from suites.manual.settings import DEFAULT_HOPS, DEFAULT_SAMPLES, MAX_HOPS, ManualSettings
from suites.measures import Measures, Scalar

if TYPE_CHECKING:
    from suites.manual.browsing.search import Index


class ManualSuite(Suite[ManualSettings]):
    name = "manual"
    settings_type = ManualSettings
    default_strategies = ("rag",)
    grade = staticmethod(grading.grade)
    explain = staticmethod(grading.explain)
    shown_notes = staticmethod(with_titles)
    simulate = staticmethod(simulated.respond)

    @property
    def measures(self) -> Measures:
        return grading.measures(self.settings)

    @cached_property
    def scorer_version(self) -> str:
        return code_version(grading.__name__)

    def identity(self) -> Mapping[str, Scalar]:
        settings = self.settings
        if settings.generated:
            wording = digest(prompts.GENERATED_QUESTION, self.manual.digest)
            return {"suite.seed": settings.seed, "suite.sections": settings.sections, "prompt": wording}
        return {"suite.manual": self.manual.digest, "suite.question": self._cases[0].data["question"]}

    def restated_identity(
        self, stored: Mapping[str, Any], settings: Mapping[str, Any], grids: Iterable[Sequence[Item]]
    ) -> Mapping[str, Any]:
        """Up to version 0.2, it held a digest of the cases."""
        return {key: value for key, value in stored.items() if key != "suite.cases"}

    def cases_digest(self) -> str | None:
        if self.settings.generated:
            return None
        return digest(*(json.dumps([case.item_id, case.data]) for case in self._cases))

    def items(self) -> Iterator[Item]:
        if self.settings.generated:
            return items.generated_items(self._generated, self.settings)
        return items.chosen_cases(self._cases, self.settings)

    def still_lists(self, item: Item) -> bool:
        return self.settings.generated or self._data_by_id.get(item.item_id) == item.data

    def item_count(self) -> int | None:
        settings = self.settings
        drawn = len(set(settings.hops or DEFAULT_HOPS)) * (settings.samples or DEFAULT_SAMPLES)
        return drawn if settings.generated else None

    def by_length(self) -> ItemsByLength:
        if not self.settings.generated:
            return super().by_length()
        return ItemsByLength(
            range(1, MAX_HOPS + 1),
            [generated.DATASET],
            lambda hops, places: [self._generated.item(hops, sample) for sample in places],
        )

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        return {name: partial(make, self) for name, make in strategies.MAKERS.items()}

    def content_key(self, item: Item) -> str:
        return digest(item.data["case"], *item.data["answer"])

    @cached_property
    def manual(self) -> Manual:
        if self.settings.manual is None:
            return self._generated.manual()
        from suites.manual.readers.loading import load_manual

        return load_manual(self.settings.manual)

    @cached_property
    def index(self) -> "Index":
        from suites.manual.browsing.search import Index

        return Index(self.manual, self.embedder)

    @cached_property
    def _generated(self) -> generated.GeneratedManual:
        return generated.GeneratedManual(self.settings.seed, self.settings.sections)

    @cached_property
    def _cases(self) -> list[Item]:
        return read_cases(self.settings.cases, self.manual, self.settings) if self.settings.cases else []

    @cached_property
    def _data_by_id(self) -> dict[str, Mapping[str, Any]]:
        return {case.item_id: case.data for case in self._cases}
