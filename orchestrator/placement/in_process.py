"""Runs everything on threads of this process, and changes none of the process's settings."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from orchestrator.placement.interface import Actor, Node, Placement, started_future

_LAST_JOIN_S = 1.0


class InProcess(Placement):
    def __init__(self) -> None:
        self._threads: list[threading.Thread] = []

    def nodes(self) -> dict[str, Node]:
        # Python's threads share one core, so a second worker would add nothing.
        return {"here": Node("127.0.0.1", cores=1)}

    def task(self, node: str | None, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future = started_future()
        # A daemon, so that a user's strategy which never returns cannot keep Python from exiting.
        thread = threading.Thread(
            target=_settle, args=(future, function, arguments), name="stepsweep", daemon=True
        )
        thread.start()
        self._threads = [*(each for each in self._threads if each.is_alive()), thread]
        return future

    def actor(self, kind: type, *arguments: Any) -> Actor:
        return _LockedActor(kind(*arguments))

    def server(self, kind: type, *arguments: Any, gpus: int, node: str | None = None) -> Actor:
        return _ThreadedActor(kind(*arguments), self)

    def share(self, value: Any) -> Any:
        return value

    def close(self) -> None:
        """Waits for the threads whose results are in, and which are about to end."""
        deadline = time.monotonic() + _LAST_JOIN_S
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))


class _LockedActor(Actor):
    """Runs each call on the caller's own thread."""

    def __init__(self, instance: object) -> None:
        self._instance, self._lock = instance, threading.Lock()

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        future = started_future()
        # Ctrl-C is raised on the driver's thread, and is not the call's result.
        try:
            with self._lock:
                future.set_result(getattr(self._instance, method)(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class _ThreadedActor(Actor):
    """Runs each call on a new thread."""

    def __init__(self, instance: object, placement: InProcess) -> None:
        self._instance, self._placement = instance, placement

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        return self._placement.task(None, getattr(self._instance, method), *arguments)


def _settle(future: Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    try:
        future.set_result(function(*arguments))
    except Exception as error:
        future.set_exception(error)
    except BaseException as error:
        # A strategy that calls sys.exit ends its worker, as it does on Ray, and not the user's program.
        future.set_exception(RuntimeError(repr(error)))
