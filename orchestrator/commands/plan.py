from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace

import polars as pl
from rich.console import Console

from analysis.escaping import readable
from analysis.tables.display import Table, counted, duration
from analysis.tables.terminal import print_table, say
from orchestrator.cli import DONE, add_config_arguments
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.demands import grid_notices
from orchestrator.planning.estimate import ASSUMED_TOKENS_PER_S, Estimate, estimates, seconds
from orchestrator.planning.first_request import first_requests
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.planning.preflight import notices, obstacle
from orchestrator.planning.resuming import stored_config
from orchestrator.store.folder import Folder
from orchestrator.store.spend import dollars, spent_so_far
from providers.messages import SIMULATED_PREFIX
from suites.base import Suite

_COLUMNS = ("model", "stored", "left", "tokens in", "tokens out", "cost", "at most", "time", "based on")


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--run", help="start from this run's stored config, as resume does")
    parser.add_argument("--show", action="store_true", help="print the first request, as it would be sent")


def main(args: Namespace) -> int:
    if args.run:
        config = stored_config(args.run, args.overrides, args.config_dir)
    else:
        config = resolve(compose_tree(args.overrides, args.config_dir))
    if config.suite.embedder:
        config.suite.embedder = replace(config.suite.embedder, embed=_without_sending)
    plan, console = Plan(config, Folder.at(config.out)), Console()
    if args.show:
        for text in first_requests(plan):
            print(readable(config.scrub(text)))
        return DONE
    model_plans = plan.model_plans()
    estimated = estimates(plan, model_plans)
    times = seconds(model_plans, estimated)
    datasets = len(plan.items["dataset"].unique())
    say(console, f"Run: {plan.folder.address}")
    say(
        console,
        f"Grid: {counted(len(model_plans), 'model')} x {counted(plan.codec.items, 'item')} in "
        f"{counted(datasets, 'dataset')} x {', '.join(config.strategies)} x "
        f"{counted(config.run.repeats, 'repeat')} = "
        f"{counted(plan.per_model * len(model_plans), 'generation')}; "
        f"{sum(each.left for each in estimated):,} left.",
    )
    rows = [_row(*each) for each in zip(model_plans, estimated, times, strict=True)]
    simulated = any(model.label.startswith(SIMULATED_PREFIX) for model in config.models)
    table = Table("plan", "Estimates for what is left", _COLUMNS, rows, pl.DataFrame(), simulated=simulated)
    print_table(table, console)
    for line in _notes(plan, model_plans, estimated):
        say(console, config.scrub(line))
    return DONE


async def _without_sending(texts: list[str]) -> list[list[float]]:
    return [[1.0] for _ in texts]


def _row(model_plan: ModelPlan, estimate: Estimate, time: float) -> list[str]:
    costs = ["no price", "no price"]
    if bound := estimate.bound:
        costs = [dollars(estimate.usd), "no bound" if bound.usd is None else dollars(bound.usd)]
    return [
        model_plan.model.label,
        f"{model_plan.stored:,}",
        f"{estimate.left:,}",
        _tokens(estimate.input_tokens),
        _tokens(estimate.output_tokens),
        *costs,
        duration(time if estimate.left else 0),
        f"{estimate.observed:,} seen" if estimate.observed else "dry run",
    ]


def _notes(plan: Plan, model_plans: list[ModelPlan], estimated: list[Estimate]) -> list[str]:
    config, notes = plan.config, []
    pairs = [
        (model_plan.model, each) for model_plan, each in zip(model_plans, estimated, strict=True) if each.left
    ]
    if any(not each.observed for _, each in pairs):
        has_simulator = type(config.suite).simulate is not Suite.simulate
        assumed = "a terse, flawless model" if has_simulator else "one reply as long as the prompt"
        notes.append(
            f"A dry run assumes {assumed}, at {ASSUMED_TOKENS_PER_S} tokens a second; a "
            "reasoning model writes many times more. Sweep suite.samples=1 first: the full grid reuses it, "
            "and plan then estimates from it."
        )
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
