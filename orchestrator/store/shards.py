"""Parquet files that never change once written: writing them, and reading them while they are merged."""

import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.store.folder import FileEntry, Folder, StorageError
from orchestrator.store.rows import TEXT_COLUMNS, Row, rows_to_table

T = TypeVar("T")
WORKING, FINAL, DAMAGED = "shards", "generations", "damaged"
# In the order in which rows move, so that a reader does not look where they are going before they leave.
GENERATION_FOLDERS = (WORKING, FINAL)
_NAME_TIME = "%Y%m%dT%H%M%S"  # a file's name starts with the time at which it was written, in UTC
ROW_GROUP_BYTES = 16 * 2**20
FILE_BYTES = 64 * 2**20
_ROWS_AT_A_TIME = 200
_UNIQUE_COLUMNS = {*TEXT_COLUMNS, "data", "generation_id", "row_id", "finished_at", "latency_s", "elapsed_s"}
_READ_ERRORS = (OSError, pa.ArrowException, UnicodeDecodeError)

log = logging.getLogger("stepsweep")


class Unrepaired(StorageError):
    """A file is damaged, and the run cannot be written, so it stays where it is."""


def empty_table(schema: pa.Schema) -> pa.Table:
    """As `schema.empty_table()`, but without its slow import of pandas."""
    return pa.Table.from_batches([], schema)


def encode(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with open_writer(sink, table.schema) as writer:
        _write_row_groups(writer, table)
    return sink.getvalue()


def open_writer(sink: Any, schema: pa.Schema) -> pq.ParquetWriter:
    repetitive = [name for name in schema.names if name not in _UNIQUE_COLUMNS]
    return pq.ParquetWriter(
        sink,
        schema,
        compression="zstd",
        use_dictionary=repetitive,
        write_statistics=[name for name in repetitive if name in ("model", "status")],
        write_page_checksum=True,
    )


def write(folder: Folder, subfolder: str, tables: Iterable[pa.Table]) -> list[str]:
    """Writes the tables as few files, with bounded memory, and returns their names."""
    names = []
    groups = regrouped(tables)
    for first in groups:
        sink = pa.BufferOutputStream()
        with open_writer(sink, first.schema) as writer:
            _write_row_groups(writer, first)
            while sink.tell() < FILE_BYTES and (group := next(groups, None)) is not None:
                _write_row_groups(writer, group)
        names.append(new_name(subfolder))
        folder.write(names[-1], sink.getvalue())
    return names


def write_rows(folder: Folder, rows: Iterator[Row]) -> None:
    """Writes rows of any number into generations/, holding only a few at a time."""
    write(folder, FINAL, map(rows_to_table, iter(lambda: list(islice(rows, _ROWS_AT_A_TIME)), [])))


def new_name(subfolder: str) -> str:
    return f"{subfolder}/{time.strftime(_NAME_TIME, time.gmtime())}-{uuid.uuid4().hex[:16]}.parquet"


def listed(folder: Folder, subfolders: Sequence[str]) -> list[FileEntry]:
    entries = (entry for subfolder in subfolders for entry in folder.entries(subfolder, ".parquet"))
    return [entry for entry in entries if not entry.name.rpartition("/")[2].startswith(".")]


def scan(
    folder: Folder, subfolders: Sequence[str], read: Callable[[str, pq.ParquetFile], Iterator[T]]
) -> Iterator[T]:
    """Reads every row at least once, even while a sweep merges files under us."""
    seen: set[str] = set()
    for look in range(10_000):
        moved = False
        for entry in listed(folder, subfolders):
            if entry.name not in seen:
                seen.add(entry.name)
                try:
                    yield from read_checked(folder, entry.name, read)
                except FileNotFoundError:
                    moved = True
                except Unrepaired as error:
                    _warn_once(f"{error} Until then its rows are left out.")
        # A listing that races a merge can miss both the old file and the new one, so always look twice.
        if look and not moved:
            return
    raise StorageError(f"The files in {folder.address} keep vanishing as they are read.")


def read_checked(
    folder: Folder, name: str, read: Callable[[str, pq.ParquetFile], Iterator[T]]
) -> Iterator[T]:
    """Raises FileNotFoundError if the file is gone, or proves damaged and is set aside."""
    try:
        with folder.open(name) as source:
            yield from read(name, _parquet(source))
    except FileNotFoundError:
        raise
    except _READ_ERRORS as error:
        # Arrow reports a bad disk and a bad file alike. Only bytes that we hold and cannot parse are damage.
        content = folder.read(name)
        intact, whole = _intact_row_groups(content)
        if whole:
            raise StorageError(f"Cannot read {folder.address}/{name}: {error}") from None
        _set_aside(folder, name, content, intact)
        raise FileNotFoundError(name) from None


def read_tables(folder: Folder, name: str) -> Iterator[pa.Table]:
    """Reads a whole file, a row group at a time, as `read_checked` does."""
    return read_checked(folder, name, row_groups)


def row_groups(_name: str, file: pq.ParquetFile) -> Iterator[pa.Table]:
    for group in range(file.num_row_groups):
        yield file.read_row_group(group, use_threads=False)


def rows_at(file: pq.ParquetFile, positions: pa.Array, columns: Sequence[str] | None) -> Iterator[pa.Table]:
    """The rows at those positions, reading only the row groups that hold them."""
    places, start = pl.Series(positions), 0
    for group in range(file.num_row_groups):
        end = start + file.metadata.row_group(group).num_rows
        if len(wanted := places.filter(places.is_between(start, end, closed="left"))):
            yield file.read_row_group(group, columns, use_threads=False).take((wanted - start).to_arrow())
        start = end


def _parquet(source: Any) -> pq.ParquetFile:
    return pq.ParquetFile(source, page_checksum_verification=True)


def _intact_row_groups(content: bytes) -> tuple[list[int], bool]:
    try:
        file = _parquet(pa.BufferReader(content))
    except _READ_ERRORS:
        return [], False
    intact = []
    for group in range(file.num_row_groups):
        with suppress(*_READ_ERRORS):
            table = file.read_row_group(group)
            table.validate(full=True)
            if "row_id" in table.column_names:
                intact.append(group)
    return intact, len(intact) == file.num_row_groups


def _set_aside(folder: Folder, name: str, content: bytes, intact: list[int]) -> None:
    subfolder, _, base = name.rpartition("/")
    rescued = (_parquet(pa.BufferReader(content)).read_row_group(group) for group in intact)
    try:
        write(folder, subfolder, rescued)
        folder.move(name, f"{DAMAGED}/{base}")
    except StorageError:
        raise Unrepaired(
            f"{folder.address}/{name} is damaged, and the run cannot be written. Copy the run to a folder "
            "that can, and its sound rows are rescued there."
        ) from None
    log.warning("%s is damaged and was moved to %s/. What it lost must be made again.", name, DAMAGED)


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def regrouped(tables: Iterable[pa.Table], most_bytes: int = ROW_GROUP_BYTES) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    size = 0
    for table in tables:
        if held and size + table.nbytes > most_bytes:
            yield pa.concat_tables(held)
            held, size = [], 0
        if table.num_rows:
            held.append(table)
            size += table.nbytes
    if held:
        yield pa.concat_tables(held)


def _write_row_groups(writer: pq.ParquetWriter, table: pa.Table) -> None:
    if table.nbytes <= ROW_GROUP_BYTES or table.num_rows == 1:
        writer.write_table(table)
        return
    half = table.num_rows // 2
    _write_row_groups(writer, table.slice(0, half))
    _write_row_groups(writer, table.slice(half))
