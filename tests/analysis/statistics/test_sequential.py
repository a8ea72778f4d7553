import subprocess
import sys

import numpy as np
import pytest

from analysis.statistics.sequential import interval, is_settled
from bench.accuracy.early_stopping import paper_accuracies, sample_cell


def chance_of_ever_missing(total, population, precision):
    """Exact: follows every order of drawing, and adds up those whose interval ever loses the truth."""
    alive, lost = {0: 1.0}, 0.0
    for n in range(1, population + 1):
        reached = {}
        for hits, chance in alive.items():
            right = (total - hits) / (population - n + 1)
            for after, step in ((hits + 1, right), (hits, 1 - right)):
                if step > 0:
                    reached[after] = reached.get(after, 0) + chance * step
        alive = {}
        for hits, chance in reached.items():
            low, high = interval(hits, n, population, precision)
            if low - 1e-9 <= total / population <= high + 1e-9:
                alive[hits] = chance
            else:
                lost += chance
    return lost


@pytest.mark.parametrize("total", [0, 3, 30, 60, 110])
def test_the_interval_holds_at_every_moment_at_once(total):
    assert chance_of_ever_missing(total, 120, 0.1) <= 0.05


def test_it_spends_much_of_its_error_rate_and_so_is_tight():
    assert chance_of_ever_missing(60, 120, 0.1) > 0.025


@pytest.mark.parametrize("accuracy", [0.05, 0.5])
def test_coverage_at_the_stop(accuracy):
    rng = np.random.default_rng(1)
    stops = [sample_cell(accuracy, 1000, 0.08, rng) for _ in range(200)]
    assert np.mean([stop.covered for stop in stops]) >= 0.95
    assert max(stop.n for stop in stops) < 300


@pytest.mark.parametrize(("population", "precision"), [(1, 0.03), (7, 0.2), (60, 0.1), (100, 0.03)])
def test_settled_means_that_the_interval_is_within_the_precision(population, precision):
    for n in range(1, population + 1):
        for correct in range(n + 1):
            low, high = interval(correct, n, population, precision)
            within = max(high - correct / n, correct / n - low) <= precision + 1e-9
            assert is_settled(correct, n, population, precision) == within, (correct, n)


def test_the_ends():
    assert interval(0, 0, 100) == (0, 1)
    assert not is_settled(0, 0, 100, 0.5)
    assert interval(37, 100, 100) == pytest.approx((0.37, 0.37))
    with pytest.raises(ValueError, match="impossible"):
        interval(5, 4, 100)


def test_the_benchmark_falls_as_the_paper_reports():
    accuracies = np.reshape(paper_accuracies(0.9), (10, 14))
    assert accuracies.mean(axis=1)[[0, -1]] == pytest.approx([0.61, 0.20])


def test_workers_can_import_it_without_polars():
    code = (
        "import sys, analysis.statistics.sequential; sys.exit(bool({'polars', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
