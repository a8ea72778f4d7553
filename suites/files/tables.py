"""Reads a user's table, as CSV, a workbook, JSON Lines, a JSON array or Parquet, one row at a time."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from suites.errors import InputError
from suites.files import totals
from suites.files.numbers import Habits, Number, decimal_mark, readings, spellings
from suites.files.records import Columns, MissingColumns, Record, read_records

_BLANKS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<NA>", "\\N", "-"}
)
# What keeps a spreadsheet from converting a cell: '007 or ="007".
_GUARDED = re.compile(r"""'([-+=@\d].*)|="(.*)\"""")


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    numbers: Sequence[str] = (),
    others: bool = False,
    check_others: bool = True,
) -> Iterator["Row"]:
    """The rows that are not blank. There is at least one.

    `numbers` names the columns that show whether the file writes decimal points or decimal commas. With
    `others`, a row also has the columns that were not asked for, under their own headings. Without
    `check_others`, those may hold errors and merged cells.
    """
    table = _Table(path, Columns(required, optional, others, check_others), numbers)
    record = None
    for record in read_records(path, table.columns):
        if totals.is_labelled(record.sheet_row):
            table.refuse_total()
        yield Row(path, record.line, record.cells, record, table)
    if record is None:
        raise InputError(f"{path} has no rows.")
    if totals.is_mostly_numbers(record.sheet_row):
        table.refuse_total()


def has_columns(path: Path, names: Sequence[str]) -> bool:
    try:
        next(read_records(path, Columns(names, ())), None)
    except MissingColumns:
        return False
    return True


@dataclass(frozen=True)
class _Table:
    path: Path
    columns: Columns
    numbers: Sequence[str]

    _habits: dict[str, Habits] = field(default_factory=dict)

    def habits(self, name: str) -> Habits:
        """Reads the column through once. Only a doubtful cell asks for it."""
        if name not in self._habits:
            cells = (record.cells.get(name) for record in read_records(self.path, self.columns))
            self._habits[name] = Habits.of(_bare(cell) for cell in cells if isinstance(cell, str))
        return self._habits[name]

    @cached_property
    def decimal_marks(self) -> frozenset[str]:
        return frozenset(mark for name in self.numbers for mark in self.habits(name).marks)

    def refuse_total(self) -> None:
        if total := self._total:
            raise InputError(
                f"{total.where}: this looks like a row of totals. Remove it, or if it is a row like the "
                "others, move it among them."
            )

    @cached_property
    def _total(self) -> Record | None:
        return totals.find_total(read_records(self.path, self.columns))


@dataclass(frozen=True, slots=True)
class Row:
    """Columns go by the names that were asked for. One that the file lacks reads as blank."""

    path: Path
    line: int
    # The columns that the row has, as stored: always text in CSV, and lists too in JSON and Parquet.
    cells: Mapping[str, Any]
    _record: Record
    _table: _Table

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._record.where}: {cause}")

    def without(self, names: Collection[str]) -> "Row":
        return replace(self, cells={name: cell for name, cell in self.cells.items() if name not in names})

    def text(self, name: str) -> str:
        """Free text, kept as it is."""
        cell = self.cells.get(name)
        if isinstance(cell, str):
            return cell
        if cell is None or (isinstance(cell, float) and math.isnan(cell)):
            return ""
        if isinstance(cell, list | dict):
            raise self.error(f"{name} holds a list or an object. Give one plain value.")
        if isinstance(cell, bytes):
            try:
                return cell.decode()
            except UnicodeDecodeError as error:
                raise self.error(f"{name} holds bytes that are not UTF-8 text.") from error
        return str(cell)

    def label(self, name: str) -> str | None:
        """A name or an id, less what spreadsheets add: padding, 4.0 for 4, and NA for nothing."""
        text = _bare(self.text(name))
        if text in _BLANKS:
            return None
        return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]00?", text)) else text

    def number(self, name: str, places: int | None = None) -> Number | None:
        """A finite number, which is an int where it is whole. `places` is the most decimals expected."""
        text = _bare(self.text(name))
        if text in _BLANKS:
            return None
        found = readings(text)
        if not found:
            raise self.error(f"{name} is {text[:40]!r}, {_why_no_number(text)}")
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        if not isinstance(self.cells[name], str):
            return found["."]
        column = self._table.habits(name)
        shown = column.marks or self._table.decimal_marks
        if mark := decimal_mark(text, column, shown, self._record.delimiter, places):
            return found[mark]
        raise self.error(f"{name} is {text!r}, which may have decimals or thousands. {spellings(text)}")

    def integer(self, name: str) -> int | None:
        text = _bare(self.text(name))
        whole = {each for each in readings(text).values() if isinstance(each, int)}
        # A count written 1,234 can only be 1234. So can 1.234, but only where points group thousands.
        if len(whole) == 1 and ("." not in text or self._record.delimiter == ";"):
            return whole.pop()
        number = self.number(name, places=0)
        if isinstance(number, float):
            raise self.error(f"{name} is {text[:40]!r}, which is not a whole number.")
        return number


def _why_no_number(text: str) -> str:
    if text.endswith("%") and readings(text[:-1].rstrip()):
        return "which may stand for a percentage or for a fraction. Write 15% as 15 or as 0.15."
    if set(text) == {"#"}:
        return "which a spreadsheet shows in too narrow a column. Widen it, and save the file again."
    return "which is not a number."


def _bare(text: str) -> str:
    text = text.strip().strip("\u200b\ufeff")
    return guarded[1] or guarded[2] if (guarded := _GUARDED.fullmatch(text)) else text
