"""A worker's side of the exchange: news for the dispatcher, and requests that wait for their permits."""

import asyncio
import itertools

from orchestrator.limits.tokens import PromptSize
from orchestrator.sweep.wire import Ended, Permit, Report, Stored, Want

_SHORTEST_GATHER_S, _LONGEST_GATHER_S = 0.01, 0.05
_GATHER_SHARE_OF_LATENCY = 0.01


class Outbox:
    def __init__(self) -> None:
        self.report = Report()
        self.closed_models: set[int] = set()
        self._waiting: dict[int, asyncio.Future[Permit]] = {}
        self._calls = itertools.count()
        self._news = asyncio.Event()
        self._quickest = 0.0

    def permit(self, model: int, prompt: PromptSize, cap: int, follow_up: bool) -> asyncio.Future[Permit]:
        granted: asyncio.Future[Permit] = asyncio.get_running_loop().create_future()
        if model in self.closed_models:
            granted.cancel()
            return granted
        call = next(self._calls)
        self._waiting[call] = granted
        self.report.wants.append(Want(call, model, prompt.likely, prompt.most, cap, follow_up))
        self._news.set()
        return granted

    def grant(self, permit: Permit) -> None:
        granted = self._waiting.pop(permit.call)
        if granted.cancelled():
            self.ended(Ended(permit.call, 0, 0), 0.0)
        else:
            granted.set_result(permit)

    def ended(self, ended: Ended, latency: float) -> None:
        self._quickest = min(self._quickest, latency) if self.report.ended else latency
        self.report.ended.append(ended)
        self._news.set()

    def stored(self, stored: list[Stored]) -> None:
        self.report.stored += stored
        self._news.set()

    def take(self) -> Report:
        report, self.report = self.report, Report()
        self._news.clear()
        return report

    async def gather(self, most_s: float) -> None:
        """Waits for news, then a moment for more: a message costs about as much as four requests."""
        timer = asyncio.get_running_loop().call_later(most_s, self._news.set)
        await self._news.wait()
        timer.cancel()
        if self.report.ended:
            linger = self._quickest * _GATHER_SHARE_OF_LATENCY
            await asyncio.sleep(min(max(linger, _SHORTEST_GATHER_S), _LONGEST_GATHER_S))
