"""Reads YAML with every scalar kept as it was typed, so that YAML's guesses about types never apply."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import yaml

from suites.errors import InputError, suggest
from suites.files.text import read_text
from suites.files.yaml_size import LOADER, TooLarge, check_size
from suites.workflow_language.operations import PLAIN_NUMBER
from suites.workflow_language.values import MAX_LIST, MAX_NUMBER, MAX_TEXT, Value

MAX_BYTES = 2**20
MAX_NODES = 100_000
MAX_NESTING = 30

_TRUTHS = {"true": True, "false": False}
_TRUTH_WORDS = {**_TRUTHS, "yes": True, "no": False, "on": True, "off": False}
# Ambiguous scalars: YAML parsers, or countries, differ on whether these are numbers.
_DOUBTFUL = re.compile(r"[-+]?[\d.]+[eE][-+]?\d+|[-+]?\d[\d.]*[,_][\d.,_]*\d|[-+]?\.(inf|nan)|~|null", re.I)
_TAB_INDENT = re.compile(r"^ *\t[ \t]*[^\s#]", re.M)


@dataclass(frozen=True)
class Node:
    path: Path
    line: int
    content: "str | list[Node] | dict[str, Node]"
    plain: bool = False  # a scalar without quotes
    after: str = ""  # the next few characters on a scalar's last line
    is_json_null: bool = False

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}")

    @property
    def is_null(self) -> bool:
        return self.is_json_null or (self.plain and self.content in ("", "null", "~"))

    def entries(self, what: str) -> dict[str, "Node"]:
        if not isinstance(self.content, dict):
            raise self.error(f"{what} must hold `key: value` pairs.")
        return self.content

    def fields(self, what: str, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, "Node"]:
        entries, allowed = self.entries(what), [*required, *optional]
        for key, node in entries.items():
            if key not in allowed:
                raise node.error(f"{what} cannot have `{key[:40]}`. {suggest(key, allowed)}")
        for key in required:
            if key not in entries:
                raise self.error(f"{what} needs `{key}`.")
        return entries

    def elements(self, what: str) -> list["Node"]:
        if not isinstance(self.content, list):
            raise self.error(f"{what} must be a list.")
        return self.content

    def text(self, what: str) -> str:
        if not isinstance(self.content, str):
            raise self.error(
                f"{what} must be text. Put it in quotes if it starts with a bracket or holds `: `."
            )
        if self.plain and not self.content:
            raise self.error(f"{what} has no value.")
        if self.plain and re.match(r"\s+#\w", self.after):
            raise self.error(
                f"{what} is cut short at `#`, which starts a comment. Put the text in quotes, or a space "
                "after the `#` of a real comment."
            )
        return self.content

    def words(self, what: str) -> str:
        """Text on one line."""
        return " ".join(self.text(what).split())

    def beside(self, what: str) -> Path:
        """The file that it names. A relative path starts at the document's folder."""
        return self.path.parent / Path(self.text(what).strip().replace("\\", "/")).expanduser()

    def short_text(self, what: str) -> str:
        if len(text := self.text(what)) > MAX_TEXT:
            raise self.error(f"{what} may be {MAX_TEXT:,} characters long.")
        return text

    def number(self, what: str) -> Decimal:
        text = self.content if isinstance(self.content, str) else "a list or table"
        if not PLAIN_NUMBER.fullmatch(text):
            raise self.error(
                f"{what} must be a plain number such as 1000 or 0.25, not {text[:40] or 'empty'}. "
                "Leave out leading zeros, separators, exponents and units."
            )
        if len(text) > 50 or Decimal(text).copy_abs() >= MAX_NUMBER:
            raise self.error(f"{what} must be below {MAX_NUMBER:g} in size, and at most 50 characters long.")
        return Decimal(text)

    def whole(self, what: str, least: int, most: int) -> int:
        number = self.number(what)
        if number != int(number) or not least <= number <= most:
            raise self.error(f"{what} must be a whole number from {least:,} to {most:,}, not {number}.")
        return int(number)

    def truth(self, what: str) -> bool:
        if (text := self.text(what).lower()) not in _TRUTH_WORDS:
            raise self.error(f"{what} must be true or false, not {text[:40]}.")
        return _TRUTH_WORDS[text]

    def value(self, what: str) -> Value:
        """For data without a declared type: plain decimals, true and false are that, and the rest is text."""
        if not isinstance(self.content, str):
            if len(self.content) > MAX_LIST:
                raise self.error(f"{what} may hold {MAX_LIST:,} entries.")
            if isinstance(self.content, list):
                return [node.value(what) for node in self.content]
            return {key: node.value(f"{what}.{key}") for key, node in self.content.items()}
        if self.plain and PLAIN_NUMBER.fullmatch(self.content):
            return self.number(what)
        text = self.short_text(what)
        if self.plain and _DOUBTFUL.fullmatch(text):
            raise self.error(
                f"{what} is {text[:40]}, which can be read in more than one way. Write a plain number such "
                "as 1000.5, or put text in quotes."
            )
        return _TRUTHS.get(text.lower(), text) if self.plain else text


