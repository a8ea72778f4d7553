"""A workflow's cases as the rows of a table: inputs, expected values, and the user's other columns."""

import json
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from suites.base import digest
from suites.errors import InputError
from suites.files.tables import Row, read_table
from suites.grading.names import plain_key
from suites.workflow_language import dates
from suites.workflow_language.document import MAX_NESTING, Node
from suites.workflow_language.inputs import DateInput, Input, ListInput, RecordInput, SimpleInput
from suites.workflow_language.values import ARITHMETIC, Simple, Value, ValueProblem, places, rounded, to_json
from suites.workflow_language.written_values import read_answer

MAX_CASES = 200_000
MAX_OTHER_COLUMNS = 200
ANSWER = ""  # stands for the answer's step among the expected values, since that may differ by case

_ANSWER_COLUMNS = ("expected", "answer", "expected_answer", "expected_output")
_ID_COLUMN = re.compile(r"(?:^|_)(?:id|no|nr|number|ref|reference)$")
_MAX_ID = 60
_TRUTHS = {"1": "true", "y": "true", "t": "true", "0": "false", "n": "false", "f": "false"}
_SPREADSHEET_DIGITS = 15
_LOST_DIGITS = re.compile(r"\d[.,]\d+E\+[12]\d")
_log = logging.getLogger("stepsweep")


@dataclass(frozen=True)
class Case:
    inputs: Mapping[str, Value]
    source: str  # where it was given, for messages
    id: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)  # the other columns' cells that are not blank
    # Each row that gives these inputs, with the column that holds each step's expected value.
    expected: tuple[tuple[Row, Mapping[str, str]], ...] = ()


@dataclass(frozen=True)
class Cases:
    listed: tuple[Case, ...] = ()
    columns: tuple[str, ...] = ()
    id_column: str | None = None
    date_order: str | None = None  # as the file's own dates show it

    def digest(self) -> str:
        rows: list[list[Value]] = [[case.id or "", case.inputs, dict(case.columns)] for case in self.listed]
        return digest(to_json(rows))


def content_id(inputs: Value) -> str:
    """The same for equal inputs, however their numbers were written."""
    return digest(to_json(_normalized(inputs)))


def number_columns(inputs: RecordInput) -> list[str]:
    return [
        name
        for name, each in inputs.fields.items()
        if isinstance(each, SimpleInput) and each.kind in ("number", "integer")
    ]


def read_cases(path: Path, inputs: RecordInput, steps: Collection[str], one_answer: bool) -> Cases:
    holds = {name: step for step in steps for name in (step, f"expected_{step}", f"{step}_expected")}
    if one_answer:
        holds = dict.fromkeys(_ANSWER_COLUMNS, ANSWER) | holds
    taken = set(map(plain_key, inputs.fields))
    holds = {name: step for name, step in holds.items() if plain_key(name) not in taken}
    table = read_table(path, inputs.required, [*inputs.optional, *holds], number_columns(inputs), others=True)
    rows = list(islice(table, MAX_CASES + 1))
    if len(rows) > MAX_CASES:
        raise InputError(f"{path} has more than {MAX_CASES:,} cases. Give a sample of them.")
    inputs.require_columns(path, rows)
    headings = _other_columns(path, rows, {*inputs.fields, *holds})
    id_column = next((name for name in headings if _identifies(name, headings[name], rows)), None)
    order = shown_date_order(inputs, rows)
    cases: dict[str, Case] = {}
    for row in rows:
        values = row_inputs(row, inputs, order)
        cells = {name: text for name, heading in headings.items() if (text := _other_cell(row, heading))}
        key = content_id(values)
        case = cases.get(key) or Case(
            values, f"{path}, line {row.line}", cells.get(id_column or "", key), cells
        )
        given = {name: step for name, step in holds.items() if name in row.cells and row.text(name).strip()}
        cases[key] = replace(case, expected=(*case.expected, (row, given))) if given else case
    if repeated := len(rows) - len(cases):
        _log.warning(f"{path}: {repeated:,} row(s) repeat the inputs of an earlier row, and count only once.")
    return Cases(tuple(cases.values()), tuple(headings), id_column, order)


