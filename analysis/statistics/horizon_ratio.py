"""The ratio of two searches' horizons, with its interval.

The two intervals are combined on a log scale, each side of each as it stands (Zou and Donner's method of
variance estimates recovery). An item that is hard for both models moves both horizons alike, so shared items
narrow the interval.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import copysign, exp, log, sqrt
from statistics import fmean

from analysis.answers import Ends

# Whether each item was right, by its length and then by a number that both searches know it by.
Verdicts = Mapping[int, Mapping[int, bool]]


@dataclass(frozen=True)
class Ratio:
    """The second horizon over the first. The interval is 95%."""

    value: float | None  # None where either horizon is only bounded
    low: float  # 0 where there is no lower bound
    high: float | None  # None where there is no upper bound
    shared_items: int = 0


def ratio(first: Ends, second: Ends, verdicts: tuple[Verdicts, Verdicts], has_gaps: bool = False) -> Ratio:
    """End is simply divided by end where an interval is not one of chance alone.

    That is where a horizon is only bounded, stands at a cliff, or `has_gaps` in its verdicts.
    """
    shared, together = _correlation(*verdicts)
    low = second.low / first.high if first.high else 0.0
    high = second.high / first.low if second.high and first.low else None
    if first.horizon is None or second.horizon is None:
        return Ratio(None, low, high, shared)
    value = second.horizon / first.horizon
    if has_gaps or _is_cliff(first.horizon, verdicts[0]) or _is_cliff(second.horizon, verdicts[1]):
        return Ratio(value, low, high, shared)
    if first.high and second.low:
        low = value / _combined(first.high / first.horizon, second.horizon / second.low, together)
    if second.high and first.low:
        high = value * _combined(first.horizon / first.low, second.high / second.horizon, together)
    return Ratio(value, low, high, shared)


def _is_cliff(horizon: float, verdicts: Verdicts) -> bool:
    """Whether nothing was right past the horizon. It may then stand anywhere between two lengths."""
    return not any(any(items.values()) for length, items in verdicts.items() if length > horizon)


def _combined(one: float, other: float, correlation: float) -> float:
    """The factor by which a ratio may be off, given those by which its two parts may."""
    return exp(sqrt(log(one) ** 2 + log(other) ** 2 - 2 * correlation * log(one) * log(other)))


def _correlation(first: Verdicts, second: Verdicts) -> tuple[int, float]:
    """How many items are shared, and the correlation of the two estimates' errors.

    It is taken two standard errors nearer to 0 than it was measured, so that chance narrows no interval.
    """
    one, other = _residuals(first), _residuals(second)
    products = [one[item] * other[item] for item in one if item in other]
    scale = sqrt(sum(each**2 for each in one.values()) * sum(each**2 for each in other.values()))
    sure = abs(sum(products)) - 2 * sqrt(sum(each**2 for each in products))
    return len(products), copysign(sure / scale, sum(products)) if sure > 0 else 0.0


def _residuals(verdicts: Verdicts) -> dict[tuple[int, int], float]:
    """How far each item lies from its length's mean. Near a horizon, all lengths move it about alike."""
    means = {length: fmean(items.values()) for length, items in verdicts.items()}
    return {
        (length, item): right - means[length]
        for length, items in verdicts.items()
        for item, right in items.items()
    }
