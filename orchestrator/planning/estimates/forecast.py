"""What is left of a sweep and what it is likely to take: the result of `stepsweep plan`. Nothing is sent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import polars as pl

from analysis.tables.display import Table, counted, dollars, duration
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import Config, resolve
from orchestrator.planning.embeddings import send_no_embeddings
from orchestrator.planning.estimates.demands import grid_notices
from orchestrator.planning.estimates.estimate import ASSUMED_TOKENS_PER_S, Workload, pool_seconds, workloads
from orchestrator.planning.estimates.gpu_hours import (
    GpuWork,
    gpu_work,
    is_on_gpus,
    models_frame,
    models_table,
    pools_frame,
    pools_table,
)
from orchestrator.planning.estimates.pilot import pilot_notes
from orchestrator.planning.plan import Plan
from orchestrator.planning.preflight import download_notice, local_obstacle, notices
from orchestrator.planning.resuming import stored_configs, where_it_began
from orchestrator.runs.run import StoredRun
from orchestrator.runs.status import passed_over_by_resume
from orchestrator.runs.study import QUESTIONS
from orchestrator.store.folder import Folder
from orchestrator.store.items import items_of
from orchestrator.store.manifest import Manifest
from orchestrator.store.spend import spent_so_far
from suites.base import Suite
from suites.errors import InputError
from suites.measures import DRAWN_AS, EDGE_CASE, OWN_AXIS, is_simulated
from suites.printing import printable, readable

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

    A model that the sweep serves on GPUs has null `seconds`, and a row in `gpu_hours`, with nulls for what no
    pilot has measured. Once all are measured, `pools` has the hours on each number of GPUs.

    `steps` has a row for each step of a workflow: the `items` that run it, those of them in which a slip at
    that step was `tried` (all, unless the grid is large), and those in which it `decides` the answer.
    """

    path: str  # of the run
    grid: str  # in words
    table: pl.DataFrame
    notes: tuple[str, ...]  # assumptions, totals and warnings
    steps: pl.DataFrame
    gpu_hours: pl.DataFrame
    pools: pl.DataFrame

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

    def tables(self) -> list[Table]:
        """Every table that has rows, as people read it."""
        simulated = bool(self.gpu_hours["simulated"].any())
        on_gpus = models_table(self.gpu_hours), pools_table(self.pools, simulated)
        return [each for each in (self.shown(), *on_gpus, self.shown_steps()) if each.rows]

    def shown_steps(self) -> Table:
        rows = [
            [step, f"{items:,}", f"{decides:,}" if tried == items else f"{decides:,} of {tried:,} tried"]
            for step, items, tried, decides in self.steps.iter_rows()
        ]
        header = ("step", "items that run it", "decides the answer in")
        return Table("steps", "How the items test each step", header, rows, self.steps)

    @property
    def _frames(self) -> list[pl.DataFrame]:
        return [each for each in (self.table, self.gpu_hours, self.pools, self.steps) if len(each)]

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


@dataclass(frozen=True)
class _SweepPart:
    """One config's part of a forecast. A resume may run several, one after another."""

    plan: Plan
    rows: list[dict[str, Any]]
    unfinished: list[Workload]
    gpu_work: list[GpuWork]

    @classmethod
    def of(cls, plan: Plan) -> "_SweepPart":
        every = workloads(plan)
        rows = [_row(each, pool_seconds(each.model, every)) for each in every]
        return cls(plan, rows, [each for each in every if each.left], gpu_work(plan, every))

    @property
    def grid(self) -> str:
        plan, config = self.plan, self.plan.config
        generations = len(self.rows) * plan.codec.items * len(config.strategies) * config.run.repeats
        return (
            f"{counted(len(self.rows), 'model')} x {counted(plan.codec.items, 'item')} in "
            f"{counted(len(plan.items['dataset'].unique()), 'dataset')} x {', '.join(config.strategies)} x "
            f"{counted(config.run.repeats, 'repeat')} = {counted(generations, 'generation')}"
        )

    @property
    def seconds_without_gpus(self) -> float:
        """Gives the longest time of a model that needs no GPU of ours, where replies of it have been seen."""
        return max((row["seconds"] or 0 for row in self.rows if row["observed"]), default=0)


