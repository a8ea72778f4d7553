"""A stored run as the viewer follows it."""

from collections.abc import Iterator
from functools import partial

import polars as pl
import pyarrow.parquet as pq

from analysis.results import Results
from analysis.viewer.following import RunState, Source
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from orchestrator.store.index import to_frame
from orchestrator.store.lease import current_lease
from orchestrator.store.spend import spent_so_far
from suites.base import digest

_SEARCHED = ("response", "reasoning", "error")


def source_at(address: str) -> Source:
    return Source(partial(_results, address), partial(_search, address), partial(_state, address))


def _results(address: str) -> Results:
    return results_of(StoredRun.open(address))


def _state(address: str) -> RunState:
    run = StoredRun.open(address)
    names = sorted(entry.name for entry in shards.listed(run.folder, shards.GENERATION_FOLDERS))
    lease, spent = current_lease(run.folder), spent_so_far(run.folder)
    return RunState(
        digest(*names, repr(run.manifest)),
        bool(lease and lease.is_live()),
        str(spent) if spent.total else "",
        tuple(
            f"{label} stopped: {entry.stopped}"
            for label, entry in run.manifest.models.items()
            if entry.stopped
        ),
    )


def _search(address: str, text: str) -> pl.Series:
    """In any letter case. One row group is in memory at a time."""
    run, pattern = StoredRun.open(address), f"(?i){pl.escape_regex(text)}"
    holds = pl.any_horizontal(pl.col(_SEARCHED).str.contains(pattern))

    def read(_name: str, file: pq.ParquetFile) -> Iterator[pl.DataFrame]:
        for group in range(file.num_row_groups):
            yield to_frame(file.read_row_group(group, ["row_id", *_SEARCHED])).filter(holds).select("row_id")

    none = pl.DataFrame(schema={"row_id": pl.Int64})
    found = pl.concat([none, *shards.scan(run.folder, shards.GENERATION_FOLDERS, read)])
    return run.stored(["generation_id"]).join(found, on="row_id", how="semi")["generation_id"]
