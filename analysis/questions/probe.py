"""Works out why a model's steps go wrong, from the rows of a probe's run."""

from dataclasses import replace

import polars as pl

from analysis.answers import Probe
from analysis.results import WHY_UNMEASURED, commonest_first
from analysis.statistics.causes import diagnose


def answered(probe: Probe, rows: pl.DataFrame) -> Probe:
    """Adds what this model's rows show. A cause is named only if no missing reply could undo it."""
    has_reply = pl.col("status") == "ok"
    rows = rows.select(
        "item_key",
        "strategy",
        right=pl.when(pl.col("outcome") != "unreadable").then("step_correct"),
        unmeasured=pl.when(~has_reply).then(WHY_UNMEASURED),
    )
    unmeasured = commonest_first(rows["unmeasured"])
    probe = replace(probe, steps=rows["item_key"].n_unique(), unmeasured=unmeasured, diagnosis=None)
    replies = rows.filter(pl.col("unmeasured").is_null())
    if replies.is_empty():
        return probe
    diagnosis = diagnose(replies)
    for assumed in (False, True) if probe.unmeasured else ():
        right = pl.when(pl.col("unmeasured").is_null()).then("right").otherwise(assumed)
        still = diagnose(rows.with_columns(right=right)).causes
        diagnosis = replace(diagnosis, causes=[each for each in diagnosis.causes if each in still])
    return replace(probe, diagnosis=diagnosis)
