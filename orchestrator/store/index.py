"""Which generations a run holds, read without their text."""

from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.store import migration, shards
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest
from orchestrator.store.rows import OK, SCHEMA, Key, with_columns

KEY = Key._fields
_RANKING = ("status", "finished_at", "row_id", "supersedes")
_ALWAYS_READ = (*KEY, *_RANKING, "error", "cause", "doubt", "served_model")


def read_index(folder: Folder, columns: Sequence[str] = ()) -> pl.DataFrame:
    """Every stored row, duplicates too, with the `file` and the `position` in it at which it stands."""
    names = list(dict.fromkeys([*_ALWAYS_READ, *columns]))
    empty = _placed(shards.empty_table(SCHEMA).select(names), "")

    def read(name: str, file: pq.ParquetFile) -> Iterator[tuple[bool, pl.DataFrame]]:
        table = with_columns(file.read(columns=names, use_threads=False), names)
        if not set(names) <= {*table.column_names, *migration.ADDED_COLUMNS}:
            raise pa.ArrowInvalid("it is not a shard of this run")
        rows = _placed(table, name)
        if is_old := migration.is_old(file):
            rows = rows.with_columns(migration.verdicts(folder, name, file)).select(empty.columns)
        yield is_old, rows

    files = list(shards.scan(folder, shards.GENERATION_FOLDERS, read))
    frames = [empty, *(rows for is_old, rows in files if not is_old)]
    if old := [rows for is_old, rows in files if is_old]:
        models = (Manifest.load(folder) or Manifest()).models
        aliases = {label: entry.config.get("aliases", ()) for label, entry in models.items()}
        frames.append(migration.without_other_models(pl.concat(old, rechunk=False), aliases))
    return pl.concat(frames, rechunk=False)


def read_rows(
    folder: Folder, name: str, positions: pa.Array, columns: Sequence[str] = SCHEMA.names
) -> Iterator[pa.Table]:
    """The rows at those positions of one file."""

    def read(_name: str, file: pq.ParquetFile) -> Iterator[pa.Table]:
        if not migration.is_old(file):
            return (with_columns(table, columns) for table in shards.rows_at(file, positions, columns))
        return (migration.converted(table).select(columns) for table in shards.rows_at(file, positions, None))

    return shards.read_checked(folder, name, read)


def is_superseded() -> pl.Expr:
    return pl.col("row_id").is_in(pl.col("supersedes").drop_nulls().implode())


def winners(index: pl.DataFrame) -> pl.DataFrame:
    """One row a generation. Of those that none supersedes, the earliest that is ok, or else the latest."""
    if index["supersedes"].count():
        index = index.filter(~is_superseded())
    index = index.drop("supersedes")
    shared = index.select(pl.struct(KEY).hash().is_duplicated()).to_series()
    ok, time = pl.col("status") == OK, pl.col("finished_at").cast(pl.Int64)
    ranked = index.filter(shared).sort(~ok, pl.when(ok).then(time).otherwise(-time), "row_id", "file")
    return pl.concat([index.filter(~shared), ranked.unique(KEY, keep="first", maintain_order=True)])


def _placed(table: pa.Table, name: str) -> pl.DataFrame:
    return pl.DataFrame(table).with_row_index("position").with_columns(file=pl.lit(name))
