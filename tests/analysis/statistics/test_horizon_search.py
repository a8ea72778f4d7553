from math import inf

import numpy as np
import pytest

from analysis.statistics.error_trend import error_trend
from analysis.statistics.horizon_search import HorizonSearch
from bench.accuracy.horizon import LENGTHS, planted, try_search

SEARCH = HorizonSearch(LENGTHS)


@pytest.mark.parametrize(("kind", "horizon"), [("steady", 3), ("rising", 100), ("steady", 3000)])
def test_the_interval_covers_the_planted_horizon_within_the_budget(kind, horizon):
    rng = np.random.default_rng(1)
    trials = [try_search(SEARCH, planted(kind, horizon), rng) for _ in range(20)]
    assert sum(each.estimate.low <= horizon <= each.estimate.high for each in trials) >= 18
    assert max(each.steps for each in trials) <= 700 * horizon
    assert np.median([each.estimate.high / each.estimate.low for each in trials]) <= 1.25**2
    verdicts = [error_trend(each.last_steps, each.erred, horizon).verdict for each in trials]
    assert verdicts.count(kind) >= 18


def test_a_model_beyond_the_longest_length_gets_a_bound_cheaply():
    trial = try_search(SEARCH, planted("steady", 10**7), np.random.default_rng(0))
    assert (trial.estimate.low, trial.estimate.high) == (LENGTHS[-1], inf)
    assert trial.steps < 50 * LENGTHS[-1]


def test_a_few_errors_show_no_trend():
    assert error_trend([5, 9, 10, 10], [True, True, False, False], 10).verdict == "unclear"
