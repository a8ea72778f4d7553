"""Keeps a run's results fresh while a sweep writes it."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from analysis.results import Results
from analysis.viewer.selection import Selector

# A request waits this long for a fresh reading. A large run is meanwhile served as it was.
_PATIENCE_S = 1.0
# Reading takes at most about a quarter of the time, so that it does not slow a sweep on the same machine.
_REST_FACTOR = 3


@dataclass(frozen=True)
class RunState:
    """What can be told without reading a row. It changes whenever the results may have."""

    files: str = ""
    running: bool = False
    spent: str = ""
    stopped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """A run, as the viewer reads it.

    `search` gives the ids of the generations that hold some text: in their prompts if its flag is set, and
    otherwise in all else that their pages show.
    """

    results: Callable[[], Results]
    search: Callable[[str, bool], pl.Series]
    state: Callable[[], RunState] = RunState
    address: str = "RUN"  # for the commands that a page suggests


@dataclass(frozen=True)
class Reading:
    selector: Selector
    state: RunState
    version: str


class Follower:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._reading: Reading | None = None
        self._refresh: asyncio.Task[None] | None = None
        self._rests_until = 0.0

    async def current(self, fresh: bool = False) -> Reading:
        """With `fresh`, it waits for the disk's present state, however long that takes."""
        if fresh and self._refresh:
            await asyncio.wait([self._refresh])
        if self._refresh is None and (fresh or time.monotonic() >= self._rests_until):
            self._refresh = asyncio.create_task(asyncio.to_thread(self._read))
        if refresh := self._refresh:
            await asyncio.wait([refresh], timeout=None if fresh or not self._reading else _PATIENCE_S)
            if refresh.done():
                self._refresh = None
                refresh.result()
        return self._reading or await self.current(fresh=True)

    def _read(self) -> None:
        began, state, before = time.monotonic(), self.source.state(), self._reading
        if before and state == before.state:
            return
        unchanged = before and state.files == before.state.files
        selector = (
            before.selector if before and unchanged else Selector(self.source.results(), self.source.search)
        )
        self._reading = Reading(selector, state, str(time.time_ns()))
        if (took := time.monotonic() - began) > _PATIENCE_S:
            self._rests_until = time.monotonic() + _REST_FACTOR * took
