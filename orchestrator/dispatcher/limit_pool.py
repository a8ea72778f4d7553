"""Rate limits. Those that the user gives are shared by a pool. Those that are learned hold for one model."""

from collections.abc import Sequence

from orchestrator.config.schema import MOST_CONCURRENCY, ModelConfig
from orchestrator.dispatcher.pacer import RequestPacer, TokenPacer
from orchestrator.dispatcher.window import after_request
from providers.failures import AnnouncedLimits, Failure


class LimitPool:
    def __init__(self, models: Sequence[ModelConfig]) -> None:
        """Where members disagree, the tightest limit holds."""
        members = [each.limits for each in models]
        self.rpm = min((limits.rpm for limits in members if limits.rpm), default=None)
        self.tpm = min((limits.tpm for limits in members if limits.tpm), default=None)
        self.concurrency = min(each.ceiling or MOST_CONCURRENCY for each in models)
        self.requests, self.tokens = TokenPacer(self.rpm), TokenPacer(self.tpm)
        self.in_flight = 0
        self._models: dict[str, ModelLimits] = {}

    def limits_of(self, model: str) -> "ModelLimits":
        """Vendors count by the model's name, so two labels for one model share what is learned."""
        return self._models.setdefault(model, ModelLimits(self))


class ModelLimits:
    def __init__(self, pool: LimitPool) -> None:
        self.pool = pool
        self.requests = RequestPacer(pool.rpm)
        self._tokens, self._input, self._output = TokenPacer(None), TokenPacer(None), TokenPacer(None)
        self._in_flight = 0
        self._window = float(pool.concurrency)

    @property
    def window(self) -> int:
        return int(self._window)

    @property
    def has_slot(self) -> bool:
        return self._in_flight < int(self._window) and self.pool.in_flight < self.pool.concurrency

    def own_next_start(self, now: float) -> float:
        tokens = max(self._tokens.next_start, self._input.next_start, self._output.next_start)
        return max(self.requests.next_start(now), tokens)

    def next_start(self, now: float) -> float:
        return max(self.own_next_start(now), self.pool.requests.next_start, self.pool.tokens.next_start)

    def announce(self, limits: AnnouncedLimits) -> None:
        """Takes the limits in a server's headers, where the user has set none."""
        self.requests.stated_per_minute = self.pool.rpm or limits.rpm
        if not self.pool.tpm:
            self._tokens.stated_per_minute = limits.tpm
            self._input.stated_per_minute = limits.input_tpm
            self._output.stated_per_minute = limits.output_tpm

    def take(self, start: float) -> int:
        """Takes a slot and a start time. The result is `RequestPacer.take`'s."""
        self._in_flight += 1
        self.pool.in_flight += 1
        self.pool.requests.charge(start, 1)
        return self.requests.take(start)

    def charge(self, at: float, input_tokens: float, output_tokens: float) -> None:
        self.pool.tokens.charge(at, input_tokens + output_tokens)
        self._tokens.charge(at, input_tokens + output_tokens)
        self._input.charge(at, input_tokens)
        self._output.charge(at, output_tokens)

    def ended(self, failure: Failure | None) -> None:
        self._in_flight -= 1
        self.pool.in_flight -= 1
        self._window = after_request(self._window, self.pool.concurrency, failure)
