"""Runs strategies on the replies that have come so far, until each ends or lacks a reply."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from orchestrator.batch.inbox import Inbox
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.check_board import Check, CheckBoard
from orchestrator.dispatcher.forecast import CostForecast
from orchestrator.dispatcher.messages import StoredJob
from orchestrator.reply_validation.feature_checks import Finding
from orchestrator.reply_validation.guard import Control
from orchestrator.store.batches import CallId
from orchestrator.store.calls import CallLog, StoredCall
from orchestrator.store.rows import generation_id
from orchestrator.store.spend import SPEND, spent_so_far
from orchestrator.worker.config import WorkerConfig
from orchestrator.worker.conversation import Conversation
from orchestrator.worker.direct_permits import DirectPermits
from orchestrator.worker.fetching import ModelConnection, PendingCall
from orchestrator.worker.generation import Job, generate, jobs_of
from orchestrator.worker.replay import Replay
from orchestrator.worker.server_checks import ServerChecks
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


class _BatchFetcher:
    """Takes one conversation's replies from the inbox, and notes the calls that have none yet."""

    in_flight = 0
    last_error: RequestError | None = None

    def __init__(self, inbox: Inbox, api: BatchApi, control: Control) -> None:
        self._inbox, self._api, self._control = inbox, api, control
        self.missing: dict[str, MissingCall] = {}  # by key
        self.replay = Replay("")  # its conversation's
        self._judging = 0  # results that may be waiting for a control question

    @property
    def is_waiting(self) -> bool:
        """Whether only another batch can take its conversation further."""
        return bool(self.missing) and not self.replay.busy and not self._judging

    async def fetch(self, call: PendingCall) -> StoredCall:
        """Never returns for a call that has no result yet."""
        # New replies come after the stored ones, as they will when they are replayed.
        while self.replay.busy:
            await asyncio.sleep(0)
        self._judging += 1
        try:
            if answered := await self._inbox.take(call, self._control):
                return answered
        finally:
            self._judging -= 1
        self.missing[call.key] = self._missing(CallId(call.generation_id, call.key), call)
        never: asyncio.Future[StoredCall] = asyncio.Future()
        try:
            return await never
        finally:
            del self.missing[call.key]

    def send_no_more(self) -> None:
        """Nothing is sent until the round ends."""

    def _missing(self, call_id: CallId, call: PendingCall) -> MissingCall:
        body = self._api.body(call.attempt.request, call.decoding)
        size = len(self._api.line(_LONGEST_LINE_ID, body)) + 1
        if size > self._api.most_bytes:
            raise RequestError(
                Failure.REJECTED, f"the request is larger than a batch may be ({size:,} bytes)"
            )
        cap = call.decoding.max_tokens
        return MissingCall(call_id, body, size, cap, self._inbox.price.most(call.size.most, cap))


@dataclass(frozen=True, slots=True)
class _Running:
    job: Job
    conversation: Conversation
    fetcher: _BatchFetcher
    task: asyncio.Task[None]

    def paused(self) -> Paused:
        self.conversation.fill_in_row()
        row = self.job.row
        return Paused(self.job, list(self.fetcher.missing.values()), bool(row.calls), row.cost_usd or 0.0)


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
        budget_usd: float | None,
    ) -> None:
        self._config, self._model, self._target = config, model, config.targets[model]
        self._inbox, self._api, self._on_stored = inbox, api, on_stored
        self.call_log = CallLog(config.folder)
        self.forecasts: dict[str, CostForecast] = defaultdict(CostForecast)  # by strategy
        self.unsupported: dict[str, str] = {}  # why, by strategy
        self._budget_usd, self._board = budget_usd, CheckBoard()
        self._writer: RowWriter
        self._connection: ModelConnection
        self._checks: ServerChecks

    @asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Lets `run` be called. On leaving it, every row and call is on disk."""
        config, target = self._config, self._target
        self.call_log.refresh()
        self._writer = RowWriter(config, self._on_stored)
        # Checks go live, since each would otherwise hold up the sweep for a round.
        budget = Budget(self._budget_usd, spent_so_far(config.folder), config.folder.new_record(SPEND))
        permits = DirectPermits(target.config, target.config.addresses[0], budget)
        transport, guard = target.make_transport(), self._inbox.guard
        live = ModelConnection(self._model, target.config, transport, permits, guard, patient=False)
        self._checks = ServerChecks(live, target.label, self._check_state, config.folder, config.scrub)
        priced = replace(target.config, price=self._inbox.price)
        self._connection = replace(
            live, config=priced, log_call=self._writer.add_call, settings=target.settings
        )
        writing = asyncio.create_task(self._writer.run())
        try:
            yield
        finally:
            self._writer.close()
            await transport.close()
            await writing

    async def run(self, numbers: Sequence[int]) -> list[Paused]:
        """Writes the rows of the jobs that end, and returns the others."""
        jobs = list(jobs_of(self._config, self._target.label, numbers)) if numbers else []
        stored = self.call_log.read([job.row.generation_id for job in jobs])
        running = []
        for job in jobs:
            calls = stored.get(job.row.generation_id, {})
            fetcher = _BatchFetcher(self._inbox, self._api, self._checks.control)
            conversation = Conversation(self._connection, job.row, fetcher, job.number, calls)
            fetcher.replay = conversation.replay
            task = asyncio.create_task(self._generate(job, conversation))
            running.append(_Running(job, conversation, fetcher, task))
        try:
            await _until_quiet(running)
            return [each.paused() for each in running if not each.task.done()]
        finally:
            for each in running:
                each.task.cancel()
            await asyncio.gather(*(each.task for each in running), return_exceptions=True)
            await self._writer.flush()

    def keep(self, calls: Sequence[StoredCall]) -> None:
        """Logs those of the calls that are not in the log."""
        logged = self.call_log.read({call.generation_id for call in calls})
        for call in calls:
            if call.key not in logged.get(call.generation_id, ()):
                self._writer.add_call(call)

    async def _check_state(self, check: Check, finding: Finding | None) -> Finding | bool:
        return self._board.state("batch", check, finding)

    async def _generate(self, job: Job, conversation: Conversation) -> None:
        ask = partial(self._checks.ask, conversation)
        row, outcome = job.row, await generate(job, conversation, ask, self._config.scrub)
        if outcome.unsupported:
            self.unsupported.setdefault(row.strategy, f"{row.strategy}: {outcome.unsupported.rstrip('.')}")
        if outcome.generation and row.cost_usd is not None:
            self.forecasts[row.strategy].finish(row.generation_id, row.cost_usd)
        else:
            self.forecasts[row.strategy].forget(row.generation_id)
        self._writer.add(self._model, job.number, row, outcome.to_grade(job))


async def _until_quiet(running: Sequence[_Running]) -> None:
    """Until each strategy has ended, or waits for a missing reply and has stopped making calls."""
    before, quiet_turns, idle_turns = None, 0, 0
    while quiet_turns < _QUIET_TURNS:
        # A strategy may be waiting for something else, such as an embedding.
        await asyncio.sleep(_BUSY_POLL_S if idle_turns > _QUIET_TURNS else 0)
        for each in running:
            if each.task.done():
                each.task.result()
        running = [each for each in running if not each.task.done()]
        now = [(len(each.fetcher.missing), each.conversation.transcript.calls) for each in running]
        waiting = all(each.fetcher.is_waiting for each in running)
        idle_turns = idle_turns + 1 if now == before else 0
        quiet_turns, before = quiet_turns + 1 if waiting and idle_turns else 0, now
