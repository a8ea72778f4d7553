"""imports/: for each log that a run has imported, which of its rows is which generation."""

import re
import uuid
from collections.abc import Mapping
from typing import Any

import msgspec

from orchestrator.store.folder import Folder
from orchestrator.store.rows import Key
from suites.base import digest
from suites.files.records import column_key

RECORDS = "imports"
REQUESTS = "requests"  # the record of the batches' requests that have no reply yet
# Fewer characters than Excel keeps of a cell, so that a log which has passed through it is still known.
_COMPARED_CHARACTERS = 30_000
_CELL_CHARACTERS = 300
_PARTS = re.compile(r"(\d{1,30}(?:[.,]\d+)?)|[^\W\d_]+")
# What one program writes and another leaves out, as in 06:00:00Z and 6:00.
_FILLERS = frozenset({"0", "t", "z", "utc", "none", "null", "nan", "na"})


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One row of a log, or one that the log planned."""

    key: Key | None  # None once its model has been dropped from the run
    content: str = ""  # from `content_of`
    cells: tuple[str, ...] = ()  # from `cell_of`, for the first so many of its record's columns
    place: str | None = None  # these three are the row's `Origin`
    call: str | None = None
    time: str = ""
    error: str = ""  # a digest of its error, if it has one
    is_older: bool = False  # its generation was imported before records were kept


class Record(msgspec.Struct, eq=False):
    """One log as it was last imported, with any logs that retried it."""

    name: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex[:16])
    is_task: bool = False  # its name is that of an Inspect task, and each row has a place in it
    is_batch: bool = False
    path: str = ""
    modified_ns: int = 0
    checksum: int = 0  # the sum of its rows' contents, which their order does not change
    columns: list[str] = []
    entries: list[Entry] = []
    absent: list[Entry] = []

    def cells_of(self, others: Mapping[str, Any]) -> tuple[str, ...]:
        """The row's other cells in the order of `columns`, which grows by any that are new."""
        filled = {column_key(name): cell for name, value in others.items() if (cell := _cell_of(value))}
        self.columns += [name for name in filled if name not in self.columns]
        return tuple(filled.get(name, "") for name in self.columns)


def read_records(folder: Folder) -> dict[str, Record]:
    records = folder.records(RECORDS, Record, "its log is known by its replies")
    return {record.name: record for record in records.values()}


def content_of(strategy: str, item_key: str, response: str) -> str:
    """A digest of a row that stays the same when its file is saved in another format."""
    text = response.replace("\r\n", "\n")[:_COMPARED_CHARACTERS]
    return digest(strategy, item_key, " ".join(text.split()).removeprefix("'"))


def _cell_of(value: Any) -> str:
    """A digest of a cell's words and numbers, however they are punctuated. A blank cell has none."""
    found = _PARTS.finditer(str(value)[:_CELL_CHARACTERS].casefold())
    parts = (f"{float(part[1].replace(',', '.')):.14g}" if part[1] else part[0] for part in found)
    text = " ".join(part for part in parts if part not in _FILLERS)
    return text and digest(text)[:8]
