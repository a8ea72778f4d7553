"""One line of the check's output."""

from dataclasses import dataclass
from enum import StrEnum


class Mark(StrEnum):
    OK = "ok"
    FAILED = "FAILED"  # the sweep needs it
    NO = "no"  # it does not work, and the sweep does not need it
    WARNING = "warning"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Remark:
    """One finding about one model. What its check used is a line too, with no state."""

    topic: str
    state: Mark | None
    text: str
    model: str = ""

    @classmethod
    def of(cls, topic: str, works: bool | None, needed: bool, text: str) -> "Remark":
        """What is needed must be shown to work."""
        if works:
            return cls(topic, Mark.OK, text)
        return cls(topic, Mark.FAILED if needed else Mark.UNKNOWN if works is None else Mark.NO, text)