def forecast(overrides: Sequence[str], config_dir: Path | None, run: str | Path | None) -> Forecast:
    """With `run`, it covers all that a resume with these overrides would send."""
    sweeps = [_SweepPart.of(_plan(config)) for config in _configs(overrides, config_dir, run)]
    plan, config = sweeps[-1].plan, sweeps[-1].plan.config
    needs = [(sweep.plan, each.pilot) for sweep in sweeps for each in sweep.gpu_work if each.pilot]
    items = (item for batch in plan.items.to_batches(1000) for item in items_of(batch))
    coverage = config.suite.coverage(items)
    said = [
        *_notes(sweeps),
        *pilot_notes(needs, overrides, config_dir, run),
        *_edge_cases(plan),
        *coverage.notes,
    ]
    if coverage.steps:
        said.insert(0, coverage.meaning)
    steps = pl.DataFrame(coverage.steps, _STEPS_SCHEMA, orient="row")
    pools = pools_frame([(each.gpu_work, each.seconds_without_gpus) for each in sweeps], config.run.ray.gpus)
    others_s = sum(sweep.seconds_without_gpus for sweep in sweeps)
    if (pools["hours"] <= others_s / 3600).any():
        said.append(
            f"The models that use no GPU need {duration(others_s)}, and a job holds its pool that long. "
            "Sweep them apart."
        )
    for sweep in sweeps:
        said = list(map(sweep.plan.config.scrub, said))
    return Forecast(
        plan.folder.address,
        "; ".join(sweep.grid for sweep in sweeps),
        _by_model([row for sweep in sweeps for row in sweep.rows]),
        tuple(dict.fromkeys(said)),
        steps,
        models_frame([each for sweep in sweeps for each in sweep.gpu_work]),
        pools,
    )


def requests_to_show(overrides: Sequence[str], config_dir: Path | None, run: str | Path | None) -> str:
    """The first request under each strategy, as it would be sent."""
    from orchestrator.planning.estimates.first_request import first_requests  # it imports the HTTP client

    plan = _plan(_configs(overrides, config_dir, run)[-1])
    return "\n".join(readable(plan.config.scrub(text)) for text in first_requests(plan))


def _configs(overrides: Sequence[str], config_dir: Path | None, run: str | Path | None) -> list[Config]:
    if not run:
        return [where_it_began(resolve(compose_tree(overrides, config_dir)))]
    return stored_configs(run, overrides, config_dir, passed_over_by_resume(StoredRun.open(run), overrides))


def _plan(config: Config) -> Plan:
    folder = Folder.at(config.out)
    if (manifest := Manifest.load(folder)) and (command := manifest.identity.get("command")) in QUESTIONS:
        raise InputError(
            f"stepsweep {command} made {folder.address}, and chooses its items as results arrive, so it has "
            "no grid to plan. stepsweep status shows what is left of its last round."
        )
    send_no_embeddings(config.suite)
    config.suite.needs_axes = False
    return Plan(config, folder)


def _row(estimate: Workload, time: float) -> dict[str, Any]:
    model = estimate.model
    return {
        "model": model.label,
        "simulated": is_simulated(model.label),
        "stored": estimate.stored,
        "left": estimate.left,
        "observed": estimate.observed,
        # An agent's calls to its own model are never seen.
        "input_tokens": None if model.agent else estimate.input_tokens,
        "output_tokens": None if model.agent else estimate.output_tokens,
        "usd": estimate.usd if estimate.bound else None,
        "most_usd": estimate.bound.usd if estimate.bound else None,
        "seconds": 0 if not estimate.left else None if is_on_gpus(model) else time,
    }


