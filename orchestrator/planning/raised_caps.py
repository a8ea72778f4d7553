"""Chooses the rows that must be made again once a model's output cap or context has been raised."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from orchestrator.config.resolve import Model
from orchestrator.runs.run import StoredRun
from orchestrator.store.batches import waiting_batches
from orchestrator.store.index import read_rows
from orchestrator.store.manifest import Manifest
from orchestrator.store.rows import OK, OtherCause, rows_of, rows_to_table
from orchestrator.store.verdicts import is_too_long
from providers.messages import FINISH_CONTEXT, FINISH_LENGTH
from suites.errors import InputError
from suites.turns import turns_of

_OUTPUT_CAP, _CONTEXT = "decoding.max_tokens", "context"


def raised_caps(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, int]:
    """The caps in a model's identity that are now higher. A context that was not known may be."""
    return {key: now[key] for key in (_OUTPUT_CAP, _CONTEXT) if (now[key] or 0) > (before.get(key) or 0)}


def rows_to_redo(run: StoredRun, model: Model, raised: Mapping[str, int], everything: bool) -> pl.DataFrame:
    """The model's rows that a cap cut off, or all its results. Refuses where only all would be fair."""
    if any(batch.model == model.label for batch in waiting_batches(run.folder)):
        raise InputError(
            f"{model.label} has batches waiting, which were sent under the old cap. Resume without the "
            "change to collect them first."
        )
    rows = run.every_stored(["finish_reason", "output_tokens"]).filter(model=model.label)
    results = rows.filter(status=OK)
    if not everything:
        unchanged_cap = None if _OUTPUT_CAP in raised else model.config.decoding.max_tokens
        cut_off = results.filter(pl.col("row_id").is_in(list(_cut_off(run, results, unchanged_cap))))
        if sampled := [
            name for name in sorted(set(cut_off["strategy"])) if _samples(run.manifest, model, name)
        ]:
            raise InputError(
                f"{model.label} samples its replies under {sampled[0]}, and {len(cut_off):,} were cut off. "
                "Drawing only those again would favour short replies: each that was short enough stays, and "
                f"each long one gets a second draw. Add redo=all to make all {len(results):,} of its "
                "generations again, or start a new run with out=PATH."
            )
        results = cut_off
    return pl.concat([results, rows.filter(is_too_long())])


def withdrawals(run: StoredRun, rows: pl.DataFrame, raised: Mapping[str, int]) -> Iterator[pa.Table]:
    """For each row a failed one that supersedes it, so that it shows as unfinished and keeps its text."""
    caps = " and ".join(f"{key}={value}" for key, value in raised.items())
    for (file,), part in rows.group_by("file"):
        for table in read_rows(run.folder, str(file), part["position"].sort().to_arrow()):
            successors = [row.successor() for row in rows_of(table)]
            for row in successors:
                row.fail(
                    OtherCause.CAP_RAISED, f"it was made under a lower cap, and is to be made with {caps}"
                )
            yield rows_to_table(successors)


def _cut_off(run: StoredRun, results: pl.DataFrame, unchanged_cap: int | None) -> Iterator[int]:
    """The ids of the rows in which any call was cut off, unless by a cap that still stands."""

    def was_cut(finish_reason: str | None, output_tokens: int | None) -> bool:
        at_cap = unchanged_cap is not None and (output_tokens or 0) >= unchanged_cap
        return finish_reason == FINISH_CONTEXT or (finish_reason == FINISH_LENGTH and not at_cap)

    for row in run.each_with_text(results, ["turns"]):
        calls = [(turn.finish_reason, turn.output_tokens) for turn in turns_of(row["turns"])]
        calls = calls or [(row["finish_reason"], row["output_tokens"])]
        if row["finish_reason"] == FINISH_CONTEXT or any(was_cut(*call) for call in calls):
            yield row["row_id"]


def _samples(manifest: Manifest, model: Model, strategy: str) -> bool:
    """Whether any temperature in force is not 0. Where none is sent, the server's own is not."""
    own = manifest.strategies.get(strategy, {})
    settings = model.identity() | manifest.identity | own
    if "temperature" in own:
        del settings["decoding.temperature"]  # A variant's takes its place.
    return any(value != 0 for key, value in settings.items() if key.endswith("temperature"))
