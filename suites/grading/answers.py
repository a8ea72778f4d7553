"""Finds a generation's reasoning and its answers, in time linear in the text."""

import re
from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from suites.base import Generation

ValueT = TypeVar("ValueT")

_THINK_OPEN = "<think>"
_THINK_CLOSE = "</think>"
ANSWER_TAG = re.compile(r"<(\\?/)?answer ?>", re.IGNORECASE)
_BOX_OR_BRACE = re.compile(r"\\boxed ?\{|\{|\}")


class Answer(NamedTuple, Generic[ValueT]):
    """`start` and `end` take in the tags, or the box, around the value."""

    start: int
    end: int
    value: ValueT


def whole_text(generation: Generation) -> str:
    """The response, after the reasoning and a newline where a server returned that apart."""
    return f"{generation.reasoning}\n{generation.response}" if generation.reasoning else generation.response


def without_reasoning(response: str) -> str:
    """What a caller would receive: the text after the last `</think>` and before any unclosed `<think>`."""
    return response.rpartition(_THINK_CLOSE)[2].partition(_THINK_OPEN)[0]


def answer_tags(text: str) -> list[Answer[str]]:
    """Each tag, in any letter case, from the last `<answer>` before its `</answer>`. Unclosed, it is none."""
    found = []
    opening = None
    for tag in ANSWER_TAG.finditer(text):
        if not tag[1]:
            opening = tag
        elif opening:
            found.append(Answer(opening.start(), tag.end(), text[opening.end() : tag.start()]))
            opening = None
    return found


def boxes(text: str) -> list[Answer[str]]:
    r"""Each closed `\boxed{}`; of nested ones, the innermost."""
    first = text.find("\\boxed")
    if first < 0:
        return []
    found = []
    opening = None
    depth = 0
    for mark in _BOX_OR_BRACE.finditer(text, first):
        if len(mark[0]) > 1:
            opening, depth = mark, 1
        elif opening:
            depth += 1 if mark[0] == "{" else -1
            if not depth:
                found.append(Answer(opening.start(), mark.end(), text[opening.end() : mark.start()]))
                opening = None
    return found


def find_answers(text: str, read: Callable[[str], ValueT | None]) -> list[Answer[ValueT]]:
    """The tags whose content `read` accepts or, where there is none, the boxes whose content it accepts."""
    return _accepted(answer_tags(text), read) or _accepted(boxes(text), read)


def _accepted(spans: Iterable[Answer[str]], read: Callable[[str], ValueT | None]) -> list[Answer[ValueT]]:
    values: dict[str, ValueT | None] = {}  # a looping model gives the same content thousands of times
    found = []
    for start, end, content in spans:
        if content not in values:
            values[content] = read(content)
        if (value := values[content]) is not None:
            found.append(Answer(start, end, value))
    return found
