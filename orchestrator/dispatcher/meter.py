"""Measures what one replica does, and how fast it writes while it is kept full."""

from orchestrator.dispatcher.messages import ReplicaWork


class Meter:
    def __init__(self) -> None:
        self.work = ReplicaWork()
        self._saturated, self._since = False, 0.0

    def saturated_s(self, now: float) -> float:
        return self.work.saturated_s + (now - self._since if self._saturated else 0.0)

    def mark(self, now: float, saturated: bool) -> None:
        self.work.saturated_s = self.saturated_s(now)
        self._saturated, self._since = saturated, now

    def replied(self, now: float, tokens: int, latency: float, saturated_before: float) -> None:
        """`saturated_before` is what `saturated_s` gave when the request was sent."""
        self.work.replies += 1
        self.work.output_tokens += tokens
        # A reply's tokens are spread over its life. Counted as it lands, the long ones would be missed.
        if latency > 0:
            self.work.saturated_tokens += tokens * min(
                1, (self.saturated_s(now) - saturated_before) / latency
            )
