"""Schedules one model for a round: which worker has which of its jobs, and when each request may be sent."""

from collections import Counter, defaultdict, deque
from collections.abc import Container
from dataclasses import dataclass, field

from msgspec.structs import replace

from orchestrator.config.schema import ModelConfig
from orchestrator.dispatcher.admission import Admission, JobKey
from orchestrator.dispatcher.health import Health, Replica
from orchestrator.dispatcher.limit_pool import ModelLimits
from orchestrator.dispatcher.messages import (
    NO_JOB,
    CallResult,
    EndedJob,
    ModelProgress,
    Permit,
    PermitRequest,
    ReplicaState,
    StoredJob,
)
from orchestrator.planning.jobs import JobCodec, JobQueue
from providers.failures import Failure

# A job that is backing off has no slot, so a worker may hold more jobs than it has slots.
_JOBS_PER_SLOT = 8
# The weight of each new reply in the moving average of output lengths.
_OUTPUT_SMOOTHING = 0.05
# A strategy stops after this many crashes in a row: before any of its generations has worked, and after.
_CRASHES_AT_FIRST, _CRASHES_LATER = 5, 25


class KnownModel:
    """What has been learned of one model and its servers. It outlasts a round."""

    def __init__(self, index: int, config: ModelConfig, limits: ModelLimits) -> None:
        self.index, self.config, self.limits = index, config, limits
        self.health = Health(config)
        self.typical_output: float | None = None
        self.busy_s = 0.0  # of all its replicas together
        self.generations = 0  # that have ended
        self.output_tokens = 0


@dataclass
class WorkerShare:
    """One worker's jobs and requests for one model."""

    permit_requests: deque[PermitRequest] = field(default_factory=deque)
    follow_ups: int = 0  # how many of those, at the front, go on with a conversation
    unadmitted: dict[int, list[PermitRequest]] = field(default_factory=dict)  # by job
    jobs: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)  # jobs that are on disk, and await their grade
    running: int = 0  # jobs that may make more requests
    in_flight: int = 0

    def queue(self, request: PermitRequest) -> None:
        # A conversation that is under way has been paid for in part, so it goes before new ones.
        if request.follow_up:
            self.permit_requests.insert(self.follow_ups, request)
            self.follow_ups += 1
        else:
            self.permit_requests.append(request)

    def pop(self) -> PermitRequest:
        self.follow_ups = max(self.follow_ups - 1, 0)
        return self.permit_requests.popleft()


@dataclass(slots=True)
class Reservation:
    """What a request in flight holds: a slot, tokens of the rate limit, and money of the budget."""

    scheduler: "ModelScheduler"
    share: WorkerShare
    replica: Replica
    request: PermitRequest
    start: float
    throttling: int
    output_tokens: float
    held: float
    saturated_before: float


