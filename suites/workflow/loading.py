"""Reads a workflow file, and reports any mistake with its line, step and cause."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from suites.base import digest
from suites.errors import suggest
from suites.grading.names import plain_key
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
from suites.workflow_language.parts import PartReader, Places
from suites.workflow_language.procedure import Procedure, all_steps
from suites.workflow_language.values import to_json


@dataclass(frozen=True)
class Workflow:
    head: Declarations
    procedure: Procedure
    cases: Cases
    places: Places

    @cached_property
    def encoded_procedure(self) -> str:
        return self.procedure.encoded()

    def digest(self) -> str:
        """Covers all but the listed cases. Comments, quoting, layout and line endings make no difference."""
        inputs = "cases" if self.cases.listed else msgspec.json.encode([self.head.inputs, self.head.require])
        return self._digest(inputs)

    def digest_with(self, cases: Cases) -> str:
        """Covers these cases too, with their other columns."""
        inputs = to_json([case.inputs for case in cases.listed])
        if not cases.columns:
            return self._digest(inputs)
        return self._digest(inputs, to_json([dict(sorted(case.columns.items())) for case in cases.listed]))

    def _digest(self, *inputs: str | bytes) -> str:
        own = (self.head.prompting.system, self.head.prompting.template)
        wording = [each.text if each else "" for each in own] if any(own) else []
        return digest(self.head.name, self.encoded_procedure, *inputs, *wording)


def read_workflow(path: Path, other_cases: Path | None = None) -> Workflow:
    optional = [*SHARED_KEYS, "answer", "json_keys"]
    given = read_document(path).fields("a workflow", ["name", "inputs", "steps"], optional)
    given, reader = with_cases(given, other_cases), PartReader()
    head = read_declarations(given, reader)
    steps = reader.parts(given["steps"], "`steps`")
    check_formulas(given, reader)
    names = dict.fromkeys(step.name for step in all_steps(steps))
    procedure = Procedure(
        description=head.description,
        tables=head.tables,
        steps=steps,
        answer=_answer(given["answer"], names) if "answer" in given else None,
        json_keys=_json_keys(given["json_keys"], names) if "json_keys" in given else (),
        input_notes=head.input_notes,
        lookups=head.lookups,
    )
    one_answer = len(procedure.outputs) == 1
    cases = listed_cases(given["cases"], head.inputs, names, one_answer) if "cases" in given else Cases()
    return Workflow(head, procedure, cases, reader.places)


def _answer(node: Node, steps: Collection[str]) -> str | tuple[str, ...]:
    if not isinstance(node.content, list):
        return _step_name(node.text("`answer`"), node, "`answer`", steps)
    names = [_step_name(each.text("`answer`"), each, "`answer`", steps) for each in node.content]
    if not names or len(set(names)) < len(names):
        raise node.error("`answer` must list at least one step, and each only once.")
    return tuple(names)


def _json_keys(node: Node, steps: Collection[str]) -> tuple[tuple[str, str], ...]:
    paths = {}
    for name, entry in node.entries("`json_keys`").items():
        path = entry.text(f"`json_keys`, {name}").strip().replace("[]", "")
        if not all(map(plain_key, path.split("."))):
            raise entry.error(f"`json_keys`, {name}: give a key, or keys with dots between: payment.amount.")
        paths[_step_name(name, entry, "`json_keys`", steps)] = path
    every = {name: name for name in steps} | paths
    for name, path in paths.items():
        for other, theirs in every.items():
            # A mapped key wins over a step of that very name, but neither may lie inside the other.
            inside = theirs.startswith(f"{path}.") or path.startswith(f"{theirs}.")
            if other != name and (inside or (other in paths and theirs == path)):
                raise node.error(f"`json_keys` puts {name} at {path} and {other} at {theirs}. Move one.")
    return tuple(sorted(paths.items()))


def _step_name(name: str, node: Node, what: str, steps: Collection[str]) -> str:
    if name not in steps:
        raise node.error(f"{what} must name a step, and {name[:40]} is none. {suggest(name, steps)}")
    return name
