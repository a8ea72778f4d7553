"""Merges the small files that workers write, on a thread, while the sweep runs."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from orchestrator.planning.plan import Plan
from orchestrator.runs.scoring import ScoreCache
from orchestrator.store import shards
from orchestrator.store.calls import merge_calls
from orchestrator.store.folder import StorageError
from orchestrator.store.merge import merge_small_files

_MERGE_EVERY_S = 5.0


class BackgroundMerger:
    def __init__(self, plan: Plan, thread: ThreadPoolExecutor) -> None:
        self._plan, self._thread = plan, thread
        self._merging: Future[None] | None = None
        self._due = 0.0

    def poll(self) -> None:
        if time.monotonic() >= self._due and (self._merging is None or self._merging.done()):
            self.wait()
            self._due = time.monotonic() + _MERGE_EVERY_S
            self._merging = self._thread.submit(self._merge)

    def wait(self) -> None:
        if self._merging:
            self._merging.result()

    def _merge(self) -> None:
        # Merging can wait for a disk that is briefly away; the workers stop the sweep if it stays so.
        with suppress(StorageError):
            for subfolder in (shards.WORKING, ScoreCache(self._plan.config.suite).subfolder):
                merge_small_files(self._plan.folder, subfolder)
            merge_calls(self._plan.folder)
