"""Adds other runs to a run, with their rows, their spend and all that a resume needs."""

from collections.abc import Iterator, Mapping

import polars as pl
import pyarrow as pa

from orchestrator.runs.expected import against_plan, listed_imports
from orchestrator.runs.imports.joined_settings import join_settings
from orchestrator.runs.imports.records import REQUESTS, Record, read_records
from orchestrator.runs.imports.result import ImportResult
from orchestrator.runs.imports.stored_ledger import keys_of, open_ledger, save_ledger
from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from orchestrator.store.batches import batch_records
from orchestrator.store.calls import CALLS
from orchestrator.store.folder import Folder
from orchestrator.store.index import KEY
from orchestrator.store.items import item_files, read_items, write_items
from orchestrator.store.lease import is_being_written
from orchestrator.store.manifest import Manifest
from orchestrator.store.merge import adding_to
from orchestrator.store.pool_log import POOL
from orchestrator.store.rows import OK, SCHEMA, generation_id, new_row_id
from orchestrator.store.spend import SPEND, Spend, spend_by_file, spent_so_far
from suites.base import digest
from suites.errors import InputError

# Their files never change, and no two have one name, whichever run wrote them.
_COPIED_FOLDERS = (CALLS, "embeddings", "checks", POOL)
# One try at a generation is known in any run or export by the microsecond at which it ended.
_TRY = ("model", "strategy", "item_key", "finished_at")
_HELD = (*KEY, "status", "finished_at")


def join_runs(folder: Folder, others: Mapping[str, StoredRun]) -> ImportResult:
    """`others` go by the names that messages give them. They are only read."""
    for name, other in others.items():
        if other.folder.address == folder.address:
            raise InputError(f"{name} is the run itself. Name another run to join to it.")
        if is_being_written(other.folder):
            raise InputError(f"{name} is being written. Join it once that has stopped.")
    with adding_to(folder) as change:
        join = _Join(StoredRun(folder, Manifest.load(folder) or Manifest()), change.folder)
        for name, other in others.items():
            join.add(name, other)
        return join.finish()


