"""The items of a team's runbook: one set of inputs each, which is sure to be solvable."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from suites.base import seeded
from suites.runbook.computing import Computer, Values, constants_of
from suites.runbook.reading.loading import RunbookFile
from suites.runbook.reading.programmed import RulesFile
from suites.runbook.runbook import CallStep, OneOf, Optional, ToolSpec, all_calls, all_parts
from suites.runbook.settings import RunbookSettings
from suites.runbook.solving import Solution, first_choice, random_choice, solve
from suites.workflow_language.cases import Case, content_id
from suites.workflow_language.drawing import Drawing
from suites.workflow_language.expressions import Evaluator
from suites.workflow_language.grid import CaseGrid
from suites.workflow_language.lookups import excerpts
from suites.workflow_language.procedure import ExecutionProblem
from suites.workflow_language.values import to_json

_RANDOM_RUNS = 4  # of each item of a runbook that has choices


@dataclass(frozen=True)
class FileItems:
    file: RunbookFile
    rules: RulesFile | None

    def grid(self, settings: RunbookSettings) -> CaseGrid:
        file, head = self.file, self.file.head
        constants, as_written = constants_of(file.runbook), partial(self._length, as_written=True)
        drawing = Drawing(
            head.inputs, head.require, constants, file.places, as_written, settings.seed, self._length
        )

        def listed() -> Iterator[tuple[Case, int]]:
            return ((case, drawing.length_of(case)) for case in file.cases.listed)

        return CaseGrid(head.name, settings, file.cases, drawing, listed, self.data)

    def _length(self, inputs: Values, evaluator: Evaluator, as_written: bool = False) -> int:
        return self.runs(inputs, evaluator, as_written)[0].required

    def runs(self, inputs: Values, evaluator: Evaluator, as_written: bool = False) -> list[Solution]:
        """The run as written, and some others where the runbook has choices."""
        runbook, choosers = self.file.runbook, [first_choice]
        if self._has_choices and not as_written:
            choosers += [random_choice(seeded(content_id(inputs)))] * _RANDOM_RUNS  # type: ignore[list-item]
        computer = Computer(runbook, evaluator)
        rules = self.rules.make() if self.rules else None
        runs = [solve(runbook, inputs, rules, each, computer) for each in choosers]
        if not all(each.required for each in runs):
            cause = "no call is required, so an agent that does nothing would pass. Give every case a call."
            raise ExecutionProblem(runbook.steps[0], cause)
        return runs

    @property
    def _has_choices(self) -> bool:
        return any(isinstance(part, OneOf | Optional) for part in all_parts(self.file.runbook.steps))

    def data(self, case: Case) -> dict[str, Any]:
        runbook, evaluator = self.file.runbook, Evaluator({})
        runs = self.runs(case.inputs, evaluator)
        lookups = excerpts(runbook.lookups, evaluator.rows_read, content_id(case.inputs))
        reached = {id(due.step) for run in runs for due in run.due}
        calls = list(all_calls(runbook.steps))
        data: dict[str, Any] = {
            "runbook": msgspec.structs.replace(runbook, lookups=lookups).encoded(),
            "inputs": to_json(case.inputs),
            "writes": content_id(runs[0].ending.writes),
            "longest": max(len(run.log.calls) for run in runs),
            "reached": [number for number, step in enumerate(calls) if id(step) in reached],
            "result_bytes": max(len((call.result or "").encode()) for run in runs for call in run.log.calls),
        }
        if self.rules:
            writes, state = runs[0].ending
            is_free = any(_writes_freely(runbook.tools[each.tool], each) for each in calls)
            data["ending"] = None if self._has_choices else to_json([writes, "" if is_free else state or ""])
        return data


def _writes_freely(tool: ToolSpec, step: CallStep) -> bool:
    return tool.writes and len(step.arguments) < len(tool.parameters.get("properties", ()))
