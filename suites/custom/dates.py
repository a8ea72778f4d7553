"""Dates. In a workflow, a date is text of the form 2024-03-31, so it sorts and compares as a date should."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, timedelta

from suites.custom.values import ValueProblem, described

DAY_FIRST, MONTH_FIRST = "day_first", "month_first"
ORDERS = (DAY_FIRST, MONTH_FIRST)

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MAX_CHARACTERS = 60
_TIME = re.compile(r"(?:T|,? +(?:at )?)\d{1,2}:\d\d.*")
_WORDS_TO_DROP = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|\bof\b", re.I)
_CLEAR = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_BY_ORDER = {DAY_FIRST: "%d %m ", MONTH_FIRST: "%m %d "}


def is_date(value: object) -> bool:
    return isinstance(value, str) and bool(_ISO.fullmatch(value))


def readings(text: str, short_years: bool = False) -> dict[str, str]:
    """The date that the text states under each order of day and month that makes it one."""
    if len(text) > _MAX_CHARACTERS:
        return {}
    bare = _WORDS_TO_DROP.sub("", _TIME.sub("", text.strip()))
    bare = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", bare)
    words = " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?i)\bsept\b", "Sep", bare)))
    if clear := _parsed(words, *_CLEAR):
        return dict.fromkeys(ORDERS, clear)
    years = ("%Y", "%y") if short_years else ("%Y",)
    found = {order: _parsed(words, *(start + year for year in years)) for order, start in _BY_ORDER.items()}
    return {order: value for order, value in found.items() if value}


def read_date(text: str, order: str | None = None) -> str:
    """Where day and month could be either way round, or the year has two digits, it needs the `order`."""
    found = readings(text, short_years=order is not None)
    if order in found:
        return found[order]
    if order is None and len(set(found.values())) == 1:
        return next(iter(found.values()))
    if order and found:
        raise ValueProblem(f"{text!r}, which is not a date in the order {order}.")
    if found or readings(text, short_years=True):
        raise ValueProblem(
            f"{text!r}, which can be read in more than one way. Write dates as 2024-03-31, or give the input "
            f"`order: {DAY_FIRST}` or `order: {MONTH_FIRST}`."
        )
    serial = " In a spreadsheet, format the column as dates." if re.fullmatch(r"\d{5}", text) else ""
    raise ValueProblem(f"{text[:40]!r}, which is not a date such as 2024-03-31.{serial}")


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
