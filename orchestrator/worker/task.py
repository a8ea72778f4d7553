"""A Ray task that serves every model at once, for as long as the dispatcher has work."""

import asyncio
import gc
import os
import resource
import uuid
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import msgpack
from ray.exceptions import RayActorError

from orchestrator import __version__
from orchestrator.dispatcher.messages import DispatcherReply
from orchestrator.dispatcher.probe_board import Probe
from orchestrator.fairness.fair_try import Cause, Evidence
from orchestrator.fairness.guard import ReplyGuard, UnfairReply
from orchestrator.fairness.probes import Finding
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.items import items_of
from orchestrator.store.lease import current_lease
from orchestrator.store.rows import Row, generation_id
from orchestrator.worker.config import WorkerConfig
from orchestrator.worker.conversation import Conversation, ModelConnection
from orchestrator.worker.dispatcher_client import DispatcherClient
from orchestrator.worker.probing import Prober
from orchestrator.worker.writer import RowWriter
from providers.failures import RequestError
from providers.messages import UnsupportedFeature
from suites.base import Item, Strategy
from suites.files.atomic import TEMPORARY_SUFFIX

_decode_reply = msgpack.Decoder(DispatcherReply).decode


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


def work(name: str, config: WorkerConfig, dispatcher: Any, home: str | None) -> None:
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
        await Worker(name, config, dispatcher).run()

    asyncio.run(main())


class Worker:
    def __init__(self, name: str, config: WorkerConfig, dispatcher: Any) -> None:
        self._name, self._config, self._dispatcher = name, config, dispatcher
        self._client = DispatcherClient()
        self._writer = RowWriter(config, self._client.stored)
        self._connections: list[ModelConnection] = []
        self._probers: list[Prober] = []
        for model, target in enumerate(config.targets):
            guard = ReplyGuard(Evidence(target.served_model, target.config.aliases, target.config.context))
            connection = ModelConnection(
                model, target.config, target.make_transport(), self._client, config.stop_loops, guard
            )
            self._connections.append(connection)
            self._probers.append(
                Prober(connection, target.label, self._probe_state, config.folder, config.scrub)
            )
        self._running: dict[asyncio.Task[None], Conversation] = {}
        self._running_by_model: Counter[int] = Counter()

    async def run(self) -> None:
        writing = asyncio.create_task(self._writer.run())
        try:
            await self._follow_dispatcher(writing)
            for task in self._running:
                task.cancel()
        except RayActorError:
            # A new dispatcher will plan from the disk, so let paid requests land there first.
            self._close_models(set(range(len(self._connections))))
        finally:
            await asyncio.gather(*self._running, return_exceptions=True)
            self._writer.close()
            for connection in self._connections:
                await connection.transport.close()
        await writing
        with suppress(RayActorError):
            await self._exchange()

    async def _follow_dispatcher(self, writing: asyncio.Task[None]) -> None:
        while not writing.done():
            reply = await self._exchange()
            for permit in reply.permits:
                self._client.grant(permit)
            if reply.stopped:
                # Lets those requests start, or their permits would never be given back.
                await asyncio.sleep(0)
            self._close_models(set(reply.stopped) - self._client.closed_models)
            if reply.over:
                return
            for model, jobs in reply.jobs.items():
                self._start(model, jobs)
            if not self._running:
                self._writer.flush_soon()
            await self._client.wait_for_update(reply.next_update_s)
            while self._writer.backed_up and not writing.done():
                await asyncio.sleep(0.05)

    async def _exchange(self) -> DispatcherReply:
        update = self._client.take()
        update.running = dict(self._running_by_model)
        update.announced = {
            connection.model: connection.transport.announced
            for connection in self._connections
            if connection.transport.announced
        }
        return _decode_reply(await self._dispatcher.exchange.remote(self._name, msgpack.encode(update)))

    async def _probe_state(self, probe: Probe, finding: Finding | None) -> Finding | bool:
        state: Finding | bool = await self._dispatcher.probe_state.remote(self._name, probe, finding)
        return state

    def _close_models(self, models: set[int]) -> None:
        if not models:
            return
        self._client.closed_models |= models
        for task, conversation in self._running.items():
            if conversation.connection.model in models and not conversation.in_flight:
                task.cancel()

    def _start(self, model: int, jobs: list[int]) -> None:
        config, label = self._config, self._config.targets[model].label
        decoded = list(map(config.codec.decode, jobs))
        chosen = config.items.take([item for _, _, item in decoded])
        keys = chosen["item_key"].to_pylist()
        for job, (repeat, index, _), item, key in zip(jobs, decoded, items_of(chosen), keys, strict=True):
            name, strategy = config.strategies[index]
            identity = generation_id(label, key, name, repeat)
            row = Row(
                identity, label, config.suite.name, item.dataset, item.item_id, key, item.steps, name, repeat
            )
            conversation = Conversation(self._connections[model], row)
            task = asyncio.create_task(self._generate(job, item, strategy, conversation))
            self._running[task] = conversation
            task.add_done_callback(self._forget)
        self._running_by_model[model] += len(jobs)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._running_by_model[self._running.pop(task).connection.model] -= 1

    async def _generate(self, job: int, item: Item, strategy: Strategy, conversation: Conversation) -> None:
        row, model, graded = conversation.row, conversation.connection.model, None
        try:
            generation = await strategy.run(item, partial(self._probers[model].ask, conversation))
            row.finish(generation)
            graded = item, generation
        except asyncio.CancelledError:
            if conversation.last_error is None or model not in self._client.closed_models:
                raise
            row.fail(_cause(conversation.last_error))
        except RequestError as error:
            row.fail(_cause(error))
            if isinstance(error, UnfairReply) and error.unfair.cause is Cause.UNSUPPORTED:
                self._client.update.unsupported.append((model, job, f"{row.strategy}: {error}"))
        except UnsupportedFeature as error:
            row.fail(f"unsupported: {error}")
            self._client.update.unsupported.append((model, job, f"{row.strategy}: {error}"))
        except Exception as error:
            row.fail(f"strategy_error: {error!r}")
        row.error = row.error and self._config.scrub(row.error)
        conversation.fill_in_row()
        self._writer.add(model, job, row, graded)


def _cause(error: RequestError) -> str:
    return str(error.unfair) if isinstance(error, UnfairReply) else f"{error.kind}: {error}"
