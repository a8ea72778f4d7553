"""Which generations a run holds, read without their text."""

from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest
from orchestrator.store.migration import VERDICT, is_current, upgraded
from orchestrator.store.rows import OK, SCHEMA
from orchestrator.store.unfair import JUDGED_COLUMNS, without_other_models

KEY = ("model", "strategy", "repeat", "item_key")
_RANKING = ("status", "finished_at", "row_id")
_ALWAYS_READ = (*KEY, *_RANKING, "error", "cause", "doubt", "served_model")
_known_verdicts: dict[tuple[str, str], pl.DataFrame] = {}  # a file never changes once written


def to_frame(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame(table)


def read_index(folder: Folder, columns: Sequence[str] = ()) -> pl.DataFrame:
    """Every stored row, duplicates too, with the `file` and the `position` in it at which it stands.

    A row that was no fair try reads as failed, whatever is on the disk.
    """
    names = list(dict.fromkeys([*_ALWAYS_READ, *columns]))

    def read(name: str, file: pq.ParquetFile) -> Iterator[pl.DataFrame]:
        table = file.read(columns=names, use_threads=False)
        if set(names) - set(table.column_names) - {"cause", "doubt"}:
            raise pa.ArrowInvalid("it is not a shard of this run")
        rows = _placed(table, name)
        if not is_current(file.schema_arrow):
            rows = rows.with_columns(_verdicts(folder, name, file)).select(empty.columns)
        yield rows

    empty = _placed(SCHEMA.empty_table().select(names), "")
    index = pl.concat([empty, *shards.scan(folder, shards.GENERATION_FOLDERS, read)], rechunk=False)
    return without_other_models(index, (Manifest.load(folder) or Manifest()).aliases)


def winners(index: pl.DataFrame) -> pl.DataFrame:
    """One row a generation: the earliest that is ok, or else the latest failure."""
    shared = index.select(pl.struct(KEY).hash().is_duplicated()).to_series()
    ok, time = pl.col("status") == OK, pl.col("finished_at").cast(pl.Int64)
    ranked = index.filter(shared).sort(~ok, pl.when(ok).then(time).otherwise(-time), "row_id", "file")
    return pl.concat([index.filter(~shared), ranked.unique(KEY, keep="first", maintain_order=True)])


def _verdicts(folder: Folder, name: str, file: pq.ParquetFile) -> pl.DataFrame:
    """The verdict on each row of an older file. Its text is read once, a row group at a time."""
    key = folder.address, name
    if key not in _known_verdicts:
        groups = (file.read_row_group(group, JUDGED_COLUMNS) for group in range(file.num_row_groups))
        tables = [upgraded(group).select(VERDICT) for group in groups]
        _known_verdicts[key] = to_frame(pa.concat_tables(tables))
    return _known_verdicts[key]


def _placed(table: pa.Table, name: str) -> pl.DataFrame:
    return to_frame(table).with_row_index("position").with_columns(file=pl.lit(name))
