"""Finds a generation's reasoning and its answers, in time linear in the text."""

import re
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from suites.base import Generation
from suites.grading.numbers import is_rounding
from suites.grading.qualifiers import is_or, offers_alternatives

ValueT = TypeVar("ValueT")

# The marks that model families put around their reasoning. Each pattern has one first character, since that
# is searched for many times faster than a choice of several.
_OPENINGS = (
    re.compile(
        r"<(?:(?:think|seed:think|mm:think|\|begin_of_thought\||\|START_THINKING\|)>"
        r"|\|channel\|>analysis|\|channel>thought)"
    ),
    re.compile(r"\[THINK\]"),
    re.compile("◁think▷"),
)
_CLOSINGS = (
    re.compile(
        r"<(?:/think|/seed:think|/mm:think|\|end_of_thought\||\|END_THINKING\||channel\|"
        r"|\|channel\|>final(?: ?<\|constrain\|>\w{1,20})?<\|message\|)>"
    ),
    re.compile(r"\[/THINK\]"),
    re.compile("◁/think▷"),
)
# Marks that ordinary text may hold too, so they count only where they open the reply. Each has its closing.
_LEADING = (
    *((re.compile(rf"\s*<{tag}>"), f"</{tag}>") for tag in ("thinking", "thought", "reasoning")),
    (re.compile(r"analysis(?=[^\s:.,])"), "assistantfinal"),  # gpt-oss, without its special tokens
    (re.compile(r"Here is my thought process:"), "Here is my response:"),  # Granite
)
ANSWER_TAG = re.compile(r"<(\\?/)?answer ?>", re.IGNORECASE)
BOX = re.compile(r"\\(?:boxed|fbox|framebox) ?\{")
_BOX_OR_BRACE = re.compile(rf"{BOX.pattern}|\{{|\}}")
_ANNOUNCING = re.compile(r"\b(?:answer|final(?:ly)? (?:result|value|output)|returns?)\b", re.IGNORECASE)
_LONGEST_LEAD_IN = 200


class Answer(NamedTuple, Generic[ValueT]):
    """`start` and `end` take in the tags, or the box, around the value."""

    start: int
    end: int
    value: ValueT


def whole_text(generation: Generation) -> str:
    """The response, after the reasoning and a newline where a server returned that apart."""
    return "\n".join(filter(None, (generation.reasoning, generation.response)))


def without_reasoning(response: str) -> str:
    """What a caller would receive: the text after the last closing mark, and before any unclosed opening."""
    start, end = visible_span(response)
    return response[start:end]


def visible_span(response: str) -> tuple[int, int]:
    """Where `without_reasoning` starts and ends."""
    closings = (closing.finditer(response, _first_chance(closing, response)) for closing in _CLOSINGS)
    start = max((mark.end() for marks in closings for mark in marks), default=0)
    for opening, closing in _LEADING:
        if not start and opening.match(response):
            start = len(response) - len(response.rpartition(closing)[2] if closing in response else "")
    unclosed = (opening.search(response, _first_chance(opening, response, start)) for opening in _OPENINGS)
    return start, min((mark.start() for mark in unclosed if mark), default=len(response))


def _first_chance(mark: re.Pattern[str], text: str, start: int = 0) -> int:
    """Where the mark's first character first stands. `find` gets there far sooner than the pattern."""
    at = text.find(mark.pattern.lstrip("\\")[0], start)
    return len(text) if at < 0 else at


def reasoning_mark(response: str) -> str | None:
    """The first mark of reasoning in the text, such as `<think>`, or None if it has no reasoning inline."""
    marks = [pattern.search(response) for pattern in (*_OPENINGS, *_CLOSINGS)]
    marks += [opening.match(response) for opening, _ in _LEADING]
    first = min(filter(None, marks), key=lambda mark: mark.start(), default=None)
    return first[0].strip() if first else None


def starts_inside_reasoning(response: str) -> bool:
    """Whether the text closes reasoning that it never opened, as when the chat template wrote `<think>`."""
    first = reasoning_mark(response) or ""
    return any(closing.fullmatch(first) for closing in _CLOSINGS)


def answer_tags(text: str) -> list[Answer[str]]:
    """Each tag, in any letter case, from the last `<answer>` before its `</answer>`. Unclosed, it is none."""
    found = []
    opening = None
    for tag in ANSWER_TAG.finditer(text, _first_chance(ANSWER_TAG, text)):
        if not tag[1]:
            opening = tag
        elif opening:
            found.append(Answer(opening.start(), tag.end(), text[opening.end() : tag.start()]))
            opening = None
    return found


def boxes(text: str) -> list[Answer[str]]:
    r"""Each closed `\boxed{}` or `\fbox{}`; of nested ones, the innermost."""
    first = BOX.search(text) if "\\" in text else None
    if first is None:
        return []
    found = []
    opening = None
    depth = 0
    for mark in _BOX_OR_BRACE.finditer(text, first.start()):
        if len(mark[0]) > 1:
            opening, depth = mark, 1
        elif opening:
            depth += 1 if mark[0] == "{" else -1
            if not depth:
                found.append(Answer(opening.start(), mark.end(), text[opening.end() : mark.start()]))
                opening = None
    return found


def find_answers(text: str, read: Callable[[str], ValueT | None]) -> list[Answer[ValueT]]:
    """The tags whose content `read` accepts or, where there is none, the boxes whose content it accepts.

    A box does not stand in for a tag that hedges, and two answers with "or" between them are none.
    """
    tags = answer_tags(text)
    found = _accepted(tags, read)
    if not found and not (tags and offers_alternatives(tags[-1].value)):
        found = _accepted(boxes(text), read)
        # Beside `\boxed`, another frame is mere emphasis. In stored chunked runs, it marks a chunk's result.
        found = [each for each in found if text.startswith("\\boxed", each.start)] or found
    if len(found) < 2:
        return found
    hedged = {
        each.start
        for one, other in pairwise(found)
        if one.value != other.value and is_or(text, one.end, other.start) and not _restates(one, other)
        for each in (one, other)
    }
    return [each for each in found if each.start not in hedged] if hedged else found


def _restates(one: Answer[ValueT], other: Answer[ValueT]) -> bool:
    """As in `1/3 or 0.3333`."""
    first, second = one.value, other.value
    if not (isinstance(first, Decimal) and isinstance(second, Decimal)):
        return False
    are_finite = first.is_finite() and second.is_finite()
    return are_finite and (is_rounding(first, second) or is_rounding(second, first))


def are_boxes(text: str, answers: Sequence[Answer[ValueT]]) -> bool:
    return bool(answers) and text[answers[0].start] == "\\"


def lead_in(text: str, box: Answer[ValueT]) -> str:
    """The line that ends in the box or, where the box stands alone, the last line before it with words."""
    lines = text[max(box.start - _LONGEST_LEAD_IN, 0) : box.start].split("\n")
    return next((line for line in reversed(lines) if any(map(str.isalnum, line))), "")


def is_announced(text: str, box: Answer[ValueT]) -> bool:
    """Whether words such as "the answer is" lead to the box, which is then no mere step's value."""
    return bool(_ANNOUNCING.search(lead_in(text, box).rpartition(". ")[2]))


def _accepted(spans: Iterable[Answer[str]], read: Callable[[str], ValueT | None]) -> list[Answer[ValueT]]:
    values: dict[str, ValueT | None] = {}  # a looping model gives the same content thousands of times
    found = []
    for start, end, content in spans:
        if content not in values:
            values[content] = read(content)
        if (value := values[content]) is not None:
            found.append(Answer(start, end, value))
    return found
