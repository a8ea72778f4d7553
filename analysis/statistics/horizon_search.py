"""Finds the length at which success falls to a level, choosing each round from the results so far."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, exp, inf, log
from typing import NamedTuple

from analysis.statistics.horizon_curves import BEYOND, Curves, Posterior, Start, Tally, Z

_CLIMB = 4
_FEW = 8  # generations at a length that is only being tried out
_WIDEST_SPREAD = 1.65
_COARSE = 1.35  # searches prefer lengths this far apart, so that those of separate runs share items too
# The search ends once it has asked for this many times the steps that a steady model needs at its horizon.
_PATIENCE = 2.75
_FEWEST_PLANNED = 60


@dataclass(frozen=True)
class Estimate:
    """Nothing is extrapolated: 0 stands for below the shortest length, and inf for beyond the longest."""

    horizon: float
    low: float
    high: float
    settled: bool  # it is as precise as was asked, or clearly outside the lengths


class _Wish(NamedTuple):
    length: float
    generations: int
    leeway: float = 0  # how far from it, on a log scale, another length does as well


class HorizonSearch:
    """`lengths` are those that items can have. The estimate is to lie within a factor of `precision`."""

    def __init__(self, lengths: Sequence[int], level: float = 0.5, precision: float = 1.25) -> None:
        self._lengths = _spaced(lengths, min(1.09, precision**0.4))
        self._coarse = set(_spaced(self._lengths, _COARSE))
        self._shortest, self._longest = self._lengths[0], self._lengths[-1]
        self._level, self._precision = level, precision
        self.curves = Curves(self._shortest, self._longest, level, min(0.025, log(precision) / 8))

    @property
    def usual_generations(self) -> int:
        """What a model with a steady chance of error needs, at lengths near its horizon."""
        variance = (1 - self._level) / (self._level * log(self._level) ** 2)
        return ceil(variance * (Z / log(self._precision)) ** 2)

    def estimate(self, tallies: Mapping[int, Tally], start: Start | None = None) -> Estimate:
        low, middle, high, _ = self.curves.posterior(tallies, start)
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

    def next_round(
        self,
        tallies: Mapping[int, Tally],
        used_up: Collection[int] = (),
        start: Start | None = None,
        others: Mapping[int, int] | None = None,
    ) -> dict[int, int]:
        """How many more generations to make at each length, or nothing once the search is over.

        A length whose generations all failed to arrive has a tally of 0. Those `used_up` have no items.
        `others` counts other searches' items by length. It steers the lengths, and never prolongs a search.
        """
        on_offer = [length for length in self._lengths if length not in used_up]
        if not on_offer:
            return {}
        if not tallies:
            return {_nearest(on_offer, self._shortest * factor): _FEW for factor in (1, 2, 4, 8)}
        found = self.curves.posterior(tallies, start)
        if found.middle > (tried := max(tallies)) and tried < on_offer[-1]:
            return _climb([length for length in on_offer if length > tried], tried, found, start)
        unshared = Counter(others) - Counter({length: tally.n for length, tally in tallies.items()})
        chosen: Counter[int] = Counter()
        for wish in self._narrowing(found, tallies, on_offer, knows_shape=start is not None):
            chosen[self._most_shared(on_offer, wish, unshared)] += wish.generations
        return dict(chosen)

    def _narrowing(
        self, found: Posterior, tallies: Mapping[int, Tally], on_offer: Sequence[int], knows_shape: bool
    ) -> list[_Wish]:
        """What would narrow the interval, unless it is narrow enough or the search has cost too much."""
        low, middle, high, _ = found
        spent = sum(length * tally.n for length, tally in tallies.items()) / self._within(middle)
        left = (_PATIENCE * max(self.usual_generations, _FEWEST_PLANNED) - spent) / _WIDEST_SPREAD
        if (shortfall := self._shortfall(low, middle, high)) <= 1 or left < 2 * _FEW:
            return []
        # Lengths on both sides of the horizon also show how steeply success falls there.
        spread = min(max(exp(found.gentleness / 2), (high / low) ** 0.1), _WIDEST_SPREAD)
        early, late = (self._within(each) for each in (middle / spread, middle * spread))
        near = sum(tally.n for length, tally in tallies.items() if early / 2 <= length <= late * 2)
        # The interval narrows with the square root of the count. A round at most triples what is known.
        count = min(near * (shortfall**2 - 1), 2 * near, self.usual_generations / 2, left)
        shares, fewest = (0.5, 0.5), _FEW
        if knows_shape:
            # The dear lengths past the horizon then only check the shape, and smaller rounds overshoot less.
            gentle = min(found.gentleness, 1) ** 2
            early = self._within(middle / spread**gentle)
            late = self._within(middle * spread ** (1 - 0.8 * gentle))
            shares, fewest, count = (0.5 + 0.35 * gentle, 0.5 - 0.35 * gentle), _FEW // 2, count / 2
        wishes = [
            _Wish(length, max(fewest, ceil(count * share)), 0.4 * log(spread))
            for length, share in zip((early, late), shares, strict=True)
        ]
        # Failures at a much shorter length are cheap to find, and would make the curve flatter than it looks.
        if _nearest(on_offer, middle / BEYOND) < early:
            wishes.append(_Wish(middle / BEYOND, ceil(count / 4), log(_COARSE)))
        return wishes

    def _most_shared(self, on_offer: Sequence[int], wish: _Wish, unshared: Counter[int]) -> int:
        """Of the lengths that would do, the one whose next items other searches have had or are likely to."""
        off = {length: abs(log(length / wish.length)) for length in on_offer}
        allowed = max(wish.leeway, min(off.values()))
        return max(
            (length for length in on_offer if off[length] <= allowed),
            key=lambda length: (
                min(unshared[length], wish.generations),
                length in self._coarse,
                -off[length],
            ),
        )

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


def _climb(longer: Sequence[int], tried: int, found: Posterior, start: Start | None) -> dict[int, int]:
    """Two longer lengths. They stop at the neighbours' prediction, until the results have passed it."""
    most = inf
    if start and start.horizon and found.low < start.horizon:
        most = max(start.horizon, 1.25 * tried)
    return {_nearest(longer, min(tried * factor, most)): _FEW for factor in (_CLIMB / 2, _CLIMB)}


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
