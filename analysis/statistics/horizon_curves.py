"""A posterior over falling curves, and so over the length at which success falls to a level.

A posterior depends on the results alone, and not on the rule that chose their lengths or ended the search, so
its interval needs no correction for either.

A search may start from its neighbours in a series. It expects their curve's shape, and leans towards the
horizon that their trend predicts. Neither is trusted: its own results can overrule the shape, and however
wrong the prediction is, it moves the estimate by only about a quarter of the way to an end of the interval.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import product
from math import exp, log
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The interval holds 97% of the posterior and is called 95%, which leaves room for curves unlike the grid's.
_TAIL = 0.015
Z = -NormalDist().inv_cdf(_TAIL)
BEYOND = 8  # the grid of horizons reaches this many times past the lengths on offer
# Success is floor + (top - floor) * exp(-c * (length / horizon) ** shape). A shape of 1 is a steady chance of
# error, 2 is one in proportion to the position, and 200 is a cliff, such as an output cap makes. Each value
# here has its prior weight.
_SHAPES = {0.3: 0.05, 0.5: 0.2, 0.7: 0.5, 1: 4, 1.3: 2, 1.7: 2, 2.3: 1, 3.5: 1, 6: 1, 16: 1, 200: 1}
_LAPSES = {0: 8, 0.15: 2, 0.5: 1}  # 1 - top, as a share of 1 - level: failures at any length
_GUESSES = {0: 6, 0.3: 1}  # floor, as a share of the level: successes at any length
_CURVES = np.array(list(product(_SHAPES, _LAPSES, _GUESSES)))
_WEIGHTS = np.prod(list(product(_SHAPES.values(), _LAPSES.values(), _GUESSES.values())), axis=1)
_PRIOR = _WEIGHTS / _WEIGHTS.sum()
_SURPRISE = 0.002  # no curve rules out a result, so one odd result cannot rule out a curve
_NEW_SHAPE = 0.02  # the chance that a model's curve is unlike its neighbour's
# A prediction weighs this share of a search's own results, and moves its estimate by at most this many
# standard errors. With a normal likelihood, the interval then covers any horizon about 95% of the time.
_LEAN, _MOST_LEAN = 0.22, 0.48
MOST_NEIGHBOURS, _IN_TREND = 8, 5


class Tally(NamedTuple):
    right: int
    n: int


class Start(NamedTuple):
    """What a search takes from its neighbours."""

    curves: NDArray[np.float64]  # the prior chance of each
    horizon: float | None  # that they predict; None where only the shape is taken

    def shape_alone(self) -> "Start":
        return Start(self.curves, None)


class Posterior(NamedTuple):
    low: float
    middle: float
    high: float
    curves: NDArray[np.float64]  # the chance of each

    @property
    def gentleness(self) -> float:
        """1 for a steady chance of error, and near 0 for a cliff."""
        return float(self.curves @ (1 / _CURVES[:, 0]))


class Curves:
    """`spacing` is that of the grid of horizons, on a log scale."""

    def __init__(self, shortest: int, longest: int, level: float, spacing: float) -> None:
        self._level, self._spacing = level, spacing
        self._grid = np.arange(log(shortest / BEYOND), log(longest * BEYOND), spacing)
        self._log_chances = lru_cache(maxsize=128)(self._log_chances_at)

    def posterior(self, tallies: Mapping[int, Tally], start: Start | None = None) -> Posterior:
        """Without a prediction, the logarithm of the horizon has a flat prior."""
        log_prior = np.log(start.curves if start else _PRIOR).astype(np.float32)
        fit = np.repeat(log_prior[:, None], len(self._grid), axis=1)
        for length, (right, n) in tallies.items():
            if_right, if_wrong = self._log_chances(length)
            fit += right * if_right + (n - right) * if_wrong
        mass = np.exp(fit - fit.max())
        horizons, curves = (mass.sum(axis=axis, dtype=np.float64) for axis in (0, 1))
        low, middle, high = self._quantiles(horizons)
        if start and start.horizon:
            errors_off = np.abs(self._grid - log(start.horizon)) / (log(high / low) / (2 * Z))
            low, middle, high = self._quantiles(horizons * _leaning(errors_off))
        return Posterior(low, middle, high, curves / curves.sum())

    def start_from(self, neighbours: Sequence[tuple[int, Mapping[int, Tally]]]) -> Start | None:
        """Each neighbour is a finished search: how many places away it is, with a sign, and its tallies."""
        curves, found = _PRIOR, []
        for away, tallies in sorted(neighbours, key=lambda each: -abs(each[0])):
            posterior = self.posterior(tallies, Start(curves, None))
            curves = (1 - _NEW_SHAPE) * posterior.curves + _NEW_SHAPE * _PRIOR
            found.append((away, log(posterior.middle)))
        return Start(curves, exp(_trend_at_zero(found[-_IN_TREND:]))) if found else None

    def _quantiles(self, mass: NDArray[np.float64]) -> list[float]:
        below = mass.cumsum()
        shares = np.array([_TAIL, 0.5, 1 - _TAIL]) * below[-1]
        return [exp(each) for each in np.interp(shares, below, self._grid + self._spacing / 2)]

    def _log_chances_at(self, length: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Of success and of failure, with a row for each curve and a column for each horizon."""
        level = self._level
        shape, lapse, guess = _CURVES.T[:, :, None]
        top = 1 - (1 - level) * np.maximum(lapse, _SURPRISE)
        floor = level * np.maximum(guess, _SURPRISE)
        power = np.exp(np.minimum(shape * (log(length) - self._grid), 30))
        success = floor + (top - floor) * ((level - floor) / (top - floor)) ** power
        return np.log(success).astype(np.float32), np.log1p(-success).astype(np.float32)


def _leaning(errors_off: NDArray[np.float64]) -> NDArray[np.float64]:
    """A prior that is normal near the prediction, then falls at a steady rate, and far from it is flat."""
    bend = _MOST_LEAN / _LEAN
    near, further = np.minimum(errors_off, bend), np.clip(errors_off - bend, 0, 2 * bend)
    weights: NDArray[np.float64] = np.exp(-_LEAN * near**2 / 2 - _MOST_LEAN * further)
    return weights


def _trend_at_zero(points: Sequence[tuple[int, float]]) -> float:
    """A straight line's value at 0. Its slope is held back, so that one or two points give little."""
    places, values = np.array(points).T
    off = places - places.mean()
    return float(values.mean() - places.mean() * (off @ values) / (off @ off + 0.5))
