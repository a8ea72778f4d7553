import math
from collections import Counter

import pytest

from orchestrator.placement.policy import Demand, place, predict


def counts(demands, free, cap=math.inf):
    placed = Counter(index for index, _ in place(demands, free, cap))
    return [placed[index] for index in range(len(demands))]


@pytest.mark.parametrize(
    ("demands", "free", "expected"),
    [
        pytest.param([Demand(1, 10**6), Demand(1, 5), Demand(1, 0)], [4], [3, 1, 0], id="one each first"),
        pytest.param([Demand(1, 10**6), Demand(1, 10**6), Demand(2, 5)], [3], [1, 0, 1], id="widest first"),
        pytest.param([Demand(1, 10**4, 1), Demand(1, 10**4, 7)], [8], [1, 7], id="by time and not by items"),
        pytest.param([Demand(1, 599, replicas=1)], [8], [0], id="under two start-ups"),
        pytest.param([Demand(1, 1500, replicas=1)], [8], [2], id="as many as pay"),
        pytest.param([Demand(1, 1, least=3, most=3), Demand(1, 10**6)], [8], [3, 5], id="a fixed number"),
        pytest.param([Demand(1, 10**6, least=2, most=2)], [8], [2], id="and no more"),
        pytest.param([Demand(2, 10**7), Demand(1, 10**5)], [1, 1, 3], [1, 3], id="never across nodes"),
        pytest.param([Demand(1, 10**6, barred={"0"})], [4, 2], [2], id="not where it keeps dying"),
    ],
)
def test_free_gpus_go_to_the_models_that_need_them_most(demands, free, expected):
    assert counts(demands, {str(node): gpus for node, gpus in enumerate(free)}) == expected


def test_the_fullest_node_that_fits_is_used_and_a_cap_holds():
    assert place([Demand(2, 1)], {"empty": 8, "nearly full": 1, "half": 4}) == [(0, "half")]
    assert counts([Demand(2, 10**6), Demand(1, 10**6)], {"a": 8}, cap=4) == [1, 2]


def test_a_prediction_counts_start_ups_and_turns():
    one_after_the_other = predict([Demand(1, 100, startup_s=60), Demand(1, 50, startup_s=30)], [1])
    assert (one_after_the_other.seconds, one_after_the_other.gpu_seconds) == (240, 240)
    shared = predict([Demand(2, 4000, startup_s=10)], [4, 5])
    assert (shared.seconds, shared.gpu_seconds) == (1010, 8080)
    assert predict([Demand(1, 10), Demand(4, 10)], [2, 2]).seconds == math.inf
