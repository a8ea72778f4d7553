"""Elastic replicas and their windows, on a clock that the test turns."""

from collections import Counter
from statistics import mean

import pytest

from orchestrator.placement.policy import Demand, predict
from tests.orchestrator.servers.pool_world import TOKENS_PER_S, Kind, PoolWorld


def finished(world):
    return not world.manager.failures and [world.done[at] for at in range(len(world.kinds))] == [
        kind.items for kind in world.kinds
    ]


@pytest.mark.parametrize("gpus", [8, 16, *(pytest.param(gpus, marks=pytest.mark.slow) for gpus in (32, 64))])
def test_thirteen_unequal_models_end_near_the_work_divided_by_the_gpus(tmp_path, gpus):
    widths_and_times = [(1, 200 + 70 * at) for at in range(10)] + [(2, 200), (2, 400), (2, 600)]
    kinds = [Kind(25 * gpus, reply_s, width, slots=6, start_s=240) for width, reply_s in widths_and_times]
    world = PoolWorld(tmp_path, kinds, [8] * (gpus // 8), tick=60).run()
    assert finished(world)
    assert world.now <= 1.2 * sum(kind.gpu_seconds for kind in kinds) / gpus
    assert not world.thrown_away and set(world.sent.values()) == {1}
    measured = [Demand(each.gpus, each.items, each.reply_s / each.slots, each.start_s) for each in kinds]
    assert predict(measured, [8] * (gpus // 8)).seconds == pytest.approx(world.now, rel=0.2)


def test_freed_gpus_go_to_the_model_with_most_left_unless_its_number_is_fixed(tmp_path):
    def world_of(name, **serve):
        return PoolWorld(
            tmp_path / name, [Kind(items, serve=serve) for items in (100, 100, 1000)], [4], 10
        ).run()

    elastic, fixed = world_of("elastic"), world_of("fixed", replicas=1)
    assert finished(elastic) and finished(fixed) and elastic.now < 0.5 * fixed.now
    assert Counter(server.model for server in fixed.servers) == {0: 1, 1: 1, 2: 1}
    assert sum(server.model == 2 for server in elastic.servers) == 4


def test_a_long_queue_at_the_first_replica_does_not_keep_work_from_the_next(tmp_path):
    first, *later = PoolWorld(tmp_path, [Kind(5000, reply_s=600)], [4]).run(300).servers
    assert len(first.queue) > 40
    assert [len(server.running) for server in later] == [8, 8, 8]


def test_a_wide_model_gets_the_gpus_that_narrow_ones_free(tmp_path):
    world = PoolWorld(tmp_path, [Kind(100), Kind(100), Kind(800, gpus=2)], [4]).run()
    assert finished(world)
    assert world.servers[0].model == 2
    assert sum(server.model == 2 for server in world.servers) == 2


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(Kind(700, reply_s=5, start_s=300), id="work shorter than two start-ups"),
        pytest.param(Kind(200, limits={"concurrency": 4}), id="held by a ceiling"),
        pytest.param(Kind(100, reply_s=20, limits={"rpm": 6}), id="held by a rate"),
        pytest.param(Kind(200, serve={"env": {"CUDA_VISIBLE_DEVICES": "3"}}), id="tied to a card"),
    ],
)
def test_no_replica_is_added_that_would_not_help(tmp_path, kind):
    world = PoolWorld(tmp_path, [kind], [8], tick=2).run()
    assert finished(world) and len(world.servers) == 1


def test_an_empty_replica_stops_while_its_sibling_finishes(tmp_path):
    world = PoolWorld(tmp_path, [Kind(600, spread=1.5)], [4]).run()
    assert finished(world) and not world.thrown_away
    early = [server for server in world.servers if server.stopped and server.stopped < world.now - 20]
    assert len(world.servers) == 4 and len(early) == 3
    logs = {path.read_text() for path in (tmp_path / "logs").iterdir()}
    assert logs == {f"the log of {server.address}\n" for server in early}


def test_one_replica_fetches_the_weights_and_the_rest_use_its_commit(tmp_path):
    kind = Kind(5000, start_s=900, serve={"download_gb": 30, "replicas": 3})
    world = PoolWorld(tmp_path, [kind, Kind(5000, start_s=900)], [8]).run(800)
    assert len(world.servers) == 2
    world.run(600)
    assert Counter(server.model for server in world.servers) == {0: 3, 1: 5}
    assert [server.config.revision for server in world.servers] == [None, None, *["abc"] * 6]


def test_nodes_may_come_and_go_more_often_than_a_server_may_die(tmp_path):
    world = PoolWorld(tmp_path, [Kind(1200)], [4]).run(400)
    for number in range(5):
        assert len(world.alive) == 4
        world.lose(f"node{number}")
        world.run(100)
        world.sizes[f"node{number + 1}"] = 4
        world.run(200)
    assert finished(world.run())


def test_replicas_that_die_together_spend_one_restart(tmp_path):
    world = PoolWorld(tmp_path, [Kind(1200, serve={"restarts": 1})], [4]).run(400)
    for server in world.alive:
        server.break_off()
        server.pending.set_result("killed")
    assert finished(world.run()) and len(world.servers) == 8


@pytest.mark.parametrize("node_goes", [True, False])
def test_a_death_is_not_final_until_it_is_known_whether_the_node_went_too(tmp_path, node_goes):
    world = PoolWorld(tmp_path, [Kind(200, serve={"restarts": 0})], [1]).run(200)
    world.servers[0].break_off()
    world.servers[0].pending.set_result("killed")
    world.run(30)
    if node_goes:
        world.sizes = {"new": 1}
    assert finished(world.run()) == node_goes


def test_a_node_on_which_a_server_never_starts_is_passed_over(tmp_path):
    world = PoolWorld(tmp_path, [Kind(1000)], [1, 2, 4], cap=3)
    world.broken.add("node1")
    assert finished(world.run())
    assert sum(server.node == "node2" for server in world.servers) == 2


def test_a_command_that_cannot_start_is_tried_once(tmp_path):
    world = PoolWorld(tmp_path, [Kind(5000)], [8, 8])
    world.broken |= {"node0", "node1"}
    assert "did not start: CUDA error (see logs/sim-0.log" in world.run().manager.failures[0]
    assert len(world.servers) == 1


def test_the_cluster_is_asked_for_the_replicas_that_pay_under_the_cap_until_the_end(tmp_path):
    world = PoolWorld(tmp_path, [Kind(5000, gpus=2)], [], cap=9)
    world.autoscales = True
    assert world.run(300).asked[-1] == ([], [2])
    world.sizes["node0"] = 4
    assert world.run(600).asked[-1] == ([2, 2], [2, 2])
    world.sizes |= {"node1": 4, "node2": 4}
    assert world.run(100).asked[-1] == ([2] * 4, [])
    assert world.manager.gpus() == (8, 9) and world.manager.idle_nodes() == {"node2"}
    world.manager.close()
    assert world.asked[-1] == ([], [])


@pytest.mark.parametrize("slots", [8, 300])
def test_a_window_keeps_its_server_full_with_a_short_queue(tmp_path, slots):
    world = PoolWorld(tmp_path, [Kind(40 * slots, slots=slots)], [1], tick=1).run(900)
    (server,) = world.servers
    samples = [(len(server.running), len(server.queue)) for _ in range(300) if world.run(1)]
    assert mean(running for running, _ in samples) > 0.9 * slots
    assert max(queue for _, queue in samples) <= 0.15 * slots + 2


@pytest.mark.parametrize("slots", [8, 150])
def test_a_short_run_records_a_full_servers_true_speed(tmp_path, slots):
    (record,) = PoolWorld(tmp_path, [Kind(1500, slots=slots, spread=0.8)], [1], tick=1).run().records()
    assert (record.card, record.devices, record.replies, record.live) == ("H100", ["0"], 1500, False)
    assert record.saturated_tokens / record.saturated_s == pytest.approx(slots * TOKENS_PER_S, rel=0.1)
