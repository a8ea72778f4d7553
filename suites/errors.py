"""The error for any input that a user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches

from suites.printing import printable_lines

_MOST_LISTED = 8


class InputError(ValueError):
    """Bad input. The message names the cause and the fix in a line or two, and is shown with no traceback."""

    def __str__(self) -> str:
        return printable_lines(super().__str__())


def suggest(name: object, valid: Iterable[object]) -> str:
    """A sentence that offers the nearest valid name, or the first few where none is near."""
    names = [str(each) for each in valid]
    if nearest := get_close_matches(str(name), names, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {short_list(names)}."


def short_list(names: Iterable[object]) -> str:
    every = [str(each) for each in names]
    more = len(every) - _MOST_LISTED
    return ", ".join(every) if more <= 2 else f"{', '.join(every[:_MOST_LISTED])} and {more:,} more"
