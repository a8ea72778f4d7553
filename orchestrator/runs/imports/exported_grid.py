"""What an export says of its run's plan, beyond the rows: all that a gate's verdict may also rest on."""

from collections.abc import Mapping

import msgspec
import polars as pl

from analysis.answers import Study
from orchestrator.runs.run import MISSING, SKIPPED, StoredRun
from orchestrator.runs.study import study_of
from orchestrator.store.index import KEY
from suites.base import Item
from suites.importing import is_known


class Unstored(msgspec.Struct, array_like=True):
    """A generation that was planned, and is missing or was skipped."""

    model: str
    strategy: str
    repeat: int
    item_key: str
    dataset: str
    steps: int
    status: str
    content_key: str
    optional_steps: Mapping[str, bool]


class ExportedGrid(msgspec.Struct):
    unstored: list[Unstored]
    outside: list[tuple[str, str, int, str]]  # the keys of stored failures that no plan asks for any more
    precision: float | None
    study: Study | None
    imported: list[str]
    thinks_first: dict[str, bool | None]


def grid_of(run: StoredRun, rows: pl.DataFrame, items: Mapping[str, Item]) -> ExportedGrid:
    """`rows` are the run's `grid_rows`, and `items` are by their keys."""
    unstored, suite, manifest = [], run.suite, run.manifest
    for row in rows.filter(pl.col("status").is_in([MISSING, SKIPPED])).select(*KEY, "status").iter_rows():
        model, strategy, repeat, key, status = row
        item = items[key]
        known = (suite.content_key(item), suite.optional_steps(item)) if is_known(item) else (key, {})
        unstored.append(Unstored(model, strategy, repeat, key, item.dataset, item.steps, status, *known))
    return ExportedGrid(
        unstored,
        run.stored().join(rows, on=KEY, how="anti").select(KEY).rows(),
        manifest.precision,
        study_of(run, rows),
        list(manifest.imported),
        {label: entry.config.get("thinks_first") for label, entry in manifest.models.items()},
    )