def _by_model(rows: list[dict[str, Any]]) -> pl.DataFrame:
    """Adds up the rows of a model whose strategies are on different grids. A null makes the sum null."""
    amounts = pl.exclude("model", "simulated", "observed")
    totals = pl.when(amounts.null_count() == 0).then(amounts.sum())
    by_model = pl.DataFrame(rows, _SCHEMA).group_by("model", "simulated", maintain_order=True)
    return by_model.agg(totals, pl.col("observed").max()).select(_SCHEMA.names())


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
        "see below" if row["seconds"] is None else duration(row["seconds"]),
        f"{row['observed']:,} seen" if row["observed"] else "dry run",
    ]


def _notes(sweeps: Sequence[_SweepPart]) -> list[str]:
    plan, config, notes = sweeps[-1].plan, sweeps[-1].plan.config, []
    unfinished = [each for sweep in sweeps for each in sweep.unfinished]
    if any(not each.observed for each in unfinished):
        has_simulator = type(config.suite).simulate is not Suite.simulate
        assumed = "a terse, flawless model" if has_simulator else "one reply as long as the prompt"
        note = (
            f"A dry run assumes {assumed}, at {ASSUMED_TOKENS_PER_S} tokens a second; a "
            "reasoning model writes many times more."
        )
        if (trial := config.suite.trial_setting) and not any(sweep.gpu_work for sweep in sweeps):
            note += f" Sweep {trial} first: the full grid reuses it, and plan then estimates from it."
        notes.append(note)
    notes += _cost_notes(unfinished)
    if (spent := spent_so_far(plan.folder)).total or config.run.budget.usd is not None:
        budget = "" if config.run.budget.usd is None else f" The budget is {dollars(config.run.budget.usd)}."
        notes.append(f"Spent so far: {spent}.{budget}")
    if gpus := {
        each.model.label: each.model.config.serve.gpus for each in unfinished if is_on_gpus(each.model)
    }:
        notes.append(
            f"The GPUs serve {counted(len(gpus), 'model')}. One node must have {max(gpus.values())}."
        )
    for sweep in sweeps:
        models, config = [each.model for each in sweep.unfinished], sweep.plan.config
        notes += [
            f"{model.label} cannot run: {why}." for model in models if (why := local_obstacle(model, config))
        ]
        in_table = {download_notice(model) for model in models if is_on_gpus(model)}
        notes += [line for line in notices(config, models) if line not in in_table]
        notes += grid_notices(sweep.plan, models)
    return notes


def _edge_cases(plan: Plan) -> Iterator[str]:
    axis = OWN_AXIS + DRAWN_AS
    if axis in plan.items.column_names and (count := plan.items[axis].to_pylist().count(EDGE_CASE)):
        yield (
            f"The items include {counted(count, 'edge case')}, for thresholds and branches that the random "
            "ones miss. suite.edge_cases=false leaves them out."
        )


def _cost_notes(estimated: list[Workload]) -> Iterator[str]:
    if not (bounds := [each.bound for each in estimated if each.bound]):
        return
    causes = list(dict.fromkeys(bound.why_none for bound in bounds if bound.usd is None))
    most = "" if causes else f", and at most {dollars(sum(bound.usd or 0 for bound in bounds))}"
    cost = dollars(sum(each.usd for each in estimated))
    priced = {each.model.label for each in estimated if each.bound}  # one may have work in several sweeps
    yield f"{counted(len(priced), 'model')} with a price: about {cost} more{most}."
    if any(bound.usd is not None for bound in bounds):
        yield (
            "'At most' has each strategy make all the calls it may, with the longest prompts, and every "
            "reply reach its cap. Checks, embeddings and failed attempts that are billed come on top; "
            "budget.usd limits them all."
        )
    for cause in causes:
        yield f"There is no bound on the cost, because {cause}."


def _tokens(count: float | None) -> str:
    if count is None:
        return "unknown"
    size, unit = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "k")) if count >= pair[0]), (1, ""))
    return f"{count / size:.{int(size > 1)}f}{unit}"
