"""What a conversation is expected to cost."""

import pytest

from orchestrator.dispatcher.forecast import CostForecast


def under_way(count, cost, hold=1.0, most_calls=None):
    forecast = CostForecast()
    for key in range(count):
        forecast.begin(key, hold, most_calls)
        forecast.update(key, cost)
    return forecast


@pytest.mark.parametrize(("most_calls", "expected"), [(None, 16), (3, 3), (500, 16)])
def test_until_one_finishes_it_is_a_guess_from_the_first_call(most_calls, expected):
    assert under_way(5, 0.1, most_calls=most_calls).expected == expected


def test_it_rises_with_the_dearest_and_not_with_the_number_under_way():
    assert under_way(1, 40).expected == under_way(10_000, 40).expected == 60


def test_cheap_ones_that_finish_first_do_not_lower_it_to_their_own_cost():
    forecast = under_way(4, 1.0)
    forecast.finish(0, 1.0)
    assert forecast.expected == 4
    forecast.forget(1)
    forecast.finish(2, 3.0)
    forecast.finish(3, 5.0)
    assert forecast.expected == 3
