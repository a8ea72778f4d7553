"""What tells a workflow's items apart, whatever its wording: their content, and the branches they take."""

from functools import lru_cache

from suites.base import Item
from suites.workflow.items import Problem
from suites.workflow_language.cases import content_id
from suites.workflow_language.procedure import Procedure, Stop, all_parts, all_steps, decoded
from suites.workflow_language.wording import titles


def content_key(item: Item) -> str:
    """A hash of the inputs and the answer."""
    problem = Problem.of(item)
    return content_id([problem.inputs, [each.value for each in problem.outputs]])


def optional_steps(item: Item) -> dict[str, bool]:
    """Whether the item reaches each step that stands in a branch or a loop, or after a stop."""
    names = _optional_names(item.data["procedure"])
    if not names:
        return {}
    # Two branches may hold steps that are alike in every field, so a step is known by its object.
    problem = Problem.of(item)
    ran = {id(each.step) for each in problem.trace}
    steps = list(all_steps(problem.procedure.steps))
    return {name: id(steps[place]) in ran for place, name in names.items()}


@lru_cache(maxsize=16)
def _optional_names(encoded: str) -> dict[int, str]:
    """A name for each such step, by its place among all steps."""
    procedure, always = decoded(encoded), set()
    for part in procedure.steps:
        if any(isinstance(each, Stop) for each in all_parts((part,))):
            break
        always.add(id(part))
    steps = enumerate(zip(all_steps(procedure.steps), step_titles(procedure), strict=True))
    return {place: title for place, (step, title) in steps if id(step) not in always}


def step_titles(procedure: Procedure) -> list[str]:
    return titles([(step.name, step.instruction) for step in all_steps(procedure.steps)])
