"""A Ray task that serves every model at once, for as long as the dispatcher has work."""

import asyncio
import gc
import os
import resource
import uuid
from collections import Counter
from contextlib import suppress
from typing import Any

from msgspec import msgpack
from ray.exceptions import RayActorError

from orchestrator import __version__
from orchestrator.store.folder import TEMPORARY_SUFFIX, Folder, StorageError
from orchestrator.store.items import items_of
from orchestrator.store.lease import current_lease
from orchestrator.store.rows import Row, generation_id
from orchestrator.sweep.brief import Brief
from orchestrator.sweep.conversation import Conversation, Line
from orchestrator.sweep.outbox import Outbox
from orchestrator.sweep.sink import Sink
from orchestrator.sweep.wire import Orders
from providers.client import Client
from providers.failures import RequestError
from providers.messages import UnsupportedFeature
from suites.base import Item, Strategy

_decode_orders = msgpack.Decoder(Orders).decode


def check_node(folder: Folder, lease_token: str, version: str) -> str | None:
    """What keeps this node from taking part, if anything."""
    if version != __version__:
        return f"has stepsweep {__version__}, and the driver has {version}."
    probe = f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"
    try:
        lease = current_lease(folder)
        if lease is None or lease.token != lease_token:
            return f"does not see {folder.address}. Set out to a folder that all nodes share, or to s3://."
        folder.write(probe, b"")
        folder.delete(probe)
    except StorageError as error:
        return f"cannot use the run's folder. {error}"
    return None


def work(name: str, brief: Brief, dispatcher: Any, home: str | None) -> None:
    if home:
        os.environ["HOME"] = home
    # Each request in flight is a socket, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    # Requests make many short-lived objects and few cycles.
    gc.freeze()
    gc.set_threshold(20_000)

    async def main() -> None:
        await Worker(name, brief, dispatcher).run()

    asyncio.run(main())


class Worker:
    def __init__(self, name: str, brief: Brief, dispatcher: Any) -> None:
        self._name, self._brief, self._dispatcher = name, brief, dispatcher
        self._outbox = Outbox()
        self._sink = Sink(brief, self._outbox.stored)
        self._lines = [
            Line(model, target.config, Client(target.endpoint), self._outbox, brief.stop_loops)
            for model, target in enumerate(brief.targets)
        ]
        self._running: dict[asyncio.Task[None], Conversation] = {}
        self._running_by_model: Counter[int] = Counter()

    async def run(self) -> None:
        writing = asyncio.create_task(self._sink.run())
        try:
            await self._follow_orders(writing)
            for task in self._running:
                task.cancel()
        except RayActorError:
            # A new dispatcher will plan from the disk, so let paid requests land there first.
            self._close_models(set(range(len(self._lines))))
        finally:
            await asyncio.gather(*self._running, return_exceptions=True)
            self._sink.close()
            for line in self._lines:
                await line.client.close()
        await writing
        with suppress(RayActorError):
            await self._exchange()

    async def _follow_orders(self, writing: asyncio.Task[None]) -> None:
        while not writing.done():
            orders = await self._exchange()
            for permit in orders.permits:
                self._outbox.grant(permit)
            if orders.stopped:
                # Lets those requests start, or their permits would never be given back.
                await asyncio.sleep(0)
            self._close_models(set(orders.stopped) - self._outbox.closed_models)
            if orders.over:
                return
            for model, jobs in orders.jobs.items():
                self._start(model, jobs)
            if not self._running:
                self._sink.flush_soon()
            await self._outbox.gather(orders.next_report_s)
            while self._sink.backed_up and not writing.done():
                await asyncio.sleep(0.05)

    async def _exchange(self) -> Orders:
        report = self._outbox.take()
        report.running = dict(self._running_by_model)
        report.announced = {
            line.model: line.client.announced for line in self._lines if line.client.announced
        }
        return _decode_orders(await self._dispatcher.exchange.remote(self._name, msgpack.encode(report)))

    def _close_models(self, models: set[int]) -> None:
        if not models:
            return
        self._outbox.closed_models |= models
        for task, conversation in self._running.items():
            if conversation.line.model in models and not conversation.in_flight:
                task.cancel()

    def _start(self, model: int, jobs: list[int]) -> None:
        brief, label = self._brief, self._brief.targets[model].label
        decoded = list(map(brief.codec.decode, jobs))
        chosen = brief.items.take([item for _, _, item in decoded])
        keys = chosen["item_key"].to_pylist()
        for job, (repeat, index, _), item, key in zip(jobs, decoded, items_of(chosen), keys, strict=True):
            name, strategy = brief.strategies[index]
            identity = generation_id(label, key, name, repeat)
            row = Row(
                identity, label, brief.suite.name, item.dataset, item.item_id, key, item.steps, name, repeat
            )
            conversation = Conversation(self._lines[model], row)
            task = asyncio.create_task(self._generate(job, item, strategy, conversation))
            self._running[task] = conversation
            task.add_done_callback(self._forget)
        self._running_by_model[model] += len(jobs)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._running_by_model[self._running.pop(task).line.model] -= 1

    async def _generate(self, job: int, item: Item, strategy: Strategy, conversation: Conversation) -> None:
        row, model, graded = conversation.row, conversation.line.model, None
        try:
            generation = await strategy.run(item, conversation.ask)
            row.finish(generation)
            graded = item, generation
        except asyncio.CancelledError:
            if conversation.last_error is None or model not in self._outbox.closed_models:
                raise
            row.fail(_cause(conversation.last_error))
        except RequestError as error:
            row.fail(_cause(error))
        except UnsupportedFeature as error:
            row.fail(f"unsupported: {error}")
            self._outbox.report.unsupported.append((model, job, f"{row.strategy}: {error}"))
        except Exception as error:
            row.fail(f"strategy_error: {error!r}")
        row.error = row.error and self._brief.scrub(row.error)
        conversation.fill_in_row()
        self._sink.add(model, job, row, graded)


def _cause(error: RequestError) -> str:
    return f"{error.kind}: {error}"
