"""Spaces requests evenly under a cap, and finds the cap where nobody has told us."""

from bisect import bisect_left, insort

# Just under a stated cap, so that jitter between our clock and the server's is not refused.
_SHARE_OF_TOLD_CAP = 0.99
# After a refusal we drop just under the rate that got through, and creep back to it over _CALM_S.
_SHARE_OF_FOUND_CAP = 0.95
_CALM_S = 15.0
_PROBE_DOUBLING_S = 8.0
_MEASURE_S, _MEASURE_REQUESTS = 1.0, 20
_SLOWEST_PER_S = 1 / 60
_REMEMBERED = 20_000
_FIRST_BLIND_PAUSE_S, _LONGEST_BLIND_PAUSE_S = 0.25, 10.0
_LONGEST_DOUBLING = 40


class RequestPacer:
    def __init__(self, per_minute: float | None) -> None:
        self.told_per_minute = per_minute
        self.paused_until = 0.0
        self._next_start = 0.0
        self._accepted: list[float] = []  # start times of requests that are not known to have been refused
        self._found: float | None = None
        self._episode = 0
        self._episode_began = self._episode_window = self._rate_before = self._calm_since = 0.0
        self._measure_from = 0.0
        self._blind_pause = 0.0
        self._first_guess = False

    def rate(self, now: float) -> float:
        told = self.told_per_minute * _SHARE_OF_TOLD_CAP / 60 if self.told_per_minute else float("inf")
        if self._found is None:
            return told
        calm = max(0.0, now - self._calm_since)
        if self._first_guess:
            doublings = calm
        elif calm < _CALM_S:
            return min(told, self._found * (_SHARE_OF_FOUND_CAP + (1 - _SHARE_OF_FOUND_CAP) * calm / _CALM_S))
        else:
            doublings = ((calm - _CALM_S) / _PROBE_DOUBLING_S) ** 2
        return min(told, self._found * float(2 ** min(doublings, _LONGEST_DOUBLING)))

    def next_start(self, now: float) -> float:
        return max(now, self._next_start, self.paused_until)

    def take(self, start: float) -> int:
        """Books a start time. The result identifies the pace in force, for `refused`."""
        self._next_start = start + 1 / self.rate(start)
        insort(self._accepted, start)
        if len(self._accepted) > 2 * _REMEMBERED:
            del self._accepted[:_REMEMBERED]
        return self._episode

    def pause(self, until: float) -> None:
        self.paused_until = max(self.paused_until, until)

    def refused(self, now: float, start: float, episode: int, retry_after: float | None) -> None:
        at = bisect_left(self._accepted, start)
        if at < len(self._accepted) and self._accepted[at] == start:
            del self._accepted[at]
        # Requests booked at the same pace are refused together, and are one piece of news.
        if episode == self._episode:
            self._begin_episode(now, retry_after)
        self.pause(now + (self._blind_pause if retry_after is None else retry_after))
        self._calm_since = self.paused_until
        if episode == self._episode - 1:
            self._estimate()

    def _begin_episode(self, now: float, retry_after: float | None) -> None:
        self._first_guess = self._found is None and self.told_per_minute is None
        self._rate_before = self.rate(now)
        nothing_got_through = self._episode and (
            not self._accepted or self._accepted[-1] <= self._episode_began
        )
        doubled = min(max(2 * self._blind_pause, _FIRST_BLIND_PAUSE_S), _LONGEST_BLIND_PAUSE_S)
        self._blind_pause = doubled if nothing_got_through else 0.0
        window = max(_MEASURE_S, _MEASURE_REQUESTS / self._rate_before)
        self._episode_window = max(window, retry_after or 0)
        # Time spent in an earlier pause says nothing of what the server would have taken.
        long_pause = self.paused_until - self._episode_began > _FIRST_BLIND_PAUSE_S / 2
        self._measure_from = max(now - self._episode_window, self.paused_until if long_pause else 0)
        self._episode_began = now
        self._episode += 1

    def _estimate(self) -> None:
        began = self._episode_began
        accepted = bisect_left(self._accepted, began) - bisect_left(self._accepted, self._measure_from)
        whole_window = self._episode_window > 2 * _MEASURE_S
        measured = accepted / (
            self._episode_window if whole_window else max(began - self._measure_from, 1e-3)
        )
        if not self._first_guess:
            # A rate that was not being reached tells us nothing; one that was is at most halved at a stroke.
            was_binding = self._found is not None and self._rate_before <= 4 * self._found
            floor = self._rate_before / 2 if was_binding or not accepted else 0
            measured = min(self._rate_before, max(measured, min(floor, self._found or floor)))
        self._found = max(measured, 1.0 if self._first_guess else _SLOWEST_PER_S)


class TokenPacer:
    """Charges an estimate up front, and settles up when the true count is known."""

    def __init__(self, per_minute: float | None) -> None:
        self.told_per_minute = per_minute
        self.next_start = 0.0

    def charge(self, at: float, tokens: float) -> None:
        if self.told_per_minute:
            seconds = tokens * 60 / (self.told_per_minute * _SHARE_OF_TOLD_CAP)
            self.next_start = max(self.next_start, at) + seconds
