"""Learns how many requests a vendor's queue has room for, from the batches that it refuses and accepts."""

import time

_GROWTH = 4
_LONGEST_PAUSE_S = 60.0


class QueueRoom:
    """No vendor says whether a batch is too large in itself, or other jobs have filled the queue.

    So a refused batch is halved. Once a single request is refused, only waiting can help.
    """

    def __init__(self, first_pause_s: float) -> None:
        self.most: int | None = None  # of our requests, once the vendor has refused more
        self.full_since: float | None = None  # while it refuses even one
        self._first_pause_s = self._pause_s = first_pause_s
        self._paused_until = 0.0
        self._may_grow = False

    def left(self, queued: int, most_in_batch: int) -> int:
        """How many requests the next batch may hold, beside the `queued` of ours."""
        if time.monotonic() < self._paused_until:
            return 0
        return most_in_batch if self.most is None else max(0, min(most_in_batch, self.most - queued))

    def refused(self, requests: int, queued: int, wait_s: float | None = None) -> None:
        now = time.monotonic()
        # Each try is an upload, so none is made for much less than is queued already.
        most = max(1, queued + (requests // 2 if requests >= queued else 0))
        self.most, self._may_grow = min(most, self.most or most), not queued
        self._paused_until = now + min(wait_s or 0, _LONGEST_PAUSE_S)
        if requests == 1 and not queued:
            self.full_since = self.full_since or now
            self._paused_until = max(self._paused_until, now + self._pause_s)
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)

    def accepted(self) -> None:
        if self.full_since:
            self.most, self.full_since, self._pause_s = None, None, self._first_pause_s
        elif self.most and self._may_grow:
            self.most *= _GROWTH

    def freed(self) -> None:
        """One of our batches has ended."""
        self._may_grow = True
