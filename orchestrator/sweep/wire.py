"""What workers and the dispatcher tell each other, many requests to a message."""

from msgspec import Struct

from providers.failures import AnnouncedLimits, Failure


class Want(Struct, array_like=True, gc=False):
    """A request that waits for a permit."""

    call: int
    model: int
    likely_input: int
    most_input: int
    cap: int
    follow_up: bool


class Permit(Struct, array_like=True, gc=False):
    call: int
    address: str
    delay: float


class Ended(Struct, array_like=True, gc=False):
    call: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    failure: Failure | None = None
    message: str = ""
    retry_after: float | None = None
    first_attempt: bool = True


class Stored(Struct, array_like=True, gc=False):
    """A job whose row is on disk."""

    model: int
    job: int
    ok: bool
    correct: bool | None


class Report(Struct, array_like=True):
    wants: list[Want] = []
    ended: list[Ended] = []
    stored: list[Stored] = []
    running: dict[int, int] = {}  # unfinished jobs, by model
    announced: dict[int, AnnouncedLimits] = {}
    unsupported: list[tuple[int, int, str]] = []  # model, job, cause


class Orders(Struct, array_like=True):
    jobs: dict[int, list[int]] = {}
    permits: list[Permit] = []
    stopped: list[int] = []  # models
    over: bool = False
    next_report_s: float = 0.0


class Standing(Struct):
    """One model's progress in this sweep."""

    left: int
    ok: int = 0
    failed: int = 0
    graded: int = 0
    correct: int = 0
    finished: bool = False  # it will send nothing more
    state: str = ""
    stopped: str | None = None
