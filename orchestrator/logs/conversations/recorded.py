"""A conversation with what its log says about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from suites.acting import LoggedConversation


@dataclass(frozen=True)
class Unread:
    """A record that holds no conversation that can be read."""

    message: str
    document: Any


@dataclass(frozen=True)
class Recorded:
    where: str  # for messages
    conversation: LoggedConversation
    model: str | None = None
    error: str | None = None  # why the agent did not finish
    marks: Mapping[str, Any] = field(default_factory=dict)  # ids and times, which tell equal ones apart
