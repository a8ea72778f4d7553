"""What is left of a sweep and what it is likely to take: the result of `stepsweep plan`. Nothing is sent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from analysis.escaping import printable, readable
from analysis.tables.display import Table, counted, duration
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.estimates.demands import grid_notices
from orchestrator.planning.estimates.estimate import ASSUMED_TOKENS_PER_S, Estimate, estimates, seconds
from orchestrator.planning.estimates.first_request import first_requests
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.planning.preflight import notices, obstacle
from orchestrator.planning.resuming import stored_config, where_it_began
from orchestrator.runs.study import QUESTIONS
from orchestrator.store.folder import Folder
from orchestrator.store.items import items_of
from orchestrator.store.manifest import Manifest
from orchestrator.store.spend import dollars, spent_so_far
from suites.base import Suite
from suites.errors import InputError
from suites.measures import DRAWN_AS, EDGE_CASE, OWN_AXIS, is_simulated

_HEADER = ("model", "stored", "left", "tokens in", "tokens out", "cost", "at most", "time", "based on")
_SCHEMA = pl.Schema(
    {
        "model": pl.String(),
        "simulated": pl.Boolean(),
        **dict.fromkeys(("stored", "left", "observed"), pl.Int64()),
        **dict.fromkeys(("input_tokens", "output_tokens", "usd", "most_usd", "seconds"), pl.Float64()),
    }
)
_STEPS_SCHEMA = pl.Schema({"step": pl.String(), **dict.fromkeys(("items", "tried", "decides"), pl.Int64())})


@dataclass(frozen=True, repr=False)
class Forecast:
    """A sweep's grid, and estimates for what is left of it.

    `table` has a row for each model. `observed` counts the generations that its estimates rest on, and is 0
    for a dry run. `usd` is null for a model with no price, and `most_usd` also where the cost has no bound.

    `steps` has a row for each step of a workflow: the `items` that run it, those of them in which a slip at
    that step was `tried` (all, unless the grid is large), and those in which it `decides` the answer.
    """

    path: str  # of the run
    grid: str  # in words
    table: pl.DataFrame
    notes: tuple[str, ...]  # assumptions, totals and warnings
    steps: pl.DataFrame

    @property
    def left(self) -> int:
        return int(self.table["left"].sum())

    def opening(self) -> list[str]:
        return [f"Run: {self.path}", f"Grid: {self.grid}; {self.left:,} left."]

    def shown(self) -> Table:
        """The table as people read it."""
        rows = [_cells(row) for row in self.table.iter_rows(named=True)]
        simulated = bool(self.table["simulated"].any())
        return Table("plan", "Estimates for what is left", _HEADER, rows, self.table, simulated=simulated)

    def shown_steps(self) -> Table:
        rows = [
            [step, f"{items:,}", f"{decides:,}" if tried == items else f"{decides:,} of {tried:,} tried"]
            for step, items, tried, decides in self.steps.iter_rows()
        ]
        header = ("step", "items that run it", "decides the answer in")
        return Table("steps", "How the items test each step", header, rows, self.steps)

    @property
    def _frames(self) -> list[pl.DataFrame]:
        return [self.table, self.steps] if len(self.steps) else [self.table]

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=max(map(len, self._frames))):
            frames = [str(frame) for frame in self._frames]
        return "\n".join([*map(printable, self.opening()), *frames, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        before, after = (
            "".join(f"<p>{escape(printable(line))}</p>" for line in lines)
            for lines in (self.opening(), self.notes)
        )
        return before + "".join(frame._repr_html_() for frame in self._frames) + after


def forecast(overrides: Sequence[str], config_dir: Path | None, run: str | Path | None) -> Forecast:
    """With `run`, the overrides change that run's stored config."""
    plan = _plan(overrides, config_dir, run)
    config, model_plans = plan.config, plan.model_plans()
    estimated = estimates(plan, model_plans)
    grid = (
        f"{counted(len(model_plans), 'model')} x {counted(plan.codec.items, 'item')} in "
        f"{counted(len(plan.items['dataset'].unique()), 'dataset')} x {', '.join(config.strategies)} x "
        f"{counted(config.run.repeats, 'repeat')} = "
        f"{counted(plan.per_model * len(model_plans), 'generation')}"
    )
    rows = [_row(*each) for each in zip(model_plans, estimated, seconds(model_plans, estimated), strict=True)]
    items = (item for batch in plan.items.to_batches(1000) for item in items_of(batch))
    coverage = config.suite.coverage(items)
    said = [*_notes(plan, model_plans, estimated), *_edge_cases(plan), *coverage.notes]
    if coverage.steps:
        said.insert(0, coverage.meaning)
    steps = pl.DataFrame(coverage.steps, _STEPS_SCHEMA, orient="row")
    return Forecast(
        plan.folder.address, grid, pl.DataFrame(rows, _SCHEMA), tuple(map(config.scrub, said)), steps
    )


def requests_to_show(overrides: Sequence[str], config_dir: Path | None, run: str | Path | None) -> str:
    """The first request under each strategy, as it would be sent."""
    plan = _plan(overrides, config_dir, run)
    return "\n".join(readable(plan.config.scrub(text)) for text in first_requests(plan))


