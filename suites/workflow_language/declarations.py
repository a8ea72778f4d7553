"""What a workflow or runbook file declares before its steps, and its cases."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from suites.prompting import Prompting, Template
from suites.workflow_language.cases import Case, Cases, read_cases
from suites.workflow_language.document import Node
from suites.workflow_language.formulas import heading_of
from suites.workflow_language.inputs import RecordInput, defaults_of, notes_on, read_inputs
from suites.workflow_language.lookups import Lookup
from suites.workflow_language.parts import MAX_NAME, REQUIRE, PartReader
from suites.workflow_language.table_files import read_lookup
from suites.workflow_language.values import ValueProblem, to_json

# Besides `name`, `inputs` and `steps`.
SHARED_KEYS = ("description", "tables", "table_files", "formulas", "require", "cases", "system", "prompt")
_FILE_NAME = re.compile(r"[^\n{}]*\.(?:txt|md|prompt|j2|jinja2?|tmpl)", re.IGNORECASE)


@dataclass(frozen=True)
class Declarations:
    name: str
    description: str
    inputs: RecordInput
    input_notes: tuple[tuple[str, str], ...]  # what the model is told of an input, by its path
    tables: str  # JSON text
    lookups: tuple[Lookup, ...]
    require: str | None
    prompting: Prompting


def read_declarations(given: Mapping[str, Node], reader: PartReader) -> Declarations:
    """Makes their names known to the reader."""
    inputs = read_inputs(given["inputs"], drawn="cases" not in given)
    tables, files = (_entries(given, key) for key in ("tables", "table_files"))
    for kind, entries in (("an input", _entries(given, "inputs")), ("a table", tables), ("a table", files)):
        for name, node in entries.items():
            reader.declare(name, kind, node)
    defaults = defaults_of(given["inputs"], inputs)
    reader.formulas.defaults = {name: to_json(value) for name, value in defaults.items()}
    for heading, node in _entries(given, "formulas").items():
        _define(heading, node, reader)
    description = given["description"].text("`description`") if "description" in given else ""
    return Declarations(
        name=_dataset_name(given["name"]),
        description="\n".join(line.rstrip() for line in description.strip().splitlines()),
        inputs=inputs,
        input_notes=tuple(notes_on(given["inputs"], inputs)),
        tables=to_json({name: node.value(f"table {name}") for name, node in tables.items()}),
        lookups=tuple(read_lookup(name, node) for name, node in files.items()),
        require=_require(given, reader),
        prompting=Prompting(
            *(_template(given[key], key) if key in given else None for key in ("system", "prompt"))
        ),
    )


def with_cases(given: Mapping[str, Node], table: Path | None) -> dict[str, Node]:
    """A file's keys, with any such table in place of the cases that it lists or draws."""
    if table is None:
        return dict(given)
    cases = replace(given["inputs"], content=str(table.absolute()), plain=False)
    return {key: node for key, node in given.items() if key != "require"} | {"cases": cases}


def check_formulas(given: Mapping[str, Node], reader: PartReader) -> None:
    """Once the steps are read, finds a wrong name even in a formula that none of them uses."""
    for heading, node in _entries(given, "formulas").items():
        name, _ = heading_of(heading)
        if cause := reader.formulas.unknown_name(name, sorted(reader.ever_declared)):
            raise node.error(f"formula {name}: {cause}")


def listed_cases(node: Node, inputs: RecordInput, steps: Collection[str], one_answer: bool) -> Cases:
    """The `cases`, in the file itself or in a table, whose columns may give the values of those `steps`."""
    if isinstance(node.content, str) and node.content:
        return read_cases(node.beside("`cases`"), inputs, steps, one_answer)
    cases, numbers = [], dict[str, int]()
    for number, element in enumerate(node.elements("`cases`"), 1):
        cases.append(inputs.read(element, f"case {number}"))
        if (first := numbers.setdefault(to_json(cases[-1]), number)) != number:
            raise element.error(
                f"case {number} repeats case {first}. Remove it; `repeats` asks more than once."
            )
    if not cases:
        raise node.error("`cases` is empty. List at least one, or leave it out to draw the inputs.")
    return Cases(tuple(Case(each, f"case {number}") for number, each in enumerate(cases, 1)))


def _entries(given: Mapping[str, Node], key: str) -> dict[str, Node]:
    return given[key].entries(f"`{key}`") if key in given else {}


def _define(heading: str, node: Node, reader: PartReader) -> None:
    what = f"formula {heading[:MAX_NAME]}"
    try:
        name, parameters = heading_of(heading)
        reader.declare(name, "a formula", node)
        reader.formulas.define(name, parameters, node.text(what).strip(), node.line)
    except ValueProblem as problem:
        raise node.error(f"{what}: {problem}") from problem


def _template(node: Node, key: str) -> Template:
    """The text itself, or the name of a file that holds it."""
    text = node.text(f"`{key}`").strip()
    if _FILE_NAME.fullmatch(text) and (" " not in text or node.beside(key).exists()):
        return Template.read(node.beside(key))
    if not text:
        raise node.error(f"`{key}` is empty. Give the text, or the name of a file such as {key}.txt.")
    return Template(text, f"{node.path}, line {node.line}: `{key}`")


def _dataset_name(node: Node) -> str:
    """It also names a file."""
    words = re.findall(r"[\w-]+", unicodedata.normalize("NFC", node.text("`name`")))
    return "_".join(words)[:MAX_NAME] or "workflow"


def _require(given: Mapping[str, Node], reader: PartReader) -> str | None:
    if (node := given.get("require")) is None:
        return None
    if "cases" in given:
        raise node.error("`require` selects among drawn inputs, so it cannot go with `cases`. Keep one.")
    reader.places.add(REQUIRE, node, "`require`")
    return reader.expression(node, "`require`")
