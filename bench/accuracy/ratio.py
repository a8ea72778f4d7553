"""Drives the searches of a series of planted checkpoints, and the ratio that `stepsweep compare` gives."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import exp, inf, log, sqrt
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from analysis.answers import Ends
from analysis.statistics.horizon_curves import MOST_NEIGHBOURS, Tally
from analysis.statistics.horizon_ratio import Ratio, ratio
from analysis.statistics.horizon_search import Estimate, HorizonSearch
from bench.accuracy.horizon import planted

SERIES, JUMPS = 30, 200  # trials a row
RISING = tuple(30 * 1.12**place for place in range(12))
# The correlation between two models of an item's difficulty, on a normal scale.
APART, ALIKE, TWINS = 0.0, 0.7, 0.98
SEARCH = HorizonSearch(range(1, 1001))
_MOST_ITEMS = 1500  # at one length


@dataclass(frozen=True)
class Searched:
    truth: float
    verdicts: dict[int, dict[int, bool]]  # by length and place
    tallies: dict[int, Tally]
    found: Estimate
    own: Ends
    rounds: int

    @property
    def steps(self) -> int:
        return sum(length * tally.n for length, tally in self.tallies.items())

    @property
    def generations(self) -> int:
        return sum(tally.n for tally in self.tallies.values())

    @property
    def is_covered(self) -> bool:
        return self.found.low <= self.truth <= self.found.high


class Items:
    """Items whose difficulty models share so far as they are `alike`. Each model's own curve is unchanged."""

    def __init__(self, alike: float, rng: np.random.Generator) -> None:
        self._alike, self._rng = alike, rng
        self._difficulty = defaultdict[int, np.ndarray](lambda: rng.normal(size=_MOST_ITEMS))

    def search(self, kind: str, horizon: float, earlier: Sequence[Searched] = ()) -> Searched:
        """One search, in a run that holds those of the `earlier` checkpoints."""
        model, others = planted(kind, horizon), Counter[int]()
        for each in earlier:
            others |= Counter({length: tally.n for length, tally in each.tallies.items()})
        nearest = earlier[::-1][:MOST_NEIGHBOURS]
        start = SEARCH.curves.start_from([(-away, each.tallies) for away, each in enumerate(nearest, 1)])
        verdicts: dict[int, dict[int, bool]] = defaultdict(dict)
        tallies, rounds = dict[int, Tally](), 0
        while wanted := SEARCH.next_round(tallies, start=start, others=others):
            rounds += 1
            for length, count in wanted.items():
                own = verdicts[length]
                places = range(len(own), len(own) + count)
                luck = sqrt(1 - self._alike) * self._rng.normal(size=count)
                difficulty = sqrt(self._alike) * self._difficulty[length][places] + luck
                own.update(zip(places, (difficulty < ndtri(model.chance(length))).tolist(), strict=True))
                tallies[length] = Tally(sum(own.values()), len(own))
        alone = SEARCH.estimate(tallies, start.shape_alone() if start else None)
        ends = Ends(
            alone.horizon if 0 < alone.horizon < inf else None,
            alone.low,
            alone.high if alone.high < inf else None,
        )
        # A cap puts the horizon between the last length that fits and the next.
        truth = int(horizon) + 0.5 if kind == "capped" else horizon
        return Searched(truth, verdicts, tallies, SEARCH.estimate(tallies, start), ends, rounds)

    def series(self, kind: str, horizons: Sequence[float]) -> list[Searched]:
        done: list[Searched] = []
        for horizon in horizons:
            done.append(self.search(kind, horizon, done))
        return done


def ratio_of(first: Searched, second: Searched) -> Ratio:
    return ratio(first.own, second.own, (first.verdicts, second.verdicts))


def ratio_covers(first: Searched, second: Searched) -> bool:
    found = ratio_of(first, second)
    return found.low <= second.truth / first.truth <= (found.high or inf)


