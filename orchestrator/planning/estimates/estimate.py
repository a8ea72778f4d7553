"""What the rest of a grid is likely to take, from what the run has seen or else from a dry run."""

from dataclasses import dataclass, field, replace

import polars as pl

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
class Estimate:
    left: int
    observed: int  # generations that it rests on
    input_tokens: float
    output_tokens: float
    most_output_tokens: float
    calls: float
    busy_s: float  # summed over requests
    usd: float
    bound: Bound | None  # None for a model with no price
    left_by_cell: pl.DataFrame = field(default_factory=pl.DataFrame)  # strategy, dataset, steps and len


def estimates(plan: Plan, model_plans: list[ModelPlan]) -> list[Estimate]:
    seen = plan.run.stored(("steps", *_USAGE)).filter(pl.col("status") == OK)
    dry, bounds = _dry_run(plan), Bounds(plan)
    items = pl.DataFrame(plan.items.select(["dataset", "steps"]))
    results = []
    for model_plan in model_plans:
        # Of an agent's attempts, only the time is known.
        known = ["latency_s"] if model_plan.model.agent else _USAGE
        own = seen.filter(model=model_plan.model.label).drop_nulls(known)
        jobs = pl.Series(model_plan.queue.take(len(model_plan.queue)), dtype=pl.Int64).to_numpy()
        strategies = pl.Series(plan.config.strategies).gather(
            jobs // plan.codec.items % plan.codec.strategies
        )
        left = items[jobs % plan.codec.items].with_columns(strategy=strategies)
        left = left.group_by("strategy", "dataset", "steps").len()
        model = model_plan.model
        bound = bounds.of(model, pl.Series(jobs)) if model.config.price.known else None
        cells = left.group_by(_CELL).agg(pl.col("len").sum()).join(dry, on=_CELL)
        results.append(replace(_estimate(model_plan, cells, own, bound), left_by_cell=left))
    return results


def seconds(model_plans: list[ModelPlan], estimated: list[Estimate]) -> list[float]:
    """For each model, the time that its pool needs under the tightest of its limits."""
    times = []
    for model_plan in model_plans:
        members = [
            (s.model.config, e)
            for s, e in zip(model_plans, estimated, strict=True)
            if pool_name(s.model) == pool_name(model_plan.model)
        ]
        demands = {
            "concurrency": sum(each.busy_s for _, each in members),
            "rpm": 60 * sum(each.calls for _, each in members),
            "tpm": 60
            * sum(
                each.input_tokens
                + (each.most_output_tokens if config.limits.tpm_counts == "cap" else each.output_tokens)
                for config, each in members
            ),
        }
        limits = [(name, getattr(config.limits, name)) for config, _ in members for name in demands]
        limits.append(("concurrency", min(config.usual_concurrency for config, _ in members)))
        times.append(max(demands[name] / limit for name, limit in limits if limit))
    return times


def _estimate(
    model_plan: ModelPlan, cells: pl.DataFrame, seen: pl.DataFrame, bound: Bound | None
) -> Estimate:
    config = model_plan.model.config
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
    price = billed_price(model_plan.model)
    usd = sum(
        count * made * price.of(read / made, written / made)
        for count, read, written, _, made in cells.iter_rows()
        if made
    )
    left = int(cells["len"].sum())
    calls = left if model_plan.model.agent else calls  # limits.rpm counts its attempts
    return Estimate(left, len(seen), inputs, outputs, max(most, outputs), calls, busy, usd, bound)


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
