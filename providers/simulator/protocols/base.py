"""What the server needs of each wire protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

from providers.messages import Reply
from providers.simulator.generation import ModelCall
from providers.wire_json import MalformedReply, encode

Json = dict[str, Any]
PLACEHOLDER = "\0slot"


@dataclass(frozen=True, slots=True)
class ErrorInfo:
    status: int
    code: str
    message: str


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, headers: dict[str, str] | None = None) -> None:
        self.info, self.headers = ErrorInfo(status, code, message), headers or {}


@contextmanager
def refusing_malformed() -> Iterator[None]:
    try:
        yield
    except (MalformedReply, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise Refusal(400, "invalid_request", f"The request is malformed: {cause}") from None


class ServerProtocol(ABC):
    # The names of the headers that announce requests and tokens a minute.
    limit_headers: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def read(self, body: Json, target: str) -> ModelCall:
        """`target` is the part of the path that names a model, where the protocol has one."""

    @abstractmethod
    def whole(self, call: ModelCall, reply: Reply) -> Json: ...

    @abstractmethod
    def content_events(self, call: ModelCall, reply: Reply, size: int) -> Iterator[bytes]:
        """A stream's events up to the finish reason, with `size` characters in each."""

    @abstractmethod
    def final_events(self, call: ModelCall, reply: Reply) -> bytes: ...

    @abstractmethod
    def error(self, info: ErrorInfo) -> Json: ...

    def event(self, payload: Json) -> bytes:
        return b"data: %b\n\n" % encode(payload)

    def events(self, template: Json, text: str | None, size: int) -> list[bytes]:
        """An event for each piece of the text, which takes the place of PLACEHOLDER in the template."""
        if not text:
            return []
        before, _, after = self.event(template).rpartition(encode(PLACEHOLDER))
        return [before + encode(text[at : at + size]) + after for at in range(0, len(text), size)]


def text_of(content: Any) -> str:
    """The text of a string or of a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content or () if not part.get("thought"))
