"""Reads the states out of a reply, in time linear in its length, without running any of it."""

import json
import re
from typing import Any, get_args, get_origin

from suites.grading.answers import answer_tags, without_reasoning
from suites.grading.numbers import read_number
from suites.grading.objects import is_envelope, is_one_of_several, key_before, object_in
from suites.grading.qualifiers import is_or

# Every scalar is read as text, so that 0011 keeps its zeros and a number of any length is safe.
Given = str | list[Any] | dict[str, Any]

_OBJECT_START = re.compile(r"""\{\s*+["'“‘]?(?:intermediate|final)["'”’]?\s*+:""")
# A string's closing quote is optional, so that one left open is not scanned again from each later quote.
_TOKEN = re.compile(
    r"""
      "(?P<double>(?:[^"\\]|\\.)*+)"?
    | '(?P<single>(?:[^'\\]|\\.)*+)'?
    | [“‘](?P<curly>[^”’]*+)[”’]?
    | (?P<bare>[\w+-][\w.+-]*+)
    | (?://|\#)[^\n]*+
    | ,(?=\s*+(?:(?://|\#)[^\n]*+\s*+)?[\]}])
    | (?P<mark>[][{}()])
    """,
    re.VERBOSE | re.DOTALL,
)
_MARKS = {"(": "[", ")": "]"}
_MAX_DEPTH = 8
_MAX_DIGITS = 1_000


def read_states(response: str, needs_final: bool = True) -> list[Given]:
    """The intermediate states, and then the final one. An unreadable reply has none."""
    answer = read_object(response, needs_final) or {}
    return [*answer.get("intermediate", []), *([answer["final"]] if "final" in answer else [])]


def read_object(response: str, needs_final: bool) -> dict[str, Any] | None:
    """The last readable answer outside any reasoning."""
    visible = without_reasoning(response)
    tags = answer_tags(visible)
    if len(tags) > 1 and tags[-2].value != tags[-1].value and is_or(visible, tags[-2].end, tags[-1].start):
        return None
    for tag in reversed(tags):
        start = tag.value.find("{")
        text = tag.value if start >= 0 else f"{{{tag.value}}}"
        if answer := _object(text, max(start, 0), needs_final):
            return answer
    # Models often give the object in a code fence instead of the tags.
    for start in reversed([match.start() for match in _OBJECT_START.finditer(visible)]):
        if is_envelope(key_before(visible, start) or ""):
            return _object(visible, start, needs_final)
    return None


def read_integer(given: Given) -> int | None:
    number = read_number(given) if isinstance(given, str) and len(given) < _MAX_DIGITS else None
    if number is None or number.adjusted() >= _MAX_DIGITS or number != number.to_integral_value():
        return None
    return int(number)


def as_state(given: Given, kind: Any) -> Any:
    """The given value as a task's `state_type`, or None where it does not have that shape."""
    if kind is int:
        return read_integer(given)
    if kind is str:
        return given if isinstance(given, str) else None
    if not isinstance(given, list):
        return None
    kinds = get_args(kind) * (len(given) if get_origin(kind) is list else 1)
    elements = list(map(as_state, given, kinds))
    return elements if len(given) == len(kinds) and None not in elements else None


def _object(text: str, start: int, needs_final: bool) -> dict[str, Any] | None:
    strict, length = _as_json(text[start:])
    answer = object_in(strict, strict=False)
    if answer is None or is_one_of_several(text, start, start + length):
        return None
    has_states = "final" in answer or (not needs_final and "intermediate" in answer)
    return answer if has_states and isinstance(answer.get("intermediate", []), list) else None


def _as_json(text: str) -> tuple[str, int]:
    """The object that the text starts with, as strict JSON, and its length in the text.

    It mends single quotes, bare words, comments and trailing commas, and changes no value.
    """
    pieces = []
    depth = end = 0
    for token in _TOKEN.finditer(text):
        pieces.append(text[end : token.start()])
        end = token.end()
        if mark := token["mark"]:
            pieces.append(_MARKS.get(mark, mark))
            depth += 1 if mark in "[{(" else -1
            if not 0 < depth <= _MAX_DEPTH:
                break
        elif token["double"] is not None:
            pieces.append(token[0])
        elif token.lastgroup:
            pieces.append(json.dumps(token[token.lastgroup].replace("\\'", "'")))
    return "".join(pieces), end
