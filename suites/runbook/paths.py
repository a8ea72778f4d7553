"""What tells a runbook's items apart, whatever its wording: their content, and the steps that they reach."""

from collections import Counter

from suites.base import Item, digest
from suites.runbook.runbook import CallStep, Group, Part, all_calls, all_parts, decoded
from suites.workflow_language.cases import content_id
from suites.workflow_language.procedure import Stop
from suites.workflow_language.values import from_json

_SHOWN_INSTRUCTION = 60


def content_key(item: Item) -> str:
    """A hash of the inputs and the length. A conversation from elsewhere, of unknown length, has its id."""
    inputs = content_id(from_json(item.data["inputs"]))
    return digest(inputs, str(item.steps or item.item_id), item.data.get("writes", ""))


def optional_steps(item: Item) -> dict[str, bool]:
    """Whether the item reaches each call that some items may not."""
    if "reached" not in item.data:
        return {}
    runbook, reached = decoded(item.data["runbook"]), set(item.data["reached"])
    steps, always = list(all_calls(runbook.steps)), _always_reached(runbook.steps)
    uses, seen, found = Counter(step.tool for step in steps), Counter[str](), {}
    for number, step in enumerate(steps):
        seen[step.tool] += 1
        if id(step) not in always:
            spelt_out = f'{step.tool} #{seen[step.tool]} ("{step.instruction[:_SHOWN_INSTRUCTION]}")'
            found[spelt_out if uses[step.tool] > 1 else step.tool] = number in reached
    return found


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
