"""What an export holds besides its rows, and how it is made a run again, which can then be joined."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import polars as pl
import pyarrow as pa

from orchestrator.logs.masking import masked_line
from orchestrator.runs.expected import write_listed_imports
from orchestrator.runs.imports.exported_grid import ExportedGrid, grid_of
from orchestrator.runs.imports.joined_settings import NOT_EXPORTED
from orchestrator.runs.results import export_batches, grid_rows
from orchestrator.runs.run import SKIPPED, StoredRun
from orchestrator.store import shards
from orchestrator.store.batches import BatchRecord, batch_records
from orchestrator.store.folder import Folder
from orchestrator.store.items import item_key, items_table, write_items
from orchestrator.store.manifest import Manifest, ModelEntry, Planned, Settings
from orchestrator.store.rows import FAILED, OK, SCHEMA, Key, OtherCause, Row
from orchestrator.store.spend import SPEND, Spend, spend_by_file
from orchestrator.store.verdicts import judge_row
from suites.base import Item, digest
from suites.errors import InputError
from suites.files import tables
from suites.importing import unknown_item

NOT_EXPORTED_ITEM = "not exported #"  # how the id starts, of an item whose row an export lacks
_ITEM, _RUN = "stepsweep_item", "stepsweep_run"
_REQUIRED = (*SCHEMA.names[: SCHEMA.names.index("status") + 1], "finished_at", "response")
_OPTIONAL = [name for name in SCHEMA.names if name not in (*_REQUIRED, "row_id", "supersedes")]
_GUARD = re.compile(r"^'(?=\s*[=+\-@＝＋－＠]|[\t\r])")  # what the export puts before a formula
_FILE_NAME = re.compile(r"[\w-]+")
_EPOCH = datetime.fromtimestamp(0, UTC)
_MOST_MISSING = 10**7


class _Facts(msgspec.Struct):
    """What an export says of one model and its run. It has no address and no config."""

    suite: Settings
    identity: Settings
    strategies: dict[str, Settings]
    model: ModelEntry
    generations: dict[str, int]  # by strategy: how many were stored or planned
    spend: dict[str, Spend]  # the whole run's, by attempt
    batches: list[BatchRecord]
    grid: ExportedGrid | None = None  # the whole run's, with its first model alone


def exported(run: StoredRun) -> Iterator[pl.DataFrame]:
    """`export_batches`, with what an import needs: on each model's first row, and its first of each item."""
    items = {item_key(item): item for each in run.grids() for item in each}
    rows = grid_rows(run)
    grid = grid_of(run, rows, items)
    counts = rows.filter(pl.col("status") != SKIPPED).group_by("model", "strategy").len().rows()
    items_of: dict[str, set[str]] = defaultdict(set)
    for batch in export_batches(run):
        described: dict[str, list[bytes | None]] = {_ITEM: [], _RUN: []}
        for model, key in batch.select("model", "item_key").iter_rows():
            described[_ITEM].append(None if key in items_of[model] else msgspec.json.encode(items.get(key)))
            facts = (
                None if items_of[model] else _facts(run, model, counts, grid if len(items_of) == 1 else None)
            )
            described[_RUN].append(msgspec.json.encode(facts) if facts else None)
            items_of[model].add(key)
        yield batch.hstack(pl.DataFrame(described, dict.fromkeys(described, pl.Binary)).cast(pl.String))


def _facts(run: StoredRun, model: str, counts: list[tuple[Any, ...]], grid: ExportedGrid | None) -> _Facts:
    manifest = run.manifest
    entry = manifest.models.get(model, ModelEntry(imported=True))
    return _Facts(
        manifest.suite,
        manifest.identity,
        manifest.strategies,
        ModelEntry(entry.imported, entry.identity, server={"revision": entry.server.get("revision")}),
        {strategy: count for label, strategy, count in counts if label == model},
        {Path(name).stem: spend for name, spend in spend_by_file(run.folder).items()},
        [record for record in batch_records(run.folder) if not record.lines],
        grid,
    )


