"""How much of the budget a batch holds.

Each call holds the most that it can cost. A conversation also holds what its later turns will probably cost,
so that no more are begun than the budget can finish.
"""

from dataclasses import dataclass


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
