"""Checks the sums that a reply writes out. They are parsed here, and never run as code."""

import re
from collections.abc import Iterator
from decimal import Decimal

from suites.grading.numbers import (
    NUMBER,
    OPERATOR_WORDS,
    decimal_context,
    last_unit,
    plain,
    plain_value,
    to_decimal,
)
from suites.grading.qualifiers import without_units
from suites.grading.tables import rows

_CONTEXT = decimal_context(60)
_OPERATIONS = {"+": _CONTEXT.add, "-": _CONTEXT.subtract, "*": _CONTEXT.multiply, "/": _CONTEXT.divide}
_IN_WORDS = re.compile(rf"(?<=[0-9)] )(?:{'|'.join(OPERATOR_WORDS)})(?= [-(0-9])")
_CONTINUED = re.compile(r"\n[ &]*+(?=[=~])")
_CLAUSE_END = re.compile(r"[:;|\"<]|(?<!-)(?<!=)>|[,.](?=[ <]|$)| \((?=[a-z]{2})")
_JOINT = re.compile(r"(→|[-=]>|[=~]| (?:is|equals|gives|makes) )")
_LEAD_IN = re.compile(r"^(?:[-*•] |(?:so|then|thus|and|now|since|because|which|that) )++")
_TOKEN = re.compile(rf" *+(?:({NUMBER})|([-+*/()]))")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{4}")
_ROUNDED_OPERAND = re.compile(r"\.[0-9]{3}|[0-9]e|\^")
_ROUGH = Decimal("1e-3")
_FLOAT_NOISE = Decimal("1e-12")
_LONGEST_SUM = 300


def false_results(text: str) -> list[Decimal]:
    """Each number that is given as the result of a sum that does not come to it, as 5 in `1 + 1 = 5`."""
    text = _IN_WORDS.sub(lambda word: OPERATOR_WORDS[word[0]], _CONTINUED.sub(" ", plain(text).lower()))
    lines = text.split("\n")
    found = [result for line in lines for clause in _CLAUSE_END.split(line) for result in _in_chain(clause)]
    for row in filter(None, rows(lines)):
        place = row.result_place(plain_value)
        if place and (result := plain_value(row.cells[place])) is not None:
            working = row.cells[place - 1]
            if plain_value(working) is None and _is_false(working, result):
                found.append(result)
    return found


def _in_chain(clause: str) -> Iterator[Decimal]:
    parts = _JOINT.split(clause)
    links = [_LEAD_IN.sub("", each.strip()) for each in parts[:1]] + [each.strip() for each in parts[2::2]]
    if len(links) < 2 or (result := plain_value(without_units(links[-1]))) is None:
        return
    for link, joint in zip(links[:-1], parts[1::2], strict=True):
        # After a number, an arrow or "is" may lead on to a capped or looked-up value.
        if joint not in "=~" and plain_value(link) is not None:
            return
    if any(_is_false(link, result) for link in links[:-1]):
        yield result


def _is_false(working: str, result: Decimal) -> bool:
    """Rounding is no falsehood: neither that of the result, nor that of operands with several decimals."""
    if (value := evaluate(working)) is None:
        return False
    gap = _CONTEXT.subtract(value, result).copy_abs()
    if gap < last_unit(result) or gap <= _CONTEXT.multiply(value.copy_abs(), _FLOAT_NOISE):
        return False
    if not _ROUNDED_OPERAND.search(working):
        return True
    largest = max(to_decimal(number) for number, _ in _TOKEN.findall(working) if number)
    cancelled = _CONTEXT.multiply(largest, Decimal("1e-6"))
    return gap > max(_CONTEXT.multiply(value.copy_abs(), _ROUGH), cancelled)


def evaluate(text: str) -> Decimal | None:
    """The value of `plain` text that holds only numbers, brackets and + - * /, if it has one."""
    if len(text) > _LONGEST_SUM or _TOKEN.sub("", text).strip() or _DATE.search(text):
        return None
    tokens = [to_decimal(number) if number else mark for number, mark in reversed(_TOKEN.findall(text))]
    try:
        value = _sum(tokens)
    except (IndexError, ValueError, RecursionError):
        return None
    return value if value.is_finite() and not tokens else None


def _sum(tokens: list[Decimal | str]) -> Decimal:
    """Like the two below, it takes its tokens from the end of the list."""
    value = _product(tokens)
    while tokens and tokens[-1] in ("+", "-"):
        value = _OPERATIONS[str(tokens.pop())](value, _product(tokens))
    return value


def _product(tokens: list[Decimal | str]) -> Decimal:
    value = _factor(tokens)
    while tokens and tokens[-1] in ("*", "/"):
        value = _OPERATIONS[str(tokens.pop())](value, _factor(tokens))
    return value


def _factor(tokens: list[Decimal | str]) -> Decimal:
    token = tokens.pop()
    if isinstance(token, Decimal):
        return token
    if token in "+-":
        return _OPERATIONS[token](Decimal(0), _factor(tokens))
    value = _sum(tokens) if token == "(" else None
    if value is None or tokens.pop() != ")":
        raise ValueError("not a sum")
    return value
