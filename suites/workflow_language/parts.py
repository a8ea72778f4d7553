"""Reads a file's steps, and the names that they may use. Any mistake is reported with its line and cause."""

import keyword
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from suites.errors import suggest
from suites.workflow_language import expressions
from suites.workflow_language.document import Node
from suites.workflow_language.formulas import Formulas
from suites.workflow_language.procedure import MAX_STEPS, Branch, ElseIf, ForEach, Helper, Step, Stop, While
from suites.workflow_language.values import ValueProblem

MAX_NAME = 60
MAX_BRANCH_DEPTH = 100
REQUIRE = "require"  # stands for that condition among the places
_REASSIGNED = ("a step", "a helper")
_STOP_HERE = "Stop here, and carry out no further step."


@dataclass
class Places:
    """Where each part stands in the file, for messages. Two parts may be equal, so identity decides."""

    known: list[tuple[object, str]] = field(default_factory=list)

    def add(self, part: object, node: Node, what: str) -> None:
        self.known.append((part, f"{node.path}, line {node.line}: {what}"))

    def of(self, part: object) -> str:
        return next(place for each, place in self.known if each is part or each == part == REQUIRE)


@dataclass
class PartReader:
    """A subclass adds kinds of step in `readers`."""

    kinds: dict[str, str] = field(default_factory=dict)  # what each name that is known so far stands for
    places: Places = field(default_factory=Places)
    formulas: Formulas = field(default_factory=Formulas)
    ever_declared: set[str] = field(default_factory=set)
    depth: int = 0  # of the branches around the step that is being read

    def declare(self, name: str, kind: str, node: Node) -> None:
        readable = name.isidentifier() and unicodedata.is_normalized("NFKC", name)
        if not readable or name.startswith("_") or len(name) > MAX_NAME:
            raise node.error(
                f"{name[:MAX_NAME]!r} cannot name {kind}. Use up to {MAX_NAME} letters, digits and "
                "underscores, starting with a letter."
            )
        if keyword.iskeyword(name) or name in expressions.CONSTANTS:
            raise node.error(f"{name} has a meaning in expressions, so it cannot name {kind}. Rename it.")
        if name in self.kinds and (self.kinds[name] != kind or kind not in _REASSIGNED):
            raise node.error(f"{name} is already {self.kinds[name]}, so it cannot name {kind}. Rename one.")
        # Replies are read without regard to case.
        if kind == "a step" and any(known != name and known.lower() == name.lower() for known in self.kinds):
            raise node.error(f"{name} differs from another name only by case. Rename one.")
        self.kinds[name] = kind
        self.ever_declared.add(name)

    def expression(self, node: Node, what: str) -> str:
        if not (source := node.text(what).strip()):
            raise node.error(f"""{what} is empty. Empty text needs its own quotes inside YAML's: "''".""")
        try:
            return self.formulas.checked(source, self.kinds)
        except ValueProblem as problem:
            raise node.error(f"{what}: {problem}") from problem

    def readers(self) -> dict[str, Callable[[Node, str], Any]]:
        """How to read each kind of step but a branch, by the key that marks it."""
        return {
            "name": self._step,
            "let": self._helper,
            "stop": self._stop,
            "for": self._for_each,
            "while": self._while,
        }

    def parts(self, node: Node, what: str) -> tuple[Any, ...]:
        if not (elements := node.elements(what)):
            raise node.error(f"{what} is empty.")
        parts: list[Any] = []
        for first, *rest in _chains(elements):
            if parts and isinstance(parts[-1], Stop) and parts[-1].expression.lower() == "true":
                raise first.error("this step can never run, since the procedure always stops before it.")
            parts.append(self._part(first, rest))
        return tuple(parts)

    def _part(self, node: Node, following: Sequence[Node]) -> Any:
        """`following` are the `elif` and `else` entries that go with a branch."""
        if len(self.places.known) >= MAX_STEPS:
            raise node.error(f"a workflow may have {MAX_STEPS:,} steps.")
        entries, readers = node.entries("a step"), self.readers()
        keys = [*readers, "if", "elif"]
        if (key := next((key for key in keys if key in entries), None)) is None:
            near = suggest(next(iter(entries), ""), keys)
            raise node.error(f"a step needs `{keys[0]}`, or else a key that says what kind it is. {near}")
        heading = entries[key].words(f"`{key}`")[:MAX_NAME] if isinstance(entries[key].content, str) else ""
        what = f"step {heading}" if key == "name" else f"`{key}: {heading}`" if heading else f"`{key}`"
        part = readers[key](node, what) if key in readers else self._branch(node, what, key, following)
        self.places.add(part, node, what)
        return part

    def _step(self, node: Node, what: str) -> Step:
        given = node.fields(what, ["name", "instruction", "value"], ["tolerance", "match_case"])
        expression = self.expression(given["value"], f"{what}, `value`")
        self.declare(name := given["name"].text(what), "a step", given["name"])
        tolerance = given["tolerance"].number(f"{what}, `tolerance`") if "tolerance" in given else None
        if tolerance is not None and tolerance < 0:
            raise given["tolerance"].error(f"{what}, `tolerance` cannot be negative.")
        match_case = "match_case" in given and given["match_case"].truth(f"{what}, `match_case`")
        return Step(name, instruction(given, what), expression, tolerance, match_case)

    def _helper(self, node: Node, what: str) -> Helper:
        given = node.fields(what, ["let", "value"], ["instruction"])
        expression = self.expression(given["value"], f"{what}, `value`")
        self.declare(name := given["let"].text(what), "a helper", given["let"])
        return Helper(name, instruction(given, what) if "instruction" in given else "", expression)

    def _stop(self, node: Node, what: str) -> Stop:
        given = node.fields(what, ["stop"], ["instruction"])
        condition = self.expression(given["stop"], "`stop`")
        if "instruction" in given:
            return Stop(instruction(given, what), condition)
        if condition.lower() != "true":
            raise node.error(f"{what} needs `instruction`, which tells the model when to stop.")
        return Stop(_STOP_HERE, condition)

    def _branch(self, node: Node, what: str, key: str, following: Sequence[Node]) -> Branch:
        if self.depth >= MAX_BRANCH_DEPTH:
            raise node.error(f"an `if` may have {MAX_BRANCH_DEPTH} branches. Put these in a table.")
        given = node.fields(what, [key, "instruction", "steps"], ["else"])
        condition = self.expression(given[key], f"`{key}`")
        self.depth += 1
        steps = self.parts(given["steps"], f"{what}, `steps`")
        otherwise: tuple[Any, ...] = ()
        if following and "elif" in following[0].entries(what):
            otherwise = (self._part(following[0], following[1:]),)
        elif following:
            otherwise = self.parts(following[0].fields("an `else`", ["else"])["else"], f"{what}, `else`")
        elif "else" in given:
            otherwise = self.parts(given["else"], f"{what}, `else`")
        self.depth -= 1
        return (Branch if key == "if" else ElseIf)(instruction(given, what), condition, steps, otherwise)

    def _for_each(self, node: Node, what: str) -> ForEach:
        given = node.fields(what, ["for", "in", "instruction", "steps"])
        values = self.expression(given["in"], f"{what}, `in`")
        self.declare(variable := given["for"].text(what), "a loop variable", given["for"])
        steps = self.parts(given["steps"], f"{what}, `steps`")
        del self.kinds[variable]
        return ForEach(instruction(given, what), values, steps, variable)

    def _while(self, node: Node, what: str) -> While:
        given = node.fields(what, ["while", "max_passes", "instruction", "steps"])
        condition = self.expression(given["while"], "`while`")
        max_passes = given["max_passes"].whole(f"{what}, `max_passes`", 1, MAX_STEPS)
        steps = self.parts(given["steps"], f"{what}, `steps`")
        return While(instruction(given, what), condition, steps, max_passes)


def _chains(elements: Sequence[Node]) -> list[list[Node]]:
    """Each step alone, or a branch with the `elif` and `else` entries that follow it."""
    chains: list[list[Node]] = []
    for node in elements:
        entries = node.entries("a step")
        if "if" in entries and "elif" in entries:
            raise entries["elif"].error("start `elif` with a dash, as the next step after its `if`.")
        if "if" in entries or not entries.keys() & {"elif", "else"} or entries.keys() & {"for", "while"}:
            chains.append([node])
            continue
        before = chains[-1][-1].entries("a step") if chains else {}
        if "else" in before or not before.keys() & {"if", "elif"}:
            word = "elif" if "elif" in entries else "else"
            raise node.error(f"`{word}` must come right after an `if` or an `elif` that has no `else`.")
        chains[-1].append(node)
    return chains


def instruction(given: Mapping[str, Node], what: str) -> str:
    node = given["instruction"]
    if not (words := node.words(f"{what}, `instruction`")):
        raise node.error(f"{what}, `instruction` is empty. It is all that the model sees of the step.")
    return words
