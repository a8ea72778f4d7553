"""Drives the search of `stepsweep horizon` against simulated models whose horizons are known."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf, log
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from analysis.statistics.error_trend import error_trend
from analysis.statistics.horizon_curves import Tally
from analysis.statistics.horizon_search import Estimate, HorizonSearch
from suites.arithmetic.procedure import MAX_STEPS

HORIZONS = (3, 10, 30, 100, 300, 1000, 3000)
TRIALS = 200
LENGTHS = range(1, MAX_STEPS + 1)
_STEPS = np.arange(MAX_STEPS + 1)


@dataclass(frozen=True)
class Planted:
    clean: NDArray[np.float64]  # the chance of no error in the first n steps, from n = 0
    lapse: float = 0.0  # the chance of failing at any length, with no wrong step
    cap: float = inf  # every longer generation is cut off

    def chance(self, length: int) -> float:
        """Of a right generation."""
        return float(self.clean[length]) * (1 - self.lapse) if length <= self.cap else 0.0


def planted(kind: str, horizon: float, level: float = 0.5) -> Planted:
    """A model whose success falls to the level at that length."""
    share = _STEPS / horizon
    match kind:
        case "steady":
            return Planted(level**share)
        case "rising":  # the chance of an error is 5 times as high at the horizon as at the start
            return Planted(level ** ((share + 2 * share**2) / 3))
        case "steep":
            return Planted(level ** (share**4))
        case "mixed":  # each item has a steady rate of its own, and these vary as a gamma of shape 3
            return Planted((1 + (level ** (-1 / 3) - 1) * share) ** -3)
        case "lapsing":
            return Planted((level / 0.8) ** share, lapse=0.2)
        case "capped":
            return Planted(level ** (share / 5), cap=horizon)
    raise ValueError(kind)


@dataclass
class Trial:
    estimate: Estimate = field(init=False)
    steps: int = 0
    rounds: int = 0
    last_steps: list[int] = field(default_factory=list)
    erred: list[bool] = field(default_factory=list)


def try_search(search: HorizonSearch, model: Planted, rng: np.random.Generator) -> Trial:
    trial = Trial()
    tallies: dict[int, Tally] = {}
    while wanted := search.next_round(tallies):
        trial.rounds += 1
        for length, count in wanted.items():
            first_errors = np.searchsorted(-model.clean, -rng.random(count))
            right = (first_errors > length) & (rng.random(count) >= model.lapse) & (length <= model.cap)
            before = tallies.get(length, Tally(0, 0))
            tallies[length] = Tally(before.right + int(right.sum()), before.n + count)
            reached = int(min(length, model.cap))
            trial.last_steps += np.minimum(first_errors, reached).tolist()
            trial.erred += (first_errors <= reached).tolist()
            trial.steps += length * count
    trial.estimate = search.estimate(tallies)
    return trial


def run(_scratch: Path) -> None:
    rng, search = np.random.default_rng(0), HorizonSearch(LENGTHS)
    print(f"Simulated models, {TRIALS} searches a row, at level 0.5 and precision 1.25")
    print("errors   horizon  covered  within 1.25  steps / horizon: mean  most  rounds  steady  rising")
    for kind in ("steady", "rising", "steep", "lapsing", "capped"):
        for horizon in HORIZONS if kind in ("steady", "rising") else HORIZONS[1::2]:
            trials = [try_search(search, planted(kind, horizon), rng) for _ in range(TRIALS)]
            found = [trial.estimate for trial in trials]
            # A cap puts the horizon anywhere between that length and the next.
            covered = np.mean([e.low <= horizon + (kind == "capped") and horizon <= e.high for e in found])
            close = np.mean([abs(log(each.horizon / horizon)) <= log(1.25) for each in found])
            costs = [trial.steps / horizon for trial in trials]
            said = Counter(
                error_trend(each.last_steps, each.erred, round(each.estimate.horizon)).verdict
                for each in trials
            )
            print(
                f"{kind:8} {horizon:7,}  {covered:7.1%}  {close:11.1%}"
                f"  {np.mean(costs):21.0f}  {max(costs):4.0f}"
                f"  {np.mean([trial.rounds for trial in trials]):6.1f}"
                f"  {said['steady'] / TRIALS:6.0%}  {said['rising'] / TRIALS:6.0%}",
                flush=True,
            )

    print(f"\nSimulated steady models near or beyond the longest length, {MAX_STEPS:,}")
    print("  horizon  covered  said to be beyond  steps / longest: mean")
    for horizon in (9_000, 12_000, 30_000, 1_000_000):
        trials = [try_search(search, planted("steady", horizon), rng) for _ in range(TRIALS)]
        covered = np.mean([each.estimate.low <= horizon <= each.estimate.high for each in trials])
        beyond = np.mean([each.estimate.low == MAX_STEPS for each in trials])
        cost = np.mean([each.steps for each in trials]) / MAX_STEPS
        print(f"{horizon:9,}  {covered:7.1%}  {beyond:17.0%}  {cost:21.0f}")
