"""What the rest of a grid is likely to take, from what the run has seen or else from a dry run."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from orchestrator.config.resolve import Model
from orchestrator.planning.endpoints import pool_name
from orchestrator.planning.estimates.bounds import Bound, Bounds
from orchestrator.planning.estimates.dry_run import DryCall, flawless_calls
from orchestrator.planning.estimates.pricing import billed_price
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.planning.tokens import fitted_cap
from orchestrator.store.items import items_of
from orchestrator.store.rows import OK
from suites.waiting import run_to_end

_CELL = ("strategy", "steps")
_USAGE = ("input_tokens", "output_tokens", "latency_s", "calls")
_DRY_ITEMS_PER_LENGTH = 3
ASSUMED_TOKENS_PER_S = 30


@dataclass(frozen=True)
class Workload:
    """What one model has left."""

    model: Model
    stored: int
    left: int
    observed: int  # generations that it rests on
    input_tokens: float
    output_tokens: float
    limited_output_tokens: float  # as `limits.tpm` counts them
    calls: float
    busy_s: float  # summed over requests
    usd: float
    bound: Bound | None  # None for a model with no price
    left_by_cell: pl.DataFrame  # strategy, dataset, steps and len


def workloads(plan: Plan) -> list[Workload]:
    seen = plan.run.stored(("steps", *_USAGE)).filter(pl.col("status") == OK)
    dry, bounds = _dry_run(plan), Bounds(plan)
    strategies = pl.DataFrame({"strategy": plan.config.strategies})
    items = pl.DataFrame(plan.items.select(["dataset", "steps"]))
    cell_of_job = strategies.join(items, how="cross", maintain_order="left_right")  # within one repeat
    results = []
    for model_plan in plan.model_plans():
        model = model_plan.model
        # Of an agent's attempts, only the time is known.
        own = seen.filter(model=model.label).drop_nulls(["latency_s"] if model.agent else _USAGE)
        jobs = pl.Series(model_plan.queue.take(len(model_plan.queue)), dtype=pl.Int64)
        left = cell_of_job[jobs % len(cell_of_job)].group_by(pl.all()).len()
        bound = bounds.of(model, jobs) if model.config.price.known else None
        results.append(_workload(model_plan, left, dry, own, bound))
    return results


def pool_seconds(model: Model, every: Sequence[Workload]) -> float:
    """The time that the model's pool needs under the tightest of its limits."""
    members = [each for each in every if pool_name(each.model) == pool_name(model)]
    configs = [each.model.config for each in members]
    demands = {
        "concurrency": sum(each.busy_s for each in members),
        "rpm": 60 * sum(each.calls for each in members),
        "tpm": 60 * sum(each.input_tokens + each.limited_output_tokens for each in members),
    }
    limits: list[tuple[str, float | None]] = [
        (name, getattr(config.limits, name)) for config in configs for name in demands
    ]
    limits.append(("concurrency", min(config.usual_concurrency for config in configs)))
    return max(demands[name] / limit for name, limit in limits if limit)


def _workload(
    model_plan: ModelPlan, left: pl.DataFrame, dry: pl.DataFrame, seen: pl.DataFrame, bound: Bound | None
) -> Workload:
    model, config = model_plan.model, model_plan.model.config
    cells = left.group_by(_CELL).agg(pl.col("len").sum()).join(dry, on=_CELL)
    caps = [fitted_cap(config.decoding.max_tokens, config.context, round(size)) for size in cells["prompt"]]
    cells = cells.with_columns(cap=pl.Series(caps, dtype=pl.Int64) * pl.col("calls"))
    cells = cells.with_columns(pl.min_horizontal("output_tokens", "cap").alias("output_tokens"))
    cells = cells.with_columns(latency_s=pl.col("output_tokens") / ASSUMED_TOKENS_PER_S)
    cells = cells.join(seen.group_by(_CELL).agg(pl.col(_USAGE).mean()), on=_CELL, how="left", suffix="_seen")

    def expected(name: str) -> pl.Expr:
        # A length that has not been seen is scaled by how far the dry run was off at those that have.
        observed = pl.col(f"{name}_seen")
        scale = (observed.sum() / pl.col(name).filter(observed.is_not_null()).sum()).fill_nan(1)
        return observed.fill_null(pl.col(name) * scale).alias(name)

    most = float((cells["cap"] * cells["len"]).sum())
    cells = cells.select("len", *map(expected, _USAGE))
    inputs, outputs, busy, calls = (float((cells[name] * cells["len"]).sum()) for name in _USAGE)
    # A tier goes by the length of one prompt, so each cell is priced by its mean call.
    price = billed_price(model)
    usd = sum(
        count * made * price.of(read / made, written / made)
        for count, read, written, _, made in cells.iter_rows()
        if made
    )
    count = int(cells["len"].sum())
    calls = count if model.agent else calls  # limits.rpm counts its attempts
    tokens = inputs, outputs, max(most, outputs) if config.limits.tpm_counts == "cap" else outputs
    return Workload(model, model_plan.stored, count, len(seen), *tokens, calls, busy, usd, bound, left)


def _dry_run(plan: Plan) -> pl.DataFrame:
    """Runs each strategy against the suite's flawless simulated model, on a few items of each length."""
    keys = pl.DataFrame(plan.items.select(["item_key", "steps"])).with_row_index("row")
    chosen = keys.sort("item_key").group_by("steps").head(_DRY_ITEMS_PER_LENGTH)["row"]
    items, suite = [item for row in chosen for item in items_of(plan.items.slice(row, 1))], plan.config.suite
    rows = [
        {"strategy": name, "steps": item.steps, **_usage(run_to_end(flawless_calls(strategy, item, suite)))}
        for name, strategy in plan.strategies.items()
        for item in items
    ]
    return pl.DataFrame(rows).group_by(_CELL).mean()


def _usage(calls: list[DryCall]) -> dict[str, int]:
    return {
        "input_tokens": sum(call.prompt_tokens for call in calls),
        # Where the suite has no simulated model, a reply is taken to be as long as its prompt.
        "output_tokens": sum(call.reply_tokens if call.reply else call.prompt_tokens for call in calls),
        "calls": len(calls),
        "prompt": calls[0].prompt_tokens if calls else 0,
    }
