"""A worker and a dispatcher in this process, with a transport that uses no socket."""

import asyncio
from types import SimpleNamespace

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.dispatcher.actor import Dispatcher, ModelWork
from orchestrator.dispatcher.budget import Budget
from orchestrator.planning.plan import Plan
from orchestrator.store.folder import Folder
from orchestrator.store.spend import Spend
from orchestrator.worker.config import ModelTarget, WorkerConfig
from orchestrator.worker.task import Worker
from providers.messages import Reply
from tests.orchestrator.harness import grid, models


class Echo:
    announced = None

    async def send(self, _base_url, request, *_):
        return Reply(f"You said {len(request.messages[0].content)} characters.")

    async def close(self):
        pass


def test_a_worker_sends_through_whatever_transport_it_is_handed(tmp_path):
    config = resolve(compose_tree([*models(SimpleNamespace(url="http://unused"), "m"), *grid(5)]))
    plan = Plan(config, Folder.at(tmp_path))
    plan.record()
    (model,), (model_plan,) = config.models, plan.model_plans()
    work = [ModelWork(model.config, "own", model_plan.queue)]
    dispatcher = Dispatcher(work, plan.codec, Budget(None, Spend(), lambda _: None))

    async def exchange(*arguments):
        return dispatcher.exchange(*arguments)

    async def main():
        strategies, targets = list(plan.strategies.items()), [ModelTarget("m", model.config, Echo)]
        settings = WorkerConfig(
            plan.folder, config.suite, plan.items, strategies, targets, config.scrub, True, False
        )
        await Worker("one", settings, SimpleNamespace(exchange=SimpleNamespace(remote=exchange))).run()

    asyncio.run(main())
    rows = plan.run.stored(["prompt", "response"])
    assert len(rows) == 5
    assert rows["response"].to_list() == [f"You said {len(each)} characters." for each in rows["prompt"]]
