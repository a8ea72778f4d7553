"""Checks each model of a config in turn, starting and stopping the managed ones."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from analysis.tables.display import counted
from orchestrator.checking.caller import Caller, Tally
from orchestrator.checking.model_check import ModelCheck
from orchestrator.checking.needs import Needs
from orchestrator.checking.outcome import USAGE, CheckOutcome, Line
from orchestrator.checking.results import Result, State
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.estimates.demands import Demands, grid_notices
from orchestrator.planning.plan import Plan
from orchestrator.planning.preflight import check_budget, notices, obstacle
from orchestrator.servers.one_at_a_time import ServerStarter
from orchestrator.servers.process import ServerFailed
from orchestrator.store.folder import Folder
from orchestrator.store.spend import dollars
from providers.failures import RequestError
from suites.base import Embedder
from suites.waiting import run_to_end


def check_all(config: Config, on_found: Callable[[Line | str], None] = lambda _: None) -> CheckOutcome:
    """`on_found` hears of each note and line as it comes, since a check can take minutes."""
    check_budget(config)
    if embedder := config.suite.embedder:
        # Learning what the strategies need must not embed a whole manual.
        config.suite.embedder = replace(embedder, embed=_no_vectors)
    plan = Plan(config, Folder.at(config.out))
    config, demands = plan.config, Demands(plan)
    needs, lines = Needs.of(demands, config.strategies), []
    notes = (*notices(config, config.models), *grid_notices(plan, config.models, demands))
    for note in notes:
        on_found(note)

    def add(label: str, topic: str, state: State | None, text: str) -> None:
        lines.append(Line(label, topic, state, config.scrub(text)))
        on_found(lines[-1])

    with ExitStack() as stack:
        starter = ServerStarter(config, stack)
        for model in config.models:

            def show(result: Result, label: str = model.label) -> None:
                add(label, result.topic, result.state, result.text)

            for tally in _check(model, config, needs, starter, show):
                add(model.label, USAGE, None, _usage(tally, model))
    if embedder:
        result = run_to_end(_check_embeddings(embedder))
        add(embedder.model, result.topic, result.state, result.text)
    return CheckOutcome(tuple(config.strategies), len(config.models), tuple(lines), notes)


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
        return [run_to_end(at(address)) for address in model.config.addresses]
    try:
        with starter.running(model) as started:
            show(Result("server", State.OK, f"started: {started.version}" if started.version else "started"))
            return [run_to_end(at(started.address))]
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
