"""How far a run has got, and why anything failed."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl

from orchestrator.store.lease import current_lease
from orchestrator.store.rows import FAILED, OK
from orchestrator.store.run import MISSING, SKIPPED, StoredRun
from orchestrator.store.spend import spent_so_far
from providers.messages import SIMULATED_PREFIX

_CAUSES_SHOWN = 5


def status_of(run: StoredRun) -> dict[str, Any]:
    if run.manifest.precision:
        from orchestrator.store.results import grid_rows

        rows = grid_rows(run)
    else:
        rows = run.against_plan(run.stored(["error"]).drop("file", "position", "row_id", "finished_at"))
    names = {"done": OK, "failed": FAILED, "left": MISSING, "skipped": SKIPPED}
    counts = rows.group_by("model", maintain_order=True).agg(
        (pl.col("status") == status).sum().alias(name) for name, status in names.items()
    )
    causes = rows.filter(status=FAILED).group_by("model", "error").len().sort("len", "error", descending=True)
    models = {
        row.pop("model"): row
        for row in counts.with_columns(simulated=pl.col("model").str.starts_with(SIMULATED_PREFIX)).to_dicts()
    }
    for label, model in models.items():
        model["causes"] = dict(
            causes.filter(model=label).head(_CAUSES_SHOWN).select("error", "len").iter_rows()
        )
        model["stopped"] = run.manifest.stopped.get(label)
    totals = {name: int(counts[name].sum()) for name in names}
    lease = current_lease(run.folder)
    return {
        "run": run.folder.address,
        "running": bool(lease and lease.is_live()),
        "finished": not totals["failed"] and not totals["left"],
        **totals,
        "spent_usd": asdict(spent_so_far(run.folder)),
        "models": models,
    }


def causes_in_words(status: dict[str, Any]) -> Iterator[str]:
    for label, model in status["models"].items():
        if model["stopped"]:
            yield f"{label} stopped: {model['stopped'].rstrip('.')}."
        for cause, count in model["causes"].items():
            if cause.partition(": ")[2] not in (model["stopped"] or ""):
                yield f"{label}: {count:,} failed with {cause}"
