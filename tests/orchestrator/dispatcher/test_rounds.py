"""What the dispatcher keeps from one round to the next."""

import stepsweep
from tests.orchestrator.dispatcher.world import Bucket, World, model, use_and_refusals
from tests.orchestrator.harness import models, on_both_placements
from tests.orchestrator.harness import stepsweep as command
from tests.orchestrator.sweeping import simulating


def test_a_rate_that_was_learned_holds_in_the_next_round():
    world = World([model()], Bucket(2), jobs=60)
    first = world.run(30)
    world.run(2)
    world.next_round()
    second = world.run(3)
    assert use_and_refusals(first[:10], 1)[1] > 0.5
    assert len(second) >= 4 and use_and_refusals(second, 1)[1] < 0.2


def test_what_a_rounds_workers_still_hold_is_free_in_the_next():
    world = World([model(concurrency=4)], workers=1, latency=100)
    assert len(world.run(1)) == 4
    assert world.dispatcher.check_state("0", (0, "tools"), None) is True
    world.next_round()
    assert len(world.run(1)) == 4
    assert world.dispatcher.check_state("another", (0, "tools"), None) is True


@on_both_placements
def test_a_search_with_tools_pays_for_one_check(tmp_path, placement):
    with simulating() as server:
        search = ["strategies=[calculator]", "horizon.longest=12", "report=false", "out=run"]
        command("horizon", *models(server, "sim-m"), *search, *placement, cwd=tmp_path)
    run = stepsweep.open_run(tmp_path / "run")
    rows = run.generations().collect()
    assert len(list(tmp_path.glob("run/items/*"))) > 1
    assert server.requests == rows["calls"].sum() + 1
