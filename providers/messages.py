"""What is said to a model and what it says back, whatever the wire protocol."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# Every client reports a reply that the output cap ended with this reason.
FINISH_LENGTH = "length"
# The stream was closed early because the model was repeating itself.
FINISH_LOOP = "loop"
# A conversation's own turns filled the model's window, so it got no further reply.
FINISH_CONTEXT = "context_exceeded"
SIMULATED_PREFIX = "sim-"
_SURROGATE = re.compile("[\ud800-\udfff]")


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
    temperature: float | None = None  # in place of the model's own
    reasoning_effort: str | None = None
    temperature_if_zero: float | None = None  # for a request that must be sampled, such as a vote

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
    # The parts of input_tokens that were read from the server's prompt cache, and written to it.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    finish_detail: str | None = None  # the server's own words on why it ended, such as a refusal's category
    # The stop string that ended it, "" if none did, or None where the server does not say.
    matched_stop: str | None = field(default=None, compare=False)
    continuation: str | None = None  # the token with which an unfinished reply can be asked to go on
    reread_tokens: int = 0  # the part of input_tokens that the requests to go on read again

    @property
    def prompt_tokens(self) -> int | None:
        """The size of the prompt, however often it was read."""
        return self.input_tokens and self.input_tokens - self.reread_tokens

    def as_message(self) -> Message:
        return Message("assistant", self.text, self.tool_calls, native=self.native)


class UnsupportedFeature(Exception):
    """The server refused or ignored something that a strategy depends on, such as tools or a schema."""


def valid_unicode(text: str, replacement: str = "\ufffd") -> str:
    """Replaces each half of a surrogate pair, which JSON can carry but UTF-8 and Parquet cannot.

    Halves that stand together, as when two events of a stream split a pair, are joined instead.
    """
    if text.isascii():
        return text
    joined = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
    return _SURROGATE.sub(replacement, joined)
