"""Reads the values that a reply gives to a workflow's steps, in time linear in its length."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from suites.grading.names import Names
from suites.grading.tables import MarkdownRow, rows
from suites.workflow_language.procedure import Key
from suites.workflow_language.written_values import MAX_LINE, read_value

_AFTER_NAME = (
    r"""(?!\w)[*`"'}\]]{0,3}+(?P<passes>(?:\[\d{1,4}(?:, ?\d{1,4})*+\])*+)"""
    r"""(?: \((?:pass (?P<pass>\d{1,4})|[^\W\d_][^()=\n]{0,60}+)\))?+"""
)
_SIGN = r"""[*`"' &$]{0,12}+(?P<sign>:?=(?!=)|≈|:|(?<= )is\b)"""
# A colon or "is" may be mere prose, so it counts only where the step has no line with a stronger sign.
_SIGN_STRENGTH = {"=": 2, ":=": 2, "≈": 2, ":": 1, "|": 1, "is": 0}
_OPERAND_BEFORE = re.compile(r"[\w)\]][*`]* *[-+*/×÷−] +[*`]*\Z")
_OPERAND_IN_WORDS = re.compile(r"\b(?:from|by|plus|minus|times|of|to|\w++(?<=\d) and) +[*`]*\Z")
_LIST_BEFORE = re.compile(r"""[,;.] +[*`"]*\Z""")
_BOX_OPENINGS = tuple(f"\\{box}{{{text}" for box in ("boxed", "fbox") for text in ("", "\\text{"))
_LOOK_BEHIND = 12
_CONTINUED = re.compile(r"\s*+&?[=≈]")
_CELL_MARKUP = re.compile(r"^(?:step )?\d{1,4}[.:)] |\\text[a-z]{0,4}\{|\\[()]|[*`$\"]", re.IGNORECASE)
_TICK = re.compile(r"\W*+(?:ok|done|checked)?\W*+", re.IGNORECASE)
_LONGEST_LABEL = 3  # words


@dataclass(frozen=True, slots=True)
class Assignment:
    """Text that follows a step's name. Whether it is a value depends on the step's type."""

    key: Key
    text: str
    offset: int
    sign: str

    @property
    def has_equals_sign(self) -> bool:
        return _SIGN_STRENGTH[self.sign] == _SIGN_STRENGTH["="]


class _Steps:
    """Finds the steps' names in a reply."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = Names(names)
        name = rf"(?<![\w\\])(?=[^\W\d])(?P<name>{self.names.pattern}){_AFTER_NAME}"
        self.assignment = re.compile(name + _SIGN, re.IGNORECASE)
        self._alone = re.compile(rf"\[?{name}:?", re.IGNORECASE)

    def key(self, match: re.Match[str]) -> Key | None:
        name = self.names.find(match["name"])
        passes = tuple(int(number) for number in re.findall(r"\d+", match["pass"] or match["passes"]))
        return None if name is None else (name, passes if any(passes) else ())

    def in_cell(self, cell: str) -> Key | None:
        match = self._alone.fullmatch(_CELL_MARKUP.sub("", cell).strip())
        return self.key(match) if match else None


_steps_named = lru_cache(maxsize=32)(_Steps)


def assignments(text: str, names: Collection[str]) -> list[Assignment]:
    steps, lines = _steps_named(frozenset(names)), text.split("\n")
    found: list[Assignment] = []
    columns: dict[int, Key] = {}  # of a table with a step to a column
    offset, open_chain = 0, False
    for line, row in zip(lines, rows(lines), strict=True):
        if open_chain and _CONTINUED.match(line) and len(found[-1].text) + len(line) < MAX_LINE:
            last = found[-1]
            found[-1] = Assignment(last.key, last.text + line.lstrip("& "), last.offset, "=")
        elif row is not None and (row.is_header or row.titles or line.lstrip().startswith("|")):
            if row.is_header:
                columns = {at: key for at, cell in enumerate(row.cells) if (key := steps.in_cell(cell))}
            if not (row.is_header and len(columns) > 1):
                found += _in_row(row, offset, steps, columns if row.titles else {})
            open_chain = False
        elif line.strip():
            on_line = list(_in_row(row, offset, steps, {}) if row else _on_line(line, offset, steps))
            found += on_line
            open_chain = bool(on_line)
        offset += len(line) + 1
    strongest = {
        each.key: _SIGN_STRENGTH[each.sign]
        for each in sorted(found, key=lambda each: _SIGN_STRENGTH[each.sign])
    }
    return [each for each in found if _SIGN_STRENGTH[each.sign] == strongest[each.key]]


def _in_row(row: MarkdownRow, offset: int, steps: _Steps, columns: dict[int, Key]) -> Iterator[Assignment]:
    """A row gives the step that it names, or the steps that its columns name, or has lines in its cells."""
    cells = row.cells
    named = next(((at, key) for at, cell in enumerate(cells) if (key := steps.in_cell(cell))), None)
    if named and row.is_header and not any(map(_is_number_or_truth, cells)):
        return
    if named:
        at, key = named
        if (place := _result_place(row, at + 1)) is not None:
            yield Assignment(key, cells[place], offset, "|")
    elif len(columns) > 1:
        yield from (Assignment(key, cells[at], offset + at, "|") for at, key in columns.items() if cells[at])
    else:
        for at, cell in enumerate(cells):
            on_line = list(_on_line(cell, offset, steps))
            # As in `| tax = price / 10 | 100.03 |`.
            is_unfinished = len(on_line) == 1 and not _is_number_or_truth(on_line[0].text)
            if is_unfinished and (place := row.result_place(_is_number_or_truth, at + 1)) is not None:
                yield Assignment(on_line[0].key, cells[place], on_line[0].offset, on_line[0].sign)
                return
            yield from on_line
            if is_unfinished:
                return
            offset += len(cell) + 1


def _result_place(row: MarkdownRow, first: int) -> int | None:
    """The step's type is not known here, so a number or a truth is preferred, and then a short text."""
    if row.result_column == first - 1:  # the title is that of the names
        row = row._replace(result_column=None)
    if row.result_column is not None:
        return row.result_column
    for is_value in (_is_number_or_truth, _is_label, bool):
        if (place := row.result_place(is_value, first)) is not None:
            return place
    return None


def _is_label(cell: str) -> bool:
    return len(cell.split()) <= _LONGEST_LABEL and not _TICK.fullmatch(cell)


def _is_number_or_truth(text: str) -> bool:
    return read_value(text, Decimal(0)) is not None or read_value(text, True) is not None


def _on_line(line: str, offset: int, steps: _Steps) -> Iterator[Assignment]:
    starts: list[tuple[re.Match[str], Key]] = []
    for match in steps.assignment.finditer(line):
        if (key := steps.key(match)) is None:
            continue
        before = line[max(0, match.start() - _LOOK_BEHIND) : match.start()]
        in_working = starts and _strength(starts[-1][0]) > _SIGN_STRENGTH["is"]
        # In `total = net + tax = 12`, nothing is said of tax.
        if _OPERAND_BEFORE.search(before) or (in_working and _OPERAND_IN_WORDS.search(before)):
            continue
        if not starts or _LIST_BEFORE.search(before) or _strength(starts[-1][0]) < _strength(match):
            starts.append((match, key))
    ends = [match.start() for match, _ in starts[1:]] + [len(line)]
    for (match, key), end in zip(starts, ends, strict=False):
        rest = line[match.end() : end]
        if (before_tag := rest.partition("<answer>")[0]).strip() and not before_tag.rstrip().endswith("="):
            rest = before_tag
        if line.endswith(_BOX_OPENINGS, 0, match.start()):  # the whole line is in the box
            rest = rest.rpartition("}")[0]
        yield Assignment(key, rest, offset + match.start(), match["sign"].lower().replace(":=", "="))


def _strength(match: re.Match[str]) -> int:
    return _SIGN_STRENGTH[match["sign"].lower()]
