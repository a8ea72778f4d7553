"""Reads an export as the results of the run that it came from, so that a gate can take it as its baseline."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from analysis.results import Results
from orchestrator.runs.imports.exported_grid import ExportedGrid
from orchestrator.runs.imports.exports import NOT_EXPORTED_ITEM, grid_in, is_export, unpack
from orchestrator.runs.results import results_of
from orchestrator.runs.run import MISSING, StoredRun
from orchestrator.store.folder import Folder
from orchestrator.store.index import KEY
from suites.errors import InputError


@contextmanager
def results_in_export(path: Path) -> Iterator[Results]:
    """Its replies are graded again, as the run's own would be after an upgrade."""
    if not is_export(path) or (grid := grid_in(path)) is None:
        raise InputError(f"{path} is no run, and no export of this release. Make it with stepsweep export.")
    with TemporaryDirectory() as scratch:
        run = unpack(path, Folder.at(scratch), partial(StoredRun.open, path))
        run.manifest.identity.pop("command", None)  # the export has the answer, and not the question's config
        for label, entry in run.manifest.models.items():
            entry.config = {"thinks_first": grid.thinks_first.get(label)}
        results = results_of(run)
        keys = {each.item_key: each.content_key for each in grid.unstored}
        paths = {each.item_key: each.optional_steps for each in grid.unstored}
        yield replace(
            results,
            name=path.name,
            rows=_as_planned(results.rows, grid),
            precision=grid.precision,
            study=grid.study,
            imported=tuple(grid.imported),
            content_keys=lambda: {**keys, **results.content_keys()},
            optional_steps=lambda: (paths | dict(results.optional_steps())).items(),
        )


def _as_planned(rows: pl.DataFrame, grid: ExportedGrid) -> pl.DataFrame:
    """Rows that were taken out of the file stay missing."""
    names = (*KEY, "dataset", "steps", "status")
    schema = {name: rows.schema[name] for name in names}
    unstored = pl.DataFrame(
        [[getattr(each, name) for name in names] for each in grid.unstored], schema, orient="row"
    )
    outside = pl.DataFrame(grid.outside, {name: schema[name] for name in KEY}, orient="row")
    is_stand_in = pl.col("item_id").str.starts_with(NOT_EXPORTED_ITEM) & (pl.col("status") == MISSING)
    known = unstored.filter(status=MISSING).group_by("model", "strategy").len("_known")
    lost = (
        rows.filter(is_stand_in)
        .join(known, on=["model", "strategy"], how="left")
        .filter(pl.int_range(pl.len()).over("model", "strategy") >= pl.col("_known").fill_null(0))
        .drop("_known")
    )
    stored = rows.filter(~is_stand_in).join(outside, on=KEY, how="anti", maintain_order="left")
    return pl.concat([stored, unstored, lost], how="diagonal")
