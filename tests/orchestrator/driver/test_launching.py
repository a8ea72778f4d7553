"""Ways to start a sweep."""

import sys

import pytest

from tests.orchestrator.harness import generations, grid, models, scripted, stepsweep

# Ray starts in one folder, and sweeps are launched from another.
SCRIPT = """
import os, sys
import stepsweep
from orchestrator.config.schema import RayConfig
from orchestrator.placement.ray_session import ray_session

with ray_session(RayConfig(), "suites.arithmetic"):
    os.chdir("../b")
    for chdir in ("true", "false"):
        run = stepsweep.sweep(*sys.argv[1:], f'out="{chdir}/model=a,b#c"', f"hydra.job.chdir={chdir}")
        print(run.status()["done"], run.table(by=["steps"])["ok"].max())
"""


@pytest.mark.slow
def test_from_python_a_relative_out_lands_under_the_callers_folder(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    with scripted() as server:
        script = [sys.executable, "-c", SCRIPT]
        output = stepsweep(*models(server, "m"), *grid(2), cwd=tmp_path / "a", command=script)
    assert output.splitlines().count("2 2") == 2
    assert [len(generations(tmp_path / "b" / chdir / "model=a,b#c")) for chdir in ("true", "false")] == [2, 2]
    assert not list((tmp_path / "a").iterdir())


@pytest.mark.slow
def test_multirun_runs_every_job_in_its_own_subfolder_and_returns_the_worst_status(tmp_path):
    (tmp_path / "analysis.py").write_text("raise SystemExit('the wrong analysis')")
    with scripted() as server:
        keys = "models.endpoint.api_key_env=UNSET,FIRST,SECOND"
        command = ["--multirun", *models(server, "m"), keys, *grid(2), "out=many"]
        env = {"FIRST": "1", "SECOND": "2", "PYTHONPATH": str(tmp_path)}
        assert "UNSET is not set" in stepsweep(*command, cwd=tmp_path, env=env, expect=2)
    for name in ("FIRST", "SECOND"):
        assert len(generations(tmp_path / "many" / f"models.endpoint.api_key_env={name}")) == 2


def test_in_a_users_script_a_module_that_would_hide_ours_is_named(tmp_path):
    (tmp_path / "analysis.py").write_text("")
    attempt = "try:\n import stepsweep\nexcept ImportError as error:\n print(error)"
    output = stepsweep(cwd=tmp_path, command=[sys.executable, "-c", attempt])
    assert f"{tmp_path}/analysis.py hides stepsweep's own package" in output
