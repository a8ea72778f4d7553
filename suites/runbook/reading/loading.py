"""Reads a whole runbook file."""

import ast
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from suites.base import digest
from suites.errors import InputError, suggest
from suites.runbook.reading.steps import RunbookReader
from suites.runbook.reading.tools import STATE, names_read, read_tools
from suites.runbook.runbook import Runbook, all_calls, all_parts
from suites.runbook.world import ARGUMENTS, ATTEMPT
from suites.workflow_language.cases import Cases
from suites.workflow_language.declarations import (
    SHARED_KEYS,
    Declarations,
    check_formulas,
    listed_cases,
    read_declarations,
    with_cases,
)
from suites.workflow_language.document import Node, read_document
from suites.workflow_language.parts import Places
from suites.workflow_language.values import from_json, to_json


@dataclass(frozen=True)
class RunbookFile:
    head: Declarations
    runbook: Runbook
    cases: Cases
    places: Places  # of each step and tool; the runbook itself stands for its report

    def digest(self) -> str:
        """Covers all but the listed cases."""
        head = self.head
        inputs = "cases" if self.cases.listed else msgspec.json.encode([head.inputs, head.require])
        return digest(head.name, self.runbook.encoded(), inputs, *_own_prompts(head))


def read_runbook(path: Path, other_cases: Path | None = None) -> RunbookFile:
    optional = [*SHARED_KEYS, "shown", "state", "schemas", "report"]
    document = read_document(path)
    given = document.fields("a runbook", ["name", "inputs", "tools", "steps"], optional)
    given, reader = with_cases(given, other_cases), RunbookReader()
    head = read_declarations(given, reader)
    state = given["state"].entries("`state`") if "state" in given else {}
    for name, node in state.items():
        reader.declare(name, STATE, node)
    if reserved := reader.kinds.keys() & {ARGUMENTS, ATTEMPT}:
        raise document.error(f"{min(reserved)} has a meaning in a tool's expressions. Rename it.")
    reader.tools = read_tools(given, reader, head.inputs)
    shown = _shown(given, head)
    reader.hidden, reader.used = frozenset({*head.inputs.fields, *state} - set(shown)), set()
    steps = reader.parts(given["steps"], "`steps`")
    entries = given["report"].entries("`report`") if "report" in given else {}
    report = tuple((key, reader.expression(node, f"`report`, {key}")) for key, node in entries.items())
    check_formulas(given, reader)
    tables = {*from_json(head.tables), *(each.name for each in head.lookups)}
    for_tools = {name for tool in reader.tools.values() for name in names_read(tool)}
    runbook = Runbook(
        reader.tools,
        steps,
        head.description,
        shown,
        head.tables,
        to_json({name: node.value(f"`state`, {name}") for name, node in state.items()}),
        report,
        input_notes=tuple(note for note in head.input_notes if note[0].split(".")[0].rstrip("[]") in shown),
        lookups=head.lookups,
        hidden_tables=tuple(sorted(tables & for_tools - reader.used)),
    )
    reader.places.add(runbook, given.get("report", given["steps"]), "`report`" if report else "`steps`")
    _refuse_unstated_text(runbook, head, reader.places)
    cases = listed_cases(given["cases"], head.inputs, (), False) if "cases" in given else Cases()
    return RunbookFile(head, runbook, cases, reader.places)


def _shown(given: Mapping[str, Node], head: Declarations) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for node in given["shown"].elements("`shown`") if "shown" in given else ():
        if (name := node.text("`shown`")) not in head.inputs.fields:
            raise node.error(
                f"`shown` lists {name[:40]}, which is no input. {suggest(name, head.inputs.fields)}"
            )
        names[name] = None
    return tuple(names)


def _own_prompts(head: Declarations) -> list[str]:
    return [each.text if each else "" for each in (head.prompting.system, head.prompting.template)]


def _refuse_unstated_text(runbook: Runbook, head: Declarations, places: Places) -> None:
    """Refuses an argument that must be a certain text, if nothing that the agent could read has that text."""
    tools = [(spec.description, spec.parameters, spec.returns) for spec in runbook.tools.values()]
    instructions = [part.instruction for part in all_parts(runbook.steps)]
    words = [
        runbook.description,
        runbook.tables,
        runbook.input_notes,
        *instructions,
        *_own_prompts(head),
        tools,
    ]
    readable = json.dumps(words, ensure_ascii=False).casefold()
    for step in all_calls(runbook.steps):
        for name, source in step.arguments:
            value = ast.parse(source, mode="eval").body
            text = value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else ""
            if json.dumps(text, ensure_ascii=False)[1:-1].casefold() not in readable:
                raise InputError(
                    f"{places.of(step)}: {name} must be {source[:60]}, which the agent is never told, so the "
                    "runbook cannot be solved. Put it in the instruction, or leave it out of `with`."
                )