def shown_date_order(inputs: RecordInput, rows: Iterable[Row]) -> str | None:
    """The order of day and month, where all the dates that can be read in only one way agree on it."""
    names = [name for name, each in inputs.fields.items() if isinstance(each, DateInput) and not each.order]
    orders: set[str] = set()
    converted: dict[str, Row] = {}  # in each column, a spreadsheet's own date that could have been swapped
    typed: set[str] = set()  # the columns with a date in text that shows the order
    settled: set[str] = set()  # and those with a spreadsheet's own date that could not
    for row in rows if names else ():
        for name in names:
            if isinstance(cell := row.cells.get(name), date):
                if cell.day > 12:
                    settled.add(name)
                elif cell.day != cell.month:
                    converted.setdefault(name, row)
            elif len(found := dates.orders(row.text(name))) == 1:
                orders |= found
                typed.add(name)
    for name in converted:
        if name in typed - settled:
            raise converted[name].error(
                f"{name} may have its day and month swapped: the spreadsheet made dates only of the cells "
                "whose day is 12 or less. Enter the column again, with dates such as 2024-03-31."
            )
    return orders.pop() if len(orders) == 1 else None


def row_inputs(row: Row, inputs: RecordInput, date_order: str | None) -> dict[str, Value]:
    values = {name: cell_value(row, name, inputs, date_order) for name in inputs.fields}
    return {name: value for name, value in values.items() if value is not None}


def cell_value(row: Row, name: str, inputs: RecordInput, date_order: str | None) -> Value | None:
    """None where an optional cell is blank."""
    declared = inputs.fields[name]
    if name in inputs.optional and _is_blank(row, name, declared):
        return None
    if isinstance(declared, DateInput) and not declared.order:
        declared = replace(declared, order=date_order)
    return _with_decimals(declared.read(_cell(row, name, declared), name), declared)


def _is_blank(row: Row, name: str, declared: Input) -> bool:
    if isinstance(row.cells.get(name), list | dict):
        return False
    text = row.text(name).strip()
    if not isinstance(declared, SimpleInput) or declared.kind != "text":
        return row.label(name) is None
    # NA may be North America.
    is_text = not declared.choices or text.casefold() in (str(each).casefold() for each in declared.choices)
    return not text if is_text else row.label(name) is None


def expected_value(row: Row, column: str, like: Simple, date_order: str | None) -> Simple | None:
    """The cell as a value of the same type as `like`, or None if it is none."""
    text = row.text(column).strip()
    if isinstance(like, Decimal):
        number = row.number(column, places(like.normalize(ARITHMETIC)))
        return None if number is None else _exact(number)
    if dates.is_date(like):
        if not row.label(column):
            return None
        try:
            year = dates.as_date(like).year
            return dates.read_date(text, date_order, range(year - 49, year + 50))
        except ValueProblem as problem:
            raise row.error(f"{column} is {problem}") from problem
    return read_answer(_TRUTHS.get(text.lower(), text) if isinstance(like, bool) else text, like)


def given_inputs(declared: RecordInput, given: Mapping[str, Any]) -> dict[str, Value]:
    """Inputs that a program passes, checked and written as those of a case are."""
    values = declared.read(node_of(dict(given), Node(Path("inputs"), 1, "")), "the mapping")
    return {name: _with_decimals(value, declared.fields[name]) for name, value in values.items()}


def node_of(value: Any, place: Node, depth: int = 0) -> Node:
    """Data from JSON or Parquet in the form that inputs are read from."""
    if depth > MAX_NESTING:
        raise place.error(f"a cell may nest {MAX_NESTING} levels deep.")
    if isinstance(value, dict):
        return replace(place, content={key: node_of(each, place, depth + 1) for key, each in value.items()})
    if isinstance(value, list):
        return replace(place, content=[node_of(each, place, depth + 1) for each in value])
    if isinstance(value, float):
        value = f"{_exact(value):f}"
    return Node(place.path, place.line, "" if value is None else str(value), is_json_null=value is None)


