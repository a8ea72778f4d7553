"""A workflow file as a suite."""

import json
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from providers.messages import Reply, Request
from suites.base import Generation, Imported, Item, StepView, Strategy, Suite, digest
from suites.by_length import ItemsByLength, at_places
from suites.coverage import Coverage
from suites.errors import InputError
from suites.grading.version import code_version
from suites.measures import Measures, Scalar
from suites.prompting import WHOLE_PROMPT, Prompting
from suites.simulation.faults import Faults
from suites.stepping import StepValue
from suites.workflow import coverage, grading, paths, prompts, simulated, stepping, strategies
from suites.workflow.importing import ItemFinder
from suites.workflow.items import Problem, cases_of, drawing_of, with_earlier_ids, workflow_items
from suites.workflow.loading import Workflow, read_workflow
from suites.workflow.settings import WorkflowSettings
from suites.workflow_language.cases import Case
from suites.workflow_language.drawing import Drawing, predates_edges
from suites.workflow_language.procedure import answer_text, decoded, label
from suites.workflow_language.values import shown, to_json


class WorkflowSuite(Suite[WorkflowSettings]):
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
        return "suite.most_cases=1"

    def cases_digest(self) -> str | None:
        cases = self._workflow.cases
        return digest(self._workflow.digest_with(cases), cases.id_column or "") if cases.listed else None

    @cached_property
    def _drawing(self) -> Drawing:
        return drawing_of(self._workflow, self.settings.seed)

    def _items(self, **changes: Any) -> Iterator[Item]:
        return workflow_items(self._workflow, replace(self.settings, **changes), self._drawing)

    def items(self) -> Iterator[Item]:
        return self._items()

    def items_following(self, earlier: Iterable[Item]) -> Iterator[Item]:
        cases = self._workflow.cases
        if cases.listed:
            return self.items() if cases.id_column else with_earlier_ids(self.items(), earlier)
        if self.settings.edge_cases is None and predates_edges(earlier):
            return (replace(item, axes={}) for item in self._items(edge_cases=False))
        return self.items()

    def still_lists(self, item: Item) -> bool:
        cases = self._workflow.cases
        if not cases.listed:
            return True
        case = self._cases_by_inputs.get(item.data.get("inputs", ""))
        return case is not None and (not cases.id_column or case.id == item.item_id)

    @cached_property
    def _cases_by_inputs(self) -> dict[str, Case]:
        return {to_json(case.inputs): case for case in self._workflow.cases.listed}

    def item_count(self) -> int | None:
        settings = self.settings
        if cases := self._workflow.cases.listed:
            return None if settings.steps or settings.most_cases else len(cases)
        # Inputs with few values can give fewer items, and the lengths are known only once they are drawn.
        each = min(settings.samples, settings.most_cases or settings.samples, self._workflow.inputs.variety)
        return max(1, len(set(settings.steps))) * each

    def by_length(self) -> ItemsByLength:
        """A search or a confirmation needs items that were drawn alike, so it gets no edge cases."""
        grid = ItemsByLength.of_grid(self._items(edge_cases=False))
        drawn: dict[int, tuple[int, list[Item]]] = {}  # by length: how many were asked for, and the items

        def draw(length: int, places: range) -> list[Item]:
            # Items of a rare length take many draws, so they are kept for the rounds that follow.
            if length not in drawn or drawn[length][0] < places.stop:
                wider = self._items(steps=(length,), samples=places.stop, edge_cases=False, most_cases=None)
                drawn[length] = places.stop, list(wider)
            return at_places(drawn[length][1], places)

        return grid if self._workflow.cases.listed else replace(grid, draw=draw)

    def strategies(self) -> Mapping[str, Callable[[], Strategy]]:
        return strategies.makers()

    def grade(self, item: Item, generation: Generation) -> dict[str, Scalar]:
        return grading.grade(item, generation)

    def content_key(self, item: Item) -> str:
        return paths.content_key(item)

    def optional_steps(self, item: Item) -> Mapping[str, bool]:
        return paths.optional_steps(item)

    def coverage(self, items: Iterable[Item]) -> Coverage:
        is_searched = not self._workflow.cases.listed and self.settings.edge_cases is not False
        notes = self._drawing.edges.notes if is_searched else ()
        return Coverage(coverage.step_counts(self._workflow.procedure, items), notes)

    def outputs(self, item: Item) -> tuple[str, ...]:
        answer = decoded(item.data["procedure"]).answer
        return answer if isinstance(answer, tuple) else ()

    def prompting(self) -> Prompting:
        return self._workflow.prompting

    def prompt_fields(self, item: Item) -> Mapping[str, str]:
        return prompts.fields(item)

    def needed_fields(self, used: Collection[str]) -> Collection[str]:
        """The steps may be written out in the user's own words, but not an input or a large table."""
        names = self._workflow.inputs.fields.keys()
        large = [each.name for each in self._workflow.procedure.lookups if not each.is_shown_whole]
        return [
            *(() if "inputs" in used and "inputs" not in names else names),
            *(() if "procedure" in used else large),
        ]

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
        return ItemFinder(self._workflow, self.items)

    def read_generations(self, path: Path) -> Iterator[Imported]:
        return self._finder.read_generations(path)

    def logged_item(self, prompt: str, fields: Mapping[str, Any]) -> Item | None:
        return self._finder.of_fields(fields) or self._finder.of_prompt(prompt)
