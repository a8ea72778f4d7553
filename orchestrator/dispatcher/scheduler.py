"""Schedules one model: which worker has which of its jobs, and when each request may be sent."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

from orchestrator.config.schema import ModelConfig
from orchestrator.dispatcher.budget import Budget
from orchestrator.dispatcher.health import Health, Replica
from orchestrator.dispatcher.limit_pool import LimitPool
from orchestrator.dispatcher.messages import CallResult, ModelProgress, Permit, PermitRequest, StoredJob
from orchestrator.planning.jobs import JobCodec, JobQueue
from providers.failures import Failure

# A job that is backing off has no slot, so a worker may hold more jobs than it has slots.
_JOBS_PER_SLOT = 8
# The weight of each new reply in the moving average of output lengths.
_OUTPUT_SMOOTHING = 0.05


@dataclass
class WorkerShare:
    """One worker's jobs and requests for one model."""

    permit_requests: deque[PermitRequest] = field(default_factory=deque)
    jobs: set[int] = field(default_factory=set)
    in_flight: int = 0


@dataclass(slots=True)
class Reservation:
    """What a request in flight holds: a slot, tokens of the rate limit, and money of the budget."""

    scheduler: "ModelScheduler"
    share: WorkerShare
    replica: Replica
    start: float
    throttling: int
    tokens: float
    held: float


class ModelScheduler:
    def __init__(
        self, config: ModelConfig, queue: JobQueue, codec: JobCodec, pool: LimitPool, budget: Budget
    ) -> None:
        self.config, self.pool = config, pool
        self.health = Health(config.addresses, config.limits.outage_timeout, config.managed)
        self.shares: dict[str, WorkerShare] = defaultdict(WorkerShare)
        self.stopped: str | None = None
        self._queue, self._codec, self._budget = queue, codec, budget
        self._counts = ModelProgress(left=0)
        self._unsupported: dict[int, str] = {}  # by strategy
        self._dropped = 0
        self._typical_output: float | None = None

    @property
    def finished(self) -> bool:
        if self.stopped:
            return not any(share.in_flight for share in self.shares.values())
        return not any(share.jobs for share in self.shares.values()) and not len(self._queue)

    def progress(self, now: float) -> ModelProgress:
        counts, held = self._counts, sum(len(share.jobs) for share in self.shares.values())
        waiting = "down, probing" if self.health.replicas and self.health.down else ""
        state = "paused by the server" if self.pool.requests.paused_until > now + 1 else waiting
        stopped = self.stopped or "; ".join(self._unsupported.values()) or None
        left = len(self._queue) + held + self._dropped
        return ModelProgress(
            left, counts.ok, counts.failed, counts.graded, counts.correct, self.finished, state, stopped
        )

    def stop(self, cause: str) -> None:
        self.stopped = self.stopped or cause
        for share in self.shares.values():
            share.permit_requests.clear()

    def assign_jobs(self, worker: str, running: int, workers: int) -> list[int]:
        """Gives out enough jobs that a request is always waiting when a slot comes free."""
        if self.stopped or not self.health.replicas:
            return []
        share = self.shares[worker]
        slots = -(-self.pool.window // workers)
        most = min(slots - len(share.permit_requests), _JOBS_PER_SLOT * self.pool.window - running)
        jobs = self._queue.take(most) if most > 0 else []
        if self._unsupported:
            kept = [job for job in jobs if self._codec.decode(job)[1] not in self._unsupported]
            self._dropped += len(jobs) - len(kept)
            jobs = kept
        share.jobs.update(jobs)
        return jobs

    def enqueue(self, worker: str, request: PermitRequest) -> None:
        if not self.stopped:
            permit_requests = self.shares[worker].permit_requests
            # A conversation that is under way has been paid for in part, so it goes first.
            (permit_requests.appendleft if request.follow_up else permit_requests.append)(request)

    def reserve(self, share: WorkerShare, now: float, start: float) -> tuple[Permit, Reservation] | None:
        request, replica = share.permit_requests[0], self.health.pick(now)
        if replica is None:
            return None
        held = self.config.price.of(request.most_input, request.cap)
        if not self._budget.hold(held):
            if not self._budget.holds:
                self.stop(f"budget.usd={self._budget.limit:g} leaves too little for another request")
            return None
        share.permit_requests.popleft()
        share.in_flight += 1
        self.pool.in_flight += 1
        replica.take(now)
        counts_cap = self.config.limits.tpm_counts == "cap" or self._typical_output is None
        tokens = request.likely_input + (request.cap if counts_cap else self._typical_output or 0)
        self.pool.tokens.charge(start, tokens)
        reservation = Reservation(self, share, replica, start, self.pool.requests.take(start), tokens, held)
        return Permit(request.call, replica.address, start - now), reservation

    def finish(self, reservation: Reservation, ended: CallResult, now: float) -> None:
        self._release(reservation, ended.failure)
        if ended.failure is None:
            self.health.succeeded(reservation.replica, reservation.start)
            self._settle(reservation, ended, now)
            return
        if ended.answered:
            self._settle(reservation, ended, now)
        else:
            self._budget.settle(reservation.held, None if ended.failure.maybe_billed else 0.0)
        if ended.failure is Failure.THROTTLED:
            self.pool.requests.refused(now, reservation.start, reservation.throttling, ended.retry_after)
        elif ended.retry_after:
            self.pool.requests.pause(now + ended.retry_after)
        self.health.failed(now, reservation.replica, ended.failure, ended.message, ended.first_attempt)
        if self.health.stop_cause:
            self.stop(self.health.stop_cause)

    def abandon(self, reservation: Reservation) -> None:
        """Its worker is gone, and the request may have been billed."""
        self._release(reservation, Failure.BROKEN_REPLY)
        self._budget.settle(reservation.held, None)

    def stored(self, worker: str, stored: StoredJob) -> None:
        self.shares[worker].jobs.discard(stored.job)
        self._queue.record(stored.job, stored.correct)
        self._counts.ok += stored.ok
        self._counts.failed += not stored.ok
        self._counts.graded += stored.correct is not None
        self._counts.correct += bool(stored.correct)

    def unsupported(self, job: int, cause: str) -> None:
        self._unsupported.setdefault(self._codec.decode(job)[1], cause.rstrip("."))

    def worker_died(self, worker: str) -> None:
        self._queue.give_back(sorted(self.shares.pop(worker, WorkerShare()).jobs))

    def _release(self, reservation: Reservation, failure: Failure | None) -> None:
        reservation.share.in_flight -= 1
        reservation.replica.in_flight -= 1
        self.pool.ended(failure)

    def _settle(self, reservation: Reservation, ended: CallResult, now: float) -> None:
        if ended.input_tokens is None or ended.output_tokens is None:
            self._budget.settle(reservation.held, None)
            return
        self._budget.settle(reservation.held, self.config.price.of(ended.input_tokens, ended.output_tokens))
        typical = ended.output_tokens if self._typical_output is None else self._typical_output
        self._typical_output = typical + _OUTPUT_SMOOTHING * (ended.output_tokens - typical)
        if self.config.limits.tpm_counts == "used":
            self.pool.tokens.charge(now, ended.input_tokens + ended.output_tokens - reservation.tokens)
