"""Reads a user's table, as CSV, a workbook, JSON Lines, a JSON array or Parquet, one row at a time."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from suites.errors import InputError
from suites.files.records import Columns, MissingColumns, Record, read_records

_BLANKS = frozenset(
    {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "<NA>", "\\N", "-"}
)
_MAX_NUMBER_CHARACTERS = 400
_EXACT_IN_A_FLOAT = 2**53
# What keeps a spreadsheet from converting a cell: '007 or ="007".
_GUARDED = re.compile(r"""'([-+=@\d].*)|="(.*)\"""")

# What a spreadsheet's currency format puts around a number: $1,200.50, -$5 or 12,50 €.
_CURRENCY = re.compile(r"^(-?)[$€£¥₹]\s*|\s?[$€£¥₹]$")


def _number_pattern(point: str, separators: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{separators} '’\u00a0\u202f\u2009]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d{{1,3}})?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    numbers: Sequence[str] = (),
    others: bool = False,
) -> Iterator["Row"]:
    """The rows that are not blank. There is at least one.

    `numbers` names the columns that show whether the file writes decimal points or decimal commas. With
    `others`, a row also has the columns that were not asked for, under their own headings.
    """
    table = _Table(path, Columns(required, optional, others), numbers)
    record = None
    for record in read_records(path, table.columns):
        yield Row(record, table)
    if record is None:
        raise InputError(f"{path} has no rows.")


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

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark in the first number that can be read in only one way. Only a doubtful cell asks for it."""
        for record in read_records(self.path, self.columns):
            for name in self.numbers:
                if isinstance(cell := record.cells.get(name), str) and len(found := _readings(cell)) == 1:
                    return next(iter(found))
        return None


@dataclass(frozen=True, slots=True)
class Row:
    """Columns go by the names that were asked for. One that the file lacks reads as blank."""

    _record: Record
    _table: _Table

    @property
    def path(self) -> Path:
        return self._table.path

    @property
    def line(self) -> int:
        return self._record.line

    @property
    def cells(self) -> Mapping[str, Any]:
        """The columns that the row has, as stored: always text in CSV, and lists too in JSON and Parquet."""
        return self._record.cells

    def error(self, cause: str) -> InputError:
        return InputError(f"{self._record.where}: {cause}")

    def without(self, names: Collection[str]) -> "Row":
        cells = {name: cell for name, cell in self.cells.items() if name not in names}
        return Row(self._record._replace(cells=cells), self._table)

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

    def number(self, name: str, mostly_whole: bool = False) -> int | float | None:
        """A finite number, which is an int where it is whole.

        In a `mostly_whole` column, 1,200 is 1200 unless the file has semicolons or shows a decimal comma.
        """
        text = _bare(self.text(name))
        if text in _BLANKS:
            return None
        readings = _readings(text)
        if not readings:
            raise self.error(f"{name} is {text[:40]!r}, which is not a number.")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if not isinstance(self.cells[name], str):
            return readings["."]
        return readings[self._decimal_mark(name, text, mostly_whole)]

    def integer(self, name: str) -> int | None:
        text = _bare(self.text(name))
        whole = {each for each in _readings(text).values() if isinstance(each, int)}
        # A count written 1,234 can only be 1234. So can 1.234, but only where points group thousands.
        if len(whole) == 1 and ("." not in text or self._record.delimiter == ";"):
            return whole.pop()
        number = self.number(name)
        if isinstance(number, float):
            raise self.error(f"{name} is {text[:40]!r}, which is not a whole number.")
        return number

    def _decimal_mark(self, name: str, text: str, mostly_whole: bool) -> str:
        """Settles whether the mark in a number such as 4.317 or 4,317 starts decimals or groups thousands."""
        written = "," if "," in text else "."
        usual = "," if self._record.delimiter == ";" else "."
        shown = self._table.decimal_mark
        if written == (shown or usual):
            return written
        if shown == usual or (mostly_whole and not shown and usual == "."):
            return usual
        raise self.error(
            f"{name} is {text!r}, which may have decimals or thousands. "
            f"Write {text.replace(written, '')} for thousands, or {text}0 for decimals."
        )


def _bare(text: str) -> str:
    text = text.strip().strip("\u200b\ufeff")
    return guarded[1] or guarded[2] if (guarded := _GUARDED.fullmatch(text)) else text


def _readings(text: str) -> dict[str, int | float]:
    """The value of the text under each decimal mark that makes it a finite number."""
    text = _CURRENCY.sub(r"\1", _bare(text).replace("−", "-"), count=1)
    if len(text) > _MAX_NUMBER_CHARACTERS:
        return {}
    readings: dict[str, int | float] = {}
    for mark, pattern in _NUMBERS.items():
        if pattern.fullmatch(text):
            exact = Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
            if exact == exact.to_integral_value() and (
                abs(exact) < _EXACT_IN_A_FLOAT or text.lstrip("-").isdigit()
            ):
                readings[mark] = int(exact)
            elif math.isfinite(value := float(exact)):
                readings[mark] = value
    return readings
