"""Finds where a model's own text gives a step's value, by asking the suite's reader about parts of it."""

import re
from bisect import bisect_left
from typing import Any, NamedTuple

from suites.base import Generation, Item, StepView, Suite
from suites.grading.answers import whole_text
from suites.strategies.call_by_call import CallByCall

_MOST_TOKENS = 200


class Place(NamedTuple):
    """Offsets in `whole_text`. The passage holds the value, and is usually one line."""

    start: int
    value_start: int
    value_end: int
    end: int


def locate(suite: Suite[Any], item: Item, generation: Generation, index: int) -> Place | None:
    """Where the text first gives the value that `explain` shows at that index, if it gives one."""
    if isinstance(suite, CallByCall):
        return None  # its steps are not in the text
    text, views = whole_text(generation), suite.explain(item, generation)
    if index >= len(views) or (given := views[index].given) is None:
        return None

    def views_up_to(end: int) -> list[StepView]:
        return suite.explain(item, Generation(text[:end], notes=generation.notes))

    def has_value(end: int) -> bool:
        return any(view.given == given for view in views_up_to(end)[index : index + 1])

    ends = [match.end() for match in re.finditer(r"[^\n]\n|\Z", text)]
    if (line := bisect_left(ends, True, key=has_value)) == len(ends):
        return None
    start, end = ends[line - 1] if line else 0, ends[line]
    before = views_up_to(start)
    # Steps that only became readable with this line stand in one block with it, such as a JSON object.
    together = [
        view.given
        for place, view in enumerate(views[:index])
        if view.given is not None and (place >= len(before) or before[place].given is None)
    ]
    found = list(_pattern(given).finditer(text, start, end))
    if found and not together:
        return Place(start, *found[-1].span(), end)
    at = max(text.rfind("<answer>", 0, end), 0)
    for value in (*together, given):
        if not (match := _pattern(value).search(text, at, end)):
            return Place(start, start, start, end)
        at = match.end()
    return Place(match.start(), *match.span(), match.end()) if match else None


def _pattern(value: str) -> re.Pattern[str]:
    """The value with any quotes and spacing between its parts, and not as part of a longer one."""
    parts = re.findall(r"-?\w+(?:\.\w+)*", value)[:_MOST_TOKENS] or [value]
    return re.compile(r"(?<![\w.])" + r"\W{1,8}?".join(map(re.escape, parts)) + r"(?!\w|\.\d)")
