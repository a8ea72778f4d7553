"""Tells the boxes that only set off a step's value from those that give the answer."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from decimal import Decimal

from suites.arithmetic.reader.notation import ANSWER_END
from suites.arithmetic.reader.trace import Trace
from suites.grading.answers import Answer, is_announced, lead_in
from suites.grading.numbers import is_rounding, plain

# A variable's chain that runs to the end of the text, with no words in it.
_CHAIN = re.compile(r"(?<!\w)s([0-9]{1,6}+) ?[=~:](?:[-+*/^=~(). 0-9]|,(?=[0-9])|s(?=[0-9]))*+\Z")
_LONGEST_BOX = 200


def step_boxes(text: str, boxes: Sequence[Answer[Decimal]], trace: Trace, last_variable: int) -> set[int]:
    """Where each box starts that holds the value of a step before the last.

    `trace` was read with every box marked as an answer.
    """
    starts = sorted((span[0], variable) for variable, span in trace.spans.items())
    marks = [mark.start() for mark in re.finditer(ANSWER_END, trace.text)]
    found: set[int] = set()
    for place, box in enumerate(boxes):
        before = bisect_right(starts, (marks[place], 0)) if place < len(marks) else 0
        latest = starts[before - 1][1] if before else last_variable
        repeats_latest = latest < last_variable and _is_same(trace.values[latest].value, box.value)
        if not (repeats_latest or _assigned(text, box, last_variable) < last_variable):
            continue
        # A reply that stops here of its own accord offers this value as its result.
        ends_reply = place == len(boxes) - 1 and before == len(starts) and not trace.cut_off
        is_offered = is_announced(text, box) or (ends_reply and len(found) == place)
        # Stored chunked runs have `\fbox` around what was only the answer to a chunk.
        if not is_offered or text.startswith("\\fbox", box.start):
            found.add(box.start)
    return found


def _assigned(text: str, box: Answer[Decimal], otherwise: int) -> int:
    """The variable whose chain ends in the box."""
    statement = lead_in(text, box) + text[box.start : min(box.end, box.start + _LONGEST_BOX)]
    chain = _CHAIN.search(plain(statement).lower())
    return int(chain[1]) if chain else otherwise


def _is_same(written: Decimal, boxed: Decimal) -> bool:
    if written.is_finite() and boxed.is_finite():
        return is_rounding(boxed, written)
    return written.is_nan() and boxed.is_nan()
