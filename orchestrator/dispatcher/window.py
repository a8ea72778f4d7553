"""How many requests one server of the user's own should have in flight, going by its metrics."""

from copy import copy
from dataclasses import dataclass

from orchestrator.config.schema import USUAL_CONCURRENCY
from providers.failures import Failure

# Until its metrics have been read. It may have only a slot or two, and what is sent cannot be taken back.
_FIRST_SIZE = 4
_GROWTH, _GROWTH_STEP = 1.1, 2
# Until the server has once been full, the window doubles while the cache is this empty.
_EMPTY_CACHE = 0.2
# A short queue refills a slot at once.
_QUEUE_SHARE = 0.05
_FULL_CACHE = 0.9
_MISSES_TO_FALL_BACK = 3
# A reply takes more of the cache as it grows, so a window must grow no faster than replies do.
_READINGS_PER_REPLY, _SHORTEST_GAP_S, _LONGEST_GAP_S, _LONGEST_GAP_WITH_SLOTS_S = 4, 0.25, 15.0, 1.0
_LATENCY_SMOOTHING = 0.05
# A window shrinks only while more than about one request in eleven times out or meets an overloaded server.
_REGAINED_PER_SUCCESS, _LOST_PER_OVERLOAD = 0.1, 1.0


@dataclass(frozen=True)
class ServerLoad:
    running: float
    waiting: float
    cache_use: float | None = None  # from 0 to 1; None where it has a fixed number of slots


def after_request(size: float, most: float, failure: Failure | None) -> float:
    """Gives a window's size once a request has ended in that way."""
    if failure is None:
        return min(most, size + _REGAINED_PER_SUCCESS)
    if failure in (Failure.TIMEOUT, Failure.OVERLOADED):
        return max(1.0, size - _LOST_PER_OVERLOAD)
    return size


class Window:
    def __init__(self, ceiling: int | None) -> None:
        self.growing = True  # the server may well take more than it has been sent
        self._fallback = ceiling or USUAL_CONCURRENCY
        self._size = self._wanted = float(min(_FIRST_SIZE, self._fallback))
        self._load: ServerLoad | None = None
        self._misses, self._has_been_full = 0, False
        self._latency: float | None = None

    @property
    def size(self) -> int:
        return int(self._size)

    def copy(self) -> "Window":
        """Makes the window of a new replica, which will take as much as this one's."""
        window = copy(self)
        window.growing = True
        return window

    @property
    def gap_s(self) -> float:
        """The time until its metrics should be read again."""
        if self._load is None:
            return _LONGEST_GAP_S
        longest = _LONGEST_GAP_WITH_SLOTS_S if self._load.cache_use is None else _LONGEST_GAP_S
        if self._latency is None:
            return longest
        return min(max(self._latency / _READINGS_PER_REPLY, _SHORTEST_GAP_S), longest)

    def fills_server(self, in_flight: int) -> bool:
        """Whether that many requests are enough to keep the server at its last known limit."""
        return bool(self._load and _is_full(self._load) and in_flight >= self._load.running)

    def ended(self, failure: Failure | None, latency: float) -> None:
        self._size = after_request(self._size, self._wanted, failure)
        if failure is None:
            typical = latency if self._latency is None else self._latency
            self._latency = typical + _LATENCY_SMOOTHING * (latency - typical)

    def observe(self, load: ServerLoad | None, in_flight: int, with_siblings: int) -> None:
        """Takes a reading, or None for a failed one. `with_siblings` adds our other models at that server."""
        self._misses = 0 if load else self._misses + 1
        if load is None:
            if self._load is None or self._misses >= _MISSES_TO_FALL_BACK:
                self._load, self.growing = None, False
                self._resize(self._fallback)
            return
        before = self._wanted
        if self._load is None and load.cache_use is not None:
            self._resize(min(USUAL_CONCURRENCY, self._fallback))
        self._load = load
        if not in_flight:
            return
        share = in_flight / with_siblings
        if _is_full(load):
            self._has_been_full = True
            # Behind a load balancer, the reading is of only one of the servers that have our requests.
            served = share * max(load.running, with_siblings - load.waiting)
            queue = 0 if _is_short_of_memory(load) else 1 + _QUEUE_SHARE * served
            self._resize(max(1.0, served + queue))
        else:
            has_replied, is_empty = self._latency is not None, (load.cache_use or 0) < _EMPTY_CACHE
            growth = 2 if has_replied and is_empty and not self._has_been_full else _GROWTH
            self._resize(max(self._wanted, growth * min(in_flight, share * load.running) + _GROWTH_STEP))
        self.growing = not _is_full(load) and self._wanted > before

    def observe_silence(self) -> None:
        """Takes note that a reading timed out. A server that has had metrics is busy, and gets no more."""
        if self._load is None:
            self.observe(None, 0, 0)
        elif self._load.cache_use is None:
            # In llama.cpp each waiting request holds one of the few threads that also serve its metrics.
            least = max(self._load.running + 1, _FIRST_SIZE - 1)
            self._resize(min(self._wanted, max(least, self._wanted - 1)))

    def _resize(self, wanted: float) -> None:
        # What overloads have taken off stays off.
        self._size, self._wanted = max(1.0, wanted - (self._wanted - self._size)), wanted


def _is_short_of_memory(load: ServerLoad) -> bool:
    return (load.cache_use or 0) >= _FULL_CACHE


def _is_full(load: ServerLoad) -> bool:
    return load.waiting > 0 or _is_short_of_memory(load)
