"""One call as another tool logged it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from providers.messages import Reply
from providers.protocols.stop_strings import restore_stop
from suites.base import Generation
from suites.errors import InputError
from suites.files.text import open_text
from suites.importing import text_of


class Origin(NamedTuple):
    """Where a sample stood, in so far as its tool says more than the order of the file."""

    place: str | None = None  # the same for every try at one planned sample
    call: str | None = None  # the same wherever one try was copied to
    time: str = ""  # when the try ended, in UTC. Of two at one place, the later counts.
    absent: bool = False  # it was planned, and the log has nothing for it


@dataclass(frozen=True)
class LoggedSample:
    where: str  # for messages
    model: str | None
    prompts: Sequence[str] = ()  # the texts that may show its item, likeliest first
    generation: Generation = field(default_factory=lambda: Generation("", finish_reason=None))
    id: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)  # what the log keeps beside the prompt
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    served_model: str | None = None
    origin: Origin = field(default_factory=Origin)
    marks: Mapping[str, Any] = field(default_factory=dict)  # its tool's ids for the call or the run


def json_lines(path: Path, strict: bool = True) -> Iterator[tuple[str, Any]]:
    """Each line that is not blank, after where it stands. Unless `strict`, a broken one gives its error."""
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.strip():
                try:
                    yield f"{path}, line {number}", json.loads(line)
                except (ValueError, RecursionError):
                    error = InputError(f"{path}, line {number} is cut short or is not JSON.")
                    if strict:
                        raise error from None
                    yield f"{path}, line {number}", error


def prompts_of(messages: Any) -> list[str]:
    """The texts of a prompt or a chat that may ask the question: the user's, last first, and then all."""
    if isinstance(messages, str):
        return [messages]
    sent = [each for each in messages or () if each.get("role") in ("system", "developer", "user")]
    asked = [text_of(each.get("content")) for each in reversed(sent) if each["role"] == "user"]
    whole = "\n\n".join(text_of(each.get("content")) for each in sent)
    return list(dict.fromkeys(filter(None, [*asked, whole])))


def with_stop(generation: Generation, stops: str | Sequence[str] | None) -> Generation:
    """Puts back a stop string that closed the answer, as a sweep does."""
    reply = Reply(generation.response, generation.reasoning, generation.finish_reason or "stop")
    restore_stop(reply, [stops] if isinstance(stops, str) else stops or ())
    return Generation(reply.text, reply.reasoning, generation.finish_reason)
