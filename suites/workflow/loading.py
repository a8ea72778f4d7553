"""Reads a workflow file, and reports any mistake with its line, step and cause."""

import keyword
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from suites.base import digest
from suites.errors import suggest
from suites.grading.names import plain_key
from suites.prompting import Prompting, Template
from suites.workflow_language import expressions
from suites.workflow_language.cases import Case, Cases, read_cases
from suites.workflow_language.document import Node, read_document
from suites.workflow_language.inputs import RecordInput, read_inputs
from suites.workflow_language.procedure import (
    MAX_STEPS,
    Branch,
    ForEach,
    Part,
    Procedure,
    Step,
    While,
    all_steps,
)
from suites.workflow_language.values import ValueProblem, to_json

MAX_NAME = 60
_OPTIONAL_KEYS = ("description", "tables", "require", "cases", "answer", "json_keys", "system", "prompt")
_FILE_NAME = re.compile(r"[^\n{}]*\.(?:txt|md|prompt|j2|jinja2?|tmpl)", re.IGNORECASE)


@dataclass(frozen=True)
class Workflow:
    name: str
    procedure: Procedure
    inputs: RecordInput
    require: str | None
    cases: Cases
    prompting: Prompting
    # Where each part stands in the file, for messages. `require` is under None.
    places: Mapping[Part | None, str]

    @cached_property
    def encoded_procedure(self) -> str:
        return self.procedure.encoded()

    def digest(self) -> str:
        """Covers all but the listed cases. Comments, quoting, layout and line endings make no difference."""
        return self._digest(
            "cases" if self.cases.listed else msgspec.json.encode([self.inputs, self.require])
        )

    def digest_with(self, cases: Cases) -> str:
        """Covers these cases too, with their other columns."""
        inputs = to_json([case.inputs for case in cases.listed])
        if not cases.columns:
            return self._digest(inputs)
        return self._digest(inputs, to_json([dict(sorted(case.columns.items())) for case in cases.listed]))

    def _digest(self, *inputs: str | bytes) -> str:
        own = (self.prompting.system, self.prompting.template)
        wording = [each.text if each else "" for each in own] if any(own) else []
        return digest(self.name, self.encoded_procedure, *inputs, *wording)


def read_workflow(path: Path) -> Workflow:
    given = read_document(path).fields("a workflow", ["name", "inputs", "steps"], _OPTIONAL_KEYS)
    reader = _PartReader()
    inputs = read_inputs(given["inputs"], drawn="cases" not in given)
    tables = given["tables"].entries("`tables`") if "tables" in given else {}
    for kind, entries in (("an input", given["inputs"].entries("`inputs`")), ("a table", tables)):
        for name, node in entries.items():
            reader.declare(name, kind, node)
    require = _require(given, reader)
    steps = reader.parts(given["steps"], "`steps`")
    description = given["description"].text("`description`") if "description" in given else ""
    procedure = Procedure(
        description="\n".join(line.rstrip() for line in description.strip().splitlines()),
        tables=to_json({name: node.value(f"table {name}") for name, node in tables.items()}),
        steps=steps,
        answer=_answer(given["answer"], steps) if "answer" in given else None,
        json_keys=_json_keys(given["json_keys"], steps) if "json_keys" in given else (),
    )
    cases = _cases(given["cases"], inputs, procedure) if "cases" in given else Cases()
    prompting = Prompting(
        *(_template(given[key], key) if key in given else None for key in ("system", "prompt"))
    )
    return Workflow(_dataset_name(given["name"]), procedure, inputs, require, cases, prompting, reader.places)


def _template(node: Node, key: str) -> Template:
    """The text itself, or the name of a file that holds it."""
    text = node.text(f"`{key}`").strip()
    if _FILE_NAME.fullmatch(text) and (" " not in text or _beside(node, key).exists()):
        return Template.read(_beside(node, key))
    if not text:
        raise node.error(f"`{key}` is empty. Give the text, or the name of a file such as {key}.txt.")
    return Template(text, f"{node.path}, line {node.line}: `{key}`")


