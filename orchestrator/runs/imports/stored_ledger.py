"""Reads a run's ledger of imports, and writes it back."""

from collections.abc import Collection, Iterator

import polars as pl

from orchestrator.runs.expected import listed_imports, write_listed_imports
from orchestrator.runs.imports.ledger import Ledger
from orchestrator.runs.imports.records import RECORDS, content_of, read_records
from orchestrator.runs.run import StoredRun
from orchestrator.store.folder import Folder
from orchestrator.store.index import KEY
from orchestrator.store.rows import Key


def open_ledger(run: StoredRun, given: Collection[str] = ()) -> tuple[Ledger, dict[Key, int]]:
    """The ledger, and the `row_id` of each imported generation. `given` are the paths being imported."""
    stored = run.stored().filter(pl.col("model").is_in(run.manifest.imported))
    row_ids = dict(zip(keys_of(stored), stored["row_id"], strict=True))
    ledger = Ledger(read_records(run.folder), row_ids, set(keys_of(listed_imports(run.folder))), given)
    unrecorded = stored.filter(pl.col("row_id").is_in([row_ids[key] for key in ledger.unrecorded()]))
    for key, content in sorted(_contents(run, unrecorded), reverse=True):
        ledger.older.add(key, content)
    return ledger, row_ids


def save_ledger(ledger: Ledger, folder: Folder) -> None:
    for name in ledger.changed:
        folder.save(f"{RECORDS}/{name}.json", ledger.records[name])
    if expected := ledger.expected():
        write_listed_imports(folder, sorted(expected))


def keys_of(rows: pl.DataFrame) -> Iterator[Key]:
    return map(Key._make, rows.select(KEY).iter_rows())


def _contents(run: StoredRun, rows: pl.DataFrame) -> Iterator[tuple[Key, str]]:
    for batch in run.with_text(rows, ["response"]):
        for key, response in zip(keys_of(batch), batch["response"], strict=True):
            yield key, content_of(key.strategy, key.item_key, response or "")
