"""When a value meets a reference, and whether an item's reference can be met at all."""

import math
from collections.abc import Sequence
from decimal import Context, Decimal, DivisionByZero, localcontext
from functools import lru_cache

from suites.arithmetic.procedure import Procedure, Value
from suites.grading.numbers import decimal_context, is_rounding

TOLERANCE = 1e-4
WORKING_DIGITS = 8
_AMPLE_DIGITS = 60
_LAST_WORKING_DIGIT = 1e-7  # one unit of it, at most, as a share of the number
_FLOAT_NOISE = 1e-13
NEAR_ZERO = Decimal("1e-9")
_UNDEFINED = Decimal("NaN")
EXACT_BELOW = 10**8


_as_decimal = lru_cache(maxsize=16)(Decimal)  # for tolerances, since a float is slow to convert
AMPLE = decimal_context(_AMPLE_DIGITS)
_WORKING = decimal_context(WORKING_DIGITS)


def must_be_exact(reference: Value) -> bool:
    return isinstance(reference, int) and abs(reference) < EXACT_BELOW


def matches(value: Decimal, reference: Value, tolerance: float = TOLERANCE) -> bool:
    """Our rule for a right answer. A NaN value is the answer "undefined"."""
    target = Decimal(reference)
    if not (value.is_finite() and target.is_finite()):
        return value.is_nan() and target.is_nan()
    if must_be_exact(reference):
        return value == target
    allowed = AMPLE.multiply(target.copy_abs(), _as_decimal(tolerance)) if target else NEAR_ZERO
    return AMPLE.subtract(value, target).copy_abs() <= allowed


def is_slip(value: Decimal, references: Sequence[Value], tolerance: float) -> bool:
    """Whether an answer that `matches` is wrong all the same.

    The tolerance leaves room for the drift of 8-digit work. Where every earlier value fits in 8 digits,
    nothing can have drifted, and only a rounding of the reference is right. A tolerance above the default
    asks for more leniency than that.
    """
    *earlier, reference = references
    if tolerance > TOLERANCE or not (value.is_finite() and reference):
        return False
    target = Decimal(reference)
    if matches(value, reference, _LAST_WORKING_DIGIT) or is_rounding(value, target):
        return False
    return all(map(_fits_working_digits, earlier))


def _fits_working_digits(value: Value) -> bool:
    number = Decimal(value)
    return number.is_finite() and matches(_WORKING.plus(number), value, _FLOAT_NOISE)


def working_answer(procedure: Procedure, x: Value, y: Value) -> Decimal:
    """What a flawless executor that keeps 8 significant digits arrives at."""
    return _decimal_answer(procedure, x, y, _WORKING)


def soundness(procedure: Procedure, x: Value, y: Value, reference: Value) -> str:
    """One of sound, unstable, undefined and overflow. It is stored, so suite.tolerance does not alter it."""
    if isinstance(reference, float) and not math.isfinite(reference):
        return "undefined" if math.isnan(reference) else "overflow"
    steady = all(matches(_decimal_answer(procedure, x, y, each), reference) for each in (_WORKING, AMPLE))
    return "sound" if steady else "unstable"


def _decimal_answer(procedure: Procedure, x: Value, y: Value, context: Context) -> Decimal:
    values = [_UNDEFINED] * (procedure.last_variable + 1)  # by variable
    values[1], values[2] = Decimal(str(x)), Decimal(str(y))
    with localcontext(context) as used:
        used.clear_flags()
        for variable, operation, left, right in procedure.needed_steps:
            values[variable] = operation(values[left], values[right])
    return _UNDEFINED if used.flags[DivisionByZero] else values[-1]