def _dataset_name(node: Node) -> str:
    """It also names a file."""
    words = re.findall(r"[\w-]+", unicodedata.normalize("NFC", node.text("`name`")))
    return "_".join(words)[:MAX_NAME] or "workflow"


def _require(given: Mapping[str, Node], reader: "_PartReader") -> str | None:
    if (node := given.get("require")) is None:
        return None
    if "cases" in given:
        raise node.error("`require` selects among drawn inputs, so it cannot go with `cases`. Keep one.")
    reader.places[None] = f"{node.path}, line {node.line}: `require`"
    return reader.expression(node, "`require`")


def _answer(node: Node, steps: tuple[Part, ...]) -> str | tuple[str, ...]:
    if not isinstance(node.content, list):
        return _step_name(node.text("`answer`"), node, "`answer`", steps)
    names = [_step_name(each.text("`answer`"), each, "`answer`", steps) for each in node.content]
    if not names or len(set(names)) < len(names):
        raise node.error("`answer` must list at least one step, and each only once.")
    return tuple(names)


def _json_keys(node: Node, steps: tuple[Part, ...]) -> tuple[tuple[str, str], ...]:
    paths = {}
    for name, entry in node.entries("`json_keys`").items():
        path = entry.text(f"`json_keys`, {name}").strip().replace("[]", "")
        if not all(map(plain_key, path.split("."))):
            raise entry.error(f"`json_keys`, {name}: give a key, or keys with dots between: payment.amount.")
        paths[_step_name(name, entry, "`json_keys`", steps)] = path
    every = {step.name: step.name for step in all_steps(steps)} | paths
    for name, path in paths.items():
        for other, theirs in every.items():
            # A mapped key wins over a step of that very name, but neither may lie inside the other.
            inside = theirs.startswith(f"{path}.") or path.startswith(f"{theirs}.")
            if other != name and (inside or (other in paths and theirs == path)):
                raise node.error(f"`json_keys` puts {name} at {path} and {other} at {theirs}. Move one.")
    return tuple(sorted(paths.items()))


def _step_name(name: str, node: Node, what: str, steps: tuple[Part, ...]) -> str:
    names = dict.fromkeys(step.name for step in all_steps(steps))
    if name not in names:
        raise node.error(f"{what} must name a step, and {name[:40]} is none. {suggest(name, names)}")
    return name


def _cases(node: Node, inputs: RecordInput, procedure: Procedure) -> Cases:
    if isinstance(node.content, str) and node.content:
        steps = {step.name: None for step in all_steps(procedure.steps)}
        return read_cases(_beside(node, "`cases`"), inputs, steps, len(procedure.outputs) == 1)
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


def _beside(node: Node, what: str) -> Path:
    """A file that the workflow names. A relative path starts at the workflow's folder."""
    return node.path.parent / Path(node.text(what).strip().replace("\\", "/")).expanduser()


