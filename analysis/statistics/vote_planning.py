"""Predicts, from a pilot, how reliable and how costly `stepwise` would be with each chunk size and lead."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, expm1, floor, log1p, log10
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import scipy  # loads scipy.special, which is slow, only when it is first used
from numpy.typing import NDArray

from analysis.answers import Prescription
from suites.strategies.pilot import Disputed, PilotNotes
from suites.strategies.voting import REPLIES_PER_VOTE

MOST_VOTES = 12
FEWEST_ITEMS = 30  # as the gate asks
# A setting that only just reaches the target would need endless items to show it.
_MARGIN = 2
_POWER, _MOST_FAILURES_ALLOWED = 0.9, 12
# The chances of a wrong reply that a chunk may have.
_CHANCES = np.concatenate([[0], np.geomspace(1e-4, 0.1, 40, endpoint=False), np.linspace(0.1, 1, 37)])
_FALSE_PASS = 0.025  # one side of a 95% interval
_FITTING_ROUNDS = 300
_PRIOR_ERRORS = 5


@dataclass(frozen=True)
class Pilot:
    """What was seen at one chunk size."""

    chunk_steps: int
    chunks: int
    disputed: Sequence[Disputed]
    cost_per_reply: float  # of a readable one, with the unreadable ones that it takes
    expected_wrong: float = 0.0  # the share of wrong replies that all the sizes together suggest

    @classmethod
    def of(cls, chunk_steps: int, notes: Sequence[PilotNotes], cost: float, calls: int) -> "Pilot":
        readable = max(1, calls - sum(each.unreadable for each in notes))
        disputed = [one for each in notes for one in each.disputed]
        return cls(chunk_steps, sum(each.chunks for each in notes), disputed, cost / readable)

    @cached_property
    def repeating(self) -> list[Disputed]:
        return [each for each in self.disputed if each.repeats]

    @cached_property
    def _mix(self) -> NDArray[np.float64]:
        """The share of chunks at each of `_CHANCES`, by maximum likelihood. Some chunks are harder."""
        seen = Counter((each.right, sum(each.wrong)) for each in self.disputed if not each.repeats)
        seen[1, 0] = self.chunks - len(self.disputed)
        right, wrong = np.array(list(seen)).T[:, :, None]
        chances = _CHANCES[_CHANCES < 0.75]
        likelihood, counts = (1 - chances) ** right * chances**wrong, np.array(list(seen.values()))
        mix = np.full(len(chances), 1 / len(chances))
        for _ in range(_FITTING_ROUNDS if counts.sum() else 0):
            mix *= (counts / (likelihood @ mix)) @ likelihood / counts.sum()
        if len(seen) == 1:
            mix = (chances == 0).astype(float)
        # A size that has had few chances to err must not look flawless by luck.
        trust = (expected := self.chunks * self.expected_wrong) / (expected + _PRIOR_ERRORS)
        mix = trust * mix + (1 - trust) * (
            np.arange(len(mix)) == np.abs(chances - self.expected_wrong).argmin()
        )
        repeating = len(self.repeating) / self.chunks
        return np.concatenate([mix * (1 - repeating), np.zeros(len(_CHANCES) - len(mix) - 1), [repeating]])

    @cached_property
    def _agreement(self) -> float:
        """The chance that two wrong replies to one request agree. It is taken to be 1 until they are seen."""
        counts = [each.wrong for each in self.disputed if not each.repeats]
        alike = sum(votes * (votes - 1) / 2 for each in counts for votes in each)
        return (alike + 0.5) / (sum(sum(each) * (sum(each) - 1) / 2 for each in counts) + 0.5)

    def predict(self, votes: int, steps: int) -> Prescription:
        wrong, agreement = _CHANCES[:-1], self._agreement
        failure, replies = wrong, np.ones_like(wrong)
        if votes > 1:
            # The gambler's ruin, against as many equally likely wrong results as the agreement implies.
            odds = (agreement * wrong / (1 - wrong)) ** votes / agreement
            most = REPLIES_PER_VOTE * votes
            needed = max(votes + 1, ceil((votes + most * agreement) / (1 + agreement)))
            failure = np.minimum(1, odds / (1 + odds) + scipy.special.bdtr(needed - 1, most, 1 - wrong))
            drift = np.maximum(np.abs(1 - wrong - agreement * wrong), votes / most)
            # Even a lone wrong reply costs one more right one.
            replies = np.minimum(
                most, np.maximum(votes / drift, (votes + 1 - (1 - wrong) ** votes) / (1 - wrong))
            )
        per_chunk = min(float(self._mix @ np.append(failure, 1)), 1 - 1e-12)
        whole = steps / self.chunk_steps
        # The last chunk may be short, but its request costs nearly as much.
        cost = (ceil(whole) + whole) / 2 * float(self._mix @ np.append(replies, votes)) * self.cost_per_reply
        return Prescription(self.chunk_steps, votes, 1 + expm1(max(whole, 1) * log1p(-per_chunk)), cost)

    def ceiling(self, steps: int) -> float:
        """An upper 95% limit on the success of any vote, from the chunks whose errors repeat."""
        count = len(self.repeating)
        share = float(scipy.special.betaincinv(count, self.chunks - count + 1, 0.05)) if count else 0.0
        return float((1 - share) ** max(steps / self.chunk_steps, 1))


def pooled(pilots: Sequence[Pilot]) -> dict[int, Pilot]:
    """By chunk size, each with what one steady chance of error at a step would make of it."""
    slips = sum(len(each.disputed) - len(each.repeating) for each in pilots)
    # A chunk that went wrong is counted as half its steps, since it may hold further errors.
    steps = sum((each.chunks - len(each.disputed) / 2) * each.chunk_steps for each in pilots)
    return {
        each.chunk_steps: replace(each, expected_wrong=-expm1(-slips / steps * each.chunk_steps))
        for each in sorted(pilots, key=lambda each: each.chunk_steps)
    }


def cheapest(
    pilots: Iterable[Pilot], steps: int, target: float, fewest_votes: int = 1
) -> Prescription | None:
    """Where none has room to spare, it is the most reliable of those that reach the target at all."""
    every = [each.predict(votes, steps) for each in pilots for votes in range(fewest_votes, MOST_VOTES + 1)]
    if roomy := [each for each in every if 1 - each.success <= (1 - target) / _MARGIN]:
        return min(roomy, key=lambda each: each.cost)
    best = max((each.success for each in every), default=0)
    near = [each for each in every if each.success > target and 1 - each.success <= 1.1 * (1 - best)]
    return min(near, key=lambda each: each.cost, default=None)


def confidence(contenders: int) -> float:
    """The level of each model's interval. They share the chance of a false pass that one alone would have."""
    return 1 - 2 * _FALSE_PASS / contenders


