"""What workers and the dispatcher tell each other, many requests to a message."""

from msgspec import Struct

from providers.failures import AnnouncedLimits, Failure

NO_JOB = -1  # a check's requests belong to none


class PermitRequest(Struct, array_like=True, gc=False):
    """A request that waits for a permit."""

    call: int
    model: int
    likely_input: int
    most_input: int
    cap: int
    follow_up: bool
    job: int = NO_JOB


class Permit(Struct, array_like=True, gc=False):
    """Permission to send one request to `address`, after `delay` seconds."""

    call: int
    address: str
    delay: float


class CallResult(Struct, array_like=True, gc=False):
    """How a permitted request ended."""

    call: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    failure: Failure | None = None
    message: str = ""
    retry_after: float | None = None
    first_attempt: bool = True
    answered: bool = False  # it failed as no fair try, and is billed like any reply
    cost_usd: float | None = None
    sent: bool = True  # False where the permit was no longer wanted


class EndedJob(Struct, array_like=True, gc=False):
    """A job that will make no more requests. Its row, unless it was dropped, is yet to be stored."""

    model: int
    job: int
    ok: bool = False
    cost_usd: float | None = None
    dropped: bool = False
    unsupported: str | None = None  # why the server cannot run its strategy
    crash: str | None = None  # what its strategy raised, after a reply that was paid for


class StoredJob(Struct, array_like=True, gc=False):
    """A job whose row is on disk."""

    model: int
    job: int
    ok: bool
    correct: bool | None


class WorkerUpdate(Struct, array_like=True):
    """From a worker: all that has happened since its last message."""

    permit_requests: list[PermitRequest] = []
    ended: list[CallResult] = []
    stored: list[StoredJob] = []
    announced: dict[int, AnnouncedLimits] = {}
    ended_jobs: list[EndedJob] = []
    written: list[tuple[int, int]] = []  # model and job: on disk, and not yet graded
    sockets: int | None = None  # the most requests that it can have in flight for each model


class DispatcherReply(Struct, array_like=True):
    """To a worker: new jobs by model, permits, and whether to stop."""

    jobs: dict[int, list[int]] = {}
    permits: list[Permit] = []
    stopped: list[int] = []  # models
    over: bool = False
    next_update_s: float = 0.0
    stopped_strategies: list[tuple[int, int]] = []  # model and strategy
    draining: bool = False  # let the requests in flight land, and then end
    deaths: int = 0  # of workers, so far


class ReplicaWork(Struct):
    """What one replica has done since the dispatcher learned of it."""

    replies: int = 0
    output_tokens: int = 0
    saturated_s: float = 0.0
    saturated_tokens: float = 0.0


class ReplicaState(Struct):
    in_flight: int
    window: int
    work: ReplicaWork
    read_every_s: float | None = None  # its metrics; None for a hosted service, which is never asked
    down_s: float = 0.0  # for how long it has failed every request; zero while it may yet answer one


class ModelProgress(Struct):
    """One model's progress in this round."""

    left: int
    ok: int = 0
    failed: int = 0
    graded: int = 0
    correct: int = 0
    finished: bool = False  # it will send nothing more
    state: str = ""
    stopped: str | None = None
    in_flight: int = 0
    replies: int = 0
    has_conversations: bool = False  # some generation has taken more than one call
    out_of_budget: bool = False  # which is why it stopped
    output_tokens: int = 0  # in every round
    unsent: int = 0  # generations that wait for room on a server
    window: int = 0  # the most requests that it may have in flight at present
    seconds_each: float | None = None  # of one busy replica's time, for a generation
    replicas: dict[str, ReplicaState] = {}  # by address

    def count(self, stored: StoredJob) -> None:
        self.ok += stored.ok
        self.failed += not stored.ok
        self.graded += stored.correct is not None
        self.correct += bool(stored.correct)
