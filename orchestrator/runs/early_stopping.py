"""Which of a cell's generations are still needed under `savers.precision`. Planning and results both ask."""

from collections.abc import Set
from dataclasses import dataclass, field

import polars as pl

from orchestrator.store.rows import FAILED, OK

CELL = ("model", "strategy", "steps")


@dataclass
class Cell:
    """The jobs of one model, strategy and length, in the order of sending, with the results known so far."""

    jobs: list[int]
    results: dict[int, bool | None]  # None where the request failed
    precision: float
    before_sampling: Set[int] = frozenset()  # results of a pilot, which lie scattered through the order
    settled: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self._counted = self._graded = self._correct = 0
        sampled = self.results.keys() - self.before_sampling
        self._stored_end = max((at + 1 for at, job in enumerate(self.jobs) if job in sampled), default=0)
        self._count()

    @property
    def needed(self) -> int:
        """How many of the first jobs must have a result.

        Gaps that a crash left are filled even in a settled cell. They are the slow replies, and leaving them
        out would bias the accuracy.
        """
        return self._stored_end if self.settled else len(self.jobs)

    def record(self, job: int, correct: bool | None) -> None:
        if job in self.results:
            # A failure was sent again, and it lies among the results that are already counted.
            self._counted = self._graded = self._correct = 0
        self.results[job] = correct
        self._count()

    def _count(self) -> None:
        """Results count in the order of sending: quick replies finish first, and are not a fair sample."""
        from analysis.statistics.sequential import is_settled

        before = self._graded
        while self._counted < len(self.jobs) and self.jobs[self._counted] in self.results:
            if (correct := self.results[self.jobs[self._counted]]) is not None:
                self._graded += 1
                self._correct += correct
            self._counted += 1
        if self._graded > before:
            self.settled = is_settled(self._correct, self._graded, len(self.jobs), self.precision)


def cells_of(rows: pl.DataFrame, headline: str, precision: float, since: int) -> list[Cell]:
    """`rows` is a grid with its results, in which the column `job` numbers the rows."""
    cells = []
    # An item's key is a hash, so this order is a random one, and the same at every resume.
    for _, cell in rows.sort("item_key").group_by(CELL, maintain_order=True):
        stored = cell.filter(pl.col("status").is_in([OK, FAILED]))
        results = dict(stored.select("job", headline).iter_rows()) if len(stored) else {}
        pilot = stored.filter(pl.col("finished_at").cast(pl.Int64) < since)
        cells.append(Cell(cell["job"].to_list(), results, precision, set(pilot["job"])))
    return cells
