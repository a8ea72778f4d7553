"""A sweep's workers and dispatcher in this process, with a strategy and a server that the test writes."""

import asyncio
from types import SimpleNamespace

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.dispatcher.actor import Dispatcher, ModelWork
from orchestrator.dispatcher.budget import Budget
from orchestrator.driver.worker_config import worker_config
from orchestrator.planning.embeddings import keep_embeddings
from orchestrator.planning.plan import Plan
from orchestrator.store.calls import prune_calls
from orchestrator.store.folder import Folder
from orchestrator.store.merge import consolidate
from orchestrator.store.spend import SpendLog, spent_so_far
from orchestrator.worker.task import Worker
from providers.messages import Message, Request
from suites.base import Generation, Strategy
from tests.orchestrator.fairness.sweeping import Handle


def chat(turns):
    """A strategy in which each request depends on every reply before it."""

    async def run(item, ask):
        messages = [Message("user", f"Item {item.item_id}")]
        for turn in range(turns):
            reply = await ask(Request(tuple(messages)))
            messages += [reply.as_message(), Message("user", f"Turn {turn}")]
        return Generation.of(reply)

    return run


def sweep(out, overrides, run=None, stop_when=None, grade=None):
    """`run` stands in for the config's strategy. The sweep stops gently once `stop_when()` holds."""
    config, folder = resolve(compose_tree(overrides)), Folder.at(out)
    keep_embeddings(config, folder)
    plan = Plan(config, folder)
    if run:
        plan.strategies = {config.strategies[0]: Strategy(run)}
    if grade:
        config.suite.grade = grade
    plan.record()
    work = [ModelWork(each.model.config, "own", each.queue) for each in plan.model_plans()]
    budget = Budget(config.run.budget.usd, spent_so_far(folder), SpendLog(folder).record)
    dispatcher = Dispatcher(work, plan.codec, budget)

    async def main():
        worker = asyncio.create_task(Worker("one", worker_config(plan), Handle(dispatcher)).run())
        while stop_when and not worker.done() and not stop_when():
            await asyncio.sleep(0.002)
        if stop_when:
            dispatcher.drain()
        await worker

    asyncio.run(asyncio.wait_for(main(), 120))
    dispatcher.close()
    consolidate(folder)
    prune_calls(folder)
    rows = plan.run.stored(["item_id", "response", "error", "turns", "calls", "output_tokens", "cost_usd"])
    stopped = dispatcher.progress_by_model(0)[0][0].stopped
    return SimpleNamespace(
        rows=rows, ok=rows.filter(status="ok"), stopped=stopped, spent=spent_so_far(folder)
    )
