"""Serves only so many requests at once and queues the rest, as a model's own server does."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web


class Slots:
    def __init__(self, count: Callable[[], int | None]) -> None:
        self._count = count
        self._running = self._waiting = 0
        self._first_in_line, self._freed = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        self._waiting += 1
        try:
            async with self._first_in_line:
                while (count := self._count()) and self._running >= count:
                    self._freed.clear()
                    await self._freed.wait()
        finally:
            self._waiting -= 1
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._freed.set()

    async def metrics(self, http: web.Request) -> web.Response:
        """Answers under vLLM's names. Its cache is never full."""
        if not self._count():
            raise web.HTTPNotFound
        gauges = {
            "num_requests_running": self._running,
            "num_requests_waiting": self._waiting,
            "kv_cache_usage_perc": 0,
        }
        return web.Response(text="".join(f"vllm:{name} {value}\n" for name, value in gauges.items()))
