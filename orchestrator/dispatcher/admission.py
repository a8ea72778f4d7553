"""Lets only as many conversations go on as the budget can finish, the oldest first.

Otherwise a budget would be spread over every conversation under way, and buy the first half of each.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.forecast import CostForecast

JobKey = tuple[int, int]  # a model and a job


@dataclass(slots=True)
class _UnderWay:
    forecast: CostForecast
    largest_hold: float = 0.0


class Admission:
    def __init__(self, budget: Budget, max_calls: Sequence[int | None]) -> None:
        """`max_calls` has each strategy's bound, where it states one."""
        self.budget, self._max_calls = budget, max_calls
        self.needed = budget.limit is not None and any(calls != 1 for calls in max_calls)
        self._forecasts: dict[tuple[int, int], CostForecast] = defaultdict(CostForecast)  # by model, strategy
        self._under_way: dict[JobKey, _UnderWay] = {}  # oldest first

    def asked(self, key: JobKey, strategy: int, hold: float) -> None:
        job = self._under_way.setdefault(key, _UnderWay(self._forecasts[key[0], strategy]))
        job.forecast.begin(key, hold, self._max_calls[strategy])
        job.largest_hold = max(job.largest_hold, hold)

    def charge(self, key: JobKey, cost: float) -> None:
        if job := self._under_way.get(key):
            job.forecast.update(key, job.forecast.spent_on(key) + cost)

    def finished(self, key: JobKey, cost: float | None) -> None:
        if job := self._under_way.pop(key, None):
            job.forecast.finish(key, cost)

    def forget(self, key: JobKey) -> None:
        if job := self._under_way.pop(key, None):
            job.forecast.forget(key)

    def admitted(self) -> set[JobKey]:
        """The oldest is always among them: it may cost less than is expected."""
        room, spare = (self.budget.limit or 0) - self.budget.spent.total, 0.0
        admitted: set[JobKey] = set()
        for key, job in self._under_way.items():
            room -= job.forecast.expected
            # A last call goes out only if its worst case still fits.
            spare = max(spare, job.largest_hold)
            if room < spare and admitted:
                break
            admitted.add(key)
        return admitted
