"""Which sweeps run in the user's process."""

import resource

import pytest

from orchestrator.cli import main
from tests.orchestrator.harness import grid

SMALL = ["models=[sim_01]", *grid(20)]
FIVE_MODELS = ["models=[sim_01,sim_02,sim_03,sim_04,sim_05]", "suite=arithmetic"]


class Placed(BaseException):
    pass


@pytest.fixture
def on_ray(tmp_path, monkeypatch):
    """Runs a command until it chooses a placement, and says whether that is Ray."""

    def placed(_config, on_ray):
        raise Placed(on_ray)

    def run(*arguments):
        with pytest.raises(Placed) as chosen:
            main([*arguments, f"out={tmp_path}"])
        return chosen.value.args[0]

    monkeypatch.setattr("orchestrator.driver.engine.placed", placed)
    return run


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (SMALL, False),
        ([*SMALL, "repeats=100"], False),
        ([*SMALL, "repeats=101"], True),
        ([*SMALL, "ray.workers=1"], True),
        ([*SMALL, "ray.address=auto"], True),
        ([*SMALL, "models.sim_01.serve.gpus=1"], True),
        ([*FIVE_MODELS, *grid(100)], False),
        (["experiment=rehearsal"], True),
        (["horizon", "models=[sim_01]"], False),
        (["horizon", *FIVE_MODELS], True),
    ],
)
def test_only_a_small_sweep_with_no_gpu_and_no_cluster_runs_in_process(on_ray, arguments, expected):
    assert on_ray(*arguments) is expected


def test_a_submitted_job_uses_its_cluster(on_ray, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:9")
    assert on_ray(*SMALL)


@pytest.mark.parametrize(
    ("limits", "expected"), [((106, 4096), True), ((106, 106), False), ((256, 4096), False)]
)
def test_ray_is_used_where_only_its_workers_could_open_enough_sockets(on_ray, monkeypatch, limits, expected):
    monkeypatch.setattr(resource, "getrlimit", lambda _: limits)
    assert on_ray(*SMALL) is expected
