"""Two axes that come from an item's values: how much it forgives, and how large they grow."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from suites.arithmetic.procedure import FIRST_RESULT, Procedure, Value, as_float
from suites.arithmetic.soundness import NEAR_ZERO, TOLERANCE, must_be_exact

_ERROR = 0.5  # the wrong value is 1.5 times the right one
_SHARES = (0, 0.25, 0.5, 0.75)
_SHARE_BANDS = ("0%", "1-25%", "26-50%", "51-75%", "76-100%")
_SIZES = (1e2, 1e4, 1e8, 1e16)
_SIZE_BANDS = ("0 to 1e2", "1e2 to 1e4", "1e4 to 1e8", "1e8 to 1e16", "1e16 and up")


def forgiveness(procedure: Procedure, values: Sequence[Value]) -> str:
    """The band of `forgiven_share`. An item whose answer is not a finite number has none."""
    if not math.isfinite(as_float(values[-1])):
        return "undefined"
    return _SHARE_BANDS[bisect_left(_SHARES, forgiven_share(procedure, values))]


def forgiven_share(procedure: Procedure, values: Sequence[Value]) -> float:
    """The share of steps at which a value 1.5 times too large would still lead to a right answer.

    It is a first-order estimate, from the answer's derivative with respect to each value. That takes one pass
    backwards, where trying each step in turn would take one for every step.
    """
    try:
        numbers = [0.0, *map(float, values)]
    except OverflowError:
        numbers = [0.0, *map(as_float, values)]
    allowed = 0.0 if must_be_exact(values[-1]) else TOLERANCE * abs(numbers[-1]) or float(NEAR_ZERO)
    allowed /= _ERROR
    slopes = [0.0] * len(values) + [1.0]
    forgiven = 0
    variables = range(len(values), FIRST_RESULT - 1, -1)
    for variable, (left, symbol, right) in zip(variables, reversed(procedure.steps), strict=True):
        if not (slope := slopes[variable]):
            forgiven += 1
            continue
        forgiven += abs(slope * numbers[variable]) <= allowed
        if symbol == "+":
            slopes[left] += slope
            slopes[right] += slope
        elif symbol == "-":
            slopes[left] += slope
            slopes[right] -= slope
        elif symbol == "*":
            slopes[left] += slope * numbers[right]
            slopes[right] += slope * numbers[left]
        elif divisor := numbers[right]:
            slopes[left] += slope / divisor
            slopes[right] -= slope * numbers[variable] / divisor
    return forgiven / len(procedure.steps)


def largest_value(values: Sequence[Value]) -> str:
    """The band of the largest variable's size. `max` passes over NaN, since the first value is a number."""
    return _SIZE_BANDS[bisect_right(_SIZES, max(map(abs, values)))]
