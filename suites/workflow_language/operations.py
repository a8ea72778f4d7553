"""The operators and functions of expressions. None converts between types unasked."""

import ast
import decimal
import functools
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from suites.errors import suggest
from suites.workflow_language import dates
from suites.workflow_language.dates import as_date, is_date
from suites.workflow_language.lookups import Lookup
from suites.workflow_language.values import (
    ARITHMETIC,
    MAX_LIST,
    MAX_TEXT,
    Simple,
    Value,
    ValueProblem,
    described,
    rounded,
    settled,
    shown,
)

PLAIN_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)")
_DATE_IN_ANOTHER_FORM = re.compile(r"\d\d?([/.-])\d\d?\1\d{2,4}|\d{4}([/.-])\d\d?\2\d\d?")
_MAX_DECIMALS = 20
_MAX_SUGGESTED_KEYS = 20


def as_number(value: object) -> Decimal:
    if not isinstance(value, Decimal):
        raise ValueProblem(f"a number is needed, not {described(value)}.")
    return value


def as_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueProblem(f"text is needed, not {described(value)}. text(...) turns a number into text.")
    return value


def as_truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueProblem(f"true or false is needed, not {described(value)}. Compare it with something.")
    return value


def as_simple(value: object) -> Simple:
    if not isinstance(value, Simple):
        raise ValueProblem(f"one number, text or truth value is needed, not {described(value)}.")
    return value


def as_list(value: object) -> list[Value]:
    """A mapping gives its keys, and a table from a file its rows."""
    if isinstance(value, Lookup):
        return value.records()
    if not isinstance(value, list | tuple | Mapping):
        raise ValueProblem(f"a list is needed, not {described(value)}.")
    return list(value)


def as_whole(value: object) -> int:
    number = settled(as_number(value))
    if number != number.to_integral_value():
        raise ValueProblem(f"a whole number is needed, not {shown(number)}.")
    return int(number)


def look_up(container: object, key: object) -> Any:
    if isinstance(container, Mapping):
        if (found := _table_key(container, key)) is None:
            wanted = shown(as_simple(key))
            hint = f" {suggest(wanted, container)}" if len(container) <= _MAX_SUGGESTED_KEYS else ""
            raise ValueProblem(f"the table has no entry {wanted!r}.{hint}")
        return container[found]
    if not isinstance(container, str | list | tuple):
        raise ValueProblem(f"nothing can be looked up in {described(container)}.")
    if isinstance(key, slice):
        return container[key]
    if not -len(container) <= (index := as_whole(key)) < len(container):
        raise ValueProblem(f"there is no position {index} among {len(container)}. Positions start at 0.")
    return container[index]


def _table_key(table: Mapping[str, Value], key: object) -> str | None:
    """Keys are kept as they were written, so a number finds the key that spells it."""
    if isinstance(key, Decimal):
        number = settled(key)
        return next(
            (each for each in table if PLAIN_NUMBER.fullmatch(each) and Decimal(each) == number), None
        )
    text = shown(as_simple(key))
    return text if text in table else None


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[object, object], bool]:
    def apply(left: object, right: object) -> bool:
        if type(as_simple(left)) is not type(as_simple(right)):
            raise ValueProblem(f"{described(left)} cannot be compared with {described(right)}.")
        if isinstance(left, Decimal):
            return compare(settled(left), settled(as_number(right)))
        if is_date(left) != is_date(right) and _DATE_IN_ANOTHER_FORM.fullmatch(
            str(right if is_date(left) else left)
        ):
            raise ValueProblem(f"{left} cannot be compared with {right}. Write dates as 2024-03-31.")
        return compare(left, right)

    return apply


_equal = _comparison(operator.eq)


def _contains(member: object, container: object) -> bool:
    if isinstance(container, Mapping):
        return _table_key(container, member) is not None
    if isinstance(container, str):
        return as_text(member) in container
    return any(_equal(member, each) for each in as_list(container))


def _add(left: object, right: object) -> Value:
    if is_date(left) and isinstance(right, Decimal):
        return dates.add_days(as_date(left), as_whole(right))
    if isinstance(left, str):
        return left + as_text(right)
    return ARITHMETIC.add(as_number(left), as_number(right))


def _subtract(left: object, right: object) -> Value:
    if is_date(left) and isinstance(right, Decimal):
        return dates.add_days(as_date(left), -as_whole(right))
    if is_date(left):
        return _days_between(right, left)
    return ARITHMETIC.subtract(as_number(left), as_number(right))


def _days_between(start: object, end: object) -> Decimal:
    return Decimal((as_date(end) - as_date(start)).days)


def _months_between(start: object, end: object) -> Decimal:
    return Decimal(dates.months_between(as_date(start), as_date(end)))


def _divide(left: object, right: object) -> Decimal:
    if not settled(as_number(right)):
        raise ValueProblem("it divides by zero.")
    return ARITHMETIC.divide(as_number(left), as_number(right))


def _floor_divide(left: object, right: object) -> Decimal:
    return rounded(_divide(left, right), 0, decimal.ROUND_FLOOR)