def critical_z(contenders: int) -> float:
    """How many standard errors such an interval reaches each way."""
    return NormalDist().inv_cdf(1 - _FALSE_PASS / contenders)


def items_needed(target: float, failures: int, contenders: int = 1) -> int:
    """The fewest items on which that many failures leave Wilson's lower limit at the target."""
    items, z = max(FEWEST_ITEMS, int(failures / (1 - target))), critical_z(contenders)
    while items * (1 - target) - failures < z * (items * target * (1 - target)) ** 0.5:
        items += 1
    return items


class Confirmation(NamedTuple):
    items: int
    failures_allowed: int
    chance: float  # that it passes, if the prediction is true


def confirmation(target: float, success: float, contenders: int = 1) -> Confirmation:
    """The smallest that is likely to confirm a true prediction, or else the largest that is worth trying."""
    for allowed in range(_MOST_FAILURES_ALLOWED + 1):
        items = items_needed(target, allowed, contenders)
        if scipy.special.bdtr(allowed, items, 1 - success) >= _POWER:
            break
    # At a low target, the fewest items that the gate accepts have room for more failures.
    while items_needed(target, allowed + 1, contenders) <= items:
        allowed += 1
    return Confirmation(items, allowed, float(scipy.special.bdtr(allowed, items, 1 - success)))


def confirmable_target(success: float) -> float | None:
    """The highest round target, from 50% up, that this prediction reaches with room to spare."""
    failure = _MARGIN * (1 - success)
    unit = 10.0 ** floor(log10(failure))
    target = round(1 - ceil(round(failure / unit, 9)) * unit, 12)
    return target if target >= 0.5 else None
