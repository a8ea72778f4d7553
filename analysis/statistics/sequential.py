"""Intervals that stay valid however early sampling stops.

A cell holds `population` items, some unknown number of which the model would get right, and they are drawn in
a uniformly random order without replacement. A candidate for that number is ruled out once the outcomes so
far are much likelier under a rival that lies a fixed gap away. Under the true number that likelihood ratio is
a supermartingale, so by Ville's inequality the chance that it ever reaches 1/a is at most a.
"""

from bisect import bisect_left
from math import ceil, floor, inf, lgamma, log

ERROR_RATE = 0.05
# Each rival's gap, in units of the precision, and its part of the error rate. A gap of one precision rules
# out the nearest candidates soonest; the wide one gives a useful interval while there are few outcomes.
RIVALS = ((1, 0.95), (5, 0.05))
ROUNDING = 1e-9


def interval(correct: int, n: int, population: int, precision: float = 0.03) -> tuple[float, float]:
    """A 95% interval for the accuracy on the whole cell, valid at every n at once.

    It is tuned to `precision`, which may be anything that was chosen before the outcomes were seen.
    """
    _check(correct, n, population)
    if n == 0:
        return 0.0, 1.0
    low = _fewest_plausible(correct, n, population, precision) / population
    high = 1 - _fewest_plausible(n - correct, n, population, precision) / population
    return min(low, correct / n), max(high, correct / n)


def is_settled(correct: int, n: int, population: int, precision: float) -> bool:
    """Whether both ends of `interval` lie within `precision` of the accuracy so far, in constant time."""
    _check(correct, n, population)
    return n > 0 and all(
        _too_few(ceil((hits / n - precision) * population - ROUNDING) - 1, hits, n, population, precision)
        for hits in (correct, n - correct)
    )


def _check(correct: int, n: int, population: int) -> None:
    if not 0 <= correct <= n <= population:
        raise ValueError(f"{correct} correct of {n} drawn from {population} is impossible.")


def _fewest_plausible(hits: int, n: int, population: int, precision: float) -> int:
    # The likelihood is log-concave, so the candidates that are too few form one run.
    candidates = range(floor(hits / n * population) + 1)
    return bisect_left(
        candidates, True, key=lambda total: not _too_few(total, hits, n, population, precision)
    )


def _too_few(total: int, hits: int, n: int, population: int, precision: float) -> bool:
    if total < hits:
        return True
    own = _log_likelihood(total, hits, n, population)
    for multiple, part in RIVALS:
        rival = min(population, total + max(1, round(multiple * precision * population)))
        if _log_likelihood(rival, hits, n, population) - own >= -log(part * ERROR_RATE / 2):
            return True
    return False


def _log_likelihood(total: int, hits: int, n: int, population: int) -> float:
    others, misses = population - total, n - hits
    if others < misses:
        return -inf
    return lgamma(total + 1) - lgamma(total - hits + 1) + lgamma(others + 1) - lgamma(others - misses + 1)
