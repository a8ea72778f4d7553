"""Dates. In a workflow, a date is text of the form 2024-03-31, so it sorts and compares as a date should."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

from suites.workflow_language.values import ValueProblem, described

DAY_FIRST, MONTH_FIRST = "day_first", "month_first"
ORDERS = (DAY_FIRST, MONTH_FIRST)

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAX_CHARACTERS = 60
_TIME = re.compile(r"(?:T|,? +(?:at )?)\d{1,2}:\d\d.*")
_WORDS_TO_DROP = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b", re.I)
_CLEAR = ("%Y %m %d", "%Y %b %d", "%Y %B %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_BY_ORDER = {DAY_FIRST: "%d %m %Y", MONTH_FIRST: "%m %d %Y"}
_SHORT_YEAR = re.compile(r"(?:\d\d?|\D+) (?:\d\d?|\D+) \d\d")
_CENTURIES = ("19", "20")


def is_date(value: object) -> bool:
    return isinstance(value, str) and bool(_ISO.fullmatch(value))


def readings(text: str, century: str) -> dict[str, str]:
    """The date that the text states under each order of day and month that makes it one.

    A year of two digits is taken to lie in that `century`.
    """
    if len(text) > _MAX_CHARACTERS:
        return {}
    bare = _WORDS_TO_DROP.sub("", _TIME.sub("", text.strip()))
    bare = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", bare)
    words = " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?i)\bsept\b", "Sep", bare)))
    if _SHORT_YEAR.fullmatch(words):
        words = f"{words[:-2]}{century}{words[-2:]}"
    if clear := _parsed(words, *_CLEAR):
        return dict.fromkeys(ORDERS, clear)
    return {order: value for order, layout in _BY_ORDER.items() if (value := _parsed(words, layout))}


@lru_cache(maxsize=2**14)
def orders(text: str) -> frozenset[str]:
    """The orders of day and month that a date with its year in full allows."""
    return frozenset(readings(text, _CENTURIES[-1])) if re.search(r"\d{4}", text) else frozenset()


def read_date(text: str, order: str | None, years: range) -> str:
    """Reads a date. Day and month may need the `order`, and a year of two digits the possible `years`."""
    centuries = _CENTURIES[:1] if is_date(text) else _CENTURIES
    by_century = [readings(text, century) for century in centuries]
    if not any(by_century):
        serial = " In a spreadsheet, format the column as dates." if re.fullmatch(r"\d{5}", text) else ""
        raise ValueProblem(f"{text[:40]!r}, which is not a date such as 2024-03-31.{serial}")
    found = {date for each in by_century for way, date in each.items() if order in (way, None)}
    if not found:
        raise ValueProblem(f"{text!r}, which is not a date in the order {order}.")
    # In 25/03/15, even the year could be at either end.
    all_short = not re.search(r"\d{4}|[^\W\d]{3}", text)
    if order is None and (all_short or len({date[5:] for date in found}) > 1):
        raise ValueProblem(
            f"{text!r}, which can be read in more than one way. Write dates as 2024-03-31, or give the input "
            f"`order: {DAY_FIRST}` or `order: {MONTH_FIRST}`."
        )
    possible = sorted(date for date in found if int(date[:4]) in years) or [max(found)]
    if len(possible) > 1:
        raise ValueProblem(
            f"{text!r}, which may be in {possible[0][:4]} or {possible[1][:4]}. Write the year in full, or "
            "give the input a `min` or `max` that leaves one, such as `min: 2000-01-01`."
        )
    return possible[0]


def as_date(value: object) -> date:
    if is_date(value):
        with suppress(ValueError):
            return date.fromisoformat(str(value))
    raise ValueProblem(f"a date such as '2024-03-31' is needed, not {described(value)}.")


def made(year: int, month: int, day: int) -> str:
    try:
        return date(year, month, day).isoformat()
    except (ValueError, OverflowError) as error:
        raise ValueProblem(f"there is no day {day} of month {month} in the year {year}.") from error


def add_days(start: date, days: int) -> str:
    try:
        return (start + timedelta(days)).isoformat()
    except OverflowError as error:
        raise ValueProblem("the date is outside the years 1 to 9999.") from error


def add_months(start: date, months: int) -> str:
    """A day that the month lacks becomes its last, so a month after 31 January is the end of February."""
    year, month = divmod(start.year * 12 + start.month - 1 + months, 12)
    if not date.min.year <= year <= date.max.year:
        raise ValueProblem("the date is outside the years 1 to 9999.")
    return made(year, month + 1, min(start.day, calendar.monthrange(year, month + 1)[1]))


def months_between(start: date, end: date) -> int:
    """Whole months, as `add_months` counts them. It is negative where `end` comes first."""
    if end < start:
        return -months_between(end, start)
    months = (end.year - start.year) * 12 + end.month - start.month
    return months - (add_months(start, months) > end.isoformat())


def _parsed(words: str, *layouts: str) -> str | None:
    for layout in layouts:
        with suppress(ValueError):
            return datetime.strptime(words, layout).date().isoformat()
    return None
