"""A runbook in words. The agent sees its instructions, tables and shown inputs, and never its expressions."""

from collections.abc import Iterator
from functools import lru_cache

from suites.base import digest
from suites.runbook.case import RunbookCase
from suites.runbook.judge.report import DONE, FAILED, STATUS
from suites.runbook.runbook import AnyOrder, CallStep, ForEachInAnyOrder, OneOf, Optional, Part, decoded
from suites.workflow_language.procedure import Branch, ElseIf
from suites.workflow_language.values import from_json, to_json
from suites.workflow_language.wording import about_inputs, in_words

_RULES = (
    "Carry out the runbook below by calling the tools. Take its steps in order, and do only those that "
    "apply. Wait for the result of each step before you take the next."
)
_ENDING = (
    "When you have finished, reply with no tool call, and with one JSON object: {layout}. If you could not "
    f'finish, give "{FAILED}" as the {STATUS}.'
)
_HEADINGS: dict[type, str] = {
    AnyOrder: "In any order",
    OneOf: "Do exactly one of these",
    Optional: "If you wish",
}
WORDING = digest(_RULES, _ENDING, *_HEADINGS.values())


def task(case: RunbookCase) -> str:
    """All that the agent is told, unless the user's own template takes its place."""
    parts = fields(case)
    inputs = f"Inputs: {parts['inputs']}" if case.runbook.shown else ""
    return "\n\n".join(filter(None, (_RULES, parts["procedure"], inputs, parts["answer_format"])))


def fields(case: RunbookCase) -> dict[str, str]:
    """What a user's template may name. Hidden inputs are not among them."""
    keys = {STATUS: f'"{DONE}"'} | {key: "..." for key, _ in case.runbook.report}
    layout = "{" + ", ".join(f"{to_json(key)}: {value}" for key, value in keys.items()) + "}"
    ours = {
        "procedure": _described(case.item.data["runbook"]),
        "inputs": to_json(case.shown),
        "answer_format": _ENDING.format(layout=layout),
    }
    ours |= {each.name: each.laid_out() for each in case.runbook.shown_lookups}
    given = {name: value if isinstance(value, str) else to_json(value) for name, value in case.shown.items()}
    return dict.fromkeys(case.runbook.shown, "") | ours | given


@lru_cache(maxsize=64)
def _described(encoded: str) -> str:
    runbook = decoded(encoded)
    tables = [
        f"{name}: {to_json(table)}"
        for name, table in from_json(runbook.tables).items()
        if name not in runbook.hidden_tables
    ]
    listed = "\n".join(["Tables:", *tables]) if tables else ""
    files = [each.laid_out() for each in runbook.shown_lookups]
    steps = "\n".join(["Runbook:", *_lines(runbook.steps)])
    return "\n\n".join(
        filter(None, (runbook.description, about_inputs(runbook.input_notes), listed, *files, steps))
    )


def _lines(parts: tuple[Part, ...], indent: str = "") -> Iterator[str]:
    inner = indent + "    "
    for part in parts:
        if isinstance(part, CallStep):
            yield f"{indent}- {part.instruction}"
            if part.on_failure:
                yield f"{inner}- If that {'still ' if part.retries else ''}fails:"
                yield from _lines(part.on_failure, inner + "    ")
        elif steps := getattr(part, "steps", None):
            yield f"{indent}- {_heading(part)}:"
            yield from _lines(steps, inner)
            if isinstance(part, Branch) and part.otherwise and isinstance(part.otherwise[0], ElseIf):
                yield from _lines(part.otherwise, indent)
            elif isinstance(part, Branch) and part.otherwise:
                yield f"{indent}- Otherwise:"
                yield from _lines(part.otherwise, inner)
        elif part.instruction:
            yield f"{indent}- {part.instruction}"


def _heading(part: Part) -> str:
    own = (in_words(part) if isinstance(part, ElseIf) else part.instruction).rstrip(".:")
    ours = "In any order" if isinstance(part, ForEachInAnyOrder) else _HEADINGS.get(type(part))
    return f"{own} ({ours.lower()})" if own and ours else own or ours or "In this order"