def is_export(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".csv", ".jsonl") and path.is_file():
        with suppress(InputError):
            return tables.has_columns(path, _REQUIRED)
    return False


def grid_in(path: Path) -> ExportedGrid | None:
    """None for the export of an earlier release."""
    described = (_decoded(row, _RUN, _Facts) for row in tables.read_table(path, ["model"], [_RUN]))
    return next((facts.grid for facts in described if facts and facts.grid), None)


def unpack(path: Path, folder: Folder, fallback: Callable[[], StoredRun]) -> StoredRun:
    """Makes a run of an export. `fallback` gives the suite and the items where the export has none."""
    facts: dict[str, _Facts] = {}
    items: dict[str, Item] = {}
    for row in tables.read_table(path, ["model"], [_ITEM, _RUN]):
        if described := _decoded(row, _RUN, _Facts):
            facts[_text(row, "model") or ""] = described
        if item := _decoded(row, _ITEM, Item | None):
            items[item_key(item)] = item
    first = next(iter(facts.values()), None)
    settings = first or fallback().manifest
    for each in facts.values():
        if each.identity != settings.identity:
            raise InputError(f"{path} holds the exports of runs with different settings. Import each alone.")
    run = StoredRun(folder, Manifest(suite=settings.suite, identity=settings.identity))
    finder, keys = _ItemFinder(run, items, None if first else fallback()), list[Key]()

    def rows() -> Iterator[Row]:
        for line in tables.read_table(path, _REQUIRED, _OPTIONAL):
            row = _row(line)
            finder.find(row, line)
            keys.append(Key(row.model, row.strategy, row.repeat, row.item_key))
            yield row

    shards.write_rows(folder, rows())
    if len(set(keys)) < len(keys):
        raise InputError(
            f"{path} holds a generation twice, as when exports are put together. Import each alone."
        )
    _write_plan(run, keys, items, facts)
    for each in facts.values():
        run.manifest.strategies |= each.strategies
        _write_money(folder, each, path)
    run.manifest.save(folder)
    return run


def _write_money(folder: Folder, facts: _Facts, path: Path) -> None:
    if not all(map(_FILE_NAME.fullmatch, [*facts.spend, *(each.token for each in facts.batches)])):
        raise InputError(f"{path}: its column {_RUN} was edited. Export the run again.")
    for name, spend in facts.spend.items():
        folder.save(f"{SPEND}/{name}.json", spend)
    for record in facts.batches:
        record.save(folder)


