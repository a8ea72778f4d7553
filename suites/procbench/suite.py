"""ProcBench as a suite."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from suites.base import Imported, Item, Strategy, Suite
from suites.by_length import ItemsByLength, at_places
from suites.grading.version import code_version
from suites.importing import read_log
from suites.measures import Scalar
from suites.procbench import grading, importing, items, prompts, simulated, stepping, strategies
from suites.procbench.settings import ProcBenchSettings


class ProcBenchSuite(Suite[ProcBenchSettings]):
    name = "procbench"
    settings_type = ProcBenchSettings
    default_strategies = ("standard",)
    stepper_type = stepping.ProcBenchStepper
    measures = grading.MEASURES
    grade = staticmethod(grading.grade)
    explain = staticmethod(grading.explain)
    reference = staticmethod(stepping.reference)
    prompt_fields = staticmethod(prompts.fields)
    simulate = staticmethod(simulated.respond)

    @cached_property
    def scorer_version(self) -> str:
        return code_version(grading.__name__)

    def identity(self) -> Mapping[str, Scalar]:
        if self.settings.path is None:
            return {"suite.seed": self.settings.seed, "suite.path": None}
        return {"suite.path": items.files_digest(self.settings.path)}

    def items(self) -> Iterator[Item]:
        if self.settings.path is None:
            return items.generated_items(self.settings)
        return items.authors_items(self.settings, self.settings.path)

    def item_count(self) -> int | None:
        settings = self.settings
        drawn = len(settings.chosen_tasks()) * len(set(settings.steps)) * settings.samples
        return None if settings.path else drawn

    def by_length(self) -> ItemsByLength:
        if self.settings.path:
            return super().by_length()
        tasks = self.settings.chosen_tasks()

        def draw(length: int, places: range) -> list[Item]:
            wider = replace(self.settings, steps=(length,), samples=-(-places.stop // len(tasks)))
            return at_places(items.generated_items(wider), places)

        lengths = range(2, min(task.max_steps for task in tasks) + 1)
        return ItemsByLength(lengths, [task.name for task in tasks], draw)

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        return strategies.makers(self.settings.seed)

    def needed_fields(self, used: Collection[str]) -> Collection[str]:
        return ("question",)

    def record(self, item: Item) -> dict[str, Any]:
        record = super().record(item)
        *intermediate, final = record.pop("states")
        record.pop("instruction", None)
        return {**record, "prompt": prompts.prompt(item), "intermediate": intermediate, "final": final}

    @cached_property
    def _finder(self) -> importing.ItemFinder:
        return importing.ItemFinder(self.items())

    def read_generations(self, path: Path) -> Iterator[Imported]:
        return read_log(path, self._finder.of_row, optional=importing.NAMING)

    def logged_item(self, prompt: str, fields: Mapping[str, Any]) -> Item | None:
        return self._finder.of_prompt(prompt)
