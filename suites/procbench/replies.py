"""Reads the states out of a reply, in time linear in its length, without running any of it."""

import json
import re
from typing import Any, get_args, get_origin

from suites.grading.answers import answer_tags, without_reasoning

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
_INTEGER = re.compile(r"\+?(-?[0-9]++|-?[0-9]{1,3}+(?:,[0-9]{3})++)(?:\.0*+)?")
_MAX_DIGITS = 1_000


def read_states(response: str) -> list[Given] | None:
    """The intermediate states, and then the final one."""
    answer = read_object(response, needs_final=True)
    return [*answer.get("intermediate", []), answer["final"]] if answer else None


def read_object(response: str, needs_final: bool) -> dict[str, Any] | None:
    """The last readable answer outside any reasoning."""
    visible = without_reasoning(response)
    for tag in reversed(answer_tags(visible)):
        start = tag.value.find("{")
        if answer := _object(tag.value[start:] if start >= 0 else f"{{{tag.value}}}", needs_final):
            return answer
    # Models often give the object in a code fence instead of the tags.
    starts = [match.start() for match in _OBJECT_START.finditer(visible)]
    return _object(visible[starts[-1] :], needs_final) if starts else None


def read_integer(given: Given) -> int | None:
    number = _INTEGER.fullmatch(given.strip()) if isinstance(given, str) else None
    return int(number[1].replace(",", "")) if number and len(given) < _MAX_DIGITS else None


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


def _object(text: str, needs_final: bool) -> dict[str, Any] | None:
    try:
        answer: dict[str, Any] = json.loads(_as_json(text), strict=False)
    except ValueError:
        return None
    has_states = "final" in answer or (not needs_final and "intermediate" in answer)
    return answer if has_states and isinstance(answer.get("intermediate", []), list) else None


def _as_json(text: str) -> str:
    """The object that the text starts with, less single quotes, bare words, comments and trailing commas."""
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
    return "".join(pieces)
