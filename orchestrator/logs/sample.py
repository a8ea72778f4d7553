"""One call as another tool logged it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from suites.base import Generation
from suites.errors import InputError
from suites.files.text import open_text


@dataclass(frozen=True)
class LoggedSample:
    where: str  # for messages
    model: str | None
    prompt: str
    generation: Generation
    id: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)  # what the log keeps beside the prompt
    error: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each line that is not blank, after where it stands."""
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.strip():
                try:
                    yield f"{path}, line {number}", json.loads(line)
                except (ValueError, RecursionError):
                    raise InputError(f"{path}, line {number} is cut short or is not JSON.") from None


def text_of(content: Any, kind: str = "text") -> str:
    """A message's content is text, or a list of parts that each hold theirs under the name of its kind."""
    if isinstance(content, list):
        return "".join(part.get(kind) or "" for part in content)
    return (content or "") if kind == "text" else ""


def question_of(messages: Any) -> str:
    """A prompt is text, or a chat in which the user's last message asks the question."""
    if isinstance(messages, str):
        return messages
    asked = [message for message in messages or () if message.get("role") == "user"]
    return text_of(asked[-1].get("content")) if asked else ""
