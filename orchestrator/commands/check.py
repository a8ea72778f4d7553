import asyncio
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from rich.console import Console
from rich.table import Table
from rich.text import Text

from analysis.escaping import printable
from analysis.tables.display import counted
from analysis.tables.terminal import say
from orchestrator.checking.caller import Caller, Tally
from orchestrator.checking.model_check import ModelCheck
from orchestrator.checking.needs import Needs
from orchestrator.checking.results import Result, State
from orchestrator.cli import DONE, UNFINISHED, add_config_arguments
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import Config, Model, resolve
from orchestrator.planning.estimates.demands import Demands, grid_notices
from orchestrator.planning.plan import Plan
from orchestrator.planning.preflight import check_budget, notices, obstacle
from orchestrator.servers.one_at_a_time import ServerStarter
from orchestrator.servers.process import ServerFailed
from orchestrator.store.folder import Folder
from orchestrator.store.spend import dollars
from providers.failures import RequestError
from providers.messages import SIMULATED_PREFIX
from suites.base import Embedder

_STYLES = {State.OK: "green", State.FAILED: "bold red", State.WARNING: "yellow"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Give the overrides of the sweep that you mean to run. Nothing is written to the run."
    add_config_arguments(parser)


def main(args: Namespace) -> int:
    config = resolve(compose_tree(args.overrides, args.config_dir))
    check_budget(config)
    if embedder := config.suite.embedder:
        # Learning what the strategies need must not embed a whole manual.
        config.suite.embedder = replace(embedder, embed=_no_vectors)
    plan, console = Plan(config, Folder.at(config.out)), Console()
    config, demands = plan.config, Demands(plan)
    needs = Needs.of(demands, config.strategies)
    for line in (*notices(config, config.models), *grid_notices(plan, config.models, demands)):
        say(console, line, "yellow")
    failed: dict[str, list[str]] = {}
    with ExitStack() as stack:
        starter = ServerStarter(config, stack)
        for model in config.models:

            def show(result: Result, model: Model = model) -> None:
                _print(console, result.topic, result.state, config.scrub(result.text))
                if result.state is State.FAILED:
                    failed.setdefault(model.label, []).append(result.topic)

            console.print()
            say(console, model.label + " (simulated)" * model.label.startswith(SIMULATED_PREFIX), "bold")
            for tally in _check(model, config, needs, starter, show):
                _print(console, "used", None, _usage(tally, model))
    if embedder and (result := asyncio.run(_check_embeddings(embedder))):
        console.print()
        _print(console, result.topic, result.state, config.scrub(result.text))
        if result.state is State.FAILED:
            failed[embedder.model] = [result.topic]
    console.print()
    strategies = ", ".join(config.strategies)
    if not failed:
        say(console, f"Ready for {strategies}: {counted(len(config.models), 'model')} checked.")
        return DONE
    causes = "; ".join(f"{label} ({', '.join(dict.fromkeys(topics))})" for label, topics in failed.items())
    say(console, f"Not ready for {strategies}: {causes}.", _STYLES[State.FAILED])
    return UNFINISHED


def _check(
    model: Model, config: Config, needs: Needs, starter: ServerStarter, show: Callable[[Result], None]
) -> list[Tally]:
    async def at(address: str) -> Tally:
        caller = Caller(model, address)
        try:
            async for result in ModelCheck(caller, needs, config.run.budget.usd is not None).results():
                show(result)
        finally:
            await caller.close()
        return caller.tally

    if cause := obstacle(model, config):
        is_key = model.config.api_key_env and model.config.api_key_env in cause
        show(Result("key" if is_key else "server", State.FAILED, cause))
        return []
    if model.agent:
        trial = config.suite.trial_setting
        show(Result("agent", State.WARNING, f"only a sweep starts an agent. Try one with {trial}."))
        return []
    if not model.config.managed:
        # Replicas are started apart, so each may be set up wrongly in its own way.
        return [asyncio.run(at(address)) for address in model.config.addresses]
    try:
        with starter.running(model) as started:
            show(Result("server", State.OK, "started" + f": {started.version}" * bool(started.version)))
            return [asyncio.run(at(started.address))]
    except ServerFailed as error:
        show(Result("server", State.FAILED, f"{model.key('serve.command')} did not start: {error}"))
        return []


async def _no_vectors(texts: list[str]) -> list[list[float]]:
    return [[1.0] for _ in texts]


async def _check_embeddings(embedder: Embedder) -> Result:
    try:
        await embedder.embed(["hello"])
    except RequestError as error:
        return Result("embeddings", State.FAILED, f"{error}. Check embeddings.model and .api_key_env")
    return Result("embeddings", State.OK, f"{embedder.model} gives vectors")


def _usage(tally: Tally, model: Model) -> str:
    price = model.config.price
    cost = f", {dollars(price.of(tally.input_tokens, tally.output_tokens))}" if price.known else ""
    tokens = f"{tally.input_tokens:,} tokens in and {tally.output_tokens:,} out"
    return f"{counted(tally.requests, 'request')}, {tokens}{cost}"


def _print(console: Console, topic: str, state: State | None, text: str) -> None:
    shown = Text(f"{state or '':<9}", _STYLES.get(state, "") if state else "")
    cells = Text(f"  {topic:<15}"), shown, Text(printable(text))
    if not console.is_terminal:
        console.print(Text.assemble(*cells), soft_wrap=True)  # one line each, for grep
        return
    row = Table.grid()
    for index, cell in enumerate(cells):
        row.add_column(width=len(cell) if index < 2 else None, no_wrap=index < 2, overflow="fold")
    row.add_row(*cells)
    console.print(row)
