"""Chooses the chunk sizes that the pilot of `stepsweep prescribe` tries, and how many items each gets."""

from collections.abc import Mapping
from math import ceil

from analysis.statistics.vote_planning import Pilot, cheapest, items_needed

_SIZES = (1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96)
LONGEST_ITEM = 96  # where a suite can draw any length. Most sizes divide it.
_FIRST_CHUNKS = 24
_ENOUGH_ERRORS = 30
# One size's pilot takes at most this share of the steps that the smallest confirmation does.
_SHARE_OF_CONFIRMATION = 1 / 6
_WORTHWHILE_SAVING = 0.98


class PilotPlanner:
    def __init__(self, steps: int, target: float, item_steps: int, largest: int = _SIZES[-1]) -> None:
        self._steps, self._target, self._item_steps = steps, target, item_steps
        self._sizes = sorted({min(size, item_steps, largest) for size in _SIZES})
        self._most_items = ceil(_SHARE_OF_CONFIRMATION * items_needed(target, 0) * steps / item_steps)

    def wanted(self, pilots: Mapping[int, Pilot], items: Mapping[int, int]) -> dict[int, int]:
        """For each size that needs more, how many items it should have in all. `items` are those it has."""
        if not items:
            return {size: self._first_items(size) for size in self._sizes[:3]}
        if is_out_of_reach(pilots, self._steps, self._target):
            return {}
        best = {size: cheapest([pilot], self._steps, self._target) for size, pilot in pilots.items()}
        costs = {size: each.cost for size, each in best.items() if each}
        # More items go only to the sizes that may yet prove the cheapest, or to all while none will do.
        contenders = [size for size in costs if costs[size] <= 1.3 * min(costs.values())] or list(pilots)
        wanted = {
            size: min(4 * items[size], self._most_items)
            for size in contenders
            if len(pilots[size].disputed) < _ENOUGH_ERRORS and items[size] < self._most_items
        }
        largest, untried = max(items), [size for size in self._sizes if size > max(items)]
        others = [cost for size, cost in costs.items() if size != largest]
        if largest in costs and costs[largest] < _WORTHWHILE_SAVING * min(others, default=2 * costs[largest]):
            return {size: self._first_items(size) for size in untried[:2]} or wanted
        return wanted

    def _first_items(self, size: int) -> int:
        return ceil(_FIRST_CHUNKS / ceil(self._item_steps / size))


def is_out_of_reach(pilots: Mapping[int, Pilot], steps: int, target: float) -> bool:
    """Whether errors repeat so often, at every size that was tried, that no vote can reach the target."""
    return bool(pilots) and all(
        len(pilot.repeating) >= 3 and pilot.ceiling(steps) < target for pilot in pilots.values()
    )
