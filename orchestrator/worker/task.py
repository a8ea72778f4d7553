"""A worker, which serves every model at once, for as long as the dispatcher has work."""

import asyncio
import resource
import uuid
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from msgspec import msgpack

from orchestrator import __version__
from orchestrator.agents.attempts import AgentRunner
from orchestrator.config.schema import ModelConfig
from orchestrator.dispatcher.messages import DispatcherReply, EndedJob
from orchestrator.placement.interface import Actor, Lost
from orchestrator.planning.embeddings import worker_account
from orchestrator.reply_validation.guard import cause_of
from orchestrator.store.calls import CallLog
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.lease import lease_token
from orchestrator.worker.agent_attempt import AgentAttempt
from orchestrator.worker.config import WorkerConfig
from orchestrator.worker.conversation import Conversation
from orchestrator.worker.dispatcher_client import DispatcherClient, EmbeddingAccount, call_actor
from orchestrator.worker.fetching import LiveFetcher, ModelConnection
from orchestrator.worker.generation import Job, Outcome, generate, jobs_of
from orchestrator.worker.server_checks import ServerChecks
from orchestrator.worker.writer import RowWriter
from suites.files.atomic import TEMPORARY_SUFFIX

_decode_reply = msgpack.Decoder(DispatcherReply).decode
_POLL_S = 0.05
# Open files that a worker needs for its libraries and for the run's folder.
_RESERVED_FILES = 96


def check_node(folder: Folder, token: str, version: str) -> str | None:
    """What keeps this node from taking part, if anything."""
    if version != __version__:
        return f"has stepsweep {__version__}, and the driver has {version}."
    check = f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"
    try:
        if lease_token(folder) != token:
            return f"does not see {folder.address}. Set out to a folder that all nodes share, or to s3://."
        folder.write(check, b"")
        folder.delete(check)
    except StorageError as error:
        return f"cannot use the run's folder. {error}"
    return None


def work(name: str, config: WorkerConfig, dispatcher: Actor) -> None:
    async def main() -> None:
        await Worker(name, config, dispatcher).run()

    asyncio.run(main())


