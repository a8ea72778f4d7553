"""What each wire protocol provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

from providers.endpoint import Decoding, Endpoint
from providers.messages import Message, Reply, Request, ToolCall

# A message, or the results of one turn's tool calls, which travel together.
Turn = Message | list[tuple[ToolCall, str]]


class ReportedError(Exception):
    """An error that came inside a 200. `error` is the server's own description of it."""

    def __init__(self, error: Any, so_far: Reply | None = None) -> None:
        super().__init__()
        self.error, self.so_far = error, so_far


class Assembler(ABC):
    """Puts one reply together from the events of a stream."""

    @abstractmethod
    def feed(self, events: bytes) -> str:
        """Takes a JSON array of events, and returns the reasoning and text that they add."""

    @abstractmethod
    def reply(self) -> Reply:
        """What has come so far. Its finish reason is empty until the server gives one."""


class Protocol(ABC):
    route: ClassVar[str]  # its path, where that is the same for every model
    assembler: ClassVar[type[Assembler]]
    carries_tools: ClassVar[bool] = True
    carries_schema: ClassVar[bool] = True
    carries_stop: ClassVar[bool] = True
    # The output cap's key in a body, if some servers fail to say when that cap ended a reply.
    unreported_cap: ClassVar[str | None] = None
    effort_field: ClassVar[tuple[str, ...]] = ()  # the keys that lead to the reasoning effort in a body
    key_header: ClassVar[str] = "Authorization"
    headers: ClassVar[dict[str, str]] = {}

    def path(self, endpoint: Endpoint) -> str:
        """What follows the base address."""
        return self.route

    def query(self, endpoint: Endpoint) -> dict[str, str]:
        return {}

    @abstractmethod
    def body(self, endpoint: Endpoint, request: Request, decoding: Decoding) -> dict[str, Any]: ...

    def continued(self, body: dict[str, Any], token: str) -> dict[str, Any]:
        """The body that asks an unfinished reply to go on. Only Gemini gives such tokens."""
        return body | {"continuationToken": token}

    @abstractmethod
    def parse(self, body: bytes) -> Reply:
        """Reads a reply that was not streamed."""


def without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def system_text(request: Request) -> str:
    return "\n\n".join(message.content for message in request.messages if message.role == "system")


def turns(request: Request) -> Iterator[Turn]:
    """The conversation without its system messages."""
    for are_results, messages in groupby(request.messages, lambda message: message.answers is not None):
        if are_results:
            yield [(message.answers, message.content) for message in messages if message.answers]
        else:
            yield from (message for message in messages if message.role != "system")
