"""A job is one generation to make, as a single number; a queue hands one model's out in order."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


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
        """Hears each result; None is a failure."""

    def _take_fresh(self, most: int) -> list[int]:
        fresh: list[int] = self._jobs[self._next : self._next + most].tolist()
        self._next += len(fresh)
        return fresh


@dataclass
class Cell:
    """One model, strategy and length, in a random order, with the results that are known."""

    jobs: list[int]
    results: dict[int, bool | None]
    precision: float
    sent: int = 0
    counted: int = 0
    graded: int = 0
    correct: int = 0
    settled: bool = False
    reach: int = field(init=False)

    def __post_init__(self) -> None:
        # Gaps that a crash left are filled whatever the interval says, since slow replies make them.
        self.reach = max((at + 1 for at, job in enumerate(self.jobs) if job in self.results), default=0)
        self.count()

    def count(self) -> None:
        """Results count in the order of sending: quick replies finish first, and are not a fair sample."""
        from analysis.statistics.sequential import is_settled

        before = self.graded
        while self.counted < len(self.jobs) and self.jobs[self.counted] in self.results:
            if (correct := self.results[self.jobs[self.counted]]) is not None:
                self.graded += 1
                self.correct += correct
            self.counted += 1
        if self.graded > before:
            self.settled = is_settled(self.correct, self.graded, len(self.jobs), self.precision)

    @property
    def end(self) -> int:
        return self.reach if self.settled else len(self.jobs)

    def next_job(self) -> int | None:
        while self.sent < self.end:
            self.sent += 1
            if (job := self.jobs[self.sent - 1]) not in self.results:
                return job
        return None

    @property
    def left(self) -> int:
        stored = sum(job in self.results for job in self.jobs[self.sent : self.reach])
        return max(0, self.end - self.sent - stored)


class EarlyStoppingQueue(JobQueue):
    """Takes from each cell in turn, and passes over those whose accuracy is known well enough."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        super().__init__(np.empty(0, np.int64))
        self._cells = deque(cells)
        self._cell_of: dict[int, Cell] = {}

    def __len__(self) -> int:
        return len(self._returned) + sum(cell.left for cell in self._cells)

    def record(self, job: int, correct: bool | None) -> None:
        cell = self._cell_of.pop(job)
        cell.results[job] = correct
        cell.count()

    def _take_fresh(self, most: int) -> list[int]:
        taken: list[int] = []
        idle = 0
        while len(taken) < most and idle < len(self._cells):
            self._cells.rotate(-1)
            if (job := self._cells[-1].next_job()) is None:
                idle += 1
            else:
                idle = 0
                self._cell_of[job] = self._cells[-1]
                taken.append(job)
        return taken
