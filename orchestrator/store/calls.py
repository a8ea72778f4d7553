"""The answered calls of generations that have no `ok` row yet, so that none is paid for twice.

Only replies are kept. A request is known by its key, and so the log grows with the new text of each turn.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.reply_validation.fair_try import Cause
from orchestrator.store import shards
from orchestrator.store.change import Change
from orchestrator.store.folder import Folder
from orchestrator.store.index import read_index
from orchestrator.store.rows import OK, new_row_id, to_json, to_table
from providers.messages import Reply
from suites.files.atomic import TEMPORARY_SUFFIX

CALLS = "calls"
# A worker reads a few conversations at a time, and must decode every row group that holds a part of one.
_ROW_GROUP_BYTES = 2**18
_MERGED_BYTES = 2**23
_FILES_TO_MERGE = 32
_SCHEMA = pa.schema(
    {
        "generation_id": pa.string(),
        "key": pa.string(),
        "reply": pa.string(),
        "attempts": pa.int32(),
        "latency_s": pa.float64(),
        "cost_usd": pa.float64(),
        "answered_at": pa.int64(),
        "row_id": pa.int64(),
    }
)
_decode_reply = msgspec.json.Decoder(Reply).decode
CallRecord = tuple[str, str, str, int, float, float | None, int]


class StoredCall(msgspec.Struct, gc=False):
    generation_id: str
    key: str
    reply: Reply
    attempts: int = 1
    latency_s: float = 0.0
    cost_usd: float | None = None
    answered_at: int = msgspec.field(default_factory=lambda: time.time_ns() // 1000)

    def record(self) -> CallRecord:
        """A copy, which no strategy can change by editing its reply."""
        measured = self.attempts, self.latency_s, self.cost_usd, self.answered_at
        return self.generation_id, self.key, to_json(self.reply), *measured


def write_calls(folder: Folder, calls: Iterable[StoredCall], subfolder: str = CALLS) -> None:
    write_records(folder, [call.record() for call in calls], subfolder)


def write_records(folder: Folder, records: Sequence[CallRecord], subfolder: str = CALLS) -> None:
    _write(folder, subfolder, [to_table([(*record, new_row_id()) for record in records], _SCHEMA)])


class CallLog:
    """Knows which row groups hold each generation's calls, as of the last `refresh`."""

    def __init__(self, folder: Folder, subfolder: str = CALLS) -> None:
        self._folder, self._subfolder = folder, subfolder
        self._places: dict[str, list[tuple[str, int]]] = {}

    def __contains__(self, generation_id: str) -> bool:
        return generation_id in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def refresh(self) -> "CallLog":
        def read(name: str, file: pq.ParquetFile) -> Iterator[tuple[tuple[str, int], list[str]]]:
            for group in range(file.num_row_groups):
                column = file.read_row_group(group, ["generation_id"], use_threads=False)[0]
                yield (name, group), column.unique().to_pylist()

        places = defaultdict(list)
        for place, generation_ids in shards.scan(self._folder, [self._subfolder], read):
            for generation_id in generation_ids:
                places[generation_id].append(place)
        self._places = dict(places)
        return self

    def read(self, generation_ids: Collection[str]) -> dict[str, dict[str, StoredCall]]:
        """Each generation's calls, by key. Of two with one key, the later is the one that was built on."""
        while True:
            try:
                records = list(self._records(generation_ids))
                break
            except FileNotFoundError:
                self.refresh()  # The file was merged, or proved damaged.
        found: dict[str, dict[str, StoredCall]] = defaultdict(dict)
        for record in sorted(records, key=lambda record: record["answered_at"]):
            del record["row_id"]
            record["reply"] = _decode_reply(record["reply"])
            call = StoredCall(**record)
            found[call.generation_id][call.key] = call
        return dict(found)

    def _records(self, generation_ids: Collection[str]) -> Iterator[dict[str, Any]]:
        groups: dict[str, set[int]] = defaultdict(set)
        for generation_id in generation_ids:
            for name, group in self._places.get(generation_id, ()):
                groups[name].add(group)
        wanted = set(generation_ids)

        def read(name: str, file: pq.ParquetFile) -> Iterator[dict[str, Any]]:
            for group in groups[name]:
                table = file.read_row_group(group, use_threads=False)
                mask = [each in wanted for each in table["generation_id"].to_pylist()]
                yield from table.filter(mask).to_pylist()

        for name in groups:
            yield from shards.read_checked(self._folder, name, read)


def merge_calls(folder: Folder, subfolder: str = CALLS, at_least: int = _FILES_TO_MERGE) -> None:
    small = [each.name for each in shards.listed(folder, [subfolder]) if each.size < _ROW_GROUP_BYTES * 4]
    if len(small) >= at_least:
        with suppress(FileNotFoundError):
            _write(folder, subfolder, (table for name in small for table in shards.read_tables(folder, name)))
            for name in small:
                folder.delete(name)


def prune_calls(folder: Folder) -> None:
    """Drops the calls that nothing will replay. Call it only while no worker writes."""
    for entry in folder.entries(CALLS, TEMPORARY_SUFFIX):
        folder.delete(entry.name)
    if not (entries := shards.listed(folder, [CALLS])):
        return
    index = read_index(folder, ["generation_id"])
    done = set(index.filter(status=OK)["generation_id"])
    # Those replies came from a server that lacked what the strategy needs, and it may have been mended since.
    unsupported = index.filter(cause=Cause.UNSUPPORTED)
    ends = unsupported.select("generation_id", pl.col("finished_at").cast(pl.Int64)).sort("finished_at")
    useless_until = dict(ends.iter_rows())

    def needed(table: pa.Table) -> list[bool]:
        calls = pl.DataFrame(table.select(["generation_id", "answered_at"])).iter_rows()
        return [each not in done and at > useless_until.get(each, 0) for each, at in calls]

    for entry in entries:
        with suppress(FileNotFoundError):
            if _copy_in_part(folder, entry.name, needed, folder):
                folder.delete(entry.name)
    merge_calls(folder, at_least=2)


def remove_calls(change: Change, generation_ids: Collection[str]) -> None:
    def needed(table: pa.Table) -> list[bool]:
        return [each not in generation_ids for each in table["generation_id"].to_pylist()]

    for entry in shards.listed(change.run, [CALLS]):
        if _copy_in_part(change.run, entry.name, needed, change.folder):
            change.remove(entry.name)


def _copy_in_part(
    folder: Folder, name: str, needed: Callable[[pa.Table], list[bool]], target: Folder
) -> bool:
    """Writes the file's calls that are needed into `target`, unless all are. Says whether it did."""
    if all(all(needed(table)) for table in shards.read_tables(folder, name)):
        return False
    _write(target, CALLS, (table.filter(needed(table)) for table in shards.read_tables(folder, name)))
    return True


def _write(folder: Folder, subfolder: str, tables: Iterable[pa.Table]) -> None:
    for table in shards.regrouped(tables, _MERGED_BYTES):
        rows_per_group = max(1, table.num_rows * _ROW_GROUP_BYTES // table.nbytes)
        sink = pa.BufferOutputStream()
        pq.write_table(
            table.sort_by("generation_id"),
            sink,
            rows_per_group,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        )
        folder.write(shards.new_name(subfolder), sink.getvalue())
