"""A job is one generation to make, as a single number; a queue hands one model's out in order."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator.runs.early_stopping import Cell


@dataclass(frozen=True)
class JobCodec:
    items: int
    strategies: int

    def encode(self, repeat: Any, strategy: Any, item: Any) -> Any:
        """It takes numbers, or Polars expressions."""
        return (repeat * self.strategies + strategy) * self.items + item

    def decode(self, job: int) -> tuple[int, int, int]:
        rest, item = divmod(job, self.items)
        return *divmod(rest, self.strategies), item


class JobQueue:
    def __init__(self, jobs: NDArray[np.int64]) -> None:
        self._jobs, self._next = jobs, 0
        self._returned: deque[int] = deque()

    def __len__(self) -> int:
        return len(self._jobs) - self._next + len(self._returned)

    def take(self, most: int) -> list[int]:
        taken = [self._returned.popleft() for _ in range(min(most, len(self._returned)))]
        return taken + self._take_fresh(most - len(taken))

    def give_back(self, jobs: Sequence[int]) -> None:
        self._returned.extend(jobs)

    def record(self, job: int, correct: bool | None) -> None:
        """Called with each job's result, which is None where its request failed."""

    def _take_fresh(self, most: int) -> list[int]:
        fresh: list[int] = self._jobs[self._next : self._next + most].tolist()
        self._next += len(fresh)
        return fresh


class EarlyStoppingQueue(JobQueue):
    """Takes from each cell in turn, and passes over those whose accuracy is known well enough."""

    def __init__(self, cells: Sequence[Cell], failed: Sequence[int] = ()) -> None:
        super().__init__(np.empty(0, np.int64))
        # Each cell with the positions of the jobs that have no row and have not been handed out.
        self._cells = deque(
            (cell, deque(at for at, job in enumerate(cell.jobs) if job not in cell.results)) for cell in cells
        )
        again = set(failed)
        self._cell_of = {job: cell for cell in cells for job in again.intersection(cell.results)}
        self.give_back(failed)

    def __len__(self) -> int:
        return len(self._returned) + sum(bisect_left(unsent, cell.needed) for cell, unsent in self._cells)

    def record(self, job: int, correct: bool | None) -> None:
        self._cell_of.pop(job).record(job, correct)

    def _take_fresh(self, most: int) -> list[int]:
        taken: list[int] = []
        idle = 0
        while len(taken) < most and idle < len(self._cells):
            self._cells.rotate(-1)
            cell, unsent = self._cells[-1]
            if unsent and unsent[0] < cell.needed:
                idle = 0
                taken.append(cell.jobs[unsent.popleft()])
                self._cell_of[taken[-1]] = cell
            else:
                idle += 1
        return taken
