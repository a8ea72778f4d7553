"""The nearest sequence that never rises. Importing SciPy's would add a tenth to the time of a report."""

from collections.abc import Iterable


def non_increasing(values: Iterable[float], weights: Iterable[float]) -> list[float]:
    """Isotonic regression: each run of values that rises is replaced by its weighted mean."""
    pools: list[tuple[float, float, int]] = []
    for mean, weight in zip(values, weights, strict=True):
        count = 1
        while pools and pools[-1][0] < mean:
            earlier, its_weight, its_count = pools.pop()
            mean = (mean * weight + earlier * its_weight) / (weight + its_weight)
            weight, count = weight + its_weight, count + its_count
        pools.append((mean, weight, count))
    return [mean for mean, _, count in pools for _ in range(count)]
