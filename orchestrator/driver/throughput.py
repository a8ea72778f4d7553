"""How fast a count has lately been rising."""

from collections import deque

_WINDOW_S = 120
_FEWEST_CHANGES = 10


class Throughput:
    def __init__(self) -> None:
        self._history: deque[tuple[float, int]] = deque()  # each time at which the count changed

    def per_second(self, now: float, count: int, restart: bool = False) -> float:
        """Takes the count as it is now. With `restart`, or if it has fallen, the past is forgotten."""
        history = self._history
        if restart or (history and count < history[-1][1]):
            history.clear()
        if not history or count > history[-1][1]:
            history.append((now, count))
        # A slow model is timed over as long as it takes to see a few replies.
        while len(history) > _FEWEST_CHANGES and now - history[0][0] > _WINDOW_S:
            history.popleft()
        return (count - history[0][1]) / max(now - history[0][0], 1e-9)
