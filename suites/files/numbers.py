"""Numbers as people and spreadsheets write them in a cell, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

Number = int | float

_MAX_CHARACTERS = 400
_EXACT_IN_A_FLOAT = 2**53
_OTHER_MARK = {".": ",", ",": "."}
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)"
# What a currency format puts around a number: $1,200.50, -$5, ($5.00) or 12,50 €.
_MONEY = re.compile(rf"^([-+(]?)\s*{_CURRENCY}\s*|\s*{_CURRENCY}(?=\)?$)")
# Accountants write a negative number as (5.00), and some programs as 5.00-.
_NEGATIVE = re.compile(r"\(\s*([\d.,][^()]*?)\s*\)|(\d.*[.,]\d+)-")


def _pattern(mark: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]} '’\u00a0\u202f\u2009]\d{{3}})+"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    return re.compile(
        rf"[-+]?(?:(?:{thousands}{lakhs}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?"
    )


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}


def readings(text: str) -> dict[str, Number]:
    """The value of the text under each decimal mark that makes it a finite number."""
    if len(text) > _MAX_CHARACTERS:
        return {}
    text = _signed(text)
    found: dict[str, Number] = {}
    for mark, pattern in _PATTERNS.items():
        if pattern.fullmatch(text):
            exact = Decimal(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
            if exact == exact.to_integral_value() and (
                abs(exact) < _EXACT_IN_A_FLOAT or text.lstrip("-").isdigit()
            ):
                found[mark] = int(exact)
            elif math.isfinite(value := float(exact)):
                found[mark] = value
    return found


def _signed(text: str) -> str:
    """The number without its currency, and with any minus in front."""
    text = _MONEY.sub(r"\1", text.replace("−", "-"), count=1)
    return f"-{negative[1] or negative[2]}" if (negative := _NEGATIVE.fullmatch(text)) else text


@dataclass(frozen=True)
class Habits:
    """What a column's unambiguous cells show of how it writes numbers."""

    marks: frozenset[str]  # the decimal marks in use
    groups_thousands: bool
    has_long_decimals: bool  # three or more
    has_bare_integers: bool

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Habits":
        marks, groups, long_decimals, bare = set(), False, False, False
        for text in texts:
            found = readings(text)
            if len(found) == 1:
                (mark,) = found
                marks.add(mark)
                groups |= _OTHER_MARK[mark] in _signed(text)
                long_decimals |= bool(re.search(rf"[{mark}]\d{{3}}", text))
            elif len(set(found.values())) == 1:
                bare = True
        return cls(frozenset(marks), groups, long_decimals, bare)


def decimal_mark(
    text: str, column: Habits, marks: frozenset[str], delimiter: str | None, places: int | None
) -> str | None:
    """The decimal mark for a number such as 4.317 or 1,200, or None where it could be either.

    `marks` are those that its column shows, or else the file. `places` is the most decimals expected.
    """
    digits = _signed(text)
    written = "," if "," in digits else "."
    other = _OTHER_MARK[written]
    usual = "," if delimiter == ";" else "."
    few_decimals = places is not None and places < 3
    many_decimals = places is not None and places >= 3
    money = bool(_MONEY.search(text))
    if marks == {other}:
        return other if other == usual or column.groups_thousands or money or few_decimals else None
    if marks == {written}:
        # Among prices such as 12.50, a 1.200 was more likely typed by someone with another habit.
        odd = (few_decimals and digits.endswith("0")) or (money and not many_decimals)
        return None if odd and not column.has_long_decimals else written
    if marks:
        return None
    if written != usual:
        return other if few_decimals else None
    if many_decimals:
        return written
    # Only a comma between cells says much about the decimal mark. A last 0 is rarely kept among decimals.
    like_thousands = digits.endswith("0") or (column.has_bare_integers and delimiter not in (",", None))
    return None if money or like_thousands else written


def spellings(text: str) -> str:
    """How to write a doubtful number so that it has one reading."""
    digits = _signed(text)
    return f"Write {re.sub('[.,]', '', digits)} for thousands, or {digits}0 for decimals."
