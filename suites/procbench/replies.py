"""Reads the states out of a reply, in time linear in its length, without running any of it."""

import json
import re
from typing import Any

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


def read_states(response: str) -> list[Given] | None:
    """The intermediate states and the final one, from the last readable answer outside any reasoning."""
    visible = without_reasoning(response)
    for tag in reversed(answer_tags(visible)):
        start = tag.value.find("{")
        if states := _states(tag.value[start:] if start >= 0 else f"{{{tag.value}}}"):
            return states
    # Models often give the object in a code fence instead of the tags.
    starts = [match.start() for match in _OBJECT_START.finditer(visible)]
    return _states(visible[starts[-1] :]) if starts else None


def _states(text: str) -> list[Given] | None:
    try:
        answer = json.loads(_as_json(text), strict=False)
    except ValueError:
        return None
    intermediate = answer.get("intermediate", [])
    if "final" not in answer or not isinstance(intermediate, list):
        return None
    return [*intermediate, answer["final"]]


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