def _plan(overrides: Sequence[str], config_dir: Path | None, run: str | Path | None) -> Plan:
    config = (
        stored_config(run, overrides, config_dir)
        if run
        else where_it_began(resolve(compose_tree(overrides, config_dir)))
    )
    folder = Folder.at(config.out)
    if (manifest := Manifest.load(folder)) and (command := manifest.identity.get("command")) in QUESTIONS:
        raise InputError(
            f"stepsweep {command} made {folder.address}, and chooses its items as results arrive, so it has "
            "no grid to plan. stepsweep status shows what is left of its last round."
        )
    if config.suite.embedder:
        config.suite.embedder = replace(config.suite.embedder, embed=_without_sending)
    return Plan(config, folder)


async def _without_sending(texts: list[str]) -> list[list[float]]:
    return [[1.0] for _ in texts]


def _row(model_plan: ModelPlan, estimate: Estimate, time: float) -> dict[str, Any]:
    return {
        "model": model_plan.model.label,
        "simulated": is_simulated(model_plan.model.label),
        "stored": model_plan.stored,
        "left": estimate.left,
        "observed": estimate.observed,
        "input_tokens": estimate.input_tokens,
        "output_tokens": estimate.output_tokens,
        "usd": estimate.usd if estimate.bound else None,
        "most_usd": estimate.bound.usd if estimate.bound else None,
        "seconds": time if estimate.left else 0,
    }


def _cells(row: dict[str, Any]) -> list[str]:
    costs = ["no price", "no price"]
    if row["usd"] is not None:
        costs = [dollars(row["usd"]), "no bound" if row["most_usd"] is None else dollars(row["most_usd"])]
    return [
        row["model"],
        f"{row['stored']:,}",
        f"{row['left']:,}",
        _tokens(row["input_tokens"]),
        _tokens(row["output_tokens"]),
        *costs,
        duration(row["seconds"]),
        f"{row['observed']:,} seen" if row["observed"] else "dry run",
    ]


def _notes(plan: Plan, model_plans: list[ModelPlan], estimated: list[Estimate]) -> list[str]:
    config, notes = plan.config, []
    pairs = [
        (model_plan.model, each) for model_plan, each in zip(model_plans, estimated, strict=True) if each.left
    ]
    if any(not each.observed for _, each in pairs):
        has_simulator = type(config.suite).simulate is not Suite.simulate
        assumed = "a terse, flawless model" if has_simulator else "one reply as long as the prompt"
        note = (
            f"A dry run assumes {assumed}, at {ASSUMED_TOKENS_PER_S} tokens a second; a "
            "reasoning model writes many times more."
        )
        if trial := config.suite.trial_setting:
            note += f" Sweep {trial} first: the full grid reuses it, and plan then estimates from it."
        notes.append(note)
    notes += _cost_notes([each for _, each in pairs])
    if (spent := spent_so_far(plan.folder)).total or config.run.budget.usd is not None:
        budget = "" if config.run.budget.usd is None else f" The budget is {dollars(config.run.budget.usd)}."
        notes.append(f"Spent so far: {spent}.{budget}")
    if gpus := [
        model.config.serve.gpus for model, _ in pairs if model.config.managed and model.config.serve.gpus
    ]:
        notes.append(f"{len(gpus)} models take turns on GPUs; the largest needs {max(gpus)} on one node.")
    notes += [f"{model.label} cannot run: {why}." for model, _ in pairs if (why := obstacle(model, config))]
    unfinished = [model for model, _ in pairs]
    return [*notes, *notices(config, unfinished), *grid_notices(plan, unfinished)]


def _edge_cases(plan: Plan) -> Iterator[str]:
    axis = OWN_AXIS + DRAWN_AS
    if axis in plan.items.column_names and (count := plan.items[axis].to_pylist().count(EDGE_CASE)):
        yield (
            f"The items include {counted(count, 'edge case')}, for thresholds and branches that the random "
            "ones miss. suite.edge_cases=false leaves them out."
        )


def _cost_notes(estimated: list[Estimate]) -> Iterator[str]:
    if not (bounds := [each.bound for each in estimated if each.bound]):
        return
    causes = list(dict.fromkeys(bound.why_none for bound in bounds if bound.usd is None))
    most = "" if causes else f", and at most {dollars(sum(bound.usd or 0 for bound in bounds))}"
    cost = dollars(sum(each.usd for each in estimated))
    yield f"{counted(len(bounds), 'model')} with a price: about {cost} more{most}."
    if any(bound.usd is not None for bound in bounds):
        yield (
            "'At most' has each strategy make all the calls it may, with the longest prompts, and every "
            "reply reach its cap. Checks, embeddings and failed attempts that are billed come on top; "
            "budget.usd limits them all."
        )
    for cause in causes:
        yield f"There is no bound on the cost, because {cause}."


def _tokens(count: float) -> str:
    size, unit = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= pair[0]), (1, ""))
    return f"{count / size:.{int(size > 1)}f}{unit}"