class _Join:
    def __init__(self, run: StoredRun, staged: Folder) -> None:
        self._run, self._staged = run, staged
        stored = run.every_stored()
        self._held = stored.select(_HELD)
        left = against_plan(run, stored).filter(pl.col("status") != OK)
        self._unfinished = set(left.select("model", "strategy").iter_rows())
        self._ledger, self._row_ids = open_ledger(run)
        self._item_keys = {
            name: read_items(run.folder, name, ["data"])["item_key"].to_pylist()
            for name in item_files(run.folder)
        }
        self._spend = spend_by_file(run.folder)
        self._batches = {record.token: record for record in batch_records(run.folder)}
        self._added = self._known = self._replaced = 0
        self._models: dict[str, None] = {}
        self._warnings: list[str] = []

    def add(self, name: str, other: StoredRun) -> None:
        theirs = other.every_stored(["cost_usd"])
        self._leave_out_own_rows(other, theirs)
        ours = {key for keys in self._item_keys.values() for key in keys}
        self._run.manifest.withdrawn += [key for key in other.manifest.withdrawn if key not in ours]
        self._copy_items(other)
        join_settings(self._run, other, name, self._unfinished)
        is_imported = pl.col("model").is_in(other.manifest.imported)
        swept, twice = self._new_swept_rows(theirs.filter(~is_imported))
        rows = pl.concat([swept, self._new_imported_rows(other, theirs.filter(is_imported))])
        shards.write(self._staged, shards.FINAL, _whole_rows(other, rows))
        self._copy_money_and_calls(other)
        if not spent_so_far(other.folder).total and (cost := rows["cost_usd"].sum()):
            # An old export has only the costs of its rows.
            self._staged.new_record(SPEND)(Spend(float(cost)))
        rows = rows.with_columns(repeat="new_repeat")
        replaced = len(rows.join(self._held, on=KEY, how="semi"))
        self._held = pl.concat([self._held.join(rows, on=KEY, how="anti"), rows.select(_HELD)])
        if twice:
            self._warnings.append(
                f"{twice:,} generations were made both in this run and in {name}. This run's own are kept, "
                "and the spend on both is counted."
            )
        self._added += len(rows) - replaced
        self._replaced += replaced
        self._known += len(theirs) - len(rows)
        self._models |= dict.fromkeys(other.manifest.models)

    def finish(self) -> ImportResult:
        save_ledger(self._ledger, self._staged)
        self._run.manifest.save(self._staged)
        missing = len(self._ledger.expected() - self._row_ids.keys())
        counts = self._added, self._known, self._replaced, missing
        warnings = *self._warnings, *self._ledger.warnings
        return ImportResult(self._run.folder.address, *counts, tuple(self._models), warnings)

    def _leave_out_own_rows(self, other: StoredRun, theirs: pl.DataFrame) -> None:
        """An old export does not say that its models were swept. Those of this very run add nothing."""
        new = set(theirs.join(self._held, on=_TRY, how="anti")["model"])
        for label in other.manifest.imported:
            if label not in new and (ours := self._run.manifest.models.get(label)) and not ours.imported:
                other.manifest.models[label] = ours

    def _new_swept_rows(self, theirs: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """The rows to copy, and how many are left out since this run has a result of its own for them."""
        both = theirs.join(self._held, on=KEY, how="left", suffix="_here")
        is_ok, is_ok_here = pl.col("status") == OK, pl.col("status_here") == OK
        rows = both.filter(is_ok_here.is_null() | (is_ok & ~is_ok_here)).select(theirs.columns)
        twice = both.filter(is_ok, is_ok_here, pl.col("finished_at") != pl.col("finished_at_here"))
        return _placed(rows, rows["repeat"].to_list(), [None] * len(rows)), len(twice)

    def _new_imported_rows(self, other: StoredRun, theirs: pl.DataFrame) -> pl.DataFrame:
        """Their logs are entered as if they were imported here, since a repeat's number means nothing."""
        ledger, places = self._ledger, {key: at for at, key in enumerate(keys_of(theirs))}
        listed = {*places, *keys_of(listed_imports(other.folder))}
        records = read_records(other.folder)
        for record in records.values():
            record.entries = [entry for entry in record.entries if entry.key in listed]
            record.absent = [entry for entry in record.absent if entry.key in listed]
        before = {record: [entry.key for entry in record.entries] for record in records.values()}
        recorded = {entry.key for record in records.values() for entry in (*record.entries, *record.absent)}
        requests = records.pop(REQUESTS, Record()).absent
        logs = sorted((each for each in records.values() if each.entries), key=lambda each: each.modified_ns)
        ledger.add_logs(logs, requests)
        moves = {
            key: before[log][at] for key, (log, at) in ledger.writes.items() if key not in ledger.restated
        }
        ledger.writes.clear()
        for key in keys_of(theirs.join(self._held, on=_TRY, how="anti").sort("repeat")):
            if key not in recorded:
                moves[ledger.new_key(key)] = key
        ledger.listed |= listed - recorded - places.keys()
        sources = {key: places[source] for key, source in moves.items() if source in places}
        superseded = [self._row_ids.get(key) for key in sources]
        rows = _placed(theirs[list(sources.values())], [key.repeat for key in sources], superseded)
        self._row_ids.update(zip(sources, rows["new_row_id"], strict=True))
        return rows

    def _copy_items(self, other: StoredRun) -> None:
        """A file gets another name where this run has other items under its own."""
        for name in item_files(other.folder):
            table = read_items(other.folder, name)
            keys = table["item_key"].to_pylist()
            new_name = name if self._item_keys.get(name, keys) == keys else f"{digest(*keys)}.parquet"
            if new_name not in self._item_keys:
                write_items(self._staged, new_name, table)
                self._item_keys[new_name] = keys
            for entry in other.manifest.models.values():
                for planned in (*entry.planned, *entry.earlier):
                    if planned.items == name and entry is not self._run.manifest.models.get(planned.model):
                        planned.items = new_name

    def _copy_money_and_calls(self, other: StoredRun) -> None:
        """Each attempt and each batch has a file of its own, so one that both runs know counts once."""
        for name, spend in spend_by_file(other.folder).items():
            if name not in self._spend or spend.confirmed > self._spend[name].confirmed:
                self._staged.save(name, spend)
                self._spend[name] = spend
        for record in batch_records(other.folder):
            ours = self._batches.get(record.token)
            if ours is None or (ours.lines and (not record.lines or not ours.id)):
                record.save(self._staged)
                self._batches[record.token] = record
        for subfolder in _COPIED_FOLDERS:
            held = {file.name for file in self._run.folder.entries(subfolder)}
            for file in other.folder.entries(subfolder):
                if file.name not in held and file.name.endswith((".json", ".parquet")):
                    self._staged.write(file.name, other.folder.read(file.name))


def _placed(rows: pl.DataFrame, repeats: list[int], superseded: list[int | None]) -> pl.DataFrame:
    """The other run's rows, with where each is to stand in this one."""
    return rows.with_columns(
        new_repeat=pl.Series(repeats, dtype=pl.Int32),
        supersedes=pl.Series(superseded, dtype=pl.Int64),
        new_row_id=pl.Series([new_row_id() for _ in repeats], dtype=pl.Int64),
    )


def _whole_rows(other: StoredRun, rows: pl.DataFrame) -> Iterator[pa.Table]:
    copied = 0
    for batch in other.with_text(rows, [name for name in SCHEMA.names if name not in rows.columns]):
        batch = batch.with_columns(repeat="new_repeat", row_id="new_row_id")
        names = [generation_id(key.model, key.item_key, key.strategy, key.repeat) for key in keys_of(batch)]
        copied += len(batch)
        yield batch.with_columns(generation_id=pl.Series(names)).select(SCHEMA.names).to_arrow().cast(SCHEMA)
    if copied < len(rows):
        raise InputError(f"{other.folder.address} changed while it was read, so nothing was joined.")
