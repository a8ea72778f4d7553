"""Simulates early stopping: how often its intervals hold, and how much of the paper's grid it saves."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from analysis.statistics.sequential import interval, is_settled

LENGTHS = range(5, 96, 10)
POPULATION = 55 * 100  # one model's items at one length of the paper's grid
MODELS = 14
PRECISION, TRIALS = 0.03, 1000
REPORTED = (0.61, 0.20)  # the paper's mean accuracy at its shortest and longest length


@dataclass(frozen=True)
class Stop:
    n: int
    covered: bool
    error: float


def sample_cell(accuracy: float, population: int, precision: float, rng: np.random.Generator) -> Stop:
    """Feeds one cell's outcomes in random order until it is settled, at the last one if not before."""
    total = round(accuracy * population)
    running = np.cumsum(rng.permutation(population) < total).tolist()
    n, correct = next(
        (n, hits) for n, hits in enumerate(running, 1) if is_settled(hits, n, population, precision)
    )
    low, high = interval(correct, n, population, precision)
    truth = total / population
    return Stop(n, low - 1e-9 <= truth <= high + 1e-9, correct / n - truth)


def paper_accuracies(spread: float) -> list[float]:
    """Each model's accuracy at each length. The mean falls geometrically between the paper's two figures.

    Models lie evenly about the mean, over `spread` of the room that there is on its nearer side.
    """
    means = np.geomspace(*REPORTED, len(LENGTHS))
    offsets = np.linspace(-spread, spread, MODELS)
    return [float(mean + offset * min(mean, 1 - mean)) for mean in means for offset in offsets]


def run(_scratch: Path) -> None:
    rng = np.random.default_rng(0)

    print(f"Simulated cells of {POPULATION:,} items, stopped at {100 * PRECISION:g} points either way")
    print("accuracy  coverage  mean items  bias, points")
    for accuracy in (0.02, 0.2, 0.5, 0.61, 0.9):
        stops = [sample_cell(accuracy, POPULATION, PRECISION, rng) for _ in range(TRIALS)]
        coverage, items, bias = np.mean([(stop.covered, stop.n, stop.error) for stop in stops], axis=0)
        print(f"{accuracy:8.0%}  {coverage:8.1%}  {items:10,.0f}  {100 * bias:+12.2f}")

    print(f"\nThe paper's grid, with mean accuracy falling from {REPORTED[0]:.0%} to {REPORTED[1]:.0%}")
    for name, spread in (("every model at the mean", 0.0), ("models spread widely about it", 0.9)):
        stops = [sample_cell(each, POPULATION, PRECISION, rng) for each in paper_accuracies(spread)]
        used, planned = sum(stop.n for stop in stops), POPULATION * len(stops)
        print(f"{name}: {used:,} of {planned:,} generations, {1 - used / planned:.1%} saved")
