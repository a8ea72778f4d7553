"""Splits a table file into records of named cells, whatever its format."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from suites.errors import InputError
from suites.files import workbooks
from suites.files.text import open_text, reading

MAX_RECORD_CHARACTERS = 64 * 2**20
MAX_TITLE_LINES = 100

_SAMPLE_CHARACTERS = 500
_JSON_VALUE = re.compile(r"[^\s,\[\]\ufeff]")


class MissingColumns(InputError):
    """The file is a table of some other layout."""


class Record(NamedTuple):
    where: str  # such as "cases.csv, line 7"
    line: int  # where it starts; in Parquet or a workbook, its row number
    cells: dict[str, Any]
    delimiter: str | None = None
    sheet_row: Sequence[Any] = ()  # all its cells, in a CSV file or a workbook


@dataclass(frozen=True)
class Columns:
    required: Sequence[str]
    optional: Sequence[str]
    others: bool = False  # whether to keep the remaining columns too, under their own headings
    check_others: bool = True  # whether a cell with no value is refused in those too

    def find(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """The places of the wanted columns, whatever the case, spacing and punctuation of their names."""
        keys = [column_key(str(name)) for name in header]
        places = {
            name: [place for place, key in enumerate(keys) if key == column_key(name)]
            for name in (*self.required, *self.optional)
        }
        return {name: found for name, found in places.items() if found}

    def fit(self, header: Sequence[Any]) -> bool:
        found = self.find(header)
        return bool(found) and all(name in found for name in self.required)

    def header_among(self, rows: Iterable[Sequence[Any]]) -> int:
        """The place of the first row that names the columns. Where none does, the nearest miss."""
        misses = []
        for place, row in enumerate(rows):
            if self.fit(row):
                return place
            misses.append((len(self.find(row)), min(len(row), 2)))
        return misses.index(max(misses))

    def locate(self, header: Sequence[Any], where: str) -> dict[str, int]:
        found = self.find(header)
        if not self.fit(header):
            missing = [name for name in self.required or self.optional if name not in found]
            present = ", ".join(str(name).strip()[:30] for name in header[:20]) or "none"
            raise MissingColumns(f"{where}: no column is named {', '.join(missing)}. Its columns: {present}.")
        for name, places in found.items():
            if len(places) > 1:
                raise InputError(f"{where}: {len(places)} columns are named {name}. Keep one.")
        located = {name: places[0] for name, places in found.items()}
        wanted = set(located.values())
        for place, heading in enumerate(header if self.others else ()):
            if place not in wanted and column_key(name := str(heading).strip()):
                located[f"{name} {place + 1}" if name in located else name] = place
        return located


def column_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def read_records(path: Path, columns: Columns) -> Iterator[Record]:
    if is_parquet(path):
        yield from _parquet_records(path, columns)
    elif path.suffix.lower() in workbooks.SUFFIXES:
        yield from _workbook_records(path, columns)
    else:
        with open_text(path) as stream:
            start = stream.read(2**16).lstrip()
            stream.seek(0)
            if not start:
                raise InputError(f"{path} is empty.")
            yield from (_json_records if _is_json(path, start) else _csv_records)(path, stream, columns)


def is_parquet(path: Path) -> bool:
    with reading(path), path.open("rb") as raw:
        return raw.read(4) == b"PAR1"


def _is_json(path: Path, start: str) -> bool:
    return path.suffix.lower() in (".json", ".jsonl", ".ndjson") or bool(re.match(r'\[?\s*\{\s*"', start))


def has_whole_records(path: Path) -> bool:
    """Whether it is JSON, JSON Lines or Parquet, whose cells may hold objects."""
    if is_parquet(path) or path.suffix.lower() in workbooks.SUFFIXES:
        return is_parquet(path)
    with open_text(path) as stream:
        return _is_json(path, stream.read(2**16).lstrip())


def whole_records(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value of a file that `has_whole_records`, after its line. A broken line gives its error."""
    if is_parquet(path):
        yield from ((each.line, each.cells) for each in _parquet_records(path, None))
        return
    with open_text(path) as stream:
        if not _is_json_lines(stream):
            yield from _json_values(path, stream.read(), 1)
            return
        for line, text in enumerate(stream, 1):
            try:
                yield from list(_json_values(path, text, line))
            except InputError as error:
                yield line, InputError(str(error).removeprefix(f"{path}, line {line}: "))


