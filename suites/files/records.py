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
from suites.files.text import open_text, reading

MAX_RECORD_CHARACTERS = 64 * 2**20
MAX_TITLE_LINES = 100

_DELIMITERS = ",;\t|"
_BLOCK_CHARACTERS = 2**16
_BETWEEN_JSON_RECORDS = re.compile(r"[\s,\ufeff]*")


class MissingColumns(InputError):
    """The file is a table of some other layout."""


class Record(NamedTuple):
    where: str  # such as "cases.csv, line 7"
    line: int  # where it starts; in Parquet, its row number
    cells: dict[str, Any]
    delimiter: str | None = None


@dataclass(frozen=True)
class Columns:
    required: Sequence[str]
    optional: Sequence[str]

    def find(self, header: Sequence[str]) -> dict[str, list[int]]:
        """The places of the wanted columns, whatever the case, spacing and punctuation of their names."""
        keys = [_key(name) for name in header]
        places = {
            name: [place for place, key in enumerate(keys) if key == _key(name)]
            for name in (*self.required, *self.optional)
        }
        return {name: found for name, found in places.items() if found}

    def fit(self, header: Sequence[str]) -> bool:
        found = self.find(header)
        return bool(found) and all(name in found for name in self.required)

    def locate(self, header: Sequence[str], where: str) -> dict[str, int]:
        found = self.find(header)
        if not self.fit(header):
            missing = [name for name in self.required or self.optional if name not in found]
            present = ", ".join(name.strip()[:30] for name in header[:20]) or "none"
            raise MissingColumns(f"{where}: no column is named {', '.join(missing)}. Its columns: {present}.")
        for name, places in found.items():
            if len(places) > 1:
                raise InputError(f"{where}: {len(places)} columns are named {name}. Keep one.")
        return {name: places[0] for name, places in found.items()}


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def read_records(path: Path, columns: Columns) -> Iterator[Record]:
    with reading(path), path.open("rb") as raw:
        is_parquet = raw.read(4) == b"PAR1"
    if is_parquet:
        yield from _parquet_records(path, columns)
        return
    with open_text(path) as stream:
        start = stream.read(_BLOCK_CHARACTERS).lstrip()
        stream.seek(0)
        if not start:
            raise InputError(f"{path} is empty.")
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\[?\s*\{\s*"', start):
            yield from _json_records(path, stream, columns)
        else:
            yield from _delimited_records(path, stream, columns)


def _parquet_records(path: Path, columns: Columns) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            header = file.schema_arrow.names
            places = columns.locate(header, str(path))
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


def _delimited_records(path: Path, stream: TextIO, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    head = list(islice(stream, MAX_TITLE_LINES + 1))
    skipped, delimiter = _find_header(head, columns)
    # A space after each delimiter of the header means that the cells are padded too.
    padded = head[skipped].count(f"{delimiter} ") >= head[skipped].count(delimiter) > 0
    reader = csv.reader(
        chain(head[skipped:], stream), delimiter=delimiter, skipinitialspace=padded, strict=True
    )
    line = skipped + 1
    try:
        header = next(reader)
        places = columns.locate(header, f"{path}, line {line}")
        named = max(place for place, name in enumerate(header) if name.strip()) + 1
        surpluses: set[int] = set()
        line = skipped + reader.line_num + 1
        for cells in reader:
            where = f"{path}, line {line}"
            if any(cell.strip() for cell in cells) and not _repeats_header(cells, header):
                too_few = any(places[name] >= len(cells) for name in columns.required)
                # Some writers end every row with a delimiter. One such row alone has had a cell split.
                surpluses.add(max(len(cells) - len(header), 0))
                if too_few or len(surpluses) > 1 or any(cell.strip() for cell in cells[named:]):
                    raise InputError(
                        f"{where}: the row has {len(cells)} cells, unlike the header or the rows above. "
                        f"Quote cells that hold {delimiter!r} or a line break, and remove notes and totals."
                    )
                values = {name: cells[place] if place < len(cells) else "" for name, place in places.items()}
                yield Record(where, line, values, delimiter)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: the row is cut short or badly quoted ({error}). "
            'Close each quoted cell, and write a quote inside one as "".'
        ) from error


def _find_header(head: list[str], columns: Columns) -> tuple[int, str]:
    """How many lines come before the header, and its delimiter. Where none fits, the nearest miss."""
    declared = re.fullmatch(r'"?sep=([^\w" \n])"?[,;\t ]*\n', head[0], re.IGNORECASE)
    best, best_score = (0, ","), (-1, 0)
    for skipped in range(1 if declared else 0, len(head)):
        headers = {
            delimiter: next(csv.reader(head[skipped:], delimiter=delimiter, skipinitialspace=True))
            for delimiter in (declared[1] if declared else _DELIMITERS)
        }
        for delimiter, header in sorted(headers.items(), key=lambda each: -len(each[1])):
            if columns.fit(header):
                return skipped, delimiter
            if (score := (len(columns.find(header)), min(len(header), 2))) > best_score:
                best, best_score = (skipped, delimiter), score
    return best


def _repeats_header(cells: list[str], header: list[str]) -> bool:
    """As it does where files were joined end to end."""
    return cells[1:] == header[1:] and cells[0].lstrip("\ufeff") == header[0]


def _json_records(path: Path, stream: TextIO, columns: Columns) -> Iterator[Record]:
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    number = 0
    for line, value in _JsonScanner(path, stream):
        for record in _unwrapped(value, columns):
            number += 1
            where = f"{path}, line {line}" + ("" if number <= line else f", record {number}")
            if not isinstance(record, dict):
                raise InputError(f"{where}: expected an object with {', '.join(columns.required)}.")
            if (keys := tuple(record)) not in layouts:
                layouts[keys] = columns.locate(keys, where)
            yield Record(where, line, {name: record[keys[place]] for name, place in layouts[keys].items()})


def _unwrapped(value: Any, columns: Columns) -> Iterable[Any]:
    """The records of a wrapper such as {"data": [...]}, or else the value itself."""
    if isinstance(value, dict):
        lists = [
            each for each in value.values() if each and isinstance(each, list) and isinstance(each[0], dict)
        ]
        if len(lists) == 1 and not columns.fit(list(value)) and columns.fit(list(lists[0][0])):
            return lists[0]
    return [value]


class _JsonScanner:
    """Yields the values of JSON Lines or of a JSON array with their lines, holding little more than one."""

    def __init__(self, path: Path, stream: TextIO) -> None:
        self.path = path
        self.stream = stream
        self.decoder = json.JSONDecoder(object_pairs_hook=self._without_repeats)
        self.text = ""
        self.offset = 0
        self.line = 1

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        in_array = False
        while character := self._next_character():
            if character == ("]" if in_array else "["):
                in_array = not in_array
                self._advance(self.offset + 1)
            else:
                line = self.line
                yield line, self._decode()
        if in_array:
            raise self._error("the array is never closed, so the file may be cut short")

    def _next_character(self) -> str:
        while True:
            if gap := _BETWEEN_JSON_RECORDS.match(self.text, self.offset):
                self._advance(gap.end())
            if self.offset < len(self.text) or not self._read_more():
                return self.text[self.offset : self.offset + 1]

    def _decode(self) -> Any:
        while True:
            try:
                value, end = self.decoder.raw_decode(self.text, self.offset)
            except json.JSONDecodeError as error:
                # No JSON token spans lines, so more text can only mend a fault in the last line read.
                if "\n" in self.text[error.pos :].rstrip() or not self._read_more():
                    raise self._error(
                        f"the record is not valid JSON ({error.msg.removesuffix(' at')})"
                    ) from error
            except InputError:
                raise
            except (RecursionError, ValueError) as error:
                raise self._error("the record is nested too deeply or holds too long a number") from error
            else:
                self._advance(end)
                return value

    def _read_more(self) -> bool:
        held = len(self.text) - self.offset
        if held > MAX_RECORD_CHARACTERS:
            raise self._error(f"the record is longer than {MAX_RECORD_CHARACTERS:,} characters")
        more = self.stream.read(max(held, _BLOCK_CHARACTERS))
        self.text, self.offset = self.text[self.offset :] + more, 0
        return bool(more)

    def _advance(self, end: int) -> None:
        self.line += self.text.count("\n", self.offset, end)
        self.offset = end

    def _without_repeats(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for key, value in pairs:
            if key in record and record[key] != value:
                raise self._error(f"the key {key[:30]!r} has two values")
            record[key] = value
        return record

    def _error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {cause}. Mend or remove it.")
