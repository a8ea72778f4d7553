"""Applies stop strings and the output cap to the responder's reply, and counts its tokens."""

import math
import re
import zlib
from dataclasses import dataclass, replace

from providers.messages import FINISH_LENGTH, Reply, Request

CHARS_PER_TOKEN = 4
EMBEDDING_SIZE = 256


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A request, whichever protocol it came in."""

    model: str
    request: Request
    stream: bool
    max_tokens: int | None
    temperature: float
    stop: list[str]
    stream_usage: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.model, str) or not self.request.messages:
            raise ValueError("a model and at least one message are needed")
        if self.max_tokens is not None and not (isinstance(self.max_tokens, int) and self.max_tokens >= 1):
            raise ValueError("the output cap must be a whole number of at least 1")
        if self.temperature < 0 or not all(isinstance(each, str) for each in self.stop):
            raise ValueError("the temperature must not be negative, and stop strings must be strings")

    @property
    def prompt(self) -> str:
        return "\n\n".join(message.content for message in self.request.messages)


def count_tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def finished(written: Reply, call: ModelCall, input_tokens: int, max_tokens: int | None) -> Reply:
    reasoning, text = written.reasoning or "", written.text
    calls, finish, matched = written.tool_calls, written.finish_reason, None
    for stop in filter(None, call.stop):
        if stop in reasoning:  # as on vLLM and SGLang
            reasoning, text, calls, finish, matched = reasoning.partition(stop)[0], "", (), "stop", stop
        elif stop in text:
            text, calls, finish, matched = text.partition(stop)[0], (), "stop", stop
    tokens = (
        count_tokens(reasoning) + count_tokens(text) + sum(count_tokens(each.arguments) for each in calls)
    )
    if max_tokens is not None and tokens > max_tokens:
        reasoning = reasoning[: max_tokens * CHARS_PER_TOKEN]
        text = text[: (max_tokens - count_tokens(reasoning)) * CHARS_PER_TOKEN]
        tokens, calls, finish, matched = max_tokens, (), FINISH_LENGTH, None
    return replace(
        written,
        text=text,
        reasoning=reasoning or None,
        finish_reason="tool_calls" if calls else finish,
        input_tokens=input_tokens,
        output_tokens=tokens,
        tool_calls=calls,
        matched_stop=matched,
    )


def embedding(text: str) -> list[float]:
    """A hashed bag of words, of length one unless the text has no word."""
    counts = [0] * EMBEDDING_SIZE
    for word in re.findall(r"\w+", text.lower()):
        counts[zlib.crc32(word.encode()) % EMBEDDING_SIZE] += 1
    length = math.hypot(*counts) or 1.0
    return [count / length for count in counts]
