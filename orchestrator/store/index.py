"""Which generations a run holds, read without their text."""

from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.rows import OK, SCHEMA

KEY = ("model", "strategy", "repeat", "item_key")
_RANKING = ("status", "finished_at", "row_id")


def to_frame(table: pa.Table) -> pl.DataFrame:
    return pl.DataFrame(table)


def read_index(folder: Folder, columns: Sequence[str] = ()) -> pl.DataFrame:
    """Every stored row, duplicates too, with the `file` and the `position` in it at which it stands."""
    names = list(dict.fromkeys([*KEY, *_RANKING, *columns]))

    def read(name: str, file: pq.ParquetFile) -> Iterator[pl.DataFrame]:
        table = file.read(columns=names, use_threads=False)
        if table.column_names != names:
            raise pa.ArrowInvalid("it is not a shard of this run")
        yield _placed(table, name)

    empty = _placed(SCHEMA.empty_table().select(names), "")
    return pl.concat([empty, *shards.scan(folder, shards.GENERATION_FOLDERS, read)], rechunk=False)


def winners(index: pl.DataFrame) -> pl.DataFrame:
    """One row a generation: the earliest that is ok, or else the latest failure."""
    shared = index.select(pl.struct(KEY).hash().is_duplicated()).to_series()
    ok, time = pl.col("status") == OK, pl.col("finished_at").cast(pl.Int64)
    ranked = index.filter(shared).sort(~ok, pl.when(ok).then(time).otherwise(-time), "row_id", "file")
    return pl.concat([index.filter(~shared), ranked.unique(KEY, keep="first", maintain_order=True)])


def _placed(table: pa.Table, name: str) -> pl.DataFrame:
    return to_frame(table).with_row_index("position").with_columns(file=pl.lit(name))
