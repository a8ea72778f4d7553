"""How far a run has got, and why anything failed."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
import polars as pl

from analysis.gpu_use import PoolRecord
from analysis.results import failures_by_cause
from analysis.tables.display import counted, dollars
from orchestrator.runs.expected import OUTSIDE_GRID, against_plan
from orchestrator.runs.run import MISSING, SKIPPED, StoredRun
from orchestrator.store.batches import BatchRecord, waiting_batches
from orchestrator.store.check_log import checks_so_far
from orchestrator.store.lease import is_being_written
from orchestrator.store.manifest import ModelEntry
from orchestrator.store.pool_log import pool_records
from orchestrator.store.rows import FAILED, OK
from orchestrator.store.spend import spent_so_far
from orchestrator.store.verdicts import is_not_resent
from providers.messages import SIMULATED_PREFIX

_CAUSES_SHOWN = 5
_FRESH_S = 60


def status_of(run: StoredRun) -> dict[str, Any]:
    rows = _rows(run)
    names = {"done": OK, "failed": FAILED, "left": MISSING, "skipped": SKIPPED}
    counts = rows.group_by("model", maintain_order=True).agg(
        (pl.col("status") == status).sum().alias(name) for name, status in names.items()
    )
    causes = rows.filter(status=FAILED).group_by("model", "error").len().sort("len", "error", descending=True)
    models = {
        row.pop("model"): row
        for row in counts.with_columns(simulated=pl.col("model").str.starts_with(SIMULATED_PREFIX)).to_dicts()
    }
    checks, batches = checks_so_far(run.folder), waiting_batches(run.folder)
    for label, model in models.items():
        model["causes"] = dict(
            causes.filter(model=label).head(_CAUSES_SHOWN).select("error", "len").iter_rows()
        )
        model["failed_by_cause"] = failures_by_cause(rows.filter(model=label, status=FAILED))
        model["checks"] = [msgspec.to_builtins(each) for each in checks if each.model == label]
        model["batches"] = [_batch_status(each) for each in batches if each.model == label]
        model["stopped"] = run.manifest.models.get(label, ModelEntry()).stopped
    totals = {name: int(counts[name].sum()) for name in names}
    totals["not_resent"] = len(rows.filter(~_is_waiting(run), status=FAILED))
    unfinished = pl.col("status").is_in([FAILED, MISSING])
    totals[OUTSIDE_GRID] = len(rows.filter(OUTSIDE_GRID, unfinished))
    imported = rows.filter(pl.col("model").is_in(run.manifest.imported))
    totals["lost_imports"] = len(imported.filter(status=MISSING))
    totals["failed_imports"] = len(imported.filter(status=FAILED))
    totals["withdrawn"] = len(run.every_stored()) - len(run.stored()) if run.manifest.withdrawn else 0
    running, spent = is_being_written(run.folder), spent_so_far(run.folder)
    pools = pool_records(run.folder) if running else []
    # An older record is that of a sweep which was killed.
    pool = pools[-1] if pools and time.time() - pools[-1].until < _FRESH_S else PoolRecord(0, 0)
    live = [replica for replica in pool.replicas if replica.live]
    for label, model in models.items():
        own = [replica for replica in live if label in replica.models]
        model["replicas"], model["gpus"] = len(own), sum(replica.gpus for replica in own)
        model["tokens_per_s"] = pool.tokens_per_s.get(label) if own else None
    return {
        "run": run.folder.address,
        "running": running,
        "gpus": {"in_use": sum(replica.gpus for replica in live), "usable": pool.gpus},
        "finished": totals["failed"] == totals["not_resent"] and not totals["left"],
        **totals,
        "spent_usd": {"confirmed": spent.confirmed, "unconfirmed": spent.unconfirmed},
        "spent_by_model": spent.by_model,
        "models": models,
    }


def left_to_send(run: StoredRun) -> pl.DataFrame:
    """The `model` and `strategy` of each generation on the run's present grids that a resume would send."""
    return _rows(run).filter(_is_waiting(run), ~pl.col(OUTSIDE_GRID)).select("model", "strategy")


