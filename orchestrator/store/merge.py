"""Keeps a run's files few. New files are written before old ones go, so a crash leaves only duplicates."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import polars as pl
import pyarrow as pa

from orchestrator.store import migration, shards
from orchestrator.store.change import Change, changing
from orchestrator.store.folder import FileEntry, Folder, StorageError
from orchestrator.store.index import is_superseded, read_index, read_rows, winners
from orchestrator.store.lease import hold_lease
from orchestrator.store.manifest import FORMAT_VERSION, Manifest
from orchestrator.store.rows import with_columns
from suites.files.atomic import TEMPORARY_SUFFIX

# Files are merged with others of about their size, so a row is rewritten a few times at most.
_SIZE_CLASSES = (2**18, 2**22, 2**25)
_FILES_TO_MERGE = 32
_VERIFIED = "verified.json"


def merge_small_files(folder: Folder, subfolder: str, at_least: int = _FILES_TO_MERGE) -> None:
    classes: dict[int, list[str]] = defaultdict(list)
    for entry in shards.listed(folder, [subfolder]):
        classes[bisect(_SIZE_CLASSES, entry.size)].append(entry.name)
    for size_class, names in classes.items():
        if size_class < len(_SIZE_CLASSES) and len(names) >= at_least:
            with suppress(FileNotFoundError):
                _rewrite(folder, names, subfolder, {})


def consolidate(folder: Folder) -> None:
    """Leaves each generation once in generations/, and no working shard."""
    while True:
        try:
            upgrade(folder)
            _consolidate(folder)
            break
        except FileNotFoundError:
            continue  # A file proved damaged and was set aside, so the winners must be chosen again.
    for subfolder in ("", *shards.GENERATION_FOLDERS):
        for entry in folder.entries(subfolder, TEMPORARY_SUFFIX):
            folder.delete(entry.name)


def upgrade(folder: Folder) -> None:
    """Converts a run of an earlier format on disk. A writer calls it before it changes the run."""
    manifest, old = Manifest.load(folder), migration.old_files(folder)
    if manifest and (old or manifest.format < FORMAT_VERSION):
        with changing(folder) as change:
            index = read_index(folder, ["finish_reason"])
            migration.rewrite_files(change, index.filter(pl.col("file").is_in(old)))
            manifest.save(change.folder)


@contextmanager
def adding_to(folder: Folder) -> Iterator[Change]:
    """Takes the run for one change that adds rows, and merges its files once that is made."""
    with hold_lease(folder):
        upgrade(folder)
        with changing(folder) as change:
            yield change
        with suppress(StorageError):  # the change is made, and a disk that is now full only leaves more files
            consolidate(folder)


def remove_rows(change: Change, index: pl.DataFrame, unwanted: pl.Expr) -> None:
    """Writes again, without those rows of the index, each file that holds one."""
    for (name,), rows in index.with_columns(unwanted=unwanted).group_by("file"):
        if rows["unwanted"].any():
            kept = rows.filter(~pl.col("unwanted"))["position"].sort()
            shards.write(change.folder, shards.FINAL, _rows(change.run, str(name), kept))
            change.remove(str(name))


def verify(folder: Folder) -> None:
    """Reads whole every file that is new or has changed since it was last read whole, to find damage."""
    known = _verified(folder)
    fresh = [each for each in shards.listed(folder, shards.GENERATION_FOLDERS) if _stamp(each) not in known]
    for entry in fresh:
        with suppress(FileNotFoundError):
            for _ in shards.read_tables(folder, entry.name):
                pass
    _remember_verified(folder, [entry.name for entry in fresh])


def _consolidate(folder: Folder) -> None:
    index = read_index(folder)
    # These go first and all at once: were a row's successor merged away before it, it would count again.
    if index.select(is_superseded().any()).item():
        with changing(folder) as change:
            remove_rows(change, index, is_superseded())
        index = read_index(folder)
    sizes = {entry.name: entry.size for entry in shards.listed(folder, shards.GENERATION_FOLDERS)}
    kept = {str(name): rows["position"].sort() for (name,), rows in winners(index).group_by("file")}
    none = pl.Series(dtype=pl.UInt32)
    stored = index.group_by("file").len().iter_rows()
    thinned = {name: kept.get(name, none) for name, rows in stored if len(kept.get(name, none)) < rows}
    small = {name for name, size in sizes.items() if size < _SIZE_CLASSES[-1]}
    rewritten = sorted(small | thinned.keys()) if thinned or len(small) > 1 else []
    _rewrite(folder, rewritten, shards.FINAL, thinned)
    for name in sizes.keys() - rewritten:
        if name.startswith(shards.WORKING):
            folder.move(name, name.replace(shards.WORKING, shards.FINAL, 1))


def _rewrite(
    folder: Folder, names: Sequence[str], subfolder: str, positions: Mapping[str, pl.Series]
) -> None:
    """Copies the files, or only their rows at `positions`, and only then deletes them."""
    tables = (table for name in names for table in _rows(folder, name, positions.get(name)))
    written = shards.write(folder, subfolder, tables)
    for name in names:
        folder.delete(name)
    _remember_verified(folder, written)


def _rows(folder: Folder, name: str, positions: pl.Series | None) -> Iterator[pa.Table]:
    if positions is not None:
        return read_rows(folder, name, positions.to_arrow())
    tables = shards.read_tables(folder, name)
    # Files of scores are merged too, and have columns of their own.
    return map(with_columns, tables) if name.partition("/")[0] in shards.GENERATION_FOLDERS else tables


def _stamp(entry: FileEntry) -> str:
    return f"{entry.name.rpartition('/')[2]} {entry.size} {entry.modified_ns}"


def _verified(folder: Folder) -> set[str]:
    return folder.load(_VERIFIED, set[str]) or set()


def _remember_verified(folder: Folder, names: Sequence[str]) -> None:
    if not names:
        return
    known, added = _verified(folder), set(names)
    entries = shards.listed(folder, shards.GENERATION_FOLDERS)
    stamps = [_stamp(entry) for entry in entries if entry.name in added or _stamp(entry) in known]
    folder.save(_VERIFIED, stamps)
