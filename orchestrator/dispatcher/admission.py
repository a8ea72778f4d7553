"""Lets only as many conversations go on as the budget can finish, the oldest first.

Otherwise a budget would be spread over every conversation under way, and buy the first half of each.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.dispatcher.budget import Budget

JobKey = tuple[int, int]  # a model and a job
# Until one has finished, a conversation is taken to cost this many times the most that its first call can.
_GUESSED_CALLS = 16


@dataclass
class _Costs:
    """What one model has cost under one strategy."""

    spent: float = 0.0  # on finished generations, and on those under way
    finished: int = 0
    guess: float = 0.0

    @property
    def expected(self) -> float:
        """On the high side while many are under way, since the first to finish are the cheapest."""
        return self.spent / self.finished if self.finished else max(self.guess, self.spent)


@dataclass(slots=True)
class _UnderWay:
    costs: _Costs
    largest_hold: float = 0.0
    spent: float = 0.0


class Admission:
    def __init__(self, budget: Budget, max_calls: Sequence[int | None]) -> None:
        """`max_calls` has each strategy's bound, where it states one."""
        self.budget, self._max_calls = budget, max_calls
        self.needed = budget.limit is not None and any(calls != 1 for calls in max_calls)
        self._costs: dict[tuple[int, int], _Costs] = defaultdict(_Costs)
        self._under_way: dict[JobKey, _UnderWay] = {}  # oldest first

    def asked(self, key: JobKey, strategy: int, hold: float) -> None:
        if key not in self._under_way:
            costs, calls = self._costs[key[0], strategy], self._max_calls[strategy] or _GUESSED_CALLS
            costs.guess = max(costs.guess, hold * min(calls, _GUESSED_CALLS))
            self._under_way[key] = _UnderWay(costs)
        self._under_way[key].largest_hold = max(self._under_way[key].largest_hold, hold)

    def charge(self, key: JobKey, cost: float) -> None:
        if job := self._under_way.get(key):
            job.spent += cost
            job.costs.spent += cost

    def finished(self, key: JobKey, cost: float | None) -> None:
        """`cost` is the whole generation's, replayed calls included, where it is known."""
        if job := self._under_way.pop(key, None):
            job.costs.spent += max((cost or 0) - job.spent, 0)
            job.costs.finished += 1

    def forget(self, key: JobKey) -> None:
        if job := self._under_way.pop(key, None):
            job.costs.spent -= job.spent

    def admitted(self) -> set[JobKey]:
        """The oldest is always among them: it may cost less than is expected."""
        room, spare = (self.budget.limit or 0) - self.budget.spent.total, 0.0
        admitted: set[JobKey] = set()
        for key, job in self._under_way.items():
            room -= job.costs.expected
            # A last call goes out only if its worst case still fits.
            spare = max(spare, job.largest_hold)
            if room < spare and admitted:
                break
            admitted.add(key)
        return admitted
