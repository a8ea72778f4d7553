"""Collects a worker's next update for the dispatcher, and holds requests until their permits arrive."""

import asyncio
import itertools
from typing import Any

from orchestrator.dispatcher.messages import (
    CallResult,
    EndedJob,
    Permit,
    PermitRequest,
    StoredJob,
    WorkerUpdate,
)
from orchestrator.placement.interface import Actor
from orchestrator.planning.tokens import PromptSize
from orchestrator.worker.fetching import give_back

_SHORTEST_DELAY_S, _LONGEST_DELAY_S = 0.01, 0.05
_DELAY_SHARE_OF_LATENCY = 0.01
_HOLD_AGAIN_S = 0.25


async def call_actor(actor: Actor, method: str, *arguments: Any) -> Any:
    return await asyncio.wrap_future(actor.call(method, *arguments))


class EmbeddingAccount:
    """Embedding calls are few, so each has messages of its own."""

    def __init__(self, worker: str, dispatcher: Actor) -> None:
        self._worker, self._dispatcher = worker, dispatcher

    async def hold(self, most: float) -> None:
        while not await call_actor(self._dispatcher, "hold_for_embeddings", self._worker, most):
            await asyncio.sleep(_HOLD_AGAIN_S)

    async def settle(self, most: float, cost: float | None) -> None:
        await call_actor(self._dispatcher, "settle_embeddings", self._worker, most, cost)


class DispatcherClient:
    def __init__(self) -> None:
        self.update = WorkerUpdate()
        self._waiting: dict[int, asyncio.Future[Permit]] = {}
        self._calls = itertools.count()
        self._pending = asyncio.Event()
        self._quickest = 0.0

    def permit(
        self, model: int, prompt: PromptSize, cap: int, follow_up: bool, job: int
    ) -> asyncio.Future[Permit]:
        """It is never granted once the model or the sweep has stopped."""
        granted: asyncio.Future[Permit] = asyncio.get_running_loop().create_future()
        call = next(self._calls)
        self._waiting[call] = granted
        self.update.permit_requests.append(
            PermitRequest(call, model, prompt.likely, prompt.most, cap, follow_up, job)
        )
        self._pending.set()
        return granted

    def grant(self, permit: Permit) -> None:
        granted = self._waiting.pop(permit.call)
        if granted.cancelled():
            give_back(permit, self)
        else:
            granted.set_result(permit)

    def ended(self, ended: CallResult, latency: float) -> None:
        self._quickest = min(self._quickest, latency) if self.update.ended else latency
        self.update.ended.append(ended)
        self._pending.set()

    def job_ended(self, ended: EndedJob) -> None:
        self.update.ended_jobs.append(ended)
        self._pending.set()

    def written(self, jobs: list[tuple[int, int]]) -> None:
        self.update.written += jobs
        self._pending.set()

    def stored(self, stored: list[StoredJob]) -> None:
        self.update.stored += stored
        self._pending.set()

    def take(self) -> WorkerUpdate:
        update, self.update = self.update, WorkerUpdate()
        self._pending.clear()
        return update

    async def wait_for_update(self, most_s: float) -> None:
        """Waits for something to send, then briefly for more: a message costs as much as four requests."""
        timer = asyncio.get_running_loop().call_later(most_s, self._pending.set)
        await self._pending.wait()
        timer.cancel()
        if self.update.ended:
            delay = self._quickest * _DELAY_SHARE_OF_LATENCY
            await asyncio.sleep(min(max(delay, _SHORTEST_DELAY_S), _LONGEST_DELAY_S))
