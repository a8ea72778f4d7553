"""Whether a model's servers are up: which replica gets a request, when to probe, and when to give up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.config.schema import MOST_CONCURRENCY, ModelConfig
from orchestrator.dispatcher.meter import Meter
from orchestrator.dispatcher.window import Window
from providers.failures import Failure

_FAILURES_TO_PAUSE = 8
_FIRST_PROBE_S, _LONGEST_PROBE_S = 0.25, 5.0
# A real reply can take half an hour, so a probe that has not failed by now counts as a recovery.
_PROBE_SURVIVAL_S = 15.0
# How long to keep trying a server that has not yet answered any request.
_WRONG_ADDRESS_S, _NEVER_WORKED_S = 2.0, 30.0
_REJECTIONS_TO_STOP = 50


@dataclass
class Replica:
    address: str
    window: Window | None  # a hosted service has only its model's limits
    meter: Meter = field(default_factory=Meter)
    in_flight: int = 0
    failures: int = 0
    probe_gap: float = 0.0  # zero while it is up
    down_since: float = 0.0
    next_probe: float = 0.0
    probing_since: float | None = None

    @property
    def size(self) -> int:
        return self.window.size if self.window else MOST_CONCURRENCY

    def usable(self, now: float) -> bool:
        if self.probing_since is not None and now - self.probing_since > _PROBE_SURVIVAL_S:
            self.recover()
        return not self.probe_gap or now >= self.next_probe

    def take(self, now: float) -> None:
        self.in_flight += 1
        if self.probe_gap:
            self.probe_gap = min(2 * self.probe_gap, _LONGEST_PROBE_S)
            self.next_probe = now + self.probe_gap
            self.probing_since = self.probing_since or now

    def recover(self) -> None:
        self.failures, self.probe_gap, self.probing_since = 0, 0.0, None

    def fail(self, now: float, failure: Failure, first_attempt: bool) -> None:
        self.probing_since = None
        # A retry that fails again may be its item's fault; fresh requests failing in a row are the server's.
        self.failures += first_attempt
        if not self.probe_gap and (failure is Failure.UNREACHABLE or self.failures >= _FAILURES_TO_PAUSE):
            self.probe_gap, self.down_since, self.next_probe = _FIRST_PROBE_S, now, now + _FIRST_PROBE_S


class Health:
    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self.replicas = [Replica(address, self._first_window()) for address in config.addresses]
        self.leaving: list[Replica] = []  # these get no more requests
        self._fatal: str | None = None
        self._last_failure: tuple[Failure, str] | None = None
        self._outage_timeout, self._managed = config.limits.outage_timeout, config.managed
        self._has_worked = False
        self._rejections = 0
        self._failing_since: float | None = None

    @property
    def down(self) -> bool:
        return all(replica.probe_gap for replica in self.replicas)

    def set_addresses(self, addresses: Sequence[str]) -> None:
        known = {replica.address: replica for replica in self.replicas}
        # A new replica that took more than it can serve would hold that work back from the others.
        like = next((replica.window for replica in self.replicas if replica.window), None)
        self.replicas = [
            known.get(address) or Replica(address, like.copy() if like else self._first_window())
            for address in addresses
        ]
        self.leaving += [replica for address, replica in known.items() if address not in addresses]
        self._failing_since = None

    def pick(self, now: float) -> Replica | None:
        """Gives the replica with the most spare room, if any has some."""
        if self._only_rejected:
            return None
        best, most_room = None, 0
        for replica in self.replicas:
            room = replica.size - replica.in_flight
            if replica.usable(now) and room > most_room:
                best, most_room = replica, room
        return best

    def succeeded(self, replica: Replica, started: float) -> None:
        self._has_worked, self._failing_since = True, None
        # A reply that began before the outage says nothing of whether it is over.
        if not replica.probe_gap or started > replica.down_since:
            replica.recover()

    def failed(
        self, now: float, replica: Replica, failure: Failure, message: str, first_attempt: bool
    ) -> None:
        if failure is Failure.FATAL:
            self._fatal = message
            return
        if not failure.retryable:
            self._rejections += 1
            replica.recover()
        elif failure is not Failure.THROTTLED:
            replica.fail(now, failure, first_attempt)
        if self._failing_since is None:
            self._failing_since = now
        self._last_failure = failure, message

    def told_to_wait(self, now: float, seconds: float, message: str) -> None:
        """There is no use in starting a wait that would outlast our patience."""
        if now + seconds - (self._failing_since or now) > self._outage_timeout:
            self._fatal = self._fatal or (
                f"{message} (the server asks for a wait of {seconds:.0f} s, which would pass "
                f"limits.outage_timeout={self._outage_timeout:g})"
            )

    def stop_cause(self, now: float) -> str | None:
        """Ask whenever a request has ended without success, in whatever way."""
        # A request that is still out may yet succeed.
        if self._fatal or not self._last_failure or any(each.in_flight for each in self.replicas):
            return self._fatal
        failure, message = self._last_failure
        if self._only_rejected:
            return f"no request succeeded, and {self._rejections} were refused: {message}"
        failing_for = 0.0 if self._failing_since is None else now - self._failing_since
        if (self.down or failure is Failure.THROTTLED) and failing_for >= self._patience(failure):
            return f"{message} (no success in {failing_for:.0f} s)"
        return None

    def _first_window(self) -> Window | None:
        return None if self._config.is_hosted else Window(self._config.ceiling)

    @property
    def _only_rejected(self) -> bool:
        return not self._has_worked and self._rejections >= _REJECTIONS_TO_STOP

    def _patience(self, failure: Failure) -> float:
        if self._has_worked or failure is Failure.THROTTLED:
            return self._outage_timeout
        wrong_address = failure is Failure.UNREACHABLE and not self._managed
        return min(self._outage_timeout, _WRONG_ADDRESS_S if wrong_address else _NEVER_WORKED_S)
