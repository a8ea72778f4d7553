"""What tells a runbook's items apart, whatever its wording: their content, and the steps that they reach."""

from collections import Counter
from collections.abc import Iterable

from suites.base import Item, digest
from suites.coverage import StepCount
from suites.runbook.runbook import (
    CallStep,
    Group,
    OneOf,
    Optional,
    Part,
    Runbook,
    all_calls,
    all_parts,
    decoded,
)
from suites.workflow_language.cases import content_id
from suites.workflow_language.procedure import Stop
from suites.workflow_language.values import from_json
from suites.workflow_language.wording import titles

MEANING = "A call decides the result where an attempt fails without it, so none in one_of or optional does."


def content_key(item: Item) -> str:
    """A hash of the inputs and the length. A conversation from elsewhere, of unknown length, has its id."""
    inputs = content_id(from_json(item.data["inputs"]))
    return digest(inputs, str(item.steps or item.item_id), item.data.get("writes", ""))


def optional_steps(item: Item) -> dict[str, bool]:
    """Whether the item reaches each call that some items may not."""
    if "reached" not in item.data:
        return {}
    runbook, reached = decoded(item.data["runbook"]), set(item.data["reached"])
    always = _always_reached(runbook.steps)
    return {title: number in reached for number, (step, title) in _titled(runbook) if id(step) not in always}


def call_counts(runbook: Runbook, items: Iterable[Item]) -> list[StepCount]:
    counts = Counter(number for item in items for number in item.data["reached"])
    choices = (part for part in all_parts(runbook.steps) if isinstance(part, OneOf | Optional))
    free = {id(call) for each in choices for call in all_calls(each.steps)}
    return [
        StepCount(title, counts[number], counts[number], 0 if id(step) in free else counts[number])
        for number, (step, title) in _titled(runbook)
    ]


def _titled(runbook: Runbook) -> Iterable[tuple[int, tuple[CallStep, str]]]:
    steps = list(all_calls(runbook.steps))
    return enumerate(zip(steps, titles([(step.tool, step.instruction) for step in steps]), strict=True))


def _always_reached(parts: tuple[Part, ...]) -> set[int]:
    """The ids of the calls that no condition or loop stands over, and that no `stop` comes before."""
    always = set()
    for part in parts:
        if isinstance(part, CallStep):
            always.add(id(part))
        elif isinstance(part, Group):
            always |= _always_reached(part.steps)
        if any(isinstance(each, Stop) for each in all_parts((part,))):
            break
    return always
