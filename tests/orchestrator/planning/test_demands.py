"""The warning that the output cap would cut off even a flawless model."""

import pytest

from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve
from orchestrator.planning.estimates.demands import grid_notices
from orchestrator.planning.plan import Plan
from orchestrator.store.folder import Folder
from tests.orchestrator.harness import grid, models, scripted, stepsweep


def warnings(folder, *overrides):
    config = resolve(compose_tree(overrides))
    return list(grid_notices(Plan(config, Folder.at(folder)), config.models))


def test_it_names_the_shortest_length_that_is_cut_off_and_only_the_strategies_that_are(tmp_path):
    lengths, strategies = grid(1, "5,95,5000,6000"), "strategies=[trace,answer_only]"
    (warning,) = warnings(tmp_path, "models=[sim_01,sim_02]", *lengths, strategies)
    assert "under trace, a flawless reply at 5,000 steps" in warning
    assert "sim-01 and 1 more is 32,000" in warning and "models.sim_01.decoding.max_tokens" in warning


def test_a_cap_that_the_context_lowers_names_the_context(tmp_path):
    (warning,) = warnings(tmp_path, "models=[sim_01]", *grid(1, 95), "models.sim_01.context=3000")
    assert "Raise models.sim_01.context" in warning


def test_any_suite_with_a_simulated_model_is_covered(tmp_path):
    suite = ["suite=procbench", "suite.samples=1", "decoding.max_tokens=20"]
    assert warnings(tmp_path, "models=[sim_01]", *suite)


@pytest.mark.parametrize("experiment", ["quickstart", "rehearsal", "paper"])
def test_the_shipped_experiments_fit(tmp_path, experiment):
    assert not warnings(tmp_path, f"experiment={experiment}", "suite.samples=1")


@pytest.mark.slow
def test_plan_and_the_sweep_both_give_it(tmp_path):
    with scripted() as server:
        command = [*models(server, "a"), *grid(1, 5000)]
        for output in (stepsweep("plan", *command, cwd=tmp_path), stepsweep(*command, cwd=tmp_path)):
            assert "a flawless reply at 5,000 steps" in " ".join(output.split())
