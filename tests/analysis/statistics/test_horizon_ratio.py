"""The ratio of two horizons, and searches that start from their neighbours, on planted models."""

import numpy as np
import pytest

from analysis.answers import Ends
from analysis.statistics.horizon_curves import Tally
from analysis.statistics.horizon_ratio import ratio
from bench.accuracy.ratio import ALIKE, APART, RISING, SEARCH, TWINS, Items, ratio_covers, ratio_of

NO_ITEMS = ({50: {1: True}}, {50: {2: True}})


def test_independent_intervals_add_as_squares():
    found = ratio(Ends(10, 8, 12.5), Ends(20, 16, 25), NO_ITEMS)
    factor = 1.25 ** (2**0.5)
    assert (found.value, found.low, found.high) == pytest.approx((2, 2 / factor, 2 * factor))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (Ends(10, 8, 12.5), Ends(None, 100, None), (None, 8, None)),
        (Ends(None, 100, None), Ends(10, 8, 12.5), (None, 0, 0.125)),
        (Ends(None, 0, 1), Ends(10, 8, 12.5), (None, 8, None)),
        (Ends(None, 0, 1), Ends(None, 0, 1), (None, 0, None)),
        (Ends(None, 100, None), Ends(None, 100, None), (None, 0, None)),
        (Ends(10, 8, None), Ends(10, 10, 10), (1, 0, 1.25)),
    ],
)
def test_a_bounded_horizon_gives_a_bounded_ratio(first, second, expected):
    found = ratio(first, second, NO_ITEMS)
    assert (found.value, found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("verdicts", "has_gaps"), [(NO_ITEMS, True), (({50: {1: False}}, NO_ITEMS[1]), False)]
)
def test_gaps_and_cliffs_offset_nothing(verdicts, has_gaps):
    found = ratio(Ends(10, 8, 12.5), Ends(20, 16, 25), verdicts, has_gaps)
    assert (found.low, found.high) == (16 / 12.5, 25 / 8)


def test_shared_items_narrow_the_ratio_only_where_their_difficulty_is_shared():
    widths = {}
    for alike in (APART, TWINS):
        pairs = [Items(alike, np.random.default_rng(seed)).series("steady", [50, 50]) for seed in range(10)]
        assert sum(ratio_covers(*pair) for pair in pairs) >= 9
        assert sum(ratio_of(*pair).shared_items for pair in pairs) > sum(b.generations for _, b in pairs) / 2
        widths[alike] = np.mean([ratio_of(*pair).high / ratio_of(*pair).low for pair in pairs])
    assert widths[TWINS] < 1.3**2 < 1.35**2 < widths[APART]


def test_a_series_costs_less_than_separate_searches_at_the_same_precision():
    rng = np.random.default_rng(0)
    together = [each for _ in range(4) for each in Items(ALIKE, rng).series("steady", RISING)]
    separate = [Items(ALIKE, rng).search("steady", each.truth) for each in together]
    assert sum(each.steps for each in together) < 0.75 * sum(each.steps for each in separate)
    assert all(each.found.settled for each in together) and sum(each.is_covered for each in together) >= 44


@pytest.mark.parametrize(("before", "times"), [("steady", 0.1), ("steady", 10), ("steep", 1)])
def test_a_model_unlike_its_neighbours_is_still_found(before, times):
    items = Items(APART, np.random.default_rng(0))
    earlier = items.series(before, [50] * 3)
    found = [items.search("steady", 50 * times, earlier) for _ in range(15)]
    assert sum(each.is_covered for each in found) >= 13
    assert sum(ratio_covers(earlier[-1], each) for each in found) >= 13
    assert np.median([each.found.high / each.found.low for each in found]) <= 1.25**2


@pytest.mark.parametrize("generations", [16, 100, 400])
def test_no_prediction_moves_an_estimate_far(generations):
    tallies = {5: Tally(generations * 0.93, generations), 50: Tally(generations / 2, generations)}
    tallies[100] = Tally(generations / 4, generations)
    start = SEARCH.curves.start_from([(-1, tallies)])
    own = SEARCH.curves.posterior(tallies, start.shape_alone())
    leaning = [
        SEARCH.curves.posterior(tallies, start._replace(horizon=at)) for at in np.geomspace(1, 999, 80)
    ]
    moved = max(abs(np.log(each.middle / own.middle)) for each in leaning)
    assert 0 < moved < 0.3 * np.log(own.high / own.low) / 2
