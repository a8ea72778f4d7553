"""Spaces requests evenly under a cap, and finds the cap where nobody has told us.

After a refusal the pace drops just under the rate that got through, creeps back to it over a calm spell, and
then climbs ever faster. The spell is short while estimates disagree and long once they agree, so a cap that
has moved is found soon and a steady one is seldom tested.
"""

import math
from bisect import bisect_left, insort
from dataclasses import dataclass

# Just under a stated cap, so that jitter between our clock and the server's is not refused.
_SHARE_OF_TOLD_CAP = 0.99
_SHARE_OF_FOUND_CAP = 0.96
# With no cap stated, the pace doubles from here, so that a low cap does not refuse a whole window at once.
_OPENING_PER_S, _OPENING_DOUBLING_S = 25.0, 0.2
_SHORTEST_CALM_S, _CALM_GROWTH, _AGREEMENT = 1.0, 5, 0.15
# A calm spell is long enough to pay for the pause and the refusals that end it.
_CALM_PER_PAUSE, _CALM_REQUESTS, _LONGEST_CALM_S = 25, 300, 30.0
_SLOWEST_CLIMB_S = 4.0
_MEASURE_S, _MEASURE_REQUESTS = 1.0, 10
_SLOWEST_PER_S = 1 / 60
_FIRST_BLIND_PAUSE_S, _LONGEST_BLIND_PAUSE_S = 0.25, 5.0
_MOST_DOUBLINGS, _REMEMBERED = 40, 20_000


@dataclass(frozen=True)
class _Episode:
    """Requests that were booked at one pace are refused together, and are one piece of news."""

    number: int = 0
    began: float = 0.0
    rate: float = 0.0
    window: float = 0.0  # the time before it over which the accepted rate is measured
    pause: float = 0.0
    found: float | None = None  # the estimate before it
    calm_s: float = _SHORTEST_CALM_S


class RequestPacer:
    def __init__(self, per_minute: float | None) -> None:
        self.told_per_minute = per_minute
        self.paused_until = 0.0
        self._next_start = 0.0
        self._opened: float | None = None
        self._accepted: list[float] = []  # start times of requests that are not known to have been refused
        self._episode = _Episode()
        self._found: float | None = None
        self._calm_s = _SHORTEST_CALM_S

    def rate(self, now: float) -> float:
        told = self.told_per_minute * _SHARE_OF_TOLD_CAP / 60 if self.told_per_minute else math.inf
        if self._found is None:
            doublings = (now - (self._opened or now)) / _OPENING_DOUBLING_S
            return told if self.told_per_minute else _OPENING_PER_S * _doubled(doublings)
        spells = max(0.0, now - self.paused_until) / self._calm_s
        if spells < 1:
            return min(told, self._found * (_SHARE_OF_FOUND_CAP + (1 - _SHARE_OF_FOUND_CAP) * spells))
        climb = (spells - 1) * self._calm_s / min(self._calm_s, _SLOWEST_CLIMB_S)
        return min(told, self._found * _doubled(climb**2 / 16))

    def next_start(self, now: float) -> float:
        return max(now, self._next_start, self.paused_until)

    def take(self, start: float) -> int:
        """Books a start time. The result identifies the pace in force, for `refused`."""
        self._opened = self._opened or start
        self._next_start = start + 1 / self.rate(start)
        insort(self._accepted, start)
        if len(self._accepted) > 2 * _REMEMBERED:
            del self._accepted[:_REMEMBERED]
        return self._episode.number

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)

    def refused(self, now: float, start: float, episode: int, retry_after: float | None) -> None:
        at = bisect_left(self._accepted, start)
        if at < len(self._accepted) and self._accepted[at] == start:
            del self._accepted[at]
        if episode == self._episode.number:
            self._begin_episode(now, retry_after)
        self.pause(now + (self._episode.pause if retry_after is None else retry_after))
        if episode == self._episode.number - 1:
            self._estimate()

    def _begin_episode(self, now: float, pause: float | None) -> None:
        last, rate = self._episode, self.rate(now)
        shut = last.number > 0 and not self._accepted_between(last.began + last.pause, now)
        if pause is None:
            pause = min(max(2 * last.pause, _FIRST_BLIND_PAUSE_S), _LONGEST_BLIND_PAUSE_S) if shut else 0.0
        # A server that stays shut, or asks for a long wait, counts by the minute.
        window = max(pause, 60.0 if shut or pause > 2 else _MEASURE_S, _MEASURE_REQUESTS / rate)
        window = min(window, max(now + pause - (self._opened or now), _OPENING_DOUBLING_S))
        self._episode = _Episode(last.number + 1, now, rate, window, pause, self._found, self._calm_s)

    def _estimate(self) -> None:
        episode = self._episode
        measured = self._accepted_between(episode.began - episode.window, episode.began) / episode.window
        # One piece of news at most halves an estimate, since a pause in the window makes the count too low.
        floor = max(_SLOWEST_PER_S, (episode.found or 2.0) / 2)
        self._found = min(episode.rate, max(measured, floor))
        agrees = episode.found is not None and abs(self._found / episode.found - 1) < _AGREEMENT
        worth = min(max(_CALM_PER_PAUSE * episode.pause, _CALM_REQUESTS / self._found), _LONGEST_CALM_S)
        shortest = max(_SHORTEST_CALM_S, min(episode.pause, _LONGEST_CALM_S))
        self._calm_s = max(shortest, min(episode.calm_s * _CALM_GROWTH, worth)) if agrees else shortest

    def _accepted_between(self, start: float, end: float) -> int:
        return bisect_left(self._accepted, end) - bisect_left(self._accepted, start)


def _doubled(times: float) -> float:
    return math.exp2(min(times, _MOST_DOUBLINGS))


class TokenPacer:
    """Charges an estimate up front, and settles up when the true count is known."""

    def __init__(self, per_minute: float | None) -> None:
        self.told_per_minute = per_minute
        self.next_start = 0.0

    def charge(self, at: float, tokens: float) -> None:
        if self.told_per_minute:
            seconds = tokens * 60 / (self.told_per_minute * _SHARE_OF_TOLD_CAP)
            self.next_start = max(self.next_start, at) + seconds