class ModelScheduler:
    def __init__(self, known: KnownModel, queue: JobQueue, codec: JobCodec, admission: Admission) -> None:
        self._known, self.model, self.config = known, known.index, known.config
        self.limits, self.health = known.limits, known.health
        self.shares: dict[str, WorkerShare] = defaultdict(WorkerShare)
        self.stopped: str | None = None
        self.stopped_strategies: dict[int, str] = {}
        self._queue, self._codec, self._admission = queue, codec, admission
        self._budget = admission.budget
        self._counts = ModelProgress(left=0)
        self._crashes: Counter[int] = Counter()  # in a row, by strategy
        self._has_worked: set[int] = set()  # strategies
        self._dropped = 0
        self._pause_cause = ""
        self._measured_at: float | None = None

    @property
    def in_flight(self) -> int:
        return sum(share.in_flight for share in self.shares.values())

    @property
    def window(self) -> int:
        return min(self.limits.window, sum(replica.size for replica in self.health.replicas))

    @property
    def free_slots(self) -> int:
        """A replica that holds more than its window takes no room from the others."""
        spare = sum(max(0, replica.size - replica.in_flight) for replica in self.health.replicas)
        return min(self.limits.window - self.in_flight, spare)

    @property
    def has_requests(self) -> bool:
        return any(share.permit_requests for share in self.shares.values())

    @property
    def finished(self) -> bool:
        if self.stopped:
            return not self.in_flight
        return not any(share.jobs for share in self.shares.values()) and not len(self._queue)

    def progress(self, now: float) -> ModelProgress:
        held = sum(len(share.jobs) for share in self.shares.values())
        waiting = "down, probing" if self.health.replicas and self.health.down else ""
        paused = self.limits.requests.paused_until > now + 1
        between_calls = (
            max(len(each.permit_requests), each.running - each.in_flight) for each in self.shares.values()
        )
        unsent = 0 if self.stopped else len(self._queue) + sum(between_calls)
        replicas = self._measure_replicas(now, unsent > 0)
        # Those in flight count as if they had ended, so this starts low and rises to the truth.
        begun = self._known.generations + self.in_flight
        return replace(
            self._counts,
            output_tokens=self._known.output_tokens,
            unsent=unsent,
            window=self.window,
            seconds_each=self._known.busy_s / begun if begun else None,
            replicas=replicas,
            left=len(self._queue) + held + self._dropped,
            finished=self.finished,
            state=f"paused by the server: {self._pause_cause}" if paused else waiting,
            stopped=self.stopped or "; ".join(self.stopped_strategies.values()) or None,
            in_flight=self.in_flight,
        )

    def stop(self, cause: str) -> None:
        self.stopped = self.stopped or cause
        for share in self.shares.values():
            share.permit_requests.clear()
            share.unadmitted.clear()
            for job in share.jobs:
                self._admission.forget((self.model, job))

    def run_out_of_budget(self, what: str) -> None:
        if not self.stopped:
            self._counts.out_of_budget = True
            self.stop(f"budget.usd={self._budget.limit:g} leaves too little for {what}")

    def assign_jobs(self, worker: str, workers: int) -> list[int]:
        """Gives out enough jobs that a request is always waiting when a slot comes free."""
        if self.stopped or not self.health.replicas:
            return []
        share, window = self.shares[worker], self.window
        waiting = len(share.permit_requests) + len(share.unadmitted)
        most = min(-(-window // workers) - waiting, _JOBS_PER_SLOT * window - share.running)
        jobs: list[int] = []
        while most > 0 and not jobs and (taken := self._queue.take(most)):
            jobs = [job for job in taken if self._strategy_of(job) not in self.stopped_strategies]
            self._dropped += len(taken) - len(jobs)
        share.jobs.update(jobs)
        share.running += len(jobs)
        return jobs

    def enqueue(self, worker: str, request: PermitRequest) -> None:
        if self.stopped:
            return
        share = self.shares[worker]
        if self._admission.needed and request.job != NO_JOB and (hold := self._most_cost(request)):
            self._admission.asked((self.model, request.job), self._strategy_of(request.job), hold)
            share.unadmitted.setdefault(request.job, []).append(request)
        else:
            share.queue(request)

    def admit(self, worker: str, admitted: Container[JobKey]) -> bool:
        """Whether any of the worker's requests was let into the queue."""
        share = self.shares[worker]
        jobs = [job for job in share.unadmitted if (self.model, job) in admitted]
        for job in jobs:
            for request in share.unadmitted.pop(job):
                share.queue(request)
        return bool(jobs)

    def reserve(self, share: WorkerShare, now: float, start: float) -> tuple[Permit, Reservation] | None:
        request, replica = share.permit_requests[0], self.health.pick(now)
        if replica is None:
            return None
        held = self._most_cost(request)
        if not self._budget.hold(held):
            if not self._budget.holds:
                self.run_out_of_budget("another request")
            return None
        share.pop()
        share.in_flight += 1
        replica.take(now)
        counts_cap = self.config.limits.tpm_counts == "cap" or self._known.typical_output is None
        output = request.cap if counts_cap else self._known.typical_output or 0
        self.limits.charge(start, request.likely_input, output)
        throttling, saturated = self.limits.take(start), replica.meter.saturated_s(start)
        reservation = Reservation(self, share, replica, request, start, throttling, output, held, saturated)
        return Permit(request.call, replica.address, start - now), reservation

    def finish(self, reservation: Reservation, ended: CallResult, now: float) -> None:
        self._release(reservation, ended.failure)
        replica, latency = reservation.replica, now - reservation.start
        if ended.sent and replica.window:
            replica.window.ended(ended.failure, latency)
        if not ended.sent:
            self._pay(reservation, 0.0)
            self.limits.charge(now, -reservation.request.likely_input, -reservation.output_tokens)
        elif ended.failure is None:
            self.health.succeeded(replica, reservation.start)
            replica.meter.replied(now, ended.output_tokens or 0, latency, reservation.saturated_before)
            self._known.output_tokens += ended.output_tokens or 0
            self._settle(reservation, ended, now)
            self._counts.replies += reservation.request.job != NO_JOB
            self._counts.has_conversations |= reservation.request.follow_up
            return
        else:
            self._failed(reservation, ended, ended.failure, now)
        self._review_health(now)

    def abandon(self, reservation: Reservation, now: float) -> None:
        """Its worker is gone, and the request may have been billed."""
        self._release(reservation, Failure.BROKEN_REPLY)
        self._pay(reservation, None)
        self._review_health(now)

    def job_ended(self, worker: str, ended: EndedJob) -> None:
        key, strategy = (self.model, ended.job), self._strategy_of(ended.job)
        share = self.shares[worker]
        share.running -= 1
        share.unadmitted.pop(ended.job, None)
        self._known.generations += not ended.dropped
        if ended.ok:
            self._admission.finished(key, ended.cost_usd)
            self._has_worked.add(strategy)
            self._crashes.pop(strategy, None)
            return
        self._admission.forget(key)
        if ended.dropped:
            share.jobs.discard(ended.job)
            self._dropped += 1
        elif ended.unsupported:
            self.stopped_strategies.setdefault(strategy, ended.unsupported.rstrip("."))
        elif ended.crash:
            crashes = self._crashes[strategy] = self._crashes[strategy] + 1
            if crashes >= (_CRASHES_LATER if strategy in self._has_worked else _CRASHES_AT_FIRST):
                self.stopped_strategies.setdefault(strategy, f"{ended.crash} ({crashes} times in a row)")

    def stored(self, worker: str, stored: StoredJob) -> None:
        share = self.shares[worker]
        share.jobs.discard(stored.job)
        share.written.discard(stored.job)
        self._queue.record(stored.job, stored.correct)
        self._counts.count(stored)

    def worker_died(self, worker: str) -> None:
        for job in list(self.shares[worker].written):
            self.stored(worker, StoredJob(self.model, job, True, None))
        jobs = sorted(self.shares.pop(worker).jobs)
        for job in jobs:
            self._admission.forget((self.model, job))
        self._queue.give_back(jobs)

    def _measure_replicas(self, now: float, work_waits: bool) -> dict[str, ReplicaState]:
        health, states = self.health, {}
        passed, self._measured_at = now - (self._measured_at or now), now
        for replica in (*health.leaving, *health.replicas):
            window, busy = replica.window, replica.in_flight > 0 and not replica.probe_gap
            self._known.busy_s += passed if busy else 0.0
            if window:
                is_full = window.fills_server(replica.in_flight) or (work_waits and not window.growing)
                replica.meter.mark(now, busy and is_full)
            states[replica.address] = ReplicaState(
                replica.in_flight,
                replica.size,
                replace(replica.meter.work),
                window.gap_s if window else None,
                now - replica.down_since if replica.probe_gap and not replica.in_flight else 0.0,
            )
        health.leaving = [replica for replica in health.leaving if replica.in_flight]
        return states

    def _strategy_of(self, job: int) -> int:
        return self._codec.decode(job)[1]

    def _most_cost(self, request: PermitRequest) -> float:
        return self.config.price.most(request.most_input, request.cap)

    def _release(self, reservation: Reservation, failure: Failure | None) -> None:
        reservation.share.in_flight -= 1
        reservation.replica.in_flight -= 1
        self.limits.ended(failure)

    def _failed(self, reservation: Reservation, ended: CallResult, failure: Failure, now: float) -> None:
        if ended.answered:
            self._settle(reservation, ended, now)
        else:
            self._pay(reservation, None if failure.maybe_billed else 0.0)
        if failure is Failure.THROTTLED:
            self.limits.requests.refused(now, reservation.start, reservation.throttling, ended.retry_after)
        elif ended.retry_after:
            self.limits.requests.pause(now + ended.retry_after)
        if failure is Failure.THROTTLED or ended.retry_after:
            self._pause_cause = ended.message
        self.health.failed(now, reservation.replica, failure, ended.message, ended.first_attempt)
        if ended.retry_after:
            self.health.told_to_wait(now, ended.retry_after, ended.message)

    def _review_health(self, now: float) -> None:
        if cause := self.health.stop_cause(now):
            self.stop(cause)

    def _pay(self, reservation: Reservation, cost: float | None) -> None:
        if reservation.held:
            self._budget.settle(reservation.held, cost, self.config.label)
            key = self.model, reservation.request.job
            self._admission.charge(key, reservation.held if cost is None else cost)

    def _settle(self, reservation: Reservation, ended: CallResult, now: float) -> None:
        self._pay(reservation, ended.cost_usd)
        if ended.input_tokens is None or ended.output_tokens is None:
            return
        typical = ended.output_tokens if self._known.typical_output is None else self._known.typical_output
        self._known.typical_output = typical + _OUTPUT_SMOOTHING * (ended.output_tokens - typical)
        if self.config.limits.tpm_counts == "used":
            more_input = ended.input_tokens - reservation.request.likely_input
            self.limits.charge(now, more_input, ended.output_tokens - reservation.output_tokens)
