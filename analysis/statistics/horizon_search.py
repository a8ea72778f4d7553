"""Finds the length at which success falls to a level, choosing each round's lengths from the results so far.

It keeps a posterior over a grid of falling curves. A posterior depends on the results alone, and not on the
rule that chose their lengths or ended the search, so its interval needs no correction for either.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product
from math import ceil, exp, inf, log
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The interval holds 97% of the posterior and is called 95%, which leaves room for curves unlike the grid's.
_TAIL = 0.015
# Success is floor + (top - floor) * exp(-c * (length / horizon) ** shape). A shape of 1 is a steady chance of
# error, 2 is one in proportion to the position, and 200 is a cliff, such as an output cap makes. Each value
# here has its prior weight.
_SHAPES = {0.3: 0.05, 0.5: 0.2, 0.7: 0.5, 1: 4, 1.3: 2, 1.7: 2, 2.3: 1, 3.5: 1, 6: 1, 16: 1, 200: 1}
_LAPSES = {0: 8, 0.15: 2, 0.5: 1}  # 1 - top, as a share of 1 - level: failures at any length
_GUESSES = {0: 6, 0.3: 1}  # floor, as a share of the level: successes at any length
_CURVES = np.array(list(product(_SHAPES, _LAPSES, _GUESSES)))
_LOG_PRIOR = np.log(list(product(_SHAPES.values(), _LAPSES.values(), _GUESSES.values()))).sum(axis=1)
_SURPRISE = 0.002  # no curve rules out a result, so one odd result cannot rule out a curve
_BEYOND = 8  # the grid of horizons reaches this many times past the lengths on offer
_CLIMB = 4
_FEW = 8  # generations at a length that is only being tried out
_WIDEST_SPREAD = 1.65
# The search ends once it has asked for this many times the steps that a steady model needs at its horizon.
_PATIENCE = 2.75
_FEWEST_PLANNED = 60


class Tally(NamedTuple):
    right: int
    n: int


@dataclass(frozen=True)
class Estimate:
    """Nothing is extrapolated: 0 stands for below the shortest length, and inf for beyond the longest."""

    horizon: float
    low: float
    high: float
    settled: bool  # it is as precise as was asked, or clearly outside the lengths


class _Posterior(NamedTuple):
    low: float
    middle: float
    high: float
    gentleness: float  # the mean of 1 / shape


class HorizonSearch:
    """`lengths` are those that items can have. The estimate is to lie within a factor of `precision`."""

    def __init__(self, lengths: Sequence[int], level: float = 0.5, precision: float = 1.25) -> None:
        self._lengths = _spaced(lengths, min(1.09, precision**0.4))
        self._shortest, self._longest = self._lengths[0], self._lengths[-1]
        self._level, self._precision = level, precision
        self._spacing = min(0.025, log(precision) / 8)
        self._grid = np.arange(log(self._shortest / _BEYOND), log(self._longest * _BEYOND), self._spacing)
        self._log_chances = lru_cache(maxsize=128)(self._log_chances_at)

    @property
    def usual_generations(self) -> int:
        """What a model with a steady chance of error needs, at lengths near its horizon."""
        variance = (1 - self._level) / (self._level * log(self._level) ** 2)
        return ceil(variance * (NormalDist().inv_cdf(_TAIL) / log(self._precision)) ** 2)

    def estimate(self, tallies: Mapping[int, Tally]) -> Estimate:
        low, middle, high, _ = self._posterior(tallies)
        is_precise = self._shortfall(low, middle, high) <= 1
        # A cliff may stand anywhere between the two lengths on either side of it.
        for shorter, longer in pairwise(sorted(tallies)):
            if shorter <= middle <= longer <= shorter * self._precision:
                low, high = min(low, shorter), max(high, longer)
        # An unfinished climb says nothing of the lengths that it has not reached.
        longest = max((length for length, tally in tallies.items() if tally.n), default=0)
        return Estimate(
            horizon=0 if middle < self._shortest else inf if middle > longest else middle,
            low=0 if low < self._shortest else min(low, longest),
            high=inf
            if high > (longest if middle > longest else self._longest)
            else max(high, self._shortest),
            settled=is_precise and (middle <= longest or longest == self._longest),
        )

    def next_round(self, tallies: Mapping[int, Tally], used_up: Collection[int] = ()) -> dict[int, int]:
        """How many more generations to make at each length, or nothing once the search is over.

        A length whose generations all failed to arrive has a tally of 0. Those `used_up` have no items.
        """
        on_offer = [length for length in self._lengths if length not in used_up]
        if not on_offer:
            return {}
        if not tallies:
            return {_nearest(on_offer, self._shortest * factor): _FEW for factor in (1, 2, 4, 8)}
        low, middle, high, gentleness = self._posterior(tallies)
        if middle > (tried := max(tallies)) and tried < on_offer[-1]:
            longer = [length for length in on_offer if length > tried]
            return {_nearest(longer, tried * factor): _FEW for factor in (_CLIMB / 2, _CLIMB)}
        spent = sum(length * tally.n for length, tally in tallies.items()) / self._within(middle)
        left = (_PATIENCE * max(self.usual_generations, _FEWEST_PLANNED) - spent) / _WIDEST_SPREAD
        if (shortfall := self._shortfall(low, middle, high)) <= 1 or left < 2 * _FEW:
            return {}
        # Lengths on both sides of the horizon also show how steeply success falls there.
        spread = min(max(exp(gentleness / 2), (high / low) ** 0.1), _WIDEST_SPREAD)
        early, late = (self._within(each) for each in (middle / spread, middle * spread))
        near = sum(tally.n for length, tally in tallies.items() if early / 2 <= length <= late * 2)
        # The interval narrows with the square root of the count. A round at most triples what is known.
        count = min(near * (shortfall**2 - 1), 2 * near, self.usual_generations / 2, left)
        chosen: Counter[int] = Counter()
        for target in (early, late):
            chosen[_nearest(on_offer, target)] += max(_FEW, ceil(count / 2))
        # Failures at a much shorter length are cheap to find, and would make the curve flatter than it looks.
        if (short := _nearest(on_offer, middle / _BEYOND)) < early:
            chosen[short] += ceil(count / 4)
        return dict(chosen)

    def _shortfall(self, low: float, middle: float, high: float) -> float:
        """How many times too wide the interval is, within the lengths on offer."""
        shortest, longest, allowed = self._shortest, self._longest, log(self._precision)
        # A model that is far outside them is worth the few generations that put its whole interval there.
        if (middle > 2 * longest > 2 * low) or (2 * middle < shortest < high):
            return max(1.1, min(log(longest / low), log(high / shortest)) / allowed)
        low, middle, high = map(self._within, (low, middle, high))
        return max(log(middle / low), log(high / middle)) / allowed

    def _within(self, length: float) -> float:
        return min(max(length, self._shortest), self._longest)

    def _posterior(self, tallies: Mapping[int, Tally]) -> _Posterior:
        """The logarithm of the horizon has a flat prior."""
        fit = np.repeat(_LOG_PRIOR.astype(np.float32)[:, None], len(self._grid), axis=1)
        for length, (right, n) in tallies.items():
            if_right, if_wrong = self._log_chances(length)
            fit += right * if_right + (n - right) * if_wrong
        mass = np.exp(fit - fit.max())
        below = mass.sum(axis=0, dtype=np.float64).cumsum()
        shares = np.array([_TAIL, 0.5, 1 - _TAIL]) * below[-1]
        low, middle, high = np.exp(np.interp(shares, below, self._grid + self._spacing / 2)).tolist()
        return _Posterior(low, middle, high, float(np.average(1 / _CURVES[:, 0], weights=mass.sum(axis=1))))

    def _log_chances_at(self, length: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Of success and of failure, with a row for each curve and a column for each horizon."""
        level = self._level
        shape, lapse, guess = _CURVES.T[:, :, None]
        top = 1 - (1 - level) * np.maximum(lapse, _SURPRISE)
        floor = level * np.maximum(guess, _SURPRISE)
        power = np.exp(np.minimum(shape * (log(length) - self._grid), 30))
        success = floor + (top - floor) * ((level - floor) / (top - floor)) ** power
        return np.log(success).astype(np.float32), np.log1p(-success).astype(np.float32)


def _spaced(lengths: Sequence[int], ratio: float) -> list[int]:
    """Few enough lengths that rounds come back to the same ones, which keeps the run's tables short."""
    ascending = sorted(set(lengths))
    kept = ascending[:1]
    for length in ascending[1:]:
        if length >= kept[-1] * ratio or length == ascending[-1]:
            kept.append(length)
    return kept


def _nearest(lengths: Sequence[int], target: float) -> int:
    return min(lengths, key=lambda length: abs(log(length / target)))
