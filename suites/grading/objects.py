"""Finds the JSON objects in a text, in time linear in its length. Broken JSON is never mended by guessing."""

import json
import re
from collections.abc import Iterator
from typing import Any

from suites.grading.names import plain_key
from suites.grading.qualifiers import is_or

_START = re.compile(r'\{\s*+"')
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
_FIRST_WINDOW = 512
_LONGEST_TOKEN = 12
_REACH = 80
_KEY_BEFORE = re.compile(r"""["'“‘]([^"'“”‘’\n]{1,60})["'”’]\s*+:\s*+\[?\s*+\Z""")
_MORE_JSON = re.compile(r"""\s*+(?:[}\]]|,\s*+(?:["'{]|\w++\s*+:))""")
_NEXT_ELEMENT = re.compile(r"\s*+,\s*+\{")
# Keys that only say "this is my reply". Under any other, a value is about something else.
_ENVELOPE = re.compile(
    r"(?:final|answers?|results?|outputs?|response|reply|data|values|summary|solution|json"
    r"|steps?|trace|working|calculations?|computed|passes|iterations|items|rows)*+"
)


def objects(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Each outermost object that is valid JSON, after its start and end. Numbers are left as text."""
    position, after_broken = 0, False
    while opening := _START.search(text, position):
        start = opening.start()
        if after_broken and key_before(text, start):
            position = start + 1
            continue
        content, position = _decoded(text, start)
        if content is None:
            # A string that was left open ends at the first quote of the next object.
            position, after_broken = max(start + 1, text.rfind("{", start, position)), True
        elif not (after_broken and _MORE_JSON.match(text, position)):
            yield start, position, content


def object_in(text: str, **options: Any) -> dict[str, Any] | None:
    """The object that the whole text is, if it is one. `options` are those of `json.loads`."""
    try:
        content = json.loads(text, **options)
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None


def _decoded(text: str, start: int) -> tuple[dict[str, Any] | None, int]:
    """The object at `start` and its end, or None and where it breaks.

    An error costs time in proportion to the text that the decoder was given, so it is given a window.
    """
    size = _FIRST_WINDOW
    while True:
        try:
            content, end = _DECODER.raw_decode(text[start : start + size])
        except json.JSONDecodeError as error:
            ran_out = error.pos > size - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
            if not ran_out or start + size >= len(text):
                return None, start + error.pos
            size *= 4
        except RecursionError:
            return None, start + size // 4
        else:
            return content, start + end


def key_before(text: str, start: int) -> str | None:
    """The key whose value the object at `start` is, if there is one."""
    key = _KEY_BEFORE.search(text, max(start - _REACH, 0), start)
    return key[1] if key else None


def is_envelope(key: str) -> bool:
    """Whether what stands under the key is still the reply, as under `result` and not `rejected_option`."""
    return bool(_ENVELOPE.fullmatch(plain_key(key)))


def is_one_of_several(text: str, start: int, end: int) -> bool:
    """Whether the object stands beside another in a list, or with "or" between them."""
    before, after = text.rfind("}", max(start - _REACH, 0), start), text.find("{", end, end + _REACH)
    return bool(
        (before >= 0 and (_NEXT_ELEMENT.match(text, before + 1) or is_or(text, before + 1, start)))
        or (after >= 0 and (_NEXT_ELEMENT.match(text, end) or is_or(text, end, after)))
    )
