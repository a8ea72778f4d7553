"""The values that a workflow computes with: decimal numbers, text, true or false, lists and tables."""

import decimal
import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

Simple = Decimal | str | bool
Value = Simple | Sequence["Value"] | Mapping[str, "Value"]
Inputs = Mapping[str, Value]

MAX_NUMBER = Decimal("1e24")
MAX_TEXT = 2_000
MAX_LIST = 1_000
ARITHMETIC = decimal.Context(prec=70, rounding=decimal.ROUND_HALF_UP, Emin=-999, Emax=999)
_SETTLED_PLACES = 30
_SHOWN_PLACES = 12


class ValueProblem(Exception):
    """An expression cannot be read or computed. The caller adds its place in the file."""


def places(number: Decimal) -> int:
    return max(0, -int(number.as_tuple().exponent))


def rounded(number: Decimal, decimals: int, mode: str = decimal.ROUND_HALF_UP) -> Decimal:
    # Adding 0 turns -0.00 into 0.00.
    return ARITHMETIC.add(settled(number).quantize(Decimal(f"1e{-decimals}"), mode, ARITHMETIC), 0)


def settled(number: Decimal) -> Decimal:
    """Rounds to 30 places to drop the error of division, so that 10 / 3 * 3 is exactly 10."""
    if places(number) <= _SETTLED_PLACES:
        return number
    return number.quantize(Decimal(f"1e-{_SETTLED_PLACES}"), context=ARITHMETIC).normalize(ARITHMETIC)


def shown(value: Simple) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return value
    number = settled(value)
    return f"{rounded(number, min(places(number), _SHOWN_PLACES - min(0, number.adjusted() + 1))):f}"


def described(value: object) -> str:
    if isinstance(value, bool):
        return shown(value)
    if isinstance(value, Decimal):
        return f"the number {shown(value)}"
    if isinstance(value, str):
        return f"the text {value[:40]!r}"
    return "a list" if isinstance(value, Sequence) else "a table"


def to_json(value: Value | None) -> str:
    """Numbers keep their digits: 12.50 stays 12.50."""
    if value is None:
        return "null"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{to_json(key)}: {to_json(entry)}" for key, entry in value.items()) + "}"
    return "[" + ", ".join(map(to_json, value)) + "]"


def from_json(text: str) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)
