"""A run's own copy of its items."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.rows import ARROW_TYPES, to_table
from suites.base import Item, digest
from suites.errors import InputError
from suites.measures import OWN_AXIS, Measures

ITEMS = "items"
_COMMON = {"item_key": str, "dataset": str, "item_id": str, "steps": int, "sample": int, "data": str}
_BATCH = 2000


def item_key(item: Item) -> str:
    return _keyed(item)[0]


def items_table(items: Iterable[Item], measures: Measures) -> pa.Table:
    rest = iter(items)
    first = list(islice(rest, 1))
    own = [name for item in first for name in item.axes if name.startswith(OWN_AXIS)]
    names = list(dict.fromkeys([*measures.axes, *own]))
    kinds = _COMMON | {name: measures.axes[name].kind if name in measures.axes else str for name in names}
    schema = pa.schema([(name, ARROW_TYPES[kind]) for name, kind in kinds.items()])
    tables, records = [], []
    for item in chain(first, rest):
        key, data = _keyed(item)
        axes = [item.axes.get(name) for name in names]
        records.append((key, item.dataset, item.item_id, item.steps, item.sample, data, *axes))
        if len(records) == _BATCH:
            tables.append(to_table(records, schema))
            records = []
    return pa.concat_tables([*tables, to_table(records, schema)])


def items_of(table: pa.Table) -> list[Item]:
    columns = table.to_pydict()
    axes = [name for name in columns if name not in _COMMON]
    columns["data"] = [msgspec.json.decode(text) for text in columns["data"]]
    common = zip(*(columns[name] for name in ("dataset", "item_id", "steps", "sample", "data")), strict=True)
    return [
        Item(dataset, item_id, steps, sample, {axis: columns[axis][at] for axis in axes}, data)
        for at, (dataset, item_id, steps, sample, data) in enumerate(common)
    ]


def write_items(folder: Folder, name: str, table: pa.Table) -> None:
    folder.write(f"{ITEMS}/{name}", shards.encode(table))


def item_files(folder: Folder) -> list[str]:
    return [entry.name.removeprefix(f"{ITEMS}/") for entry in shards.listed(folder, [ITEMS])]


def read_items(folder: Folder, name: str, without: Sequence[str] = ()) -> pa.Table:
    try:
        content = pa.BufferReader(folder.read(f"{ITEMS}/{name}"))
        file = pq.ParquetFile(content, page_checksum_verification=True)
        return file.read([column for column in file.schema_arrow.names if column not in without])
    except (OSError, pa.ArrowException):
        raise InputError(
            f"{folder.address}/{ITEMS}/{name} is missing or damaged. "
            "Repeat the sweep or import that made it, and it is written again."
        ) from None


def _keyed(item: Item) -> tuple[str, bytes]:
    data = msgspec.json.encode(item.data)
    return digest(item.dataset, item.item_id, data), data