def sockets_for_each_model(models: Iterable[ModelConfig], open_files: int) -> int | None:
    """How many requests a worker can have in flight."""
    if open_files == resource.RLIM_INFINITY:
        return None
    # When requests move from some replicas to others, their idle sockets stay open for a few seconds.
    shares = sum(1 if (len(each.addresses) or each.serve.fixed_replicas) == 1 else 2 for each in models)
    return max(1, (open_files - _RESERVED_FILES) // shares)


class Worker:
    def __init__(self, name: str, config: WorkerConfig, dispatcher: Actor) -> None:
        self._name, self._config, self._dispatcher = name, config, dispatcher
        self._client = DispatcherClient()
        self._writer = RowWriter(config, self._client.stored, self._client.written)
        self._connections = [self._connect(model) for model in range(len(config.targets))]
        board = partial(call_actor, dispatcher, "check_state", name)
        self._checks = [
            ServerChecks(connection, target.label, board, config.folder, config.scrub)
            for connection, target in zip(self._connections, config.targets, strict=True)
        ]
        self._agents = {
            model: AgentRunner(target.agent, config.scrub, target.served_model)
            for model, target in enumerate(config.targets)
            if target.agent
        }
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._sockets = sockets_for_each_model((each.config for each in config.targets), open_files)
        self._call_log, self._deaths_known = CallLog(config.folder), -1
        self._running: dict[asyncio.Task[None], Conversation | AgentAttempt] = {}
        self._last_reply = DispatcherReply()
        self._fault: BaseException | None = None  # left unraised, its job would never end

    async def run(self) -> None:
        worker_account.set(EmbeddingAccount(self._name, self._dispatcher))
        writing = asyncio.create_task(self._writer.run())
        try:
            await self._follow_dispatcher(writing)
        except Lost:
            # A new dispatcher will plan from the disk, so let paid requests land there first.
            self._last_reply.draining = True
            while self._running and not writing.done():
                self._cancel_what_waits()
                await asyncio.sleep(_POLL_S)
        finally:
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)
            self._writer.close()
            for connection in self._connections:
                await connection.transport.close()
            for runner in self._agents.values():
                await runner.close()
        await writing
        with suppress(Lost):
            await self._exchange()

    def _connect(self, model: int) -> ModelConnection:
        target = self._config.targets[model]
        transport, guard = target.make_transport(), target.new_guard()
        stop_loops, log = self._config.stop_loops, self._writer.add_call
        return ModelConnection(
            model, target.config, transport, self._client, guard, stop_loops, log, target.settings
        )

    async def _follow_dispatcher(self, writing: asyncio.Task[None]) -> None:
        while not writing.done():
            if self._fault:
                raise self._fault
            reply = self._last_reply = await self._exchange()
            for permit in reply.permits:
                self._client.grant(permit)
            if reply.draining:
                self._writer.stop_grading()
            if reply.over or (reply.draining and not self._running):
                return
            if reply.draining or reply.stopped or reply.stopped_strategies:
                self._cancel_what_waits()
            if reply.jobs and reply.deaths != self._deaths_known:
                # A worker that died may have logged calls of the jobs that now come to us.
                await asyncio.to_thread(self._call_log.refresh)
                self._deaths_known = reply.deaths
            for model, jobs in reply.jobs.items():
                await self._start(model, jobs)
            if not self._running:
                self._writer.flush_soon()
            await self._client.wait_for_update(reply.next_update_s)
            while self._writer.backed_up and not writing.done():
                await asyncio.sleep(_POLL_S)

    async def _exchange(self) -> DispatcherReply:
        update = self._client.take()
        update.sockets = self._sockets
        update.announced = {
            connection.model: connection.transport.announced
            for connection in self._connections
            if connection.transport.announced
        }
        return _decode_reply(
            await call_actor(self._dispatcher, "exchange", self._name, msgpack.encode(update))
        )

    def _cancel_what_waits(self) -> None:
        """Ends the generations that will get no more permits, each once its requests have landed."""
        reply = self._last_reply
        for task, conversation in self._running.items():
            model, strategy = conversation.connection.model, self._config.codec.decode(conversation.job)[1]
            stopped = model in reply.stopped or (model, strategy) in reply.stopped_strategies
            if (stopped or reply.draining) and not (conversation.in_flight or self._checks[model].in_flight):
                task.cancel()

    async def _start(self, model: int, numbers: list[int]) -> None:
        jobs = list(jobs_of(self._config, self._config.targets[model].label, numbers))
        resumed = [job.row.generation_id for job in jobs if job.row.generation_id in self._call_log]
        stored = await asyncio.to_thread(self._call_log.read, resumed) if resumed else {}
        for job in jobs:
            if model in self._agents:
                attempt = AgentAttempt(self._connections[model], self._agents[model], job)
                task = asyncio.create_task(self._act(job, attempt))
                self._running[task] = attempt
            else:
                calls = stored.get(job.row.generation_id)
                fetcher = LiveFetcher(self._connections[model], self._checks[model].control)
                conversation = Conversation(self._connections[model], job.row, fetcher, job.number, calls)
                task = asyncio.create_task(self._generate(job, conversation))
                self._running[task] = conversation
            task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        conversation = self._running.pop(task)
        if task.cancelled():
            self._client.job_ended(EndedJob(conversation.connection.model, conversation.job, dropped=True))
        else:
            self._fault = self._fault or task.exception()

    async def _generate(self, job: Job, conversation: Conversation) -> None:
        row, model, scrub = job.row, conversation.connection.model, self._config.scrub
        try:
            outcome = await generate(job, conversation, partial(self._checks[model].ask, conversation), scrub)
        except asyncio.CancelledError:
            if conversation.fetcher.last_error is None or model not in self._last_reply.stopped:
                raise
            # Its model was stopped while it waited to try again.
            outcome = Outcome()
            cause, detail = cause_of(conversation.fetcher.last_error)
            row.fail(cause, scrub(detail))
            conversation.fill_in_row()
        self._store(model, job, outcome, bool(conversation.paid_calls))

    async def _act(self, job: Job, attempt: AgentAttempt) -> None:
        outcome = await attempt.generate(self._config.suite, self._config.scrub)
        self._store(attempt.connection.model, job, outcome, was_paid_for=True)

    def _store(self, model: int, job: Job, outcome: Outcome, was_paid_for: bool) -> None:
        row = job.row
        ended = EndedJob(model, job.number, outcome.generation is not None, row.cost_usd)
        if outcome.unsupported:
            ended.unsupported = f"{row.strategy}: {outcome.unsupported}"
        elif outcome.crashed and was_paid_for:
            ended.crash = f"{row.strategy}: {row.error}"
        self._client.job_ended(ended)
        self._writer.add(model, job.number, row, outcome.to_grade(job))
