"""Reads an entry of `table_files`: how its columns are declared, and then its rows."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import msgspec

from suites.errors import InputError, suggest
from suites.files.tables import Row, read_table
from suites.workflow_language.cases import cell_value, number_columns, shown_date_order
from suites.workflow_language.document import Node
from suites.workflow_language.inputs import DateInput, RecordInput, SimpleInput, read_columns
from suites.workflow_language.lookups import Lookup, RangeEnd
from suites.workflow_language.values import MAX_LIST, to_json

MAX_ROWS = 100_000
SHOWN_ROWS = 50
# The keys that name the columns at each end of a range, and whether the range includes that end.
_LOW, _HIGH = {"from": True, "above": False}, {"to": True, "below": False}
_INCIDENTAL = re.compile(r"[\s\x00-\x1f\u200b]|^[*_]+|[*_.,;]+$")
OPTIONAL_KEYS = ("description", "key", *_LOW, *_HIGH, "shown_rows")


@dataclass(frozen=True)
class _End:
    name: str  # of its column
    included: bool


@dataclass(slots=True)
class _Entry:
    cells: dict[str, Any]
    row: Row


Neighbours = Sequence[tuple[_Entry, _Entry]]  # rows with one key whose ranges lie next to each other


def read_lookup(name: str, node: Node) -> Lookup:
    what = f"table {name}"
    given = node.fields(what, ["file", "columns"], OPTIONAL_KEYS)
    columns = read_columns(given["columns"], what)
    keys = _keys(given["key"], columns, what) if "key" in given else []
    low, high = (_end(given, words, columns, what) for words in (_LOW, _HIGH))
    ends = [end.name for end in (low, high) if end]
    if len({*keys, *ends}) < len(keys) + len(ends):
        raise node.error(f"{what} names one column twice among its keys and its range.")
    if len({type(columns.fields[each]) for each in ends}) > 1:
        raise node.error(f"{what}: the two ends of its range must both be numbers, or both be dates.")
    shown_rows = SHOWN_ROWS
    if "shown_rows" in given:
        shown_rows = given["shown_rows"].whole(f"{what}, `shown_rows`", 10, MAX_LIST)
    may_be_blank = msgspec.structs.replace(columns, optional=(*columns.optional, *ends))
    entries = _entries(given["file"].beside(f"{what}, `file`"), may_be_blank)
    if not keys and not ends and len(entries) > shown_rows:
        raise node.error(
            f"{what} has {len(entries):,} rows, and the model is shown {shown_rows}. Give it a `key` or a "
            "range, by which the right rows are found, or raise `shown_rows`."
        )
    names, bounds = [*keys], None
    if ends:
        for key in keys:
            _refuse_second_spellings(entries, key, columns)
        low, high = _with_ranges(entries, keys, low, high)
        names += [low.name, high.name]
        bounds = RangeEnd(len(keys), low.included), RangeEnd(len(keys) + 1, high.included)
    elif keys:
        _sort_by_key(entries, keys)
    names += [each for each in columns.fields if each not in names]
    description = given["description"].words(f"{what}, `description`") if "description" in given else ""
    rows = to_json([[entry.cells[each] for each in names] for entry in entries])
    return Lookup(name, description, tuple(names), len(keys), bounds, rows, len(entries), shown_rows)


def _column(node: Node, columns: RecordInput, what: str) -> str:
    if (name := node.text(what)) not in columns.fields:
        raise node.error(f"{what} is {name[:40]}, which is not in `columns`. {suggest(name, columns.fields)}")
    return name


def _keys(node: Node, columns: RecordInput, what: str) -> list[str]:
    elements = node.content if isinstance(node.content, list) else [node]
    keys = [_column(each, columns, f"{what}, `key`") for each in elements]
    if blank := [key for key in keys if key in columns.optional]:
        raise node.error(f"{what}: {blank[0]} is a key, so it cannot be optional.")
    return keys


def _end(
    given: Mapping[str, Node], words: Mapping[str, bool], columns: RecordInput, what: str
) -> _End | None:
    if not (used := [word for word in words if word in given]):
        return None
    node = given[used[-1]]
    if len(used) > 1:
        raise node.error(f"{what} has both `{used[0]}` and `{used[1]}`. Keep one.")
    name = _column(node, columns, f"{what}, `{used[0]}`")
    if name not in number_columns(columns) and not isinstance(columns.fields[name], DateInput):
        raise node.error(f"{what}: {name} ends a range, so its type must be number, integer or date.")
    return _End(name, words[used[0]])


def _entries(path: Path, columns: RecordInput) -> list[_Entry]:
    names = list(columns.fields)
    table = read_table(path, columns.required, columns.optional, number_columns(columns))
    rows = list(islice(table, MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows. Keep those that the inputs can reach.")
    columns.require_columns(path, rows)
    order = shown_date_order(columns, rows)
    values = [list(_column_values(rows, name, columns, order)) for name in names]
    return [
        _Entry(dict(zip(names, cells, strict=True)), row) for row, *cells in zip(rows, *values, strict=True)
    ]


def _column_values(rows: Sequence[Row], name: str, columns: RecordInput, order: str | None) -> Iterator[Any]:
    """A large table repeats most of its cells, and each is read once."""
    declared, known = columns.fields[name], dict[str, Any]()
    for row in rows:
        if (cell := repr(row.cells.get(name))) not in known:
            known[cell] = cell_value(row, name, columns, order)
            if known[cell] == "" and isinstance(declared, SimpleInput) and not declared.choices:
                raise row.error(f"{name} is blank. Give it a value, or give the column `optional: true`.")
        yield known[cell]


def _refuse_second_spellings(entries: Sequence[_Entry], key: str, columns: RecordInput) -> None:
    """A row under `Single` would silently go missing from the ranges of `single`."""
    declared = columns.fields[key]
    if not isinstance(declared, SimpleInput) or declared.kind != "text" or declared.choices:
        return
    first: dict[str, _Entry] = {}
    for entry in entries:
        text = entry.cells[key]
        other = first.setdefault(_INCIDENTAL.sub("", unicodedata.normalize("NFKC", text).casefold()), entry)
        if other.cells[key] != text:
            raise entry.row.error(
                f"{key} is {text[:40]!r}, and on line {other.row.line} it is {other.cells[key][:40]!r}. "
                "Spell them alike or, if they do differ, list the column's `choices`."
            )


def _sort_by_key(entries: list[_Entry], keys: Sequence[str]) -> None:
    entries.sort(key=lambda entry: _key(entry, keys))
    for earlier, later in pairwise(entries):
        if _key(earlier, keys) == _key(later, keys):
            raise later.row.error(
                f"it has the same {' and '.join(keys)} as line {earlier.row.line}. Keep one, or add the "
                "column that tells them apart to `key`."
            )


def _key(entry: _Entry, keys: Sequence[str]) -> list[Any]:
    return [entry.cells[key] for key in keys]


def _with_ranges(
    entries: list[_Entry], keys: Sequence[str], low: _End | None, high: _End | None
) -> tuple[_End, _End]:
    """Sorts the rows, and gives both ends. Where the file has one, each range reaches to its neighbour's."""

    def place(entry: _Entry) -> tuple[Any, ...]:
        start, end = (entry.cells[each.name] if each else None for each in (low, high))
        return _key(entry, keys), start is not None, start or 0, end is None, end or 0

    entries.sort(key=place)
    neighbours = [pair for pair in pairwise(entries) if _key(pair[0], keys) == _key(pair[1], keys)]
    for earlier, later in neighbours:
        if place(earlier) == place(later):
            raise _overlap(earlier, later)
    given = next(end for end in (low, high) if end)
    high = high or _added_end(entries, "next_", given, neighbours)
    low = low or _added_end(entries, "previous_", given, [(later, earlier) for earlier, later in neighbours])
    _refuse_bad_ranges(entries, neighbours, low, high)
    return low, high