def _remainder(left: object, right: object) -> Decimal:
    whole_part = ARITHMETIC.multiply(_floor_divide(left, right), as_number(right))
    return ARITHMETIC.subtract(as_number(left), whole_part)


def _rounding(mode: str) -> Callable[..., Decimal]:
    def apply(number: object, decimals: object = Decimal(0)) -> Decimal:
        if abs(as_whole(decimals)) > _MAX_DECIMALS:
            raise ValueProblem(f"a number can be rounded to at most {_MAX_DECIMALS} places.")
        return rounded(as_number(number), as_whole(decimals), mode)

    return apply


def _alike(values: object) -> list[Any]:
    """Values that can be put in order."""
    listed = as_list(values)
    for value in listed:
        _equal(listed[0], value)
    return listed


def _extreme(choose: Callable[[list[Any]], Value]) -> Callable[..., Value]:
    def apply(first: object, *others: object) -> Value:
        if not (values := _alike([first, *others] if others else first)):
            raise ValueProblem("an empty list has no smallest or largest value.")
        return choose(values)

    return apply


def _range(first: object, stop: object = None) -> list[Decimal]:
    start, end = (0, as_whole(first)) if stop is None else (as_whole(first), as_whole(stop))
    if end - start > MAX_LIST:
        raise ValueProblem(f"a list may hold {MAX_LIST:,} values, not {end - start:,}.")
    return [Decimal(number) for number in range(start, end)]


def _number(text: object) -> Decimal:
    if not re.fullmatch(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?", as_text(text)):
        raise ValueProblem(f"{described(text)} is not a number.")
    return Decimal(as_text(text))


def _replace(text: object, old: object, new: object) -> str:
    growth = as_text(text).count(as_text(old)) * (len(as_text(new)) - len(as_text(old)))
    if len(as_text(text)) + growth > MAX_TEXT:
        raise ValueProblem(f"text may be {MAX_TEXT:,} characters long.")
    return as_text(text).replace(as_text(old), as_text(new))


def _split(text: object, separator: object = " ") -> list[str]:
    return as_text(text).split(as_text(separator)) if as_text(separator) else list(as_text(text))


OPERATORS: dict[type, Callable[..., Value]] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: lambda left, right: ARITHMETIC.multiply(as_number(left), as_number(right)),
    ast.Div: _divide,
    ast.FloorDiv: _floor_divide,
    ast.Mod: _remainder,
    ast.Pow: lambda left, right: ARITHMETIC.power(as_number(left), settled(as_number(right))),
    ast.USub: lambda value: ARITHMETIC.minus(as_number(value)),
    ast.UAdd: as_number,
    ast.Not: lambda value: not as_truth(value),
    ast.Eq: _equal,
    ast.NotEq: _comparison(operator.ne),
    ast.Lt: _comparison(operator.lt),
    ast.LtE: _comparison(operator.le),
    ast.Gt: _comparison(operator.gt),
    ast.GtE: _comparison(operator.ge),
    ast.In: _contains,
    ast.NotIn: lambda member, container: not _contains(member, container),
}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "round": _rounding(decimal.ROUND_HALF_UP),
    "round_even": _rounding(decimal.ROUND_HALF_EVEN),
    "floor": _rounding(decimal.ROUND_FLOOR),
    "ceil": _rounding(decimal.ROUND_CEILING),
    "abs": lambda number: as_number(number).copy_abs(),
    "min": _extreme(min),
    "max": _extreme(max),
    "sum": lambda values: functools.reduce(ARITHMETIC.add, map(as_number, as_list(values)), Decimal(0)),
    "len": lambda values: Decimal(len(values if isinstance(values, str) else as_list(values))),
    "any": lambda values: any(map(as_truth, as_list(values))),
    "all": lambda values: all(map(as_truth, as_list(values))),
    "sorted": lambda values: sorted(_alike(values)),
    "range": _range,
    "text": lambda value: shown(as_simple(value)),
    "number": _number,
    "upper": lambda text: as_text(text).upper(),
    "lower": lambda text: as_text(text).lower(),
    "trim": lambda text: as_text(text).strip(),
    "replace": _replace,
    "split": _split,
    "join": lambda values, separator: as_text(separator).join(map(as_text, as_list(values))),
    "starts_with": lambda text, start: as_text(text).startswith(as_text(start)),
    "ends_with": lambda text, end: as_text(text).endswith(as_text(end)),
    "date": lambda year, month, day: dates.made(as_whole(year), as_whole(month), as_whole(day)),
    "year": lambda date: Decimal(as_date(date).year),
    "month": lambda date: Decimal(as_date(date).month),
    "day": lambda date: Decimal(as_date(date).day),
    "weekday": lambda date: Decimal(as_date(date).isoweekday()),
    "add_days": lambda date, days: dates.add_days(as_date(date), as_whole(days)),
    "add_months": lambda date, months: dates.add_months(as_date(date), as_whole(months)),
    "add_years": lambda date, years: dates.add_months(as_date(date), 12 * as_whole(years)),
    "days_between": _days_between,
    "months_between": _months_between,
    "years_between": lambda start, end: ARITHMETIC.add(_months_between(start, end) // 12, 0),
}
