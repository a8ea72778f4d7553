"""What is said to a model and what it says back, whatever the wire protocol."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

# Every client reports a reply that the output cap ended with this reason.
FINISH_LENGTH = "length"
# A stream that we hung up on because the model was repeating itself.
FINISH_LOOP = "loop"
SIMULATED_PREFIX = "sim-"


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Any]  # a JSON Schema


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, so not always valid JSON


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None  # the call that a tool message is the result of
    native: Any = None  # an assistant turn as its server sent it: signed thinking must be replayed unchanged


@dataclass(frozen=True, slots=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    schema: Mapping[str, Any] | None = None  # a JSON Schema that the server must hold the reply to

    @classmethod
    def of(cls, prompt: str) -> "Request":
        return cls((Message("user", prompt),))


@dataclass(slots=True)
class Reply:
    text: str
    reasoning: str | None = None  # only where the server returned it apart; inline <think> stays in the text
    finish_reason: str = "stop"
    input_tokens: int | None = None
    output_tokens: int | None = None  # reasoning included
    tool_calls: tuple[ToolCall, ...] = ()
    native: Any = None
    served_model: str | None = None  # the name that the server gave for what answered
    fingerprint: str | None = None

    def as_message(self) -> Message:
        return Message("assistant", self.text, self.tool_calls, native=self.native)


class UnsupportedFeature(Exception):
    """The server refused or ignored something that a strategy depends on, such as tools or a schema."""
