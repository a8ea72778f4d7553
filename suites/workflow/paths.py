"""What tells a workflow's items apart, whatever its wording: their content, and the branches they take."""

from collections import Counter
from functools import lru_cache

from suites.base import Item
from suites.workflow.items import Problem
from suites.workflow_language.cases import content_id
from suites.workflow_language.procedure import Procedure, Stop, all_parts, all_steps, decoded

_SHOWN_INSTRUCTION = 60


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
    procedure: Procedure = decoded(encoded)
    always, has_stopped = set(), False
    for part in procedure.steps:
        has_stopped = has_stopped or any(isinstance(each, Stop) for each in all_parts((part,)))
        if not has_stopped:
            always.add(id(part))
    steps = enumerate(zip(all_steps(procedure.steps), step_titles(procedure), strict=True))
    return {place: title for place, (step, title) in steps if id(step) not in always}


def step_titles(procedure: Procedure) -> list[str]:
    """Each step's name. One that shares its name is spelt out."""
    steps = list(all_steps(procedure.steps))
    uses, seen, titles = Counter(step.name for step in steps), Counter[str](), []
    for step in steps:
        seen[step.name] += 1
        shared = f' #{seen[step.name]} ("{step.instruction[:_SHOWN_INSTRUCTION]}")'
        titles.append(step.name + (shared if uses[step.name] > 1 else ""))
    return titles
