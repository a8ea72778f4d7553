"""A workflow file as a suite."""

import json
import random
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

from providers.messages import Reply, Request
from suites.base import Generation, Item, StepView, Strategy, Suite
from suites.custom import grading, prompts, simulated, stepping, strategies
from suites.custom.items import Problem, workflow_items
from suites.custom.procedure import label
from suites.custom.settings import CustomSettings
from suites.custom.values import shown
from suites.custom.workflow import Workflow, read_workflow
from suites.errors import InputError
from suites.grading.version import code_version
from suites.measures import Measures, Scalar
from suites.simulation.faults import Faults
from suites.stepping import StepValue


class CustomSuite(Suite[CustomSettings]):
    name = "custom"
    settings_type = CustomSettings
    default_strategies = ("trace",)
    stepper_type = stepping.WorkflowStepper

    @cached_property
    def _workflow(self) -> Workflow:
        if self.settings.path is None:
            raise InputError("suite=custom needs a workflow file. Add suite.path=FILE.yaml.")
        return read_workflow(self.settings.path)

    @property
    def measures(self) -> Measures:
        return grading.MEASURES

    @cached_property
    def scorer_version(self) -> str:
        return code_version(grading.__name__)

    def identity(self) -> Mapping[str, Scalar]:
        seed = None if self._workflow.cases else self.settings.seed
        return {"suite.path": self._workflow.digest(), "suite.seed": seed}

    def items(self) -> Iterator[Item]:
        return workflow_items(self._workflow, self.settings)

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        return strategies.makers()

    def grade(self, item: Item, generation: Generation) -> dict[str, Scalar]:
        return grading.grade(item, generation)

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
            "prompt": prompts.prompt(item),
            "trace": [f"{label(each.key)} = {shown(each.value)}" for each in problem.trace],
            "answer": shown(problem.answer.value),
        }

    def simulate(self, request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
        return simulated.respond(self._workflow.procedure, request, Faults.of(faults), rng)
