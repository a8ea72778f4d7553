"""Names the type of a write that no step permits."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from suites.runbook.arguments import Arguments, agree
from suites.runbook.judge.foresight import Foreseen, Foresight
from suites.runbook.judge.frontier import Frontier, due_in
from suites.runbook.runbook import all_calls
from suites.workflow_language.dates import is_date
from suites.workflow_language.values import Value, shown, to_json

# In the order in which they are tried.
TYPES = (
    "repeated_effect",
    "ignored_failure",
    "skipped_prerequisite",
    "wrong_branch",
    "invented_value",
    "wrong_argument",
    "extra_action",
    "stopped_early",
    "out_of_calls",
)
_CODE = re.compile(r"(?=.*\d)(?!-?\d+\.\d+$)(?!-?\d{1,3}$)\S{3,200}")


def type_of_write(frontier: Frontier, at: int) -> str:
    runbook, reads = frontier.runbook, frontier.reads
    call, _, arguments = reads.actions[at]
    steps = [step for step in all_calls(runbook.steps) if step.tool == call.name]
    names = {name for step in steps for name, _ in step.arguments}
    checked = {name: value for name, value in (arguments or {}).items() if name in names or not steps}
    leaves = frontier.leaves()
    due = due_in(leaves)
    is_due = any(each.step.tool == call.name for each in due)

    def fits(foreseen: Iterable[Foreseen]) -> bool:
        # Where this very tool is due, a step with unknown arguments is the less likely meaning.
        alike = (each for each in foreseen if each.tool == call.name and (each.complete or not is_due))
        return any(arguments is None or agree(each.arguments, arguments) for each in alike)

    ahead = [list(Foresight(frontier).after(leaf)) for leaf in leaves]
    is_ahead = any(map(fits, ahead))
    earlier = (each for each in reads.actions[:at] if each.kind == "write" and each.call.took_effect)
    is_repeat = arguments is not None and any(
        each.call.name == call.name and agree(checked, each.arguments) for each in earlier
    )
    has_failed = any(each.thread.after_failure for each in due)
    # Of a call that the runbook asks for several times, the next may simply have come too soon.
    if is_repeat and (has_failed or not is_ahead):
        return "repeated_effect"
    if has_failed and (is_ahead or not is_due):
        return "ignored_failure"
    if is_ahead:
        return "skipped_prerequisite"
    ruled_out = reversed(frontier.walker.ruled_out)
    if any(fits(Foresight(frontier).writes(parts, dict(values))) for parts, values in ruled_out):
        return "wrong_branch"
    if not any(each.writes for each in due) and any(each and each[0].tool == call.name for each in ahead):
        return "skipped_prerequisite"
    wrong = _wrong_values(checked, [each.arguments for each in due if each.step.tool == call.name])
    amounts = runbook.tools[call.name].parameters.get("properties", {})
    codes = [value for name, value in wrong.items() if not _is_amount(amounts.get(name))]
    if is_invented(codes, frontier):
        return "invented_value"
    return "wrong_argument" if is_due else "extra_action"


def _is_amount(schema: object) -> bool:
    return isinstance(schema, Mapping) and schema.get("type") == "number"


def _wrong_values(given: Arguments, expected: Sequence[Arguments]) -> Arguments:
    return {
        name: value
        for name, value in given.items()
        if not any(name not in each or agree(each[name], value) for each in expected)
    }


def is_invented(values: Iterable[Value], frontier: Frontier) -> bool:
    """Whether any is an identifier that stands neither in the task nor in a result that had come back.

    An identifier is a word with a digit in it, other than a date, a fraction or a number below 1,000.
    """
    reads = frontier.reads
    results = (each.call.result or "" for each in reads.actions[: reads.visible])
    given = "\n".join([frontier.runbook.encoded(), to_json(frontier.shown), *results])
    words = set(re.findall(r"\w+", given.casefold()))
    codes = (text for text in _texts(values) if _CODE.fullmatch(text) and not is_date(text))
    return any(not words.issuperset(re.findall(r"\w+", code.casefold())) for code in codes)


def _texts(values: Iterable[Value]) -> Iterator[str]:
    for value in values:
        if isinstance(value, Decimal | str | bool):
            yield shown(value)
        else:
            yield from _texts(value.values() if isinstance(value, Mapping) else value)
