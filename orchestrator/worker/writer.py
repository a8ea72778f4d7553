"""Gets a worker's finished rows onto the disk within a second, and only then says that they are done."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from orchestrator.dispatcher.messages import StoredJob
from orchestrator.store import shards
from orchestrator.store.folder import StorageError
from orchestrator.store.rows import OK, Row, rows_to_table
from orchestrator.store.scores import ScoreCache
from orchestrator.worker.config import WorkerConfig
from suites.base import Generation, Item
from suites.measures import Scalar

_FLUSH_S = 0.7
_BACKLOG_CHARACTERS = 32 * 2**20
# Scores can be made again, so they are written in fewer, larger files.
_SCORES_FLUSH_S = 10.0
_WRITE_TRIES = 3
# Grading several at a stretch keeps the grader in the CPU's cache, which makes it quicker.
_GRADING_WAIT_S = 0.03


class _Finished(NamedTuple):
    model: int
    job: int
    row: Row
    graded: tuple[Item, Generation] | None


class RowWriter:
    def __init__(self, config: WorkerConfig, on_stored: Callable[[list[StoredJob]], None]) -> None:
        self._config, self._on_stored = config, on_stored
        self._cache, self._headline = ScoreCache(config.suite), config.suite.measures.headline
        self._ungraded: list[_Finished] = []
        self._rows: list[Row] = []
        self._stored_jobs: list[StoredJob] = []
        self._scores: list[tuple[Scalar, ...]] = []
        self._backlog = 0
        self._closing = False
        self._flush_now = asyncio.Event()

    @property
    def backed_up(self) -> bool:
        return self._backlog > _BACKLOG_CHARACTERS

    def add(self, model: int, job: int, row: Row, graded: tuple[Item, Generation] | None) -> None:
        if not self._ungraded:
            asyncio.get_running_loop().call_later(_GRADING_WAIT_S, self._grade_waiting)
        self._ungraded.append(_Finished(model, job, row, graded if self._config.score else None))
        self._backlog += len(row.response or "") + len(row.reasoning or "") + len(row.prompt or "")
        if self._backlog > _BACKLOG_CHARACTERS / 2:
            self.flush_soon()

    def flush_soon(self) -> None:
        self._flush_now.set()

    def close(self) -> None:
        self._closing = True
        self.flush_soon()

    async def run(self) -> None:
        flushed = time.monotonic()
        scores_due = flushed + _SCORES_FLUSH_S
        while not self._closing or self._ungraded or self._rows or self._scores:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flush_now.wait(), flushed + _FLUSH_S - time.monotonic())
            flushed = time.monotonic()
            if not self._closing:
                self._flush_now.clear()
            self._grade_waiting()
            if self._rows:
                rows, stored_jobs, self._rows, self._stored_jobs = self._rows, self._stored_jobs, [], []
                self._backlog = 0
                await self._write(shards.WORKING, rows_to_table(rows))
                self._on_stored(stored_jobs)
            if self._scores and (self._closing or time.monotonic() > scores_due):
                scores, self._scores, scores_due = self._scores, [], time.monotonic() + _SCORES_FLUSH_S
                with suppress(pa.ArrowException, OverflowError):
                    await self._write(self._cache.subfolder, self._cache.table(scores))

    def _grade_waiting(self) -> None:
        for model, job, row, graded in self._ungraded:
            self._rows.append(row)
            self._stored_jobs.append(
                StoredJob(model, job, row.status == OK, graded and self._grade(row, *graded))
            )
        self._ungraded.clear()

    def _grade(self, row: Row, item: Item, generation: Generation) -> bool | None:
        # A grader's fault must not cost a reply that was paid for. The later scoring pass reports it.
        with suppress(Exception):
            scores = self._config.suite.grade(item, generation)
            self._scores.append(self._cache.record(row.row_id, scores))
            return None if scores[self._headline] is None else bool(scores[self._headline])
        return None

    async def _write(self, subfolder: str, table: pa.Table) -> None:
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(StorageError),
            stop=stop_after_attempt(_WRITE_TRIES),
            wait=wait_fixed(1),
            reraise=True,
        ):
            with attempt:
                await asyncio.to_thread(shards.write, self._config.folder, subfolder, [table])
