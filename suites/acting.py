"""What a suite offers where an agent acts through tools: a world to act in, and a form for logged acts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from providers.messages import Tool
from suites.base import Generation, Imported, Item

# The finish reasons of an agent's attempt. One that crashed is scored only if it was wrong already.
AGENT_ENDED, AGENT_CRASHED = "agent_ended", "agent_crashed"


class Environment(Protocol):
    """The world of one attempt. It logs each call, and the attempt is judged from that log."""

    @property
    def tools(self) -> tuple[Tool, ...]: ...

    @property
    def out_of_calls(self) -> bool: ...

    def call(self, name: str, arguments: str, turn: int) -> tuple[str, bool]:
        """The result, and whether the call failed. Calls that were sent together have the same `turn`."""

    def went_wrong(self) -> bool:
        """Whether the attempt is wrong already, whatever the agent would have done next."""

    def generation(self, message: str) -> Generation:
        """The attempt, with the agent's final message."""


@dataclass(slots=True)
class LoggedCall:
    name: str
    arguments: str | None  # JSON text, or None where the log did not record it
    turn: int  # calls that were sent together have the same
    result: str | None = None
    failed: bool = False


@dataclass(frozen=True)
class LoggedConversation:
    """One attempt by an agent, as another program logged it."""

    calls: tuple[LoggedCall, ...]
    message: str | None  # the agent's last words, or None where the log did not record them
    asked: tuple[str, ...] = ()  # what the user said
    fields: Mapping[str, Any] = field(default_factory=dict)  # what the log keeps beside the conversation
    name: str = ""  # tells it from the others, even from those that look the same


class ActedOut(ABC):
    """A suite that also inherits this takes a team's own agent, and logged conversations."""

    @abstractmethod
    def environment(self, item: Item) -> Environment:
        """A fresh world for one attempt."""

    @abstractmethod
    def read_conversation(self, conversation: LoggedConversation, error: str | None) -> Imported:
        """Its item and its generation. `error` is why the log says that the agent did not finish."""