def passed_over_by_resume(run: StoredRun, overrides: Sequence[str]) -> set[str]:
    """The earlier models that are finished. Unless something changes, they need no files or approvals."""
    earlier = set() if overrides else set(run.manifest.resumable[:-1])
    return earlier - set(left_to_send(run)["model"]) if earlier else earlier


def _rows(run: StoredRun) -> pl.DataFrame:
    if run.manifest.precision:
        from orchestrator.runs.results import grid_rows

        return grid_rows(run)
    return against_plan(run, run.stored().drop("file", "position", "row_id", "finished_at"))


def _is_waiting(run: StoredRun) -> pl.Expr:
    is_swept = ~pl.col("model").is_in(run.manifest.imported)
    if "command" in run.manifest.identity:
        from orchestrator.runs.study import is_waiting

        return is_swept & is_waiting()
    return is_swept & pl.col("status").is_in([FAILED, MISSING]) & ~is_not_resent()


def _batch_status(record: BatchRecord) -> dict[str, Any]:
    sent_at = datetime.fromtimestamp(record.sent_at, UTC).isoformat(" ", "minutes")
    held = record.unconfirmed_usd
    return {"id": record.id, "requests": len(record.lines), "sent_at": sent_at, "held_usd": held}


def batches_in_words(status: dict[str, Any]) -> Iterator[str]:
    for label, model in status["models"].items():
        for batch in model["batches"]:
            name = f"the batch {batch['id']}" if batch["id"] else "a batch that the vendor has not confirmed"
            held = f", and hold {dollars(batch['held_usd'])}" if batch["held_usd"] else ""
            yield f"{label}: {batch['requests']:,} requests wait in {name} since {batch['sent_at']}{held}."
    if not status["running"] and any(model["batches"] for model in status["models"].values()):
        yield "The vendor was not asked. A resume collects the batches that have ended."


def servers_in_words(status: dict[str, Any]) -> Iterator[str]:
    for label, model in status["models"].items():
        if model["replicas"]:
            gpus = f" on {counted(model['gpus'], 'GPU')}" if model["gpus"] else ""
            tokens = round(model["tokens_per_s"] or 0)
            speed = f", {tokens:,} tokens/s" if tokens else ""
            yield f"{label}: {counted(model['replicas'], 'replica')}{gpus}{speed}."
    if usable := status["gpus"]["usable"]:
        yield f"{status['gpus']['in_use']} of {counted(usable, 'GPU')} in use."


def causes_in_words(status: dict[str, Any]) -> Iterator[str]:
    for label, model in status["models"].items():
        if model["stopped"]:
            yield f"{label} stopped: {model['stopped'].rstrip('.')}."
        for cause, count in model["causes"].items():
            if cause.partition(": ")[2] not in (model["stopped"] or ""):
                yield f"{label}: {count:,} failed with {cause}"
        if (hidden := model["failed"] - sum(model["causes"].values())) > 0:
            counts = ", ".join(f"{count:,} {cause}" for cause, count in model["failed_by_cause"].items())
            yield f"{label}: {hidden:,} more failed. In all: {counts}."
    if status[OUTSIDE_GRID]:
        yield (
            f"{status[OUTSIDE_GRID]:,} of the failed or left are from an earlier, wider grid whose results "
            "are still reported. Resume with that grid to finish them."
        )
    if status["withdrawn"]:
        yield f"{status['withdrawn']:,} generations of changed or removed cases are not counted."
    if status["lost_imports"]:
        yield (
            f"{status['lost_imports']:,} generations that imported logs held or planned are missing. "
            "Import the logs that hold them."
        )
    # No resume sends an imported generation, whatever it is given.
    if held_back := status["not_resent"] - status["failed_imports"]:
        yield (
            f"{held_back:,} failed in a way that would most likely repeat, so a resume does not "
            "pay for them again unless retry_all=true is added."
        )


def checks_in_words(status: dict[str, Any]) -> Iterator[str]:
    for label, model in status["models"].items():
        if checks := model["checks"]:
            calls = sum(each["calls"] or 0 for each in checks)
            cost = sum(each["cost_usd"] or 0 for each in checks)
            features = " and ".join(dict.fromkeys(each["feature"] for each in checks))
            price = f", {dollars(cost)}" if cost else ""
            took = counted(calls, "call") + price
            yield f"{label}: checks of {features} took {took}, counted in no generation."