def _parquet_records(path: Path, columns: Columns | None) -> Iterator[Record]:
    """With no `columns`, it gives them all."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            header = file.schema_arrow.names
            places = (
                columns.locate(header, str(path)) if columns else {name: at for at, name in enumerate(header)}
            )
            number = 0
            for batch in file.iter_batches(
                batch_size=256, columns=[header[each] for each in places.values()]
            ):
                arrays = [batch.column(header[place]) for place in places.values()]
                # Through text, a 32-bit 4.317 stays 4.317 and does not become 4.316999912261963.
                arrays = [
                    a.cast(pa.string()).cast(pa.float64()) if a.type == pa.float32() else a for a in arrays
                ]
                for cells in zip(*(array.to_pylist() for array in arrays), strict=True):
                    number += 1
                    yield Record(f"{path}, row {number}", number, dict(zip(places, cells, strict=True)))
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{path} is damaged or incomplete Parquet. Copy or write it again. ({cause})"
        ) from error


def _workbook_records(path: Path, columns: Columns) -> Iterator[Record]:
    sheets = workbooks.read_sheets(path)
    headers = {
        name: columns.header_among(rows[: MAX_TITLE_LINES + 1]) for name, rows in sheets.items() if rows
    }
    if not headers:
        raise InputError(f"{path} is empty.")
    fitting = [name for name, place in headers.items() if columns.fit(sheets[name][place])]
    if len(fitting) > 1:
        raise InputError(f"{path}: the sheets {' and '.join(fitting)} have the same columns. Keep one.")
    name = next(iter(fitting or headers))
    rows = islice(enumerate(sheets[name], 1), headers[name], None)
    yield from _below_header(f"{path}, {name}, row", rows, columns)


def _csv_records(path: Path, stream: TextIO, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    head = list(islice(stream, MAX_TITLE_LINES + 1))
    skipped = columns.header_among(
        next(csv.reader(head[place:], delimiter=_delimiter(line))) for place, line in enumerate(head)
    )
    delimiter = _delimiter(head[skipped])
    # A space after each delimiter of the header means that the cells are padded too.
    padded = head[skipped].count(f"{delimiter} ") >= head[skipped].count(delimiter) > 0
    reader = csv.reader(
        chain(head[skipped:], stream), delimiter=delimiter, skipinitialspace=padded, strict=True
    )

    def rows() -> Iterator[tuple[int, list[str]]]:
        line = skipped + 1
        try:
            for cells in reader:
                yield line, cells
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{path}, line {line}: the row is cut short or badly quoted ({error}). "
                'Close each quoted cell, and write a quote inside one as "".'
            ) from error

    yield from _below_header(f"{path}, line", rows(), columns, delimiter)


def _delimiter(header: str) -> str:
    from clevercsv import Detector

    # CleverCSV would try every other sign as a quote or an escape, which is slow, and it refuses NUL.
    sample = re.sub(r'[^\w ,;\t|"]', "", header[:_SAMPLE_CHARACTERS])
    dialect = Detector().detect(sample, delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or ","


def _below_header(
    place: str, rows: Iterator[tuple[int, list[Any]]], columns: Columns, delimiter: str | None = None
) -> Iterator[Record]:
    """The records of numbered rows, of which the first is the header."""
    line, header = next(rows)
    places = columns.locate(header, f"{place} {line}")
    checked = places if columns.check_others else columns.find(header)
    named = max(at for at, name in enumerate(header) if str(name).strip()) + 1
    surpluses: set[int] = set()
    for line, cells in rows:
        filled = [bool(str(cell).strip()) for cell in cells]
        # The header comes again where files were joined end to end.
        if not any(filled) or [str(cells[0]).lstrip("\ufeff"), *cells[1:]] == header:
            continue
        # Some writers end every row with a delimiter. One such row alone has had a cell split.
        surpluses.add(max(len(cells) - len(header), 0))
        too_few = any(places[name] >= len(cells) for name in columns.required)
        if too_few or len(surpluses) > 1 or any(filled[named:]):
            fix = f"Quote cells that hold {delimiter!r} or a line break" if delimiter else "Name every column"
            raise InputError(
                f"{place} {line}: the row has {len(cells)} cells, unlike the header or the rows above. "
                f"{fix}, and remove notes and totals."
            )
        values = {name: cells[at] if at < len(cells) else "" for name, at in places.items()}
        _refuse_cells_without_values({name: values[name] for name in checked}, f"{place} {line}")
        yield Record(f"{place} {line}", line, values, delimiter, cells)


def _refuse_cells_without_values(cells: dict[str, Any], where: str) -> None:
    for name, cell in cells.items():
        if isinstance(cell, workbooks.NoValue):
            raise InputError(f"{where}: {name} {cell.cause}")
        if isinstance(cell, str) and workbooks.ERROR.fullmatch(cell.strip()):
            raise InputError(
                f"{where}: {name} is {cell.strip()}, a spreadsheet's error. Mend the formula, or clear the "
                "cell. If that is the text itself, give the table as JSON Lines."
            )


def _is_json_lines(stream: TextIO) -> bool:
    """Whether it can be read a line at a time. A document that spans lines has to be read whole."""
    # The first line of a log that was rotated may be the end of a record, so the second counts too.
    head = list(islice(filter(None, map(str.strip, stream)), 2))
    stream.seek(0)
    has_object = any(line.startswith("{") and line.endswith("}") for line in head)
    return has_object and not head[0].endswith(("[", "{", "},"))


def _json_records(path: Path, stream: TextIO, columns: Columns) -> Iterator[Record]:
    pieces = stream if _is_json_lines(stream) else [stream.read()]
    values = chain.from_iterable(_json_values(path, text, line) for line, text in enumerate(pieces, 1))
    records = ((line, record) for line, value in values for record in _unwrapped(value, columns))
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    for number, (line, record) in enumerate(records, 1):
        where = f"{path}, line {line}" + ("" if number <= line else f", record {number}")
        if not isinstance(record, dict):
            raise InputError(f"{where}: expected an object with {', '.join(columns.required)}.")
        if (keys := tuple(record)) not in layouts:
            layouts[keys] = columns.locate(keys, where)
        yield Record(where, line, {name: record[keys[place]] for name, place in layouts[keys].items()})


def _json_values(path: Path, text: str, line: int) -> Iterator[tuple[int, Any]]:
    """Each value with the line where it starts. An array is taken an element at a time, to know its lines."""
    start = end = 0
    while found := _JSON_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = _JSON.raw_decode(text, start)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}.") from error
        except (ValueError, RecursionError) as error:
            cause = "nested too deeply" if isinstance(error, RecursionError) else getattr(error, "msg", error)
            raise InputError(
                f"{path}, line {line}: the record is not valid JSON ({cause}). Mend it."
            ) from error
        if end - start > MAX_RECORD_CHARACTERS:
            raise InputError(f"{path}, line {line}: it is longer than {MAX_RECORD_CHARACTERS:,} characters.")
        yield line, value
    if re.match(r"\s*\[", text) and "]" not in text[end:]:
        raise InputError(f"{path}, line {line}: the array is never closed, so the file may be cut short.")


def _unwrapped(value: Any, columns: Columns) -> Iterable[Any]:
    """The records of a wrapper such as {"data": [...]}, or else the value itself."""
    if isinstance(value, dict):
        lists = [
            each for each in value.values() if each and isinstance(each, list) and isinstance(each[0], dict)
        ]
        if len(lists) == 1 and not columns.fit(list(value)) and columns.fit(list(lists[0][0])):
            return lists[0]
    return [value]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record and record[key] != value:
            raise InputError(f"the key {key[:30]!r} has two values")
        record[key] = value
    return record


_JSON = json.JSONDecoder(object_pairs_hook=_without_repeats)
