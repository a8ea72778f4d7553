"""Measures how much of a reply is more than its steps and its answer need."""

import re
from collections import Counter
from collections.abc import Sequence

from suites.base import Generation, StepView
from suites.grading.answers import ANSWER_TAG, visible_span, whole_text

# All in characters.
_OPENING_WORDS = 300
_CLOSING_WORDS = 80
_LABEL_OF_A_STEP = 60
_VALUES_IN_A_STEP = 5  # its own, and the operands that its working quotes
_SHORTEST_REPEAT = 12  # below this, a line without `=` may be a bracket or one element of a list
_ROOM_FOR_REASONING = 4  # times that for the reply

_WORD = re.compile(r"[^\W_]+")
_DIGIT = re.compile(r"\d")


def room(views: Sequence[StepView]) -> int:
    """The length of a full trace that quotes each instruction and shows its working."""
    values = sum(max(len(view.expected), min(len(view.given or ""), 30)) for view in views)
    return _room_for_words(views) + _LABEL_OF_A_STEP * len(views) + _VALUES_IN_A_STEP * values


def padding(generation: Generation, views: Sequence[StepView]) -> int:
    """How many characters are too many, by the strictest of several measures. It is 0 for a clean reply."""
    start, end = visible_span(generation.response)
    reply = generation.response[start:end]
    reasoning = "\n".join(
        (generation.reasoning or "", generation.response[:start], generation.response[end:])
    )
    values = {word for view in views for word in _WORD.findall((view.given or "").casefold())}
    return max(
        len(reply) - room(views),
        len(whole_text(generation)) - len(reply) - _ROOM_FOR_REASONING * room(views),
        _idle(reply, values) - _room_for_words(views),
        _idle(reasoning, values) - _ROOM_FOR_REASONING * _room_for_words(views),
        _after_answer(reply) - _CLOSING_WORDS,
        _repeated(reply, views),
        0,
    )


def _room_for_words(views: Sequence[StepView]) -> int:
    return _OPENING_WORDS + sum(len(view.instruction) for view in views)


def _idle(text: str, values: set[str]) -> int:
    """The length of the lines that have words, but no number and no step's value."""
    lines = (line for line in text.casefold().split("\n") if not _DIGIT.search(line))
    return sum(len(line) for line in lines if (words := _WORD.findall(line)) and values.isdisjoint(words))


def _after_answer(reply: str) -> int:
    """The length of what follows the last answer tag or, in a reply without one, the last box or object."""
    end = max((tag.end() for tag in ANSWER_TAG.finditer(reply) if tag[1]), default=reply.rfind("}") + 1)
    return len(reply) - end if end else 0


def _repeated(reply: str, views: Sequence[StepView]) -> int:
    """The length of the lines that come again, beyond one for each step that repeats an earlier value."""
    lines = Counter(line.strip() for line in reply.split("\n") if _DIGIT.search(line))
    repeats = [
        len(line)
        for line, count in lines.items()
        if "=" in line or len(line) >= _SHORTEST_REPEAT
        for _ in range(count - 1)
    ]
    return sum(repeats[len(views) - len({view.given for view in views}) :])