@dataclass
class _PartReader:
    kinds: dict[str, str] = field(default_factory=dict)  # what each name that is known so far stands for
    places: dict[Part | None, str] = field(default_factory=dict)

    def declare(self, name: str, kind: str, node: Node) -> None:
        readable = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
        if not readable or name.startswith("_") or len(name) > MAX_NAME:
            raise node.error(
                f"{name[:MAX_NAME]!r} cannot name {kind}. Use up to {MAX_NAME} letters, digits and "
                "underscores, starting with a letter."
            )
        if keyword.iskeyword(name) or name in expressions.CONSTANTS:
            raise node.error(f"{name} has a meaning in expressions, so it cannot name {kind}. Rename it.")
        if name in self.kinds and not self.kinds[name] == kind == "a step":
            raise node.error(f"{name} is already {self.kinds[name]}, so it cannot name {kind}. Rename one.")
        # Replies are read without regard to case.
        if kind == "a step" and any(known != name and known.lower() == name.lower() for known in self.kinds):
            raise node.error(f"{name} differs from another name only by case. Rename one.")
        self.kinds[name] = kind

    def expression(self, node: Node, what: str) -> str:
        if not (source := node.text(what).strip()):
            raise node.error(f"""{what} is empty. Empty text needs its own quotes inside YAML's: "''".""")
        try:
            return expressions.checked(source, self.kinds)
        except ValueProblem as problem:
            raise node.error(f"{what}: {problem}") from problem

    def parts(self, node: Node, what: str) -> tuple[Part, ...]:
        if not (elements := node.elements(what)):
            raise node.error(f"{what} is empty.")
        return tuple(map(self._part, elements))

    def _part(self, node: Node) -> Part:
        if len(self.places) >= MAX_STEPS:
            raise node.error(f"a workflow may have {MAX_STEPS:,} steps.")
        entries = node.entries("a step")
        readers: dict[str, Callable[[Node, str], Part]] = {
            "name": self._step,
            "if": self._branch,
            "for": self._for_each,
            "while": self._while,
        }
        key = next((key for key in readers if key in entries), None)
        if key is None:
            raise node.error("a step needs `name`, or else `if`, `for` or `while` for a group of steps.")
        heading = " ".join(entries[key].text(f"`{key}`").split())[:MAX_NAME]
        what = f"step {heading}" if key == "name" else f"`{key}: {heading}`"
        part = readers[key](node, what)
        self.places.setdefault(part, f"{node.path}, line {node.line}: {what}")
        return part

    def _step(self, node: Node, what: str) -> Step:
        given = node.fields(what, ["name", "instruction", "value"], ["tolerance", "match_case"])
        expression = self.expression(given["value"], f"{what}, `value`")
        self.declare(name := given["name"].text(what), "a step", given["name"])
        tolerance = given["tolerance"].number(f"{what}, `tolerance`") if "tolerance" in given else None
        if tolerance is not None and tolerance < 0:
            raise given["tolerance"].error(f"{what}, `tolerance` cannot be negative.")
        match_case = "match_case" in given and given["match_case"].truth(f"{what}, `match_case`")
        return Step(name, _instruction(given, what), expression, tolerance, match_case)

    def _branch(self, node: Node, what: str) -> Branch:
        given = node.fields(what, ["if", "instruction", "steps"], ["else"])
        condition = self.expression(given["if"], "`if`")
        steps = self.parts(given["steps"], f"{what}, `steps`")
        otherwise = self.parts(given["else"], f"{what}, `else`") if "else" in given else ()
        return Branch(_instruction(given, what), condition, steps, otherwise)

    def _for_each(self, node: Node, what: str) -> ForEach:
        given = node.fields(what, ["for", "in", "instruction", "steps"])
        values = self.expression(given["in"], f"{what}, `in`")
        self.declare(variable := given["for"].text(what), "a loop variable", given["for"])
        steps = self.parts(given["steps"], f"{what}, `steps`")
        del self.kinds[variable]
        return ForEach(_instruction(given, what), values, steps, variable)

    def _while(self, node: Node, what: str) -> While:
        given = node.fields(what, ["while", "max_passes", "instruction", "steps"])
        condition = self.expression(given["while"], "`while`")
        max_passes = given["max_passes"].whole(f"{what}, `max_passes`", 1, MAX_STEPS)
        steps = self.parts(given["steps"], f"{what}, `steps`")
        return While(_instruction(given, what), condition, steps, max_passes)


def _instruction(given: Mapping[str, Node], what: str) -> str:
    node = given["instruction"]
    if not (words := node.text(f"{what}, `instruction`").split()):
        raise node.error(f"{what}, `instruction` is empty. It is all that the model sees of the step.")
    return " ".join(words)
