"""Permits for the few requests that are sent with no dispatcher: those of `check`, and a batch's checks."""

import asyncio
import itertools
import time

from orchestrator.config.schema import ModelConfig
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.messages import CallResult, Permit
from orchestrator.planning.tokens import PromptSize
from providers.failures import Failure, RequestError


class DirectPermits:
    """Keeps to `limits.rpm`, and to the budget if it is given one."""

    def __init__(self, config: ModelConfig, address: str, budget: Budget | None = None) -> None:
        self._config, self._address, self._budget = config, address, budget
        self.results: list[CallResult] = []  # one for each permit
        self._held: dict[int, float] = {}
        self._calls = itertools.count()
        self._free_at = 0.0

    def permit(
        self, model: int, prompt: PromptSize, cap: int, follow_up: bool, job: int
    ) -> asyncio.Future[Permit]:
        """Raises RequestError for a request that the budget cannot cover."""
        call, now = next(self._calls), time.monotonic()
        if self._budget:
            most = self._config.price.most(prompt.most, cap)
            if not self._budget.hold(most):
                raise RequestError(Failure.REJECTED, "budget.usd leaves too little for it")
            self._held[call] = most
            self._budget.record_exactly()
        start, rpm = max(now, self._free_at), self._config.limits.rpm
        self._free_at = start + 60 / rpm if rpm else start
        granted: asyncio.Future[Permit] = asyncio.get_running_loop().create_future()
        granted.set_result(Permit(call, self._address, start - now))
        return granted

    def ended(self, ended: CallResult, latency: float) -> None:
        self.results.append(ended)
        if self._budget:
            cost = ended.cost_usd if not ended.failure or ended.failure.maybe_billed else 0.0
            self._budget.settle(self._held.pop(ended.call), cost, self._config.label)
            self._budget.record_exactly()
