"""Reads the metrics of the user's own servers, on threads, as often as the dispatcher asks."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from http import HTTPStatus

from yarl import URL

from orchestrator.dispatcher.messages import ModelProgress
from orchestrator.dispatcher.window import ServerLoad
from orchestrator.servers.probes import HttpAnswer, get, load_in

_THREADS = 32


class MetricsPoller:
    def __init__(self, keys: Sequence[str | None], wake: Callable[..., None]) -> None:
        """`keys` has each model's API key, which llama.cpp asks for. `wake` is called on a first reading."""
        self._keys, self._wake = keys, wake
        self._threads = ThreadPoolExecutor(_THREADS, "stepsweep-metrics")
        self._reading: dict[str, Future[HttpAnswer]] = {}
        self._read_at: dict[str, float] = {}

    def readings(self) -> Iterator[tuple[str, ServerLoad | None, bool]]:
        """Gives those that have come in, each with its address and with whether it timed out."""
        for address in [address for address, reading in self._reading.items() if reading.done()]:
            answer = self._reading.pop(address).result()
            has_no_such_route = answer.status == HTTPStatus.NOT_FOUND
            self._read_at[address] = math.inf if has_no_such_route else time.monotonic()
            yield address, load_in(answer.body), answer.silent

    def poll(self, progress_by_model: Sequence[ModelProgress]) -> None:
        """Starts the readings that are due."""
        known = {address for progress in progress_by_model for address in progress.replicas}
        self._read_at = {address: at for address, at in self._read_at.items() if address in known}
        for model, progress in enumerate(progress_by_model):
            for address, replica in () if progress.finished else progress.replicas.items():
                if replica.read_every_s is None or address in self._reading:
                    continue
                if address not in self._read_at:
                    self._read(address, model).add_done_callback(self._wake)
                elif time.monotonic() - self._read_at[address] >= replica.read_every_s:
                    self._read(address, model)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _read(self, address: str, model: int) -> Future[HttpAnswer]:
        self._reading[address] = self._threads.submit(_metrics_at, address, self._keys[model])
        return self._reading[address]


def _metrics_at(address: str, key: str | None) -> HttpAnswer:
    try:
        url = URL(address.strip()).with_user(None)  # urllib would look a password up as part of the host
        return get(str(url.with_path(f"{url.path.rstrip('/').removesuffix('/v1')}/metrics")), key)
    except ValueError:
        return HttpAnswer(None)  # The first request to it says what is wrong with the address.
