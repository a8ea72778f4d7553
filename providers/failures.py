"""The ways in which a request fails, and what each calls for."""

from dataclasses import dataclass
from enum import StrEnum


class Failure(StrEnum):
    THROTTLED = "throttled"  # retry; every worker slows down
    UNREACHABLE = "unreachable"  # retry; no connection was made, so nothing was billed
    OVERLOADED = "overloaded"  # retry
    TIMEOUT = "timeout"  # retry
    SERVER_ERROR = "server_error"  # retry; the server answered with an error status
    BROKEN_REPLY = "broken_reply"  # retry; a reset, a cut stream or an error inside a 200, perhaps billed
    REJECTED = "rejected"  # fail the item
    CONTEXT_EXCEEDED = "context_exceeded"  # fail the item; the request does not fit the model's window
    TOO_LARGE = "too_large"  # fail the item; the reply passed the size limit, and was perhaps billed
    MISMATCH = "mismatch"  # fail the item; the same unreadable reply came twice, perhaps billed
    FATAL = "fatal"  # stop the model

    @property
    def retryable(self) -> bool:
        return not self.refused and self not in (Failure.TOO_LARGE, Failure.MISMATCH)

    @property
    def refused(self) -> bool:
        """Whether the server turned the request down, and would do so again."""
        return self in (Failure.REJECTED, Failure.CONTEXT_EXCEEDED, Failure.FATAL)

    @property
    def maybe_billed(self) -> bool:
        return self in (Failure.TIMEOUT, Failure.BROKEN_REPLY, Failure.TOO_LARGE, Failure.MISMATCH)


@dataclass(frozen=True, slots=True)
class AnnouncedLimits:
    """The caps that a server states in its rate headers."""

    rpm: float | None = None
    tpm: float | None = None
    input_tpm: float | None = None
    output_tpm: float | None = None


class RequestError(Exception):
    """One failed attempt. The message is one short line that names the cause and holds no secret."""

    def __init__(self, kind: Failure, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        # Why a whole reply could not be read. It is equal where the reason is the same.
        self.shape: str | None = None
