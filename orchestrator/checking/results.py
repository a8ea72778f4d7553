"""One line of the check's output."""

from dataclasses import dataclass
from enum import StrEnum


class State(StrEnum):
    OK = "ok"
    FAILED = "FAILED"  # the sweep needs it
    NO = "no"  # it does not work, and the sweep does not need it
    WARNING = "warning"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Result:
    topic: str
    state: State
    text: str

    @classmethod
    def of(cls, topic: str, works: bool | None, needed: bool, text: str) -> "Result":
        """What is needed must be shown to work."""
        if works:
            return cls(topic, State.OK, text)
        return cls(topic, State.FAILED if needed else State.UNKNOWN if works is None else State.NO, text)
