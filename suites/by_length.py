"""A suite's items at any length that it has, for commands that choose lengths as they go."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from suites.item import Item


@dataclass(frozen=True)
class ItemsByLength:
    """Each length's items stand in one fixed order, which takes the datasets in turn."""

    lengths: Sequence[int]
    datasets: Sequence[str]
    draw: Callable[[int, range], list[Item]]  # a length's items at those places, or fewer where they run out

    def count_up_to(self, length: int, most: int) -> int:
        """How many items that length has, or `most` if it has more."""
        return most if self.draw(length, range(most - 1, most)) else len(self.draw(length, range(most)))

    @classmethod
    def of_grid(cls, items: Iterable[Item]) -> "ItemsByLength":
        """For a suite that cannot make more than it was asked for. Items of unknown length are left out."""
        found: dict[int, list[Item]] = defaultdict(list)
        for item in items:
            if item.steps:
                found[item.steps].append(item)
        datasets = sorted({item.dataset for each in found.values() for item in each})
        return cls(sorted(found), datasets, lambda length, places: at_places(found[length], places))


def dataset_order(dataset: str, length: int) -> float:
    """Shuffles the datasets anew at each length, so that a few items are not always of the same ones."""
    return random.Random(f"{dataset} {length}").random()


def at_places(items: Iterable[Item], places: range) -> list[Item]:
    ordered = sorted(items, key=lambda item: (item.sample, dataset_order(item.dataset, item.steps)))
    return ordered[places.start : places.stop]
