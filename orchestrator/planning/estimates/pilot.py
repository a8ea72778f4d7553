"""What a pilot has measured of a model that is served on GPUs, and how large a pilot is still needed."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import polars as pl

from analysis.gpu_use import ReplicaRecord
from orchestrator.config.resolve import Model
from orchestrator.planning.plan import Plan
from orchestrator.runs.thinking import IS_CUT_OFF
from orchestrator.store.rows import OK

PILOT_GENERATIONS = 1000  # for each model
CELL = ("strategy", "dataset", "steps")
_FEWEST_REPLIES = 30


@dataclass(frozen=True)
class Lengths:
    """A sample of one model's generations, and the output tokens that it projects for what is left."""

    sample: int
    sample_tokens: int
    capped: int
    projected: float
    variance: float  # of `projected`


@dataclass(frozen=True)
class Speed:
    """What one replica does."""

    card: str | None
    tokens_per_s: float  # while more work waited for it
    overhead_s: float  # its start, and what it lost while it filled and emptied


def finished_passes(plan: Plan) -> pl.DataFrame:
    """Gives the stored rows of each pass over the grid's cells that has no generation missing.

    Short replies come back first, so a pass that was stopped halfway would understate the lengths.
    """
    items = pl.DataFrame(plan.items.select(["item_key", "dataset", "steps", "sample"]))
    rows = plan.run.stored(("output_tokens", "finish_reason"))
    rows = rows.join(items.with_columns(cells=pl.len().over("sample")), on="item_key")
    return rows.filter(pl.len().over("model", "strategy", "repeat", "sample") == pl.col("cells"))


def lengths_of(rows: pl.DataFrame, left: pl.DataFrame) -> Lengths | None:
    """Projects one model's finished passes onto `left`, which has the `len` of each cell. None if too few."""
    replies = rows.filter(status=OK).drop_nulls("output_tokens")
    if len(replies) < _FEWEST_REPLIES or len(left.join(rows, on=CELL, how="anti")):
        return None
    tokens, count = pl.col("output_tokens"), pl.col("len").cast(pl.Float64)
    by_cell = replies.group_by(CELL).agg(mean=tokens.mean(), variance=tokens.var(), seen=pl.len())
    # A cell with one reply has no variance of its own, and one whose requests all failed has no mean.
    overall_mean, overall_variance = replies.select(mean=tokens.mean(), variance=tokens.var()).row(0)
    mean, variance = pl.col("mean").fill_null(overall_mean), pl.col("variance").fill_null(overall_variance)
    projected, its_variance = (
        left.join(by_cell, on=CELL, how="left")
        .select(
            projected=(count * mean).sum(),
            variance=(variance * (count**2 / pl.col("seen").fill_null(1) + count)).sum(),
        )
        .row(0)
    )
    total, capped = replies.select(tokens.sum(), capped=IS_CUT_OFF.sum()).row(0)
    return Lengths(len(replies), total, capped, projected, its_variance)


def replicas_of(model: Model, replicas: Sequence[ReplicaRecord]) -> list[ReplicaRecord]:
    """Those that served the model on as many GPUs as it is now given."""
    return [
        each
        for each in replicas
        if model.label in each.models and each.gpus == model.config.serve.gpus and each.replies
    ]


def speed_of(replicas: Sequence[ReplicaRecord]) -> Speed | None:
    """Measures one model on the last card that it filled. Its replicas come oldest first."""
    filled = [each for each in replicas if each.saturated_s and each.saturated_tokens]
    if not filled:
        return None
    alike = [each for each in filled if each.card == filled[-1].card]
    rate = sum(each.saturated_tokens for each in alike) / sum(each.saturated_s for each in alike)
    overheads = (
        max(each.startup_s or 0, each.until - each.began - each.output_tokens / rate) for each in alike
    )
    return Speed(filled[-1].card, rate, median(overheads))


def pilot_notes(
    needs: Sequence[tuple[Plan, int]],
    overrides: Sequence[str],
    config_dir: Path | None,
    run: str | Path | None,
) -> Iterator[str]:
    """Gives the command of a pilot that makes, for each unmeasured model, the generations that it needs."""
    if not needs:
        return
    config, samples = needs[-1][0].config, [_samples_for(*each) for each in needs]
    if not (trial := config.suite.trial_setting) or None in samples:
        yield "GPU-hours are not measured. No pilot would be smaller than this grid, so plan as it runs."
        return
    key = trial.partition("=")[0]
    narrower = {key: max(filter(None, samples))} | ({"repeats": 1} if config.run.repeats > 1 else {})
    words = ["stepsweep", *(["resume", str(run)] if run else [])]
    words += ["--config-dir", str(config_dir)] if config_dir else []
    words += [line for line in overrides if line.partition("=")[0] not in narrower]
    words += [f"{name}={value}" for name, value in narrower.items()]
    yield "GPU-hours are not measured. Run this pilot on the cards of the full run, which reuses it:"
    yield shlex.join(words)
    if run:
        whole = {key: getattr(config.suite.settings, key.partition(".")[2]), "repeats": config.run.repeats}
        again = " ".join(f"{name}={json.dumps(whole[name])}" for name in narrower)
        yield f"The run then remembers the pilot's grid, so afterwards give plan and resume {again}."


def _samples_for(plan: Plan, generations: int) -> int | None:
    """How many items of each cell make that many generations for a model. None if that takes them all."""
    samples = pl.DataFrame(plan.items.select(["sample"]))["sample"].sort()
    last = min(len(samples), math.ceil(generations / plan.codec.strategies)) - 1
    return int(samples[last]) + 1 if samples[last] < samples[-1] else None
