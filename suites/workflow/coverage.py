"""For `plan`: how many items run each step, and in how many of them it decides the answer."""

from collections import Counter
from collections.abc import Iterable

from suites.base import Item, seeded
from suites.coverage import StepCount
from suites.workflow.items import Problem
from suites.workflow.paths import step_titles
from suites.workflow.simulated import slipped
from suites.workflow_language.procedure import (
    Executed,
    ExecutionProblem,
    Procedure,
    Step,
    all_steps,
    execute,
    last_run,
)
from suites.workflow_language.values import Simple, from_json
from suites.workflow_language.written_values import agrees

MEANING = "A step decides the answer where a slip in it alone, of about a tenth, spoils the answer."
# Each trial runs a whole item again, so past this many steps in all, only some of the items are tried.
_MOST_STEPS_TRIED = 250_000


def step_counts(procedure: Procedure, items: Iterable[Item]) -> list[StepCount]:
    inputs = [item.data["inputs"] for item in items]
    seeded("coverage").shuffle(inputs)
    runs, tried, decides = Counter[int](), Counter[int](), Counter[int]()
    work = 0
    for encoded in inputs:
        problem = Problem.solve(procedure, from_json(encoded))
        # Two branches may hold steps that are alike in every field, so a step is known by its object.
        for key, step in {id(each.step): each.step for each in problem.trace}.items():
            runs[key] += 1
            if work < _MOST_STEPS_TRIED or not tried[key]:
                work += len(problem.trace)
                tried[key] += 1
                decides[key] += any(_changes_answer(problem, step, sign) for sign in (1, -1))
    steps = zip(map(id, all_steps(procedure.steps)), step_titles(procedure), strict=True)
    return [StepCount(title, runs[key], tried[key], decides[key]) for key, title in steps]


def _changes_answer(problem: Problem, step: Step, sign: int) -> bool:
    """Whether a slip at this step alone, which the later steps build on, spoils the answer."""

    def kept(due: Executed) -> Simple:
        return slipped(due.value, sign) if due.step is step else due.value

    try:
        trace = list(execute(problem.procedure, problem.inputs, kept))
    except ExecutionProblem:
        return True
    given = (last_run(trace, name) for name in problem.procedure.outputs)
    return not all(
        each is not None and (each.value == due.value or agrees(due.step, due.value, each.value))
        for due, each in zip(problem.outputs, given, strict=True)
    )
