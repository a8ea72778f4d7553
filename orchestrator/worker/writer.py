"""Gets a worker's answered calls and finished rows onto the disk within a second, and then grades them."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from orchestrator.dispatcher.messages import StoredJob
from orchestrator.runs.scoring import ScoreCache
from orchestrator.store import shards
from orchestrator.store.calls import CallRecord, StoredCall, write_records
from orchestrator.store.folder import StorageError
from orchestrator.store.rows import OK, Row, rows_to_table, to_table
from orchestrator.worker.config import WorkerConfig
from suites.base import Generation, Item
from suites.measures import Scalar

_FLUSH_S = 0.7
_BACKLOG_CHARACTERS = 32 * 2**20
# Scores can be made again, so they are written in fewer, larger files.
_SCORES_FLUSH_S = 10.0
_WRITE_TRIES = 3
# Grading holds up the event loop, so it stops this often for replies to be read and written.
_GRADING_S = 0.02


class _FinishedJob(NamedTuple):
    model: int
    job: int
    row: Row
    graded: tuple[Item, Generation] | None


class RowWriter:
    def __init__(
        self,
        config: WorkerConfig,
        on_stored: Callable[[list[StoredJob]], None],
        on_written: Callable[[list[tuple[int, int]]], None] = lambda _: None,
    ) -> None:
        """`on_written` hears of the jobs that are on disk and await their grade, and `on_stored` of all."""
        self._config, self._on_stored, self._on_written = config, on_stored, on_written
        self._cache, self._headline = ScoreCache(config.suite), config.suite.measures.headline
        self._calls: dict[str, list[CallRecord]] = {}  # by generation
        self._unwritten: list[_FinishedJob] = []
        self._ungraded: deque[_FinishedJob] = deque()
        self._scores: list[tuple[Scalar, ...]] = []
        self._unwritten_size = self._ungraded_size = 0
        self._closing = False
        self._grading = config.score
        self._flush_now = asyncio.Event()
        self._flushing = asyncio.Lock()

    @property
    def backed_up(self) -> bool:
        return self._unwritten_size + self._ungraded_size > _BACKLOG_CHARACTERS

    def add_call(self, call: StoredCall) -> None:
        record = call.record()
        self._calls.setdefault(call.generation_id, []).append(record)
        self._grew(len(record[2]))

    def add(self, model: int, job: int, row: Row, graded: tuple[Item, Generation] | None) -> None:
        if row.status == OK:
            # The row makes these needless, so a generation of one call never reaches the call log.
            self._unwritten_size -= sum(len(each[2]) for each in self._calls.pop(row.generation_id, ()))
        self._unwritten.append(_FinishedJob(model, job, row, graded))
        self._grew(_size(row))

    def flush_soon(self) -> None:
        self._flush_now.set()

    def stop_grading(self) -> None:
        """Whoever reads the run next will grade what is left."""
        self._grading = False

    def close(self) -> None:
        self._closing = True
        self.flush_soon()

    async def flush(self) -> None:
        """Returns once all that was added is on disk."""
        async with self._flushing:
            finished, calls = self._unwritten, self._calls
            self._unwritten, self._calls, self._unwritten_size = [], {}, 0
            if calls:
                records = [record for each in calls.values() for record in each]
                await _write(partial(write_records, self._config.folder, records))
            if finished:
                await self._write_table(shards.WORKING, rows_to_table([each.row for each in finished]))
                self._ungraded += finished
                self._ungraded_size += sum(_size(each.row) for each in finished)
                self._on_written([(each.model, each.job) for each in finished if each.graded])

    async def run(self) -> None:
        flush_due, scores_due = time.monotonic() + _FLUSH_S, time.monotonic() + _SCORES_FLUSH_S
        while not self._closing or self._unwritten or self._calls or self._ungraded or self._scores:
            if not self._ungraded and not self._closing:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._flush_now.wait(), flush_due - time.monotonic())
            if self._closing or self._flush_now.is_set() or time.monotonic() >= flush_due:
                flush_due = time.monotonic() + _FLUSH_S
                self._flush_now.clear()
                await self.flush()
            if self._ungraded:
                self._grade_some()
                await asyncio.sleep(0)
            if self._scores and ((self._closing and not self._ungraded) or time.monotonic() > scores_due):
                scores, self._scores, scores_due = self._scores, [], time.monotonic() + _SCORES_FLUSH_S
                with suppress(pa.ArrowException, OverflowError):
                    await self._write_table(self._cache.subfolder, to_table(scores, self._cache.schema))

    def _grew(self, characters: int) -> None:
        self._unwritten_size += characters
        if self._unwritten_size > _BACKLOG_CHARACTERS / 2:
            self.flush_soon()

    def _grade_some(self) -> None:
        stored, until = [], time.monotonic() + _GRADING_S
        while self._ungraded and time.monotonic() < until:
            model, job, row, graded = self._ungraded.popleft()
            self._ungraded_size -= _size(row)
            correct = self._grade(row, *graded) if graded and self._grading else None
            stored.append(StoredJob(model, job, row.status == OK, correct))
        self._on_stored(stored)

    def _grade(self, row: Row, item: Item, generation: Generation) -> bool | None:
        # A grader's fault must not stop the sweep. The later scoring pass reports it.
        with suppress(Exception):
            scores = self._config.suite.grade(item, generation)
            self._scores.append(self._cache.record(row.row_id, scores))
            return None if scores[self._headline] is None else bool(scores[self._headline])
        return None

    async def _write_table(self, subfolder: str, table: pa.Table) -> None:
        await _write(partial(shards.write, self._config.folder, subfolder, [table]))


def _size(row: Row) -> int:
    return len(row.response or "") + len(row.reasoning or "") + len(row.prompt or "") + len(row.turns or "")


async def _write(write: Callable[[], object]) -> object:
    for _ in range(_WRITE_TRIES - 1):
        with suppress(StorageError):
            return await asyncio.to_thread(write)
        await asyncio.sleep(1)
    return await asyncio.to_thread(write)
