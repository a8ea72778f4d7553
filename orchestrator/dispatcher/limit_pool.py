"""The limits that one or more models share."""

from collections.abc import Sequence

from orchestrator.config.schema import Limits
from orchestrator.dispatcher.pacer import RequestPacer, TokenPacer
from providers.failures import AnnouncedLimits, Failure

# The window shrinks only while more than about one request in eleven times out or meets an overloaded server.
_GROWTH_PER_SUCCESS, _SHRINK_PER_OVERLOAD = 0.1, 1.0


class LimitPool:
    def __init__(self, members: Sequence[Limits]) -> None:
        """Where members disagree, the tightest limit holds."""
        self._rpm = min((limits.rpm for limits in members if limits.rpm), default=None)
        self._tpm = min((limits.tpm for limits in members if limits.tpm), default=None)
        self.concurrency = min(limits.concurrency for limits in members)
        self.requests = RequestPacer(self._rpm)
        self.tokens = TokenPacer(self._tpm)
        self.in_flight = 0
        self._window = float(self.concurrency)

    @property
    def window(self) -> int:
        return int(self._window)

    def next_start(self, now: float) -> float:
        return max(self.requests.next_start(now), self.tokens.next_start)

    def announce(self, limits: AnnouncedLimits) -> None:
        """Takes the limits in a server's headers, where the user has set none."""
        self.requests.stated_per_minute = self._rpm or limits.rpm
        self.tokens.stated_per_minute = self._tpm or limits.tpm

    def ended(self, failure: Failure | None) -> None:
        self.in_flight -= 1
        if failure is None:
            self._window = min(self.concurrency, self._window + _GROWTH_PER_SUCCESS)
        elif failure in (Failure.TIMEOUT, Failure.OVERLOADED):
            self._window = max(1.0, self._window - _SHRINK_PER_OVERLOAD)
