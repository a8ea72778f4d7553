"""Sets a run's rows against the generations that it should have."""

from collections.abc import Iterable, Sequence

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.runs.early_stopping import CELL
from orchestrator.runs.run import MISSING, StoredRun
from orchestrator.store import shards
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.index import KEY
from orchestrator.store.items import read_items
from orchestrator.store.manifest import Planned
from orchestrator.store.rows import OK

OUTSIDE_GRID = "outside_grid"
_IMPORTED = "imported.parquet"
_KEYS = pl.DataFrame(schema=dict(zip(KEY, (pl.String, pl.String, pl.Int32, pl.String), strict=True)))


def against_plan(run: StoredRun, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the generations that are expected and not stored, and drops the failures that no longer matter.

    OUTSIDE_GRID marks the rows that the last sweep did not ask for.
    """
    expected = pl.concat([_grid(run, run.manifest.planned), _imported(run, rows)])
    placed = _with_places(expected, rows)
    places = placed["index"]
    outside = rows.filter(~pl.row_index().is_in(places.drop_nulls().implode()))
    rows = rows.drop(KEY)
    # Each column is let go as soon as it is copied, so that a large run is not held twice.
    found = [rows.drop_in_place(name).gather(places) for name in rows.columns]
    inside = placed.select(*KEY, pl.lit(False).alias(OUTSIDE_GRID)).hstack(found)
    if (outside["status"] == OK).any():
        inside = pl.concat([inside, _of_wider_grids(run, outside, expected)], how="diagonal")
    return inside.with_columns(pl.col("status").fill_null(MISSING), pl.col(OUTSIDE_GRID).fill_null(True))


def _with_places(expected: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the `index` of each key in `rows`, or null."""
    # A join holds several copies of all that it is given, so it gets only the keys, of one model at a time.
    numbered = rows.select(KEY).with_row_index()
    stored, none = numbered.partition_by("model", as_dict=True), numbered.clear()
    placed = (
        keys.join(stored.get(model, none), on=KEY, how="left", maintain_order="left")
        for model, keys in expected.group_by("model", maintain_order=True)
    )
    return pl.concat([none.select(*KEY, "index"), *placed])


def _imported(run: StoredRun, rows: pl.DataFrame) -> pl.DataFrame:
    """Every generation that was imported, whether or not its row is still there."""
    if not run.manifest.imported:
        return _KEYS
    stored = rows.filter(pl.col("model").is_in(run.manifest.imported)).select(KEY)
    return pl.concat([stored, listed_imports(run.folder)]).unique(maintain_order=True)


def write_listed_imports(folder: Folder, keys: Iterable[tuple[str, str, int, str]]) -> None:
    """Lists every generation that imports brought or planned, so that an absent one counts as missing."""
    table = pl.DataFrame(list(keys), _KEYS.schema, orient="row").to_arrow()
    folder.write(_IMPORTED, shards.encode(table))


def listed_imports(folder: Folder) -> pl.DataFrame:
    try:
        return pl.DataFrame(pq.read_table(pa.BufferReader(folder.read(_IMPORTED))))
    except FileNotFoundError:
        return _KEYS
    except (OSError, pa.ArrowException):
        raise StorageError(
            f"{folder.address}/{_IMPORTED} is damaged. Delete it, and generations that the imported logs "
            "planned and lacked will no longer count as missing."
        ) from None


def _of_wider_grids(run: StoredRun, outside: pl.DataFrame, expected: pl.DataFrame) -> pl.DataFrame:
    """The results of earlier, wider grids, with the requests that failed or were cut short beside them.

    Results alone would be the survivors: the quick replies, and those that gave the server no trouble.
    """
    items = run.items(without=["data"]).select("item_key", "steps", "sample")
    # Jobs are sent in this order, so any before the last that was stored had been sent too.
    order = (pl.col("repeat").cast(pl.Int64) * 2**32 + pl.col("sample")).alias("order")
    stored = outside.select(*KEY, "status").join(items, on="item_key")
    cells = stored.group_by(CELL).agg(last=order.max(), reported=(pl.col("status") == OK).any())
    earlier = [each for entry in run.manifest.models.values() for each in entry.earlier]
    sent = (
        pl.concat([stored.select(KEY), _grid(run, earlier)])
        .unique(maintain_order=True)
        .join(expected, on=KEY, how="anti", maintain_order="left")
        .join(items, on="item_key", maintain_order="left")
        .join(cells.filter("reported"), on=CELL, maintain_order="left")
        .filter(order <= pl.col("last"))
    )
    return sent.select(KEY).join(outside, on=KEY, how="left", maintain_order="left")


def _grid(run: StoredRun, plans: Sequence[Planned]) -> pl.DataFrame:
    names = {each.items for each in plans}
    items = {name: pl.DataFrame(read_items(run.folder, name, ["data"])) for name in names}
    grids = [
        _keys(items[each.items], each.model, each.strategy, repeat)
        for each in plans
        for repeat in range(each.repeats)
    ]
    keys = run.without_withdrawn(pl.concat([_KEYS, *grids]))
    # A run that was made in rounds has several plans for a model and strategy, and they may overlap.
    may_overlap = len({(each.model, each.strategy) for each in plans}) < len(plans)
    return keys.unique(maintain_order=True) if may_overlap else keys


def _keys(items: pl.DataFrame, model: str, strategy: str, repeat: int) -> pl.DataFrame:
    place = {"model": pl.lit(model), "strategy": pl.lit(strategy), "repeat": pl.lit(repeat, pl.Int32)}
    return items.select("item_key").with_columns(**place).select(KEY)
