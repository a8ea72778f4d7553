"""A workflow file as a suite."""

import json
import random
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from providers.messages import Reply, Request
from suites.base import Generation, Imported, Item, Strategy, Suite, digest
from suites.by_length import ItemsByLength
from suites.coverage import Coverage
from suites.errors import InputError
from suites.grading.version import code_version
from suites.measures import Scalar
from suites.prompting import Prompting
from suites.simulation.faults import Faults
from suites.strategies import stepwise
from suites.strategies.live import CallTool, RunLive
from suites.strategies.stepwise import StepwiseSettings
from suites.workflow import coverage, grading, paths, prompts, simulated, stepping, strategies
from suites.workflow.importing import ItemFinder
from suites.workflow.items import Problem, cases_of, grid_of
from suites.workflow.live import LiveReader
from suites.workflow.loading import Workflow, read_workflow
from suites.workflow.settings import WorkflowSettings
from suites.workflow_language.cases import Case, given_inputs
from suites.workflow_language.grid import TRIAL_SETTING, CaseGrid
from suites.workflow_language.procedure import answer_text, decoded, label
from suites.workflow_language.values import shown
from suites.workflow_language.wording import fields_needed


class WorkflowSuite(Suite[WorkflowSettings], RunLive):
    name = "custom"
    settings_type = WorkflowSettings
    default_strategies = ("trace",)
    stepper_type = stepping.WorkflowStepper
    measures = grading.MEASURES
    trial_setting = TRIAL_SETTING
    strategies = staticmethod(strategies.makers)
    grade = staticmethod(grading.grade)
    explain = staticmethod(grading.explain)
    reference = staticmethod(stepping.reference)
    content_key = staticmethod(paths.content_key)
    optional_steps = staticmethod(paths.optional_steps)
    prompt_fields = staticmethod(prompts.fields)

    @cached_property
    def _workflow(self) -> Workflow:
        if self.settings.path is None:
            raise InputError("suite=custom needs a workflow file. Add suite.path=FILE.yaml.")
        return read_workflow(self.settings.path, self.settings.cases)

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

    def cases_digest(self) -> str | None:
        cases = self._workflow.cases
        return digest(self._workflow.digest_with(cases), cases.id_column or "") if cases.listed else None

    @cached_property
    def grid(self) -> CaseGrid:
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

    def coverage(self, items: Iterable[Item]) -> Coverage:
        counts = coverage.step_counts(self._workflow.procedure, items)
        return Coverage(counts, coverage.MEANING, self.grid.notes())

    def outputs(self, item: Item) -> tuple[str, ...]:
        answer = decoded(item.data["procedure"]).answer
        return answer if isinstance(answer, tuple) else ()

    def prompting(self) -> Prompting:
        return self._workflow.head.prompting

    def needed_fields(self, used: Collection[str]) -> Collection[str]:
        """The steps may be written out in the user's own words, but not an input or a large table."""
        return fields_needed(used, self._workflow.head.inputs.fields, self._workflow.procedure.lookups)

    def record(self, item: Item) -> dict[str, Any]:
        problem = Problem.of(item)
        return {
            "id": item.item_id,
            "steps": item.steps,
            "inputs": json.loads(item.data["inputs"]),
            **item.axes,
            "prompt": self.prompting().question(prompts.prompt(item), prompts.fields(item)),
            "trace": [f"{label(each.key)} = {shown(each.value)}" for each in problem.trace],
            "answer": answer_text(problem.procedure, problem.outputs),
        }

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
        """Its length is not known, since that would take its reference."""
        case = Case(given_inputs(self._workflow.head.inputs, inputs), "the given inputs", "live")
        return replace(self.grid.item(case, 0, 0), axes={})

    def live_strategy(self, settings: StepwiseSettings | None, tools: CallTool | None) -> Strategy:
        return stepwise.make(self, settings) if settings else self.strategies()[self.default_strategies[0]]()

    def live_answer(self, item: Item, generation: Generation) -> Any:
        return self._live_reader.answer(generation)

    @cached_property
    def _live_reader(self) -> LiveReader:
        return LiveReader(self.items())
