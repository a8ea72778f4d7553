"""Runs a coroutine from ordinary code, in a notebook too."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """As `asyncio.run`, but it also works where an event loop is already running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A thread cannot run two loops.
        with ThreadPoolExecutor(1) as thread:
            loop = asyncio.new_event_loop()
            task = loop.create_task(coroutine)
            try:
                return thread.submit(_run_and_close, loop, task).result()
            except KeyboardInterrupt:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(task.cancel)
                raise
    return asyncio.run(coroutine)


def _run_and_close(loop: asyncio.AbstractEventLoop, task: asyncio.Task[T]) -> T:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.get_loop().run_until_complete(task)