def _write_plan(run: StoredRun, keys: list[Key], items: dict[str, Item], facts: dict[str, _Facts]) -> None:
    """Plans each row, and as many unknown ones as the run had and the export lacks."""
    written: set[str] = set()

    def items_file(some: list[Item], prefix: str = "") -> str:
        if (name := f"{prefix}{digest(*map(item_key, some))}.parquet") not in written:
            write_items(run.folder, name, items_table(some, run.suite.measures))
            written.add(name)
        return name

    series: dict[tuple[str, str], dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for key in keys:
        series[key.model, key.strategy][key.repeat].add(key.item_key)
    for label, each in facts.items():
        for strategy in each.generations:
            series[label, strategy]
    listed = []
    for (label, strategy), repeats in series.items():
        known = facts.get(label)
        entry = run.manifest.models.setdefault(label, known.model if known else ModelEntry(imported=True))
        planned = {
            repeat: items_file([items[key] for key in sorted(some)]) for repeat, some in repeats.items()
        }
        count = known.generations.get(strategy, 0) if known else 0
        lacking = min(count - sum(map(len, repeats.values())), _MOST_MISSING)
        unknown = [unknown_item(f"{NOT_EXPORTED_ITEM}{number + 1}") for number in range(lacking)]
        unknown_file = items_file(unknown, NOT_EXPORTED) if unknown else None
        if entry.imported:
            listed += [Key(label, strategy, 0, item_key(item)) for item in unknown]
        else:
            # Of the repeats that have the same items, the highest plans them all.
            highest = {name: repeat for repeat, name in sorted(planned.items())}
            entry.planned += [Planned(label, strategy, repeat + 1, name) for name, repeat in highest.items()]
            entry.planned += [Planned(label, strategy, 1, unknown_file)] if unknown_file else []
    write_listed_imports(run.folder, listed)


class _ItemFinder:
    """Finds the item of a row that does not hold it, as none did before this release."""

    def __init__(self, run: StoredRun, items: dict[str, Item], target: StoredRun | None) -> None:
        self._run, self._items, self._target = run, items, target

    def find(self, row: Row, line: tables.Row) -> None:
        suite = self._run.suite
        if row.suite != suite.name:
            raise line.error(
                f"it is of the {row.suite} suite. Import it with suite={row.suite} and its keys."
            )
        if row.item_key in self._items:
            return
        item = self._stored.get(row.item_key) or self._of_prompt(row) or self._drawn.get(row.item_key)
        if item is None:
            raise line.error(
                f"{row.item_id} of {row.dataset} is not that item under these settings. Import the export "
                "into a new run with the suite.* keys of its sweep, or join the run that it came from."
            )
        self._items[row.item_key] = item

    def _of_prompt(self, row: Row) -> Item | None:
        with suppress(InputError):
            if shown := self._run.suite.logged_item(row.prompt or "", {}):
                item = replace(shown, dataset=row.dataset, item_id=row.item_id)
                return item if item_key(item) == row.item_key else None
        return None

    @cached_property
    def _stored(self) -> dict[str, Item]:
        grids = self._target.grids() if self._target else ()
        return {item_key(item): item for grid in grids for item in grid}

    @cached_property
    def _drawn(self) -> dict[str, Item]:
        return {item_key(item): item for item in self._run.suite.items()}


def _decoded(row: tables.Row, column: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind) if (text := row.text(column)) else None
    except msgspec.MsgspecError:
        raise row.error(f"{column} was edited or cut short. Export the run again.") from None


def _row(line: tables.Row) -> Row:
    values = {name: _value(line, name) for name in (*_REQUIRED, *_OPTIONAL)}
    if values["status"] == OK:
        values["response"] = values["response"] or ""
    if blank := [name for name in _REQUIRED if values[name] is None and name != "response"]:
        raise line.error(f"{blank[0]} is blank. Export the run again.")
    if values["status"] not in (OK, FAILED) or not 0 <= values["repeat"] <= _MOST_MISSING:
        raise line.error("its status or its repeat was edited. Export the run again.")
    row = Row(**values)
    if "cause" not in line.cells:
        # An earlier release wrote it, under rules that excused some of the model's own failures.
        row.cause = row.error and row.error.partition(":")[0]  # type: ignore[assignment]
        judge_row(row, was_checked=True)
        if row.cause == OtherCause.LOGGED and row.error:
            row.error = masked_line(row.error)
    return row


def _value(line: tables.Row, name: str) -> Any:
    kind = SCHEMA.field(name).type
    if pa.types.is_integer(kind):
        return line.integer(name)
    if pa.types.is_string(kind):
        return _text(line, name)
    if not (text := line.text(name)):
        return None
    try:
        if pa.types.is_floating(kind):
            return float(text)
        return (datetime.fromisoformat(text) - _EPOCH) // timedelta(microseconds=1)
    except (ValueError, TypeError):
        raise line.error(f"{name} is {text[:40]!r}, which is not as it was exported.") from None


def _text(line: tables.Row, name: str) -> str | None:
    text = line.text(name)
    return (_GUARD.sub("", text) if line.path.suffix.lower() == ".csv" else text) or None