def _added_end(entries: Sequence[_Entry], prefix: str, given: _End, neighbours: Neighbours) -> _End:
    """Adds a column in which the first row of each pair has the `given` end of the second."""
    name = prefix + given.name
    while name in entries[0].cells:
        name += "_"
    for entry in entries:
        entry.cells[name] = None
    for entry, neighbour in neighbours:
        entry.cells[name] = neighbour.cells[given.name]
    return _End(name, not given.included)


def _refuse_bad_ranges(entries: Sequence[_Entry], neighbours: Neighbours, low: _End, high: _End) -> None:
    both_included = low.included and high.included
    for entry in entries:
        start, end = entry.cells[low.name], entry.cells[high.name]
        if start is not None and end is not None and (start > end or (start == end and not both_included)):
            raise entry.row.error(f"no value lies between {low.name} {start} and {high.name} {end}.")
    for earlier, later in neighbours:
        end, start = earlier.cells[high.name], later.cells[low.name]
        if end is None or start is None or end > start or (end == start and both_included):
            raise _overlap(earlier, later)


def _overlap(earlier: _Entry, later: _Entry) -> InputError:
    return later.row.error(
        f"its range overlaps that of line {earlier.row.line}. Mend one, or add the column that tells them "
        "apart to `key`. `from` and `to` include their ends, and `above` and `below` do not."
    )
