"""Reads the sheets of an Excel or OpenDocument workbook, with their errors and merged cells."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from defusedxml import ElementTree

from suites.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# What a formula that failed leaves in a cell, and so in a CSV file. Excel translates some of them.
ERROR = re.compile(
    r"#(?:N/A|NV|N/D|N/B|(?:DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|WERT|BEZUG|ZAHL|VALEUR|¡\w+(?:/0)?)!"
    r"|(?:NAME|NOM|¿NOMBRE)\?|ERROR!)|Err:5\d\d"
)

# A formula whose result is empty text has t="str", and so does not match.
_BARE_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"(?: s="\d+")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
Area = tuple[tuple[int, int], tuple[int, int]]  # its first and last cell, each as a row and a column


@dataclass(frozen=True)
class NoValue:
    """A cell that is stored as blank, though its sheet does not show it so."""

    cause: str  # goes on from the column's name

    def __str__(self) -> str:
        return ""


_UNCOMPUTED = NoValue("is a formula with no stored result. Open the file in a spreadsheet, and save it.")


def read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, load_workbook

    sheets, suffix = {}, path.suffix.lower()
    try:
        with load_workbook(path) as book:
            in_ods = _merged_in_ods(path) if suffix == ".ods" else None
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=in_ods is None)
                rows = [list(map(_plain, row)) for row in sheet.to_python(False, preserve_errors=True)]
                for area in sheet.merged_cell_ranges if in_ods is None else in_ods.get(name, []):
                    _cover(rows, area)
                sheets[name] = rows
        for name, row, column in _uncomputed(path) if suffix in (".xlsx", ".xlsm") else ():
            if row < len(rows := sheets[name]) and column < len(rows[row]):
                rows[row][column] = _UNCOMPUTED
    except (CalamineError, BadZipFile, OSError, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again.") from error
    return sheets


def _plain(cell: Any) -> Any:
    if isinstance(cell, float) and cell % 1 == 0:
        return int(cell)  # a workbook stores 4 as 4.0
    return getattr(cell, "value", cell)  # an error, as it is shown


def _cover(rows: list[list[Any]], area: Area) -> None:
    (top, left), (bottom, right) = area
    covered = NoValue(
        f"is one of the merged cells {_letters(left)}{top + 1}:{_letters(right)}{bottom + 1}, so it may be "
        "blank or share their value. Unmerge them, and give each cell its own."
    )
    for number, row in enumerate(rows[top : bottom + 1], top):
        for place in range(left, min(right + 1, len(row))):
            if (number, place) != (top, left):
                row[place] = covered


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(ord("A") + column % 26)


def _uncomputed(path: Path) -> Iterator[tuple[str, int, int]]:
    """The sheet, row and column of each formula that a program such as openpyxl wrote without its result."""
    with ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): posixpath.join("/xl", link.get("Target", "")) for link in links}
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
            part = next(parts[value] for key, value in sheet.attrib.items() if key.endswith("}id"))
            for letters, number in _BARE_FORMULA.findall(archive.read(part.lstrip("/"))):
                column = sum((code - ord("A") + 1) * 26**at for at, code in enumerate(reversed(letters)))
                yield sheet.attrib["name"], int(number) - 1, column - 1


def _merged_in_ods(path: Path) -> dict[str, list[Area]]:
    """Calamine does not give the merged cells of an OpenDocument file."""
    with ZipFile(path) as archive, archive.open("content.xml") as content:
        tables = ElementTree.parse(content).iter(f"{_TABLE}table")
        return {table.get(f"{_TABLE}name", ""): list(_spans(table)) for table in tables}


def _spans(table: Any) -> Iterator[Area]:
    def count(element: Any, name: str) -> int:
        return int(element.get(f"{_TABLE}number-{name}", 1))

    top = 0
    for row in table.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            height, width = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            if height * width > 1:
                yield (top, left), (top + height - 1, left + width - 1)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")
