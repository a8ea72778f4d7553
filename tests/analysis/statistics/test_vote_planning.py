import polars as pl
import pytest

from analysis.questions.piloting import PilotPlanner
from analysis.statistics.intervals import wilson
from analysis.statistics.vote_planning import Pilot, cheapest, confirmable_target, confirmation, items_needed
from bench.accuracy.prescribe import FullSearch, prescribed
from suites.strategies.pilot import Disputed


@pytest.mark.parametrize(("target", "failures"), [(0.99, 0), (0.99, 5), (0.9, 0), (0.95, 12)])
def test_the_items_needed_are_the_fewest_that_pass_the_gate(target, failures):
    items = items_needed(target, failures)
    lows = [pl.select(wilson(pl.lit(1 - failures / n), pl.lit(n))[0]).item() for n in (items - 1, items)]
    assert lows[0] < target <= lows[1]


def test_against_one_rival_the_prediction_is_the_gamblers_ruin():
    # Every chunk is wrong a tenth of the time, and always in the same way.
    pilot = Pilot(1, 1000, [Disputed(900, (101,), "")] * 100, 1.0, expected_wrong=0.1)
    chosen = pilot.predict(votes=3, steps=95)
    assert chosen.success == pytest.approx((1 + (0.1 / 0.9) ** 3) ** -95, rel=0.01)
    assert chosen.cost == pytest.approx(95 * 3 / 0.8, rel=0.01)


def test_the_prescription_is_near_the_best_of_a_full_search():
    search, chosen = FullSearch(0.01, 50), prescribed({"error_rate": 0.01}, 50, 0.9, seed=1)
    success, cost = search.measured(chosen.chunk_steps, chosen.votes, 2000)
    assert success >= 0.9 and cost <= 1.25 * search.best(0.9)[2]


def test_no_vote_is_prescribed_where_errors_repeat():
    pilot = Pilot(1, 100, [Disputed(0, (7,), "division")] * 5, 1.0)
    assert cheapest([pilot], 200, 0.99) is None and pilot.ceiling(200) < 0.05


def test_the_pilot_tries_no_chunk_above_the_largest():
    assert list(PilotPlanner(200, 0.99, 96, largest=3).wanted({}, {})) == [1, 2, 3]


@pytest.mark.parametrize(("success", "target"), [(0.808, 0.6), (0.95, 0.9), (0.9935, 0.98), (0.7, None)])
def test_a_prediction_is_likely_to_confirm_the_target_that_is_offered_and_not_its_own(success, target):
    assert confirmable_target(success) == target
    assert confirmation(success - 0.001, success).chance < 0.1
    assert target is None or confirmation(target, success).chance > 0.7


@pytest.mark.parametrize(("target", "success"), [(0.5, 0.97), (0.8, 0.999), (0.9, 0.97), (0.99, 0.999)])
def test_a_confirmation_fails_exactly_where_the_gate_would(target, success):
    items, allowed, _ = confirmation(target, success)
    shares = [1 - failures / items for failures in (allowed + 1, allowed)]
    lows = [pl.select(wilson(pl.lit(share), pl.lit(items))[0]).item() for share in shares]
    assert lows[0] < target <= lows[1]