def read_document(path: Path) -> Node:
    # Text pasted from a web page has no-break spaces, which YAML would take for part of a key or a value.
    text = read_text(path, MAX_BYTES).replace("\u00a0", " ")
    try:
        check_size(text, MAX_NODES, MAX_NESTING)
        return _Builder(path, text).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from error
    except yaml.YAMLError as error:
        raise InputError(
            f"{path} holds a control character, which YAML does not allow. Remove it."
        ) from error


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> InputError:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if isinstance(error, TooLarge):
        return InputError(f"{path}, line {line}: {error.problem}.")
    if indent := _TAB_INDENT.search(text):
        indent_line = text.count("\n", 0, indent.start()) + 1
        if abs(indent_line - line) <= 1:
            return InputError(f"{path}, line {indent_line}: indent with plain spaces, not tabs.")
    return InputError(
        f"{path}, line {line}: this is not YAML ({error.problem}). Check the indentation, and put quotes "
        "around text that holds `: ` or starts with a quote or a bracket."
    )


class _Builder:
    """Works from the parser's events, which tell how each scalar was typed."""

    def __init__(self, path: Path, text: str) -> None:
        self._path = path
        self._lines = re.split("[\n\x85\u2028\u2029]", text)
        self._events: Iterator[yaml.Event] = yaml.parse(text, LOADER)
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        roots = [self._node(event) for event in self._events if isinstance(event, yaml.NodeEvent)]
        roots = [root for root in roots if root.content != ""]
        if not roots:
            raise InputError(f"{self._path} is empty. A workflow needs `inputs` and `steps`.")
        if len(roots) > 1:
            raise roots[1].error("a second document starts here. Keep one workflow in a file.")
        return roots[0]

    def _node(self, event: yaml.NodeEvent) -> Node:
        here = Node(self._path, event.start_mark.line + 1 if event.start_mark else 1, "")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error(f"*{event.anchor} refers to no anchor that is complete before it.")
            return self._anchors[event.anchor]
        if (tag := getattr(event, "tag", None)) and tag != "tag:yaml.org,2002:str":
            raise here.error("tags, which start with `!`, are not supported. Put text in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            node = self._scalar(event, here.line)
        else:
            node = self._collection(event, here)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Node:
        plain, after = not (event.style or event.tag), ""
        if plain and event.value and (end := event.end_mark):
            after = self._lines[end.line][end.column : end.column + 4]
        return Node(self._path, line, event.value, plain, after)

    def _collection(self, start: yaml.NodeEvent, here: Node) -> Node:
        children: list[Node] = []
        while isinstance(event := next(self._events), yaml.NodeEvent):
            children.append(self._node(event))
        if isinstance(start, yaml.MappingStartEvent):
            return Node(self._path, here.line, _paired(children))
        _refuse_commas_in_numbers(children)
        return Node(self._path, here.line, children)


def _paired(children: list[Node]) -> dict[str, Node]:
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    for key_node, node in zip(children[::2], children[1::2], strict=True):
        key = key_node.text("a key")
        if key == "<<" and key_node.plain:
            for source in node.content if isinstance(node.content, list) else [node]:
                merged = {**source.entries("what `<<` merges"), **merged}
        elif key in own:
            raise key_node.error(
                f"`{key[:40]}` is given twice, here and near line {own[key].line}. Keep one."
            )
        else:
            own[key] = node
    return {**merged, **own}


def _refuse_commas_in_numbers(elements: list[Node]) -> None:
    """Refuses [1,500, 2,500], which YAML reads as four numbers. [1,2,3] is clear, and is accepted."""
    if any(node.after.startswith(", ") for node in elements):
        for node, following in pairwise(elements):
            if re.match(r",\d", node.after) and PLAIN_NUMBER.fullmatch(str(node.content)):
                raise node.error(
                    f"{node.content},{following.content} would be read as two values. Write a number without "
                    "commas, and a space after each comma between values."
                )
