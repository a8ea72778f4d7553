"""A workflow file as a suite."""

import json
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from providers.messages import Reply, Request
from suites.base import Generation, Imported, Item, StepView, Strategy, Suite, digest
from suites.by_length import ItemsByLength
from suites.coverage import Coverage
from suites.errors import InputError
from suites.grading.version import code_version
from suites.measures import Measures, Scalar
from suites.prompting import WHOLE_PROMPT, Prompting
from suites.simulation.faults import Faults
from suites.stepping import StepValue
from suites.strategies import stepwise
from suites.strategies.live import CallTool, RunLive
from suites.strategies.stepwise import StepwiseSettings
from suites.workflow import coverage, grading, paths, prompts, simulated, stepping, strategies
from suites.workflow.importing import ItemFinder
from suites.workflow.items import Problem, cases_of, grid_of, live_item
from suites.workflow.live import LiveReader
from suites.workflow.loading import Workflow, read_workflow
from suites.workflow.settings import WorkflowSettings
from suites.workflow_language.grid import TRIAL_SETTING, Grid
from suites.workflow_language.procedure import answer_text, decoded, label
from suites.workflow_language.values import shown
from suites.workflow_language.wording import fields_needed


class WorkflowSuite(Suite[WorkflowSettings], RunLive):
    name = "custom"
    settings_type = WorkflowSettings
    default_strategies = ("trace",)
    stepper_type = stepping.WorkflowStepper

    @cached_property
    def _workflow(self) -> Workflow:
        if self.settings.path is None:
            raise InputError("suite=custom needs a workflow file. Add suite.path=FILE.yaml.")
        return read_workflow(self.settings.path, self.settings.cases)

    @property
    def measures(self) -> Measures:
        return grading.MEASURES

    @cached_property
    def scorer_version(self) -> str:
        return code_version(grading.__name__)

    def identity(self) -> Mapping[str, Scalar]:
        seed = None if self._workflow.cases.listed else self.settings.seed
        return {"suite.path": self._workflow.digest(), "suite.seed": seed}

    def restated_identity(
        self, stored: Mapping[str, Any], settings: Mapping[str, Any], grids: Iterable[Sequence[Item]]
    ) -> Mapping[str, Any]:
        """Version 0.2 left out the seed of drawn inputs. Up to then, the digest covered listed cases too."""
        workflow = self._workflow
        if not workflow.cases.listed:
            return (
                {**stored, "suite.seed": settings.get("seed")} if stored.get("suite.seed") is None else stored
            )
        if stored.get("suite.path") == workflow.digest():
            return stored
        lists = chain([workflow.cases], map(cases_of, grids))
        if any(workflow.digest_with(cases) == stored.get("suite.path") for cases in lists):
            return {**stored, "suite.path": workflow.digest()}
        return stored

    @property
    def trial_setting(self) -> str | None:
        return TRIAL_SETTING

    def cases_digest(self) -> str | None:
        cases = self._workflow.cases
        return digest(self._workflow.digest_with(cases), cases.id_column or "") if cases.listed else None

    @cached_property
    def grid(self) -> Grid:
        return grid_of(self._workflow, self.settings)

    def items(self) -> Iterator[Item]:
        return self.grid.items()

    def items_following(self, earlier: Iterable[Item]) -> Iterator[Item]:
        return self.grid.items_following(earlier)

    def still_lists(self, item: Item) -> bool:
        return self.grid.still_lists(item)

    def item_count(self) -> int | None:
        return self.grid.item_count()

    def by_length(self) -> ItemsByLength:
        return self.grid.by_length()

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        return strategies.makers()

    def grade(self, item: Item, generation: Generation) -> dict[str, Scalar]:
        return grading.grade(item, generation)

    def content_key(self, item: Item) -> str:
        return paths.content_key(item)

    def optional_steps(self, item: Item) -> Mapping[str, bool]:
        return paths.optional_steps(item)

    def coverage(self, items: Iterable[Item]) -> Coverage:
        counts = coverage.step_counts(self._workflow.procedure, items)
        return Coverage(counts, coverage.MEANING, self.grid.notes())

    def outputs(self, item: Item) -> tuple[str, ...]:
        answer = decoded(item.data["procedure"]).answer
        return answer if isinstance(answer, tuple) else ()

    def prompting(self) -> Prompting:
        return self._workflow.prompting

    def prompt_fields(self, item: Item) -> Mapping[str, str]:
        return prompts.fields(item)

    def needed_fields(self, used: Collection[str]) -> Collection[str]:
        """The steps may be written out in the user's own words, but not an input or a large table."""
        return fields_needed(used, self._workflow.inputs.fields, self._workflow.procedure.lookups)

    def explain(self, item: Item, generation: Generation) -> list[StepView]:
        return grading.explain(item, generation)

    def reference(self, item: Item) -> list[StepValue]:
        return stepping.reference(item)

    def record(self, item: Item) -> dict[str, Any]:
        problem = Problem.of(item)
        return {
            "id": item.item_id,
            "steps": item.steps,
            "inputs": json.loads(item.data["inputs"]),
            **item.axes,
            "prompt": self._question(item),
            "trace": [f"{label(each.key)} = {shown(each.value)}" for each in problem.trace],
            "answer": answer_text(problem.procedure, problem.outputs),
        }

    def _question(self, item: Item) -> str:
        template, ours = self._workflow.prompting.template, prompts.prompt(item)
        return template.fill({**prompts.fields(item), WHOLE_PROMPT: ours}) if template else ours

    def simulate(self, request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
        return simulated.respond(self._workflow.procedure, self._finder, request, Faults.of(faults), rng)

    @cached_property
    def _finder(self) -> ItemFinder:
        return ItemFinder(self._workflow, self.grid)

    def read_generations(self, path: Path) -> Iterator[Imported]:
        return self._finder.read_generations(path)

    def logged_item(self, prompt: str, fields: Mapping[str, Any]) -> Item | None:
        return self._finder.of_fields(fields) or self._finder.of_prompt(prompt)

    def file_digest(self) -> str:
        return self._workflow.digest()

    def live_item(self, inputs: Mapping[str, Any], steps: int) -> Item:
        return live_item(self._workflow, inputs)

    def live_strategy(self, settings: StepwiseSettings | None, tools: CallTool | None) -> Strategy:
        return stepwise.make(self, settings) if settings else self.strategies()[self.default_strategies[0]]()

    def live_answer(self, item: Item, generation: Generation) -> Any:
        return self._live_reader.answer(generation)

    @cached_property
    def _live_reader(self) -> LiveReader:
        return LiveReader(self.items())
