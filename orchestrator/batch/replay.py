"""Runs strategies on the replies that have come so far, until each ends or lacks a reply."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from orchestrator.batch.budget import ConversationCosts
from orchestrator.batch.inbox import Inbox
from orchestrator.dispatcher.messages import StoredJob
from orchestrator.store.batches import CallId
from orchestrator.store.calls import CallLog, StoredCall
from orchestrator.store.rows import generation_id
from orchestrator.worker.config import WorkerConfig
from orchestrator.worker.conversation import Call, Conversation, ModelConnection
from orchestrator.worker.dispatcher_client import DispatcherClient
from orchestrator.worker.generation import Job, generate, jobs_of
from orchestrator.worker.writer import RowWriter
from providers.batch.base import BatchApi
from providers.failures import Failure, RequestError

# A strategy needs a few turns of the event loop to start all the calls that it makes at once.
_QUIET_TURNS = 10
_BUSY_POLL_S = 0.005
_LONGEST_LINE_ID = "x" * 24


@dataclass(frozen=True, slots=True)
class MissingCall:
    id: CallId
    body: dict[str, Any]
    size: int  # the bytes that it adds to a batch
    max_tokens: int
    most_usd: float


@dataclass(frozen=True, slots=True)
class Paused:
    """A generation that cannot go on without more replies."""

    job: Job
    missing: list[MissingCall]
    under_way: bool  # some of its calls have been answered
    spent: float


class _BatchConversation(Conversation):
    def __init__(
        self,
        connection: ModelConnection,
        job: Job,
        stored: Mapping[str, StoredCall] | None,
        inbox: Inbox,
        api: BatchApi,
    ) -> None:
        super().__init__(connection, job.row, job.number, stored)
        self._inbox, self._api = inbox, api
        self.missing: dict[str, MissingCall] = {}  # by key

    async def fetch(self, call: Call) -> StoredCall:
        """Never returns for a call that has no result yet."""
        # New replies come after the stored ones, as they will when they are replayed.
        while self.replay.busy:
            await asyncio.sleep(0)
        call_id, before = CallId(self.row.generation_id, call.key), self.transcript.last_reply
        try:
            answered = await self._inbox.take(call_id, call.request, before.input_tokens if before else None)
        except Exception:
            self._attempts += self._inbox.failed_attempts(call_id)
            raise
        if answered:
            self._attempts += answered.attempts
            return answered
        self.missing[call.key] = self._missing(call_id, call)
        never: asyncio.Future[StoredCall] = asyncio.Future()
        try:
            return await never
        finally:
            del self.missing[call.key]

    def fill_in_row(self) -> None:
        super().fill_in_row()
        # The wait for a batch says nothing of the model's speed.
        self.row.latency_s = self.row.latency_s or None

    def _missing(self, call_id: CallId, call: Call) -> MissingCall:
        body = self._api.body(call.request, call.decoding)
        size = len(self._api.line(_LONGEST_LINE_ID, body)) + 1
        if size > self._api.most_bytes:
            raise RequestError(
                Failure.REJECTED, f"the request is larger than a batch may be ({size:,} bytes)"
            )
        cap = call.decoding.max_tokens
        return MissingCall(call_id, body, size, cap, self._inbox.price.most(call.size.most, cap))


def generation_ids(config: WorkerConfig, label: str, jobs: Sequence[int]) -> list[str]:
    keys = config.items["item_key"].to_pylist() if jobs else []
    return [
        generation_id(label, keys[item], config.strategies[strategy][0], repeat)
        for repeat, strategy, item in map(config.codec.decode, jobs)
    ]


class Replayer:
    """For one model. Its rows are made and written by the same code as a worker's."""

    def __init__(
        self,
        config: WorkerConfig,
        model: int,
        inbox: Inbox,
        api: BatchApi,
        on_stored: Callable[[list[StoredJob]], None],
    ) -> None:
        self._config, self._model, self._target = config, model, config.targets[model]
        self._inbox, self._api, self._on_stored = inbox, api, on_stored
        self.call_log = CallLog(config.folder)
        self.costs = ConversationCosts()
        self.unsupported: dict[str, str] = {}  # why, by strategy
        self._writer: RowWriter
        self._connection: ModelConnection

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """`run` needs this. On leaving it, every row and call is on disk."""
        target = self._target
        self.call_log.refresh()
        self._writer = RowWriter(self._config, self._on_stored)
        self._connection = ModelConnection(
            self._model,
            replace(target.config, price=self._inbox.price),
            target.make_transport(),
            DispatcherClient(),
            False,
            self._inbox.guard,
            self._writer.add_call,
            target.settings,
        )
        writing = asyncio.create_task(self._writer.run())
        try:
            yield
        finally:
            self._writer.close()
            await self._connection.transport.close()
            await writing

    async def run(self, numbers: Sequence[int]) -> list[Paused]:
        """Writes the rows of the jobs that end, and returns the others."""
        jobs = list(jobs_of(self._config, self._target.label, numbers)) if numbers else []
        stored = self.call_log.read([job.row.generation_id for job in jobs])
        running = []
        for job in jobs:
            calls = stored.get(job.row.generation_id, {})
            conversation = _BatchConversation(self._connection, job, calls, self._inbox, self._api)
            running.append((job, conversation, asyncio.create_task(self._generate(job, conversation))))
        try:
            await _until_quiet([(conversation, task) for _, conversation, task in running])
            return [_paused(job, conversation) for job, conversation, task in running if not task.done()]
        finally:
            for _, _, task in running:
                task.cancel()
            await asyncio.gather(*(task for _, _, task in running), return_exceptions=True)
            await self._writer.flush()

    def keep(self, calls: Sequence[StoredCall]) -> None:
        """Logs those of the calls that are not in the log."""
        logged = self.call_log.read({call.generation_id for call in calls})
        for call in calls:
            if call.key not in logged.get(call.generation_id, ()):
                self._writer.add_call(call)

    async def _generate(self, job: Job, conversation: Conversation) -> None:
        row, outcome = job.row, await generate(job, conversation, conversation.ask, self._config.scrub)
        if outcome.unsupported:
            self.unsupported.setdefault(row.strategy, f"{row.strategy}: {outcome.unsupported.rstrip('.')}")
        if outcome.generation and row.cost_usd is not None:
            self.costs.add(row.strategy, row.cost_usd)
        self._writer.add(self._model, job.number, row, outcome.to_grade(job))


async def _until_quiet(running: Sequence[tuple[_BatchConversation, asyncio.Task[None]]]) -> None:
    """Until each strategy has ended, or waits for a missing reply and has stopped making calls."""
    before, quiet_turns, idle_turns = None, 0, 0
    while quiet_turns < _QUIET_TURNS:
        # A strategy may be waiting for something else, such as an embedding.
        await asyncio.sleep(_BUSY_POLL_S if idle_turns > _QUIET_TURNS else 0)
        for _, task in running:
            if task.done():
                task.result()
        running = [(each, task) for each, task in running if not task.done()]
        now = [(len(each.missing), each.transcript.calls) for each, _ in running]
        waiting = all(each.missing and not each.replay.busy for each, _ in running)
        idle_turns = idle_turns + 1 if now == before else 0
        quiet_turns, before = quiet_turns + 1 if waiting and idle_turns else 0, now


def _paused(job: Job, conversation: _BatchConversation) -> Paused:
    conversation.fill_in_row()
    return Paused(job, list(conversation.missing.values()), bool(job.row.calls), job.row.cost_usd or 0.0)
