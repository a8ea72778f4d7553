"""A stored run as the viewer follows it."""

from functools import partial

from analysis.results import Results
from analysis.viewer.following import RunState, Source
from orchestrator.runs.results import results_of
from orchestrator.runs.run import StoredRun
from orchestrator.runs.searching import search
from orchestrator.store import shards
from orchestrator.store.lease import is_being_written
from orchestrator.store.spend import spent_so_far
from suites.base import digest
from suites.registry import PROBE


def sources_of(path: str) -> tuple[Source, Source | None, Source | None]:
    """The run, the place of its probes, and for a run of probes the place of the run that was probed."""
    run = StoredRun.open(path)
    address = run.folder.address
    if run.manifest.identity.get("command") == PROBE:
        return source_at(address), None, source_at(address.rpartition("/")[0])
    return source_at(address), source_at(f"{address}/{PROBE}"), None


def source_at(address: str) -> Source:
    return Source(partial(_results, address), partial(search, address), partial(_state, address), address)


def _results(address: str) -> Results:
    return results_of(StoredRun.open(address))


def _state(address: str) -> RunState:
    run = StoredRun.open(address)
    names = sorted(entry.name for entry in shards.listed(run.folder, shards.GENERATION_FOLDERS))
    spent = spent_so_far(run.folder)
    return RunState(
        digest(*names, repr(run.manifest)),
        is_being_written(run.folder),
        str(spent) if spent.total else "",
        tuple(
            f"{label} stopped: {entry.stopped}"
            for label, entry in run.manifest.models.items()
            if entry.stopped
        ),
    )
