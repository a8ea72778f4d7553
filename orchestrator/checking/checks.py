"""Checks each model of a config in turn, starting and stopping the managed ones."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from orchestrator.checking.caller import Caller
from orchestrator.checking.model_check import ModelCheck
from orchestrator.checking.needs import Needs
from orchestrator.checking.outcome import CheckOutcome
from orchestrator.checking.results import Mark, Remark
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.embeddings import send_no_embeddings
from orchestrator.planning.estimates.demands import Demands, grid_notices
from orchestrator.planning.plan import Plan
from orchestrator.planning.preflight import check_budget, notices, obstacle
from orchestrator.servers.one_at_a_time import ServerStarter
from orchestrator.servers.process import ServerFailed
from orchestrator.store.folder import Folder
from providers.failures import RequestError
from suites.base import Embedder
from suites.waiting import run_to_end


def check_all(config: Config, on_found: Callable[[Remark | str], None] = lambda _: None) -> CheckOutcome:
    """`on_found` hears of each note and line as it comes, since a check can take minutes."""
    check_budget(config)
    embedder = config.suite.embedder
    send_no_embeddings(config.suite)
    plan = Plan(config, Folder.at(config.out))
    config, demands = plan.config, Demands(plan)
    needs, lines = Needs.of(demands, config.strategies), []
    notes = (*notices(config, config.models), *grid_notices(plan, config.models, demands))
    for note in notes:
        on_found(note)

    def add(label: str, line: Remark) -> None:
        lines.append(replace(line, model=label, text=config.scrub(line.text)))
        on_found(lines[-1])

    with ExitStack() as stack:
        starter = ServerStarter(config, stack)
        for model in config.models:
            _check(model, config, needs, starter, partial(add, model.label))
    if embedder:
        add(embedder.model, run_to_end(_check_embeddings(embedder)))
    return CheckOutcome(tuple(config.strategies), len(config.models), tuple(lines), notes)


def _check(
    model: Model, config: Config, needs: Needs, starter: ServerStarter, show: Callable[[Remark], None]
) -> None:
    """Shows the findings at each of the model's addresses, and what was used there."""

    async def at(address: str) -> None:
        caller = Caller(model, address)
        try:
            async for result in ModelCheck(caller, needs, config.run.budget.usd is not None).results():
                show(result)
        finally:
            await caller.close()
        show(Remark("used", None, caller.usage()))

    if cause := obstacle(model, config):
        is_key = model.config.api_key_env and model.config.api_key_env in cause
        show(Remark("key" if is_key else "server", Mark.FAILED, cause))
    elif model.agent:
        trial = config.suite.trial_setting
        show(Remark("agent", Mark.WARNING, f"only a sweep starts an agent. Try one with {trial}."))
    elif model.config.managed:
        try:
            with starter.running(model) as started:
                said = f"started: {started.version}" if started.version else "started"
                show(Remark("server", Mark.OK, said))
                run_to_end(at(started.address))
        except ServerFailed as error:
            show(Remark("server", Mark.FAILED, f"{model.key('serve.command')} did not start: {error}"))
    else:
        # Replicas are started apart, so each may be set up wrongly in its own way.
        for address in model.config.addresses:
            run_to_end(at(address))


async def _check_embeddings(embedder: Embedder) -> Remark:
    try:
        await embedder.embed(["hello"])
    except RequestError as error:
        return Remark("embeddings", Mark.FAILED, f"{error}. Check embeddings.model and .api_key_env")
    return Remark("embeddings", Mark.OK, f"{embedder.model} gives vectors")
