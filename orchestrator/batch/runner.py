"""Keeps every batch model going, in a thread of the user's process, until its last batch is collected."""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from orchestrator.batch.budget import Allowance
from orchestrator.batch.model import BatchModel
from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.store.spend import Spend, spent_so_far
from orchestrator.worker.config import WorkerConfig

_TICK_S = 0.1
_SHORTEST_POLL_S, _LONGEST_POLL_S, _POLL_GROWTH = 0.01, 60.0, 1.5


class BatchRunner:
    """The first round is sent before any live request, so that the budget of those counts what it holds."""

    def __init__(
        self,
        plan: Plan,
        model_plans: Sequence[ModelPlan],
        config: WorkerConfig,
        say: Callable[[str], None],
        halted: Callable[[], bool],
    ) -> None:
        self._plan, self._model_plans, self._config = plan, model_plans, config
        self._say, self._halted = say, halted
        self._limit = plan.config.run.budget.usd
        self._first_round_sent = threading.Event()
        self._future: Future[None] = Future()
        self._cancel: Callable[[], object] | None = None
        self._cancelled = False
        self.live_jobs = 0  # while there are any, they have the rest of the budget to themselves
        self.progress: dict[str, ModelProgress] = {}  # by label
        self.spent = Spend()

    @contextmanager
    def running(self, live_jobs: int) -> Iterator[None]:
        """Enters once the first round is sent. Leaving early stops it at once, which loses nothing."""
        self.live_jobs = live_jobs
        with ThreadPoolExecutor(1) as thread:
            self._future = thread.submit(lambda: asyncio.run(self._run()))
            try:
                while not self._first_round_sent.wait(_TICK_S) and not self.wait(0):
                    pass
                yield
            finally:
                self._cancelled = True
                with suppress(RuntimeError):  # the loop has closed
                    if self._cancel:
                        self._cancel()

    def wait(self, timeout_s: float) -> bool:
        """Whether it has ended. Raises what ended it, such as a failed write."""
        if not wait([self._future], timeout_s).done:
            return False
        self._future.result()
        return True

    async def _run(self) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        self._cancel = lambda: task and loop.call_soon_threadsafe(task.cancel)
        if self._cancelled:
            return
        models = [
            BatchModel(self._plan, each, self._config, self._say, self._halted) for each in self._model_plans
        ]
        try:
            await self._follow(models)
        finally:
            for model in models:
                await model.tracker.api.close()

    async def _follow(self, models: Sequence[BatchModel]) -> None:
        first_gap = max(
            _SHORTEST_POLL_S, min((model.model.config.limits.backoff for model in models), default=0)
        )
        gap, before = first_gap, set[str]()
        while not self._halted():
            may_spend = self._limit is None or not self.live_jobs or not self._first_round_sent.is_set()
            # Collecting runs the strategies, and those may pay for embeddings.
            for model in models if may_spend or not self._config.suite.embedder else ():
                await model.collect()
            if may_spend:
                await self._submit(models)
            for model in models:
                await model.tracker.delete_leftovers()
            self.progress = {model.model.label: model.progress() for model in models}
            self.spent = spent_so_far(self._plan.folder)
            self._first_round_sent.set()
            if all(model.finished for model in models):
                return
            waiting = {record.token for model in models for record in model.tracker.waiting}
            gap, before = min(_LONGEST_POLL_S, first_gap if waiting - before else gap * _POLL_GROWTH), waiting
            due = time.monotonic() + gap
            while (left_s := due - time.monotonic()) > 0 and not self._halted():
                await asyncio.sleep(min(left_s, _TICK_S))

    async def _submit(self, models: Sequence[BatchModel]) -> None:
        """What is left of the budget is shared by the number of generations that each model has to send."""
        sending = [model for model in models if model.to_send]
        unsent = self.live_jobs + sum(model.to_send for model in sending)
        for model in sending:
            share, unsent = model.to_send / unsent, unsent - model.to_send
            await model.submit(Allowance(self._left() * share, not model.tracker.waiting))
        for model in sending:
            if model.short_of_budget and not self.live_jobs and not any(m.tracker.waiting for m in models):
                await model.submit(Allowance(self._left(), True))
                if model.short_of_budget and not model.tracker.waiting:
                    model.tracker.stop(f"budget.usd={self._limit:g} leaves too little for another request")

    def _left(self) -> float:
        return math.inf if self._limit is None else self._limit - spent_so_far(self._plan.folder).total
