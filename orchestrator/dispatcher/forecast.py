"""What a conversation will probably cost. Live requests and batches begin only as many as a budget covers."""

from collections.abc import Hashable

# Until one has finished, a conversation is taken to cost this many times the most that its first call can.
_GUESSED_CALLS = 16
# The next conversation may cost somewhat more than the dearest so far.
_MARGIN = 1.5


class CostForecast:
    """Follows the generations of one model under one strategy. The caller chooses their keys."""

    def __init__(self) -> None:
        self._under_way: dict[Hashable, float] = {}  # what each has cost so far
        self._spent = 0.0  # on those, and on the finished ones
        self._finished = 0
        self._guess = self._dearest = 0.0

    @property
    def expected(self) -> float:
        """The cost of a whole generation."""
        ceiling = max(self._guess, _MARGIN * self._dearest)
        # The first to finish are the cheapest, so what the others have cost so far is counted in too.
        return min(ceiling, self._spent / self._finished) if self._finished else ceiling

    def begin(self, key: Hashable, hold: float, most_calls: int | None) -> None:
        """`hold` is the most that its first call can cost. A later call for the same key does nothing."""
        if key not in self._under_way:
            self._under_way[key] = 0.0
            self._guess = max(self._guess, hold * min(most_calls or _GUESSED_CALLS, _GUESSED_CALLS))

    def spent_on(self, key: Hashable) -> float:
        return self._under_way.get(key, 0.0)

    def update(self, key: Hashable, cost_so_far: float) -> None:
        self._spent += cost_so_far - self.spent_on(key)
        self._under_way[key] = cost_so_far
        self._dearest = max(self._dearest, cost_so_far)

    def finish(self, key: Hashable, cost: float | None) -> None:
        """`cost` is the whole generation's, replayed calls included, where it is known."""
        self.update(key, max(cost or 0.0, self.spent_on(key)))
        del self._under_way[key]
        self._finished += 1

    def forget(self, key: Hashable) -> None:
        self._spent -= self._under_way.pop(key, 0.0)
