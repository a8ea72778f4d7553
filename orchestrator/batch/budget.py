"""How much of the budget a batch holds.

Each call holds the most that it can cost. A conversation also holds what its later turns will probably cost,
so that no more are begun than the budget can finish.
"""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.store.rows import OK
from orchestrator.store.run import StoredRun

# Until one conversation has finished, each is taken to need this many calls at their full hold.
_ASSUMED_CALLS = 16
# Short conversations finish first, so the mean of those that have finished is too low.
_MARGIN = 1.5


@dataclass
class Allowance:
    """What may still be held, in dollars. It is infinite where there is no budget."""

    left: float
    idle: bool  # nothing holds any of the budget, so waiting would free none

    def hold(self, calls: float, later: float, under_way: bool) -> float | None:
        """What is held, or None where that leaves too little."""
        if calls and calls + (0 if under_way or self.idle else later) > self.left:
            return None
        held = calls if self.left == float("inf") else max(calls, min(calls + later, self.left))
        self.left -= held
        self.idle = False
        return held


class ConversationCosts:
    """What one model's finished generations have cost, by strategy."""

    def __init__(self) -> None:
        self._total: defaultdict[str, float] = defaultdict(float)
        self._count: defaultdict[str, int] = defaultdict(int)

    def add(self, strategy: str, cost: float) -> None:
        self._total[strategy] += cost
        self._count[strategy] += 1

    def add_stored(self, run: StoredRun, label: str) -> None:
        rows = run.stored(["cost_usd"]).filter(model=label, status=OK).drop_nulls("cost_usd")
        for strategy, cost in rows.select("strategy", "cost_usd").iter_rows():
            self.add(strategy, cost)

    def later_turns(self, strategy: str, most_calls: int | None, hold: float, spent: float) -> float:
        """`hold` is for the turn about to be sent, and `spent` is what the turns before it cost."""
        if most_calls == 1:
            return 0.0
        if not self._count[strategy]:
            return hold * (min(most_calls or _ASSUMED_CALLS, _ASSUMED_CALLS) - 1)
        return max(0.0, _MARGIN * self._total[strategy] / self._count[strategy] - spent)
