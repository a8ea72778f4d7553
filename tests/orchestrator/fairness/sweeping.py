"""A sweep's workers and dispatcher in this process, with the real client and store."""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.dispatcher.actor import Dispatcher, ModelWork
from orchestrator.dispatcher.budget import Budget
from orchestrator.driver.worker_config import worker_config
from orchestrator.planning.plan import Plan
from orchestrator.store.folder import Folder
from orchestrator.store.merge import consolidate
from orchestrator.store.spend import Spend
from orchestrator.worker.task import Worker
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from suites.arithmetic import simulated
from tests.orchestrator.harness import grid, models, serving


class Handle:
    """Stands where Ray's handle on the dispatcher would."""

    def __init__(self, actor):
        self._actor = actor

    def __getattr__(self, name):
        async def remote(*arguments):
            return getattr(self._actor, name)(*arguments)

        return SimpleNamespace(remote=remote)


def sweep(out, server, *overrides, samples=4, workers=1):
    """Sweeps the model sim-m. Gives why it stopped, what it spent and how many generations are left."""
    settings = [*models(server, "sim-m", limits__backoff=0), *(grid(samples) if samples else ()), *overrides]
    plan = Plan(resolve(compose_tree(settings)), Folder.at(out))
    plan.record()
    (model_plan,) = plan.model_plans()
    work = [ModelWork(model_plan.model.config, "own", model_plan.queue)]
    dispatcher = Dispatcher(work, plan.codec, Budget(None, Spend(), lambda _: None))
    dispatcher.progress_by_model(workers)

    async def main():
        config = worker_config(plan)
        await asyncio.gather(
            *(Worker(str(name), config, Handle(dispatcher)).run() for name in range(workers))
        )

    asyncio.run(asyncio.wait_for(main(), 60))
    consolidate(plan.folder)
    (progress,), spent = dispatcher.progress_by_model(0)
    return SimpleNamespace(stopped=progress.stopped, spent=spent, left=len(plan.model_plans()[0].queue))


@contextmanager
def simulating(**behaviour):
    app, server = make_app(simulated.respond, Behaviour(**behaviour)), SimpleNamespace(requests=0)

    async def count(*_):
        server.requests += 1

    app.on_response_prepare.append(count)
    with serving(app) as server.url:
        yield server