def _cell(row: Row, name: str, declared: Input) -> Node:
    place = Node(row.path, row.line, "")
    if isinstance(declared, ListInput | RecordInput):
        cell = row.cells[name]
        try:
            return node_of(json.loads(cell, parse_float=str) if isinstance(cell, str) else cell, place)
        except (ValueError, RecursionError) as error:
            raise row.error(f'{name} must be JSON, such as [1, 2] or [{{"price": 5}}].') from error
    text = unicodedata.normalize("NFC", row.text(name).replace("\u00a0", " ").strip())
    # A blank cell is empty text, unless the input has choices and that is none of them.
    if (
        isinstance(declared, SimpleInput)
        and declared.kind == "text"
        and (text or not declared.choices or "" in declared.choices)
    ):
        if _LOST_DIGITS.fullmatch(text):
            raise row.error(
                f"{name} is {text}, a long code that a spreadsheet has rounded. Format the column as text, "
                "and enter it again."
            )
        if declared.choices and text not in declared.choices:
            alike = [each for each in declared.choices if str(each).casefold() == text.casefold()]
            text = str(alike[0]) if len(set(alike)) == 1 else text
        return node_of(text, place)
    if (label := row.label(name)) is None:
        raise row.error(f"{name} is blank. Give it a value, or remove the row.")
    if isinstance(declared, DateInput):
        return node_of(label, place)
    if declared.kind == "boolean":
        return node_of(_TRUTHS.get(label.lower(), label), place)
    number = row.integer(name) if declared.kind == "integer" else row.number(name, declared.decimals)
    return node_of(number, place)


def _exact(number: int | float) -> Decimal:
    """Less the noise of binary fractions, by which a spreadsheet's 0.1 + 0.2 is 0.30000000000000004."""
    return Decimal(number if isinstance(number, int) else f"{number:.{_SPREADSHEET_DIGITS}g}")


def _with_decimals(value: Value, declared: Input) -> Value:
    """So that every format gives one prompt, a number gets its input's `decimals`, or else the fewest."""
    if isinstance(declared, ListInput) and isinstance(value, list):
        return [_with_decimals(each, declared.element) for each in value]
    if isinstance(declared, RecordInput) and isinstance(value, Mapping):
        return {name: _with_decimals(each, declared.fields[name]) for name, each in value.items()}
    if isinstance(declared, SimpleInput) and isinstance(value, Decimal) and declared.decimals is not None:
        return rounded(value, declared.decimals)
    return _normalized(value)


def _normalized(value: Value) -> Value:
    if isinstance(value, Decimal):
        return Decimal(f"{ARITHMETIC.add(value, 0).normalize(ARITHMETIC):f}")
    if isinstance(value, Mapping):
        return {name: _normalized(each) for name, each in value.items()}
    return [_normalized(each) for each in value] if isinstance(value, list) else value


def _other_columns(path: Path, rows: list[Row], known: Collection[str]) -> dict[str, str]:
    """The heading of each remaining column that has a value, by a name such as `sales_region`."""
    found: dict[str, str] = {}
    for heading in dict.fromkeys(heading for row in rows for heading in row.cells if heading not in known):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFC", heading))
        name = "_".join(re.findall(r"[^\W_]+", spaced.lower()))
        # pandas writes its index as `Unnamed: 0` or `__index_level_0__`.
        if re.fullmatch(r"(unnamed|index_level)_\d+", name) or not any(
            _other_cell(row, heading) for row in rows
        ):
            continue
        if name.startswith("expected"):
            _log.warning(f"{path}: the column {heading} names no step, so it is not checked.")
        while name in found:
            name += "_2"
        found[name] = heading
        if len(found) > MAX_OTHER_COLUMNS:
            raise InputError(f"{path} has more than {MAX_OTHER_COLUMNS} other columns. Remove some.")
    return found


def _other_cell(row: Row, heading: str) -> str:
    cell = row.cells.get(heading)
    if isinstance(cell, dict | list):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, float) and cell % 1 == 0:
        return str(int(cell))
    # NA is kept, since it may be North America.
    text = unicodedata.normalize("NFC", row.text(heading).strip()).removesuffix(" 00:00:00")
    return text.lower() if text.lower() in ("true", "false") else text


def _identifies(name: str, heading: str, rows: list[Row]) -> bool:
    if not _ID_COLUMN.search(name):
        return False
    ids = {_other_cell(row, heading) for row in rows}
    return len(ids) == len(rows) and all(0 < len(each) <= _MAX_ID and each.isprintable() for each in ids)
