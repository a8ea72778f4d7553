"""The GPU-hours that are left, and the time on pools of several sizes. All of it rests on measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from analysis.tables.display import NOTHING, Table, duration, number, percent
from orchestrator.config.resolve import Model
from orchestrator.placement.policy import MOST_REPLICAS, Demand, predict
from orchestrator.planning.estimates.estimate import Workload
from orchestrator.planning.estimates.pilot import (
    PILOT_GENERATIONS,
    Lengths,
    Speed,
    finished_passes,
    lengths_of,
    replicas_of,
    speed_of,
)
from orchestrator.planning.plan import Plan
from orchestrator.planning.preflight import download_gb
from orchestrator.store.pool_log import pool_records
from suites.measures import is_simulated

_POOLS, _NODE_GPUS = (8, 16, 32, 64), 8
_HOUR_S, _Z_95 = 3600, 1.96
# A time limit allows for the top of the range, a tenth more, and Ray's start and the job's warning.
_LIMIT_MARGIN, _LIMIT_EXTRA_S, _LIMIT_STEP_MIN = 1.1, 300, 15
_MODELS_SCHEMA = pl.Schema(
    {
        "model": pl.String(),
        "simulated": pl.Boolean(),
        "gpus": pl.Int64(),
        "sample": pl.Int64(),
        **dict.fromkeys(("tokens_per_reply", "capped"), pl.Float64()),
        "card": pl.String(),
        **dict.fromkeys(("tokens_per_s", "gpu_hours", "low", "high", "download_gb"), pl.Float64()),
    }
)
_POOLS_SCHEMA = pl.Schema(
    {
        "gpus": pl.Int64(),
        **dict.fromkeys(("hours", "gpu_hours", "billed_gpu_hours"), pl.Float64()),
        "time_limit": pl.String(),
    }
)


@dataclass(frozen=True)
class GpuWork:
    """What one sweep has left for one model that it serves on GPUs."""

    model: Model
    left: int
    lengths: Lengths | None
    speed: Speed | None
    pilot: int  # the generations that the model needs in all before it can be measured; 0 once it is

    def demand(self, deviations: float = 0) -> Demand:
        """For a measured model, with its replies that many standard deviations longer than projected."""
        assert self.lengths and self.speed
        tokens = max(0.0, self.lengths.projected + deviations * math.sqrt(self.lengths.variance))
        serve = self.model.config.serve
        fixed = serve.fixed_replicas
        return Demand(
            serve.gpus,
            self.left,
            seconds_each=tokens / self.left / self.speed.tokens_per_s,
            startup_s=self.speed.overhead_s,
            least=fixed or 1,
            most=fixed or MOST_REPLICAS,
        )

    def gpu_hours(self, deviations: float = 0) -> float:
        """With the fewest replicas that it may have."""
        demand = self.demand(deviations)
        return demand.gpus * (demand.unsent * demand.seconds_each + demand.least * demand.startup_s) / _HOUR_S


def is_on_gpus(model: Model) -> bool:
    return model.config.managed and bool(model.config.serve.gpus)


def gpu_work(plan: Plan, estimated: Sequence[Workload]) -> list[GpuWork]:
    if not (on_gpus := [each for each in estimated if is_on_gpus(each.model) and each.left]):
        return []
    rows, work = finished_passes(plan), []
    replicas = [replica for record in pool_records(plan.folder) for replica in record.replicas]
    for estimate in on_gpus:
        model, own = estimate.model, replicas_of(estimate.model, replicas)
        lengths = lengths_of(rows.filter(model=model.label), estimate.left_by_cell)
        speed = speed_of(own)
        if speed:
            pilot = 0 if lengths else PILOT_GENERATIONS
        else:
            # What was too little to fill a server once would be too little again.
            pilot = estimate.stored + max(PILOT_GENERATIONS, 2 * sum(each.replies for each in own))
        work.append(GpuWork(model, estimate.left, lengths, speed, pilot))
    return work


def models_frame(work: Sequence[GpuWork]) -> pl.DataFrame:
    """A row for each model. It may have work in several sweeps."""
    labels = dict.fromkeys(each.model.label for each in work)
    rows = [_model_row([each for each in work if each.model.label == label]) for label in labels]
    return pl.DataFrame(rows, _MODELS_SCHEMA)


def _model_row(work: Sequence[GpuWork]) -> dict[str, Any]:
    model, speed = work[-1].model, work[-1].speed
    row: dict[str, Any] = {
        "model": model.label,
        "simulated": is_simulated(model.label),
        "gpus": model.config.serve.gpus,
        "sample": 0,
        "download_gb": download_gb(model),
    }
    if lengths := [each.lengths for each in work if each.lengths]:
        row["sample"] = sample = sum(each.sample for each in lengths)
        row["tokens_per_reply"] = sum(each.sample_tokens for each in lengths) / sample
        row["capped"] = sum(each.capped for each in lengths) / sample
    if speed:
        row |= {"card": speed.card, "tokens_per_s": speed.tokens_per_s}
    if not any(each.pilot for each in work):
        for name, deviations in (("gpu_hours", 0), ("low", -_Z_95), ("high", _Z_95)):
            row[name] = sum(each.gpu_hours(deviations) for each in work)
    return row


def pools_frame(sweeps: Sequence[tuple[Sequence[GpuWork], float]], own_pool: int | None) -> pl.DataFrame:
    """A row for each size of pool, and none until every model is measured.

    The sweeps run one after another. Each comes with the seconds that its models without GPUs need.
    """
    work = [each for its_work, _ in sweeps for each in its_work]
    if not work or any(each.pilot for each in work):
        return pl.DataFrame(schema=_POOLS_SCHEMA)
    widest = max(each.model.config.serve.gpus for each in work)
    node_gpus, rows = max(_NODE_GPUS, widest), []
    for gpus in sorted(size for size in {*_POOLS, own_pool or 0} if size >= widest):
        nodes = [min(node_gpus, gpus - taken) for taken in range(0, gpus, node_gpus)]
        seconds, held = _played(sweeps, nodes, 0)
        longest = max(seconds, _played(sweeps, nodes, _Z_95)[0])
        rows.append((gpus, seconds / _HOUR_S, held / _HOUR_S, gpus * seconds / _HOUR_S, _time_limit(longest)))
    return pl.DataFrame(rows, _POOLS_SCHEMA, orient="row")


def _played(
    sweeps: Sequence[tuple[Sequence[GpuWork], float]], nodes: Sequence[int], deviations: float
) -> tuple[float, float]:
    """Gives the seconds until the last sweep ends, and the GPU-seconds that servers hold."""
    seconds = held = 0.0
    for work, others_s in sweeps:
        prediction = predict([each.demand(deviations) for each in work], nodes)
        seconds += max(prediction.seconds, others_s)
        held += prediction.gpu_seconds
    return seconds, held


def _time_limit(seconds: float) -> str:
    steps = math.ceil((seconds * _LIMIT_MARGIN + _LIMIT_EXTRA_S) / 60 / _LIMIT_STEP_MIN)
    hours, minutes = divmod(steps * _LIMIT_STEP_MIN, 60)
    return f"{hours}:{minutes:02}:00"


def models_table(frame: pl.DataFrame) -> Table:
    header = ("model", "sample", "tokens each", "capped (%)", "card", "tokens/s", "GPU-hours", "download")
    rows = [
        [
            row["model"],
            f"{row['sample']:,}",
            number(row["tokens_per_reply"]),
            percent(row["capped"]),
            f"{row['gpus']} x {row['card'] or 'GPU'}",
            number(row["tokens_per_s"]),
            "not measured"
            if row["gpu_hours"] is None
            else f"{number(row['gpu_hours'])} ({number(row['low'])}-{number(row['high'])})",
            f"{row['download_gb']:g} GB" if row["download_gb"] else NOTHING,
        ]
        for row in frame.iter_rows(named=True)
    ]
    notes = []
    if frame["gpu_hours"].count():
        notes = ["The 95% range covers the lengths of the replies. Another card changes every figure."]
    simulated = bool(frame["simulated"].any())
    return Table(
        "gpu_hours", "GPU-hours that are left", header, rows, frame, notes=notes, simulated=simulated
    )


def pools_table(frame: pl.DataFrame, simulated: bool) -> Table:
    header = ("GPUs", "time", "GPU-hours used", "GPU-hours billed", "--time")
    rows = [
        [f"{gpus:,}", duration(hours * _HOUR_S), number(used), number(billed), limit]
        for gpus, hours, used, billed, limit in frame.iter_rows()
    ]
    return Table("pools", "Time on a pool of GPUs", header, rows, frame, simulated=simulated)
