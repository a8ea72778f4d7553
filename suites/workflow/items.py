"""Items of a workflow: one set of inputs each, with the procedure that grades it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec

from suites.base import Item
from suites.errors import InputError
from suites.measures import OWN_AXIS
from suites.workflow.loading import Workflow
from suites.workflow.settings import WorkflowSettings
from suites.workflow_language.cases import ANSWER, Case, Cases, content_id, expected_value
from suites.workflow_language.drawing import Drawing, mistake
from suites.workflow_language.expressions import Evaluator
from suites.workflow_language.grid import CaseGrid
from suites.workflow_language.lookups import excerpts
from suites.workflow_language.procedure import (
    Executed,
    Execution,
    ExecutionProblem,
    Procedure,
    constants_of,
    decoded,
    evaluator_for,
    last_run,
)
from suites.workflow_language.values import Inputs, from_json, shown, to_json
from suites.workflow_language.written_values import agrees

_SHOWN_DISAGREEMENTS = 10


@dataclass(frozen=True)
class Problem:
    """An item with its reference."""

    procedure: Procedure
    inputs: Inputs
    trace: list[Executed]
    outputs: tuple[Executed, ...]  # the steps that give the answer

    @classmethod
    def solve(cls, procedure: Procedure, inputs: Inputs, evaluator: Evaluator | None = None) -> "Problem":
        """An `evaluator` that is given has the tables and these inputs in scope."""
        execution = Execution(procedure, evaluator or evaluator_for(procedure, inputs))
        trace = list(execution.steps())
        outputs = []
        for name in procedure.outputs:
            if (output := last_run(trace, name)) is None:
                cause = f"step {name} has not run" if name else "no step has run"
                if stop := execution.stopped_at:
                    raise ExecutionProblem(stop, f"{cause}, so there is no answer. Give it before stopping.")
                raise ExecutionProblem(procedure.steps[-1], f"after it, {cause}, so there is no answer.")
            outputs.append(output)
        return cls(procedure, inputs, trace, tuple(outputs))

    @classmethod
    def of(cls, item: Item) -> "Problem":
        return cls.solve(decoded(item.data["procedure"]), from_json(item.data["inputs"]))


def grid_of(workflow: Workflow, settings: WorkflowSettings) -> CaseGrid:
    constants, solve = constants_of(workflow.procedure), partial(_length, workflow.procedure)
    head = workflow.head
    drawing = Drawing(head.inputs, head.require, constants, workflow.places, solve, settings.seed)
    listed, data_of = partial(_listed, workflow), partial(_data, workflow)
    return CaseGrid(head.name, settings, workflow.cases, drawing, listed, data_of)


def _length(procedure: Procedure, inputs: Inputs, evaluator: Evaluator) -> int:
    return len(Problem.solve(procedure, inputs, evaluator).trace)


def cases_of(items: Sequence[Item]) -> Cases:
    """The cases that these items were made of, without their expected values."""
    listed = []
    for item in items:
        columns = {name.removeprefix(OWN_AXIS): str(cell) for name, cell in item.axes.items() if cell}
        listed.append(Case(from_json(item.data.get("inputs", "{}")), item.item_id, item.item_id, columns))
    return Cases(tuple(listed), tuple(dict.fromkeys(name for case in listed for name in case.columns)))


def _data(workflow: Workflow, case: Case) -> dict[str, object]:
    return {"procedure": _as_shown(workflow, case.inputs), "inputs": to_json(case.inputs)}


def _as_shown(workflow: Workflow, inputs: Inputs) -> str:
    """The procedure with only the rows of each large table that the item shows. Grading needs no more."""
    procedure = workflow.procedure
    if all(each.is_shown_whole for each in procedure.lookups):
        return workflow.encoded_procedure
    evaluator = evaluator_for(procedure, inputs)
    Problem.solve(procedure, inputs, evaluator)
    lookups = excerpts(procedure.lookups, evaluator.rows_read, content_id(inputs))
    return msgspec.structs.replace(procedure, lookups=lookups).encoded()


def _listed(workflow: Workflow) -> list[tuple[Case, int]]:
    lengths, disagreements = [], list[str]()
    for case in workflow.cases.listed:
        try:
            problem = Problem.solve(workflow.procedure, case.inputs)
        except ExecutionProblem as error:
            raise mistake(workflow.places.of(error.part), error, case.source) from error
        lengths.append((case, len(problem.trace)))
        disagreements += _disagreements(workflow, case, problem)
    if disagreements:
        lines = disagreements[:_SHOWN_DISAGREEMENTS]
        if more := len(disagreements) - len(lines):
            lines.append(f"... and {more:,} more.")
        raise InputError(
            f"The cases disagree with the workflow in {len(disagreements):,} expected value(s):\n  "
            + "\n  ".join(lines)
            + "\nMend the steps or the cells. A blank cell is not checked."
        )
    return lengths


def _disagreements(workflow: Workflow, case: Case, problem: Problem) -> Iterator[str]:
    for row, columns in case.expected:
        for column, name in columns.items():
            if (due := problem.outputs[0] if name == ANSWER else last_run(problem.trace, name)) is None:
                ours = "does not run that step" if row.label(column) else ""
            else:
                given = expected_value(row, column, due.value, workflow.cases.date_order)
                same = given is None and not row.label(column)
                same = same or (given is not None and agrees(due.step, due.value, given))
                ours = "" if same else f"gives {shown(due.value)[:40]}"
            if ours:
                yield str(row.error(f"{column} is {row.text(column).strip()[:40]}, and the workflow {ours}."))
