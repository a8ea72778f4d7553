"""Holds back the most that each request can cost, so that a budget is never overspent."""

from collections import defaultdict
from collections.abc import Callable

from orchestrator.store.spend import Spend

# The stored spend is raised by this share of the budget in advance, to save a write for every request.
_RECORD_AHEAD = 0.01
_RECORD_EVERY_S = 2.0


class Budget:
    def __init__(self, limit: float | None, earlier: Spend, record: Callable[[Spend], None]) -> None:
        self.limit, self.earlier = limit, earlier
        self.held = 0.0
        self.holds = 0
        self._confirmed = self._unconfirmed = 0.0
        self._by_model: dict[str, float] = defaultdict(float)
        self._record, self._recorded, self._recorded_at = record, Spend(), 0.0

    @property
    def spent(self) -> Spend:
        return self.earlier + Spend(self._confirmed, self._unconfirmed)

    def hold(self, amount: float) -> bool:
        if not amount:
            return True
        if self.limit is not None and self.earlier.total + self._committed + amount > self.limit:
            return False
        self.held += amount
        self.holds += 1
        return True

    def settle(self, held: float, cost: float | None, model: str | None = None) -> None:
        """A cost of None is unknown, and counts as all that was held."""
        if not held:
            return
        self.holds -= 1
        self.held = self.held - held if self.holds else 0.0
        if cost is None:
            self._unconfirmed += held
        else:
            self._confirmed += cost
            if model:
                self._by_model[model] += cost

    def record_ahead(self, now: float) -> None:
        """Call it before permits leave: after a crash, the record must cover whatever was in flight."""
        uncovered = self.limit is not None and self._committed > self._recorded.total
        if uncovered or (self._committed and now - self._recorded_at > _RECORD_EVERY_S):
            ahead = self.limit * _RECORD_AHEAD if self.limit and self.holds else 0.0
            self._write(self.held + ahead)
            self._recorded_at = now

    def record_exactly(self) -> None:
        self._write(self.held)

    @property
    def _committed(self) -> float:
        return self._confirmed + self._unconfirmed + self.held

    def _write(self, in_doubt: float) -> None:
        spend = Spend(self._confirmed, self._unconfirmed + in_doubt, dict(self._by_model))
        if spend != self._recorded:
            self._record(spend)
            self._recorded = spend