def _precision(searches: Sequence[Searched]) -> str:
    """How often the interval covers, the factor that it spans on each side, and the estimate's real error."""
    covered = np.mean([each.is_covered for each in searches])
    within = [each for each in searches if 0 < each.found.low < each.found.high < inf]
    factor = exp(np.mean([log(each.found.high / each.found.low) / 2 for each in within]))
    error = sqrt(np.mean([log(each.found.horizon / each.truth) ** 2 for each in within]))
    return f"{covered:6.1%} {factor:5.2f} {error:5.1%}"


def _ratios(pairs: Sequence[tuple[Searched, Searched]]) -> str:
    """How often the interval covers, the factor that it spans on each side, and the share of items shared."""
    found = [ratio_of(*pair) for pair in pairs]
    factor = exp(np.mean([log(each.high / each.low) / 2 for each in found if each.low and each.high]))
    shared = sum(each.shared_items for each in found) / sum(second.generations for _, second in pairs)
    return f"{np.mean([ratio_covers(*pair) for pair in pairs]):6.1%} {factor:5.2f} {shared:4.0%}"


def _series_row(name: str, kind: str, alike: float, horizons: Sequence[float]) -> None:
    rng = np.random.default_rng(0)
    together = [Items(alike, rng).series(kind, horizons) for _ in range(SERIES)]
    separate = [
        [items.search(kind, each) for each in horizons]
        for items in (Items(alike, rng) for _ in range(SERIES))
    ]
    ours, theirs = ([each for series in side for each in series] for side in (together, separate))
    costs = (
        sum(getattr(each, cost) for each in ours) / sum(getattr(each, cost) for each in theirs)
        for cost in ("steps", "generations", "rounds")
    )
    pairs = ([pair for series in side for pair in pairwise(series)] for side in (together, separate))
    columns = [
        " ".join(f"{cost:5.2f}" for cost in costs),
        *map(_precision, (ours, theirs)),
        *map(_ratios, pairs),
    ]
    print(f"{name:20} {alike:5} | {' | '.join(columns)}", flush=True)


def _jump_rows(alike: float) -> None:
    rng = np.random.default_rng(0)
    jumps = [("steady", "steady", times) for times in (0.1, 0.5, 0.7, 1.4, 2, 10)]
    jumps += [("steady", "steep", 1), ("steady", "lapsing", 1), ("steep", "steady", 1)]
    pairs = defaultdict(list)
    for _ in range(JUMPS):
        items = Items(alike, rng)
        earlier = {kind: items.series(kind, [50] * 3) for kind in ("steady", "steep")}
        for before, after, times in jumps:
            pairs[before, after, times].append(
                (earlier[before][-1], items.search(after, 50 * times, earlier[before]))
            )
    for (before, after, times), own in pairs.items():
        name = f"{before} to {after}, x{times}"
        print(f"{name:24} {alike:5} | {_precision([last for _, last in own])} | {_ratios(own)}", flush=True)


def run(_scratch: Path) -> None:
    print(f"Planted series of 12 checkpoints, {SERIES} a row, at level 0.5 and precision 1.25.")
    print(
        "Horizons rise from 30 by 12% a checkpoint, unless the row says otherwise. Ratios are of neighbours."
    )
    titles = (
        "cost over separate| horizon, in series | horizon, separate  | ratio, in series  | ratio, separate"
    )
    print(f"{'':26} | {titles}")
    horizon, of_two = " cover width error", " cover width same"
    print(f"{'errors':20} alike | steps  gens rounds| {horizon} | {horizon} | {of_two} | {of_two}")
    for kind in ("steady", "rising", "mixed", "lapsing", "steep", "capped"):
        for alike in (APART, ALIKE) if kind != "capped" else (APART,):
            _series_row(kind, kind, alike, RISING)
    _series_row("steady, all 50", "steady", TWINS, [50] * 12)
    _series_row("steady, from 3", "steady", ALIKE, [each / 10 for each in RISING])
    _series_row("steady, 40 70 40 ...", "steady", ALIKE, [40, 70] * 6)

    print(f"\nA jump after three checkpoints whose horizon is 50, {JUMPS} a row.")
    print(f"{'errors and jump':24} alike | {horizon} | {of_two}")
    for alike in (APART, ALIKE):
        _jump_rows(alike)
