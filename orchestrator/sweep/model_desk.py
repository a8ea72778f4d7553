"""The dispatcher's account of one model: its jobs, who holds them, and its requests in flight."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from orchestrator.config.schema import ModelConfig
from orchestrator.limits.budget import Budget
from orchestrator.limits.health import Health, Replica
from orchestrator.limits.pool import Pool
from orchestrator.sweep.jobs import JobCodec, JobQueue
from orchestrator.sweep.wire import Ended, Permit, Standing, Stored, Want
from providers.failures import Failure

# A job that is backing off has no slot, so a worker may hold more jobs than it has slots.
_JOBS_PER_SLOT = 8
_OUTPUT_MEMORY = 0.05


@dataclass
class Lane:
    """One worker's part in one model."""

    wants: deque[Want] = field(default_factory=deque)
    jobs: set[int] = field(default_factory=set)
    in_flight: int = 0


@dataclass(slots=True)
class Booking:
    desk: "ModelDesk"
    lane: Lane
    replica: Replica
    start: float
    episode: int
    tokens: float
    held: float


class ModelDesk:
    def __init__(
        self, config: ModelConfig, queue: JobQueue, codec: JobCodec, pool: Pool, budget: Budget
    ) -> None:
        self.config, self.pool = config, pool
        self.health = Health(config.addresses, config.limits.outage_timeout, config.managed)
        self.lanes: dict[str, Lane] = defaultdict(Lane)
        self.stopped: str | None = None
        self._queue, self._codec, self._budget = queue, codec, budget
        self._counts = Standing(left=0)
        self._unsupported: dict[int, str] = {}  # by strategy
        self._dropped = 0
        self._typical_output: float | None = None

    @property
    def finished(self) -> bool:
        if self.stopped:
            return not any(lane.in_flight for lane in self.lanes.values())
        return not any(lane.jobs for lane in self.lanes.values()) and not len(self._queue)

    def standing(self, now: float) -> Standing:
        counts, held = self._counts, sum(len(lane.jobs) for lane in self.lanes.values())
        waiting = "down, probing" if self.health.replicas and self.health.down else ""
        state = "paused by the server" if self.pool.requests.paused_until > now + 1 else waiting
        stopped = self.stopped or "; ".join(self._unsupported.values()) or None
        left = len(self._queue) + held + self._dropped
        return Standing(
            left, counts.ok, counts.failed, counts.graded, counts.correct, self.finished, state, stopped
        )

    def stop(self, cause: str) -> None:
        self.stopped = self.stopped or cause
        for lane in self.lanes.values():
            lane.wants.clear()

    def deal(self, worker: str, running: int, workers: int) -> list[int]:
        """Keeps a window's worth of requests waiting, so that a freed slot is filled by the same message."""
        if self.stopped or not self.health.replicas:
            return []
        lane = self.lanes[worker]
        share = -(-self.pool.window // workers)
        most = min(share - len(lane.wants), _JOBS_PER_SLOT * self.pool.window - running)
        jobs = self._queue.take(most) if most > 0 else []
        if self._unsupported:
            kept = [job for job in jobs if self._codec.decode(job)[1] not in self._unsupported]
            self._dropped += len(jobs) - len(kept)
            jobs = kept
        lane.jobs.update(jobs)
        return jobs

    def want(self, worker: str, want: Want) -> None:
        if not self.stopped:
            wants = self.lanes[worker].wants
            # A conversation that is under way has been paid for in part, so it goes first.
            (wants.appendleft if want.follow_up else wants.append)(want)

    def book(self, lane: Lane, now: float, start: float) -> tuple[Permit, Booking] | None:
        want, replica = lane.wants[0], self.health.pick(now)
        if replica is None:
            return None
        held = self.config.price.of(want.most_input, want.cap)
        if not self._budget.hold(held):
            if not self._budget.holds:
                self.stop(f"budget.usd={self._budget.limit:g} leaves too little for another request")
            return None
        lane.wants.popleft()
        lane.in_flight += 1
        self.pool.in_flight += 1
        replica.take(now)
        counts_cap = self.config.limits.tpm_counts == "cap" or self._typical_output is None
        tokens = want.likely_input + (want.cap if counts_cap else self._typical_output or 0)
        self.pool.tokens.charge(start, tokens)
        booking = Booking(self, lane, replica, start, self.pool.requests.take(start), tokens, held)
        return Permit(want.call, replica.address, start - now), booking

    def end(self, booking: Booking, ended: Ended, now: float) -> None:
        self._release(booking, ended.failure)
        if ended.failure is None:
            self.health.succeeded(booking.replica, booking.start)
            self._settle(booking, ended, now)
            return
        self._budget.settle(booking.held, None if ended.failure.maybe_billed else 0.0)
        if ended.failure is Failure.THROTTLED:
            self.pool.requests.refused(now, booking.start, booking.episode, ended.retry_after)
        elif ended.retry_after:
            self.pool.requests.pause(now + ended.retry_after)
        self.health.failed(now, booking.replica, ended.failure, ended.message, ended.first_attempt)
        if self.health.verdict:
            self.stop(self.health.verdict)

    def abandon(self, booking: Booking) -> None:
        """Its worker is gone, and the request may have been billed."""
        self._release(booking, Failure.BROKEN_REPLY)
        self._budget.settle(booking.held, None)

    def stored(self, worker: str, stored: Stored) -> None:
        self.lanes[worker].jobs.discard(stored.job)
        self._queue.record(stored.job, stored.correct)
        self._counts.ok += stored.ok
        self._counts.failed += not stored.ok
        self._counts.graded += stored.correct is not None
        self._counts.correct += bool(stored.correct)

    def unsupported(self, job: int, cause: str) -> None:
        self._unsupported.setdefault(self._codec.decode(job)[1], cause.rstrip("."))

    def lose(self, worker: str) -> None:
        self._queue.give_back(sorted(self.lanes.pop(worker, Lane()).jobs))

    def _release(self, booking: Booking, failure: Failure | None) -> None:
        booking.lane.in_flight -= 1
        booking.replica.in_flight -= 1
        self.pool.ended(failure)

    def _settle(self, booking: Booking, ended: Ended, now: float) -> None:
        if ended.input_tokens is None or ended.output_tokens is None:
            self._budget.settle(booking.held, None)
            return
        self._budget.settle(booking.held, self.config.price.of(ended.input_tokens, ended.output_tokens))
        typical = ended.output_tokens if self._typical_output is None else self._typical_output
        self._typical_output = typical + _OUTPUT_MEMORY * (ended.output_tokens - typical)
        if self.config.limits.tpm_counts == "used":
            self.pool.tokens.charge(now, ended.input_tokens + ended.output_tokens - booking.tokens)
