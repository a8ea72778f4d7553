"""The simulated server's rate caps: continuously refilled buckets, shared by all of its models."""

import math
import time

from providers.simulator.behaviour import Behaviour


class _Bucket:
    def __init__(self) -> None:
        self.spent = 0.0
        self._updated = time.monotonic()

    def wait(self, per_minute: float | None, burst_s: float) -> float:
        """The seconds until it has room for one more."""
        now = time.monotonic()
        elapsed, self._updated = now - self._updated, now
        if per_minute is None:
            self.spent = 0.0
            return 0.0
        rate = per_minute / 60
        self.spent = max(0.0, self.spent - elapsed * rate)
        return max(0.0, self.spent + 1 - max(1.0, rate * burst_s)) / rate


class RateLimiter:
    def __init__(self) -> None:
        self.in_flight = 0
        self._requests = _Bucket()
        self._tokens = _Bucket()

    def exceeded(self, behaviour: Behaviour) -> tuple[str, dict[str, str]] | None:
        """The cap that a request would pass and the headers that say so, or None once it is admitted."""
        waits = {
            "requests per minute": self._requests.wait(behaviour.rpm, behaviour.burst_s),
            "tokens per minute": self._tokens.wait(behaviour.tpm, behaviour.burst_s),
        }
        for cap, wait in waits.items():
            if wait:
                headers = {"Retry-After": str(math.ceil(wait)), "retry-after-ms": str(math.ceil(wait * 1000))}
                return cap, headers if behaviour.retry_after else {}
        if behaviour.concurrency is not None and self.in_flight >= behaviour.concurrency:
            return "concurrent requests", {}
        self._requests.spent += 1
        return None

    def charge(self, tokens: int) -> None:
        """A long reply may overdraw the bucket; later requests then wait until it is repaid."""
        self._tokens.spent += tokens
