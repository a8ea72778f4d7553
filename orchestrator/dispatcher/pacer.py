"""Spaces requests evenly under a cap, and finds the cap where nobody has stated one.

After a 429, the cap is estimated as the rate that the server accepted. Requests go out just under that
estimate for a hold period, and then speed up until the next 429. The hold is short while successive estimates
disagree and long once they agree, so a cap that has moved is found soon and a steady one is seldom tested.
"""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass

# Just under a stated cap, so that jitter between our clock and the server's is not refused.
_SHARE_OF_STATED_CAP = 0.99
_SHARE_OF_FOUND_CAP = 0.96
# With no cap stated, the pace doubles from here, so that a low cap does not refuse a whole window at once.
_OPENING_PER_S, _OPENING_DOUBLING_S = 25.0, 0.2
_SHORTEST_HOLD_S, _HOLD_GROWTH, _AGREEMENT = 1.0, 5, 0.15
# A hold lasts long enough that the pause and the refusals which end it waste only a small share of the time.
_HOLD_PER_PAUSE, _HOLD_REQUESTS, _LONGEST_HOLD_S = 25, 300, 30.0
_SLOWEST_CLIMB_S = 4.0
_MEASURE_S, _MEASURE_REQUESTS = 1.0, 10
_SLOWEST_PER_S = 1 / 60
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0
_MOST_DOUBLINGS, _REMEMBERED = 40, 20_000


@dataclass(frozen=True)
class _Throttling:
    """A burst of 429s. Requests sent at one rate are refused together, so the burst lowers the rate once."""

    number: int = 0
    began: float = 0.0
    rate: float = 0.0
    window: float = 0.0  # the time before it over which the accepted rate is measured
    pause: float = 0.0
    found: float | None = None  # the estimate before it
    hold_s: float = _SHORTEST_HOLD_S


class RequestPacer:
    def __init__(self, per_minute: float | None) -> None:
        self.stated_per_minute = per_minute
        self.paused_until = 0.0
        self._next_start = 0.0
        self._opened: float | None = None
        self._accepted: list[float] = []  # start times of requests that are not known to have been refused
        self._throttling = _Throttling()
        self._found: float | None = None
        self._hold_s = _SHORTEST_HOLD_S

    def rate(self, now: float) -> float:
        stated = self.stated_per_minute * _SHARE_OF_STATED_CAP / 60 if self.stated_per_minute else math.inf
        if self._found is None:
            doublings = (now - (self._opened or now)) / _OPENING_DOUBLING_S
            return stated if self.stated_per_minute else _OPENING_PER_S * _doubled(doublings)
        holds = max(0.0, now - self.paused_until) / self._hold_s
        if holds < 1:
            return min(stated, self._found * (_SHARE_OF_FOUND_CAP + (1 - _SHARE_OF_FOUND_CAP) * holds))
        climb = (holds - 1) * self._hold_s / min(self._hold_s, _SLOWEST_CLIMB_S)
        return min(stated, self._found * _doubled(climb**2 / 16))

    def next_start(self, now: float) -> float:
        return max(now, self._next_start, self.paused_until)

    def take(self, start: float) -> int:
        """Reserves a start time. Pass the result to `refused` if the request gets a 429."""
        self._opened = self._opened or start
        self._next_start = start + 1 / self.rate(start)
        insort(self._accepted, start)
        if len(self._accepted) > 2 * _REMEMBERED:
            del self._accepted[:_REMEMBERED]
        return self._throttling.number

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)

    def refused(self, now: float, start: float, throttling: int, retry_after: float | None) -> None:
        at = bisect_left(self._accepted, start)
        if at < len(self._accepted) and self._accepted[at] == start:
            del self._accepted[at]
        if throttling == self._throttling.number:
            self._begin_throttling(now, retry_after)
        self.pause(now + (self._throttling.pause if retry_after is None else retry_after))
        if throttling == self._throttling.number - 1:
            self._estimate()

    def _begin_throttling(self, now: float, pause: float | None) -> None:
        last, rate = self._throttling, self.rate(now)
        still_refusing = last.number > 0 and not self._accepted_between(last.began + last.pause, now)
        if pause is None:
            pause = min(max(2 * last.pause, _FIRST_PAUSE_S), _LONGEST_PAUSE_S) if still_refusing else 0.0
        # A server that keeps refusing, or asks for a long wait, probably counts requests by the minute.
        window = max(pause, 60.0 if still_refusing or pause > 2 else _MEASURE_S, _MEASURE_REQUESTS / rate)
        window = min(window, max(now + pause - (self._opened or now), _OPENING_DOUBLING_S))
        self._throttling = _Throttling(last.number + 1, now, rate, window, pause, self._found, self._hold_s)

    def _estimate(self) -> None:
        throttling = self._throttling
        measured = (
            self._accepted_between(throttling.began - throttling.window, throttling.began) / throttling.window
        )
        # One burst at most halves the estimate, since a pause inside the window makes the count too low.
        floor = max(_SLOWEST_PER_S, (throttling.found or 2.0) / 2)
        self._found = min(throttling.rate, max(measured, floor))
        agrees = throttling.found is not None and abs(self._found / throttling.found - 1) < _AGREEMENT
        worth = min(max(_HOLD_PER_PAUSE * throttling.pause, _HOLD_REQUESTS / self._found), _LONGEST_HOLD_S)
        shortest = max(_SHORTEST_HOLD_S, min(throttling.pause, _LONGEST_HOLD_S))
        self._hold_s = max(shortest, min(throttling.hold_s * _HOLD_GROWTH, worth)) if agrees else shortest

    def _accepted_between(self, start: float, end: float) -> int:
        return bisect_left(self._accepted, end) - bisect_left(self._accepted, start)


def _doubled(times: float) -> float:
    return math.exp2(min(times, _MOST_DOUBLINGS))


class TokenPacer:
    """Charges an estimate up front, and settles up when the true count is known."""

    def __init__(self, per_minute: float | None) -> None:
        self.stated_per_minute = per_minute
        self.next_start = 0.0

    def charge(self, at: float, tokens: float) -> None:
        if self.stated_per_minute:
            seconds = tokens * 60 / (self.stated_per_minute * _SHARE_OF_STATED_CAP)
            self.next_start = max(self.next_start, at) + seconds
