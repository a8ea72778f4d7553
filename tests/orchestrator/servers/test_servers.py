"""Managed servers, with the simulator as the server."""

import json

import psutil
import pytest

import stepsweep as api
from tests.orchestrator.harness import (
    alive,
    family,
    finish,
    generations,
    grid,
    on_both_placements,
    start,
    stepsweep,
    titled,
    wait_until,
)

AGENTS = ("ray::DashboardAgent", "ray::RuntimeEnvAgent")
# Notes when it starts and stops, and on which GPUs.
LOGGED = """#!/bin/sh
echo "start $1 $CUDA_VISIBLE_DEVICES $HOME" >> "$(dirname "$0")/turns"
trap 'echo "stop $1" >> "$(dirname "$0")/turns"; exit' TERM
stepsweep simulate --host "$2" --port "$3" &
wait
"""


def logged_server(folder):
    script = folder / "serve.sh"
    script.write_text(LOGGED)
    script.chmod(0o755)
    return f"'{script} {{model}} {{host}} {{port}}'"


def simulators(folder):
    running = psutil.process_iter(["cmdline", "cwd"])
    return [
        p
        for p in running
        if p.info["cwd"] == str(folder) and "simulate" in (p.info["cmdline"] or ()) and alive(p)
    ]


def test_models_take_turns_on_one_gpu_and_a_finished_sweep_starts_no_server(tmp_path):
    serve = f"{{command:{logged_server(tmp_path)},gpus:1}}"
    command = ["models=[sim_01,sim_02]", f"models.sim_01.serve={serve}", f"models.sim_02.serve={serve}"]
    command += [*grid(3), "ray.gpus=1", "out=run"]
    stepsweep(*command, cwd=tmp_path, env={"HOME": str(tmp_path)})
    turns = [line.split() for line in (tmp_path / "turns").read_text().splitlines()]
    assert [turn[0] for turn in turns] == ["start", "stop", "start", "stop"]
    assert {tuple(turn[2:]) for turn in turns[::2]} == {("0", str(tmp_path))}
    assert json.loads((tmp_path / "run/run.json").read_text())["models"]["sim-01"]["server"]["server"]
    assert not simulators(tmp_path)

    stepsweep(*command, cwd=tmp_path)
    assert len((tmp_path / "turns").read_text().splitlines()) == 4


@pytest.mark.slow
def test_in_a_search_each_model_keeps_the_one_gpu_for_all_its_rounds(tmp_path):
    serve = f"{{command:{logged_server(tmp_path)},gpus:1}}"
    command = ["models=[sim_01,sim_02]", f"models.sim_01.serve={serve}", f"models.sim_02.serve={serve}"]
    stepsweep(
        "horizon", *command, "horizon.longest=12", "report=false", "ray.gpus=1", "out=run", cwd=tmp_path
    )
    turns = [line.split()[0] for line in (tmp_path / "turns").read_text().splitlines()]
    assert turns == ["start", "stop", "start", "stop"]
    assert set(generations(tmp_path / "run")["model"]) == {"sim-01", "sim-02"}


@pytest.mark.slow
@on_both_placements
def test_a_server_that_dies_is_restarted_and_a_killed_driver_leaves_nothing_behind(tmp_path, placement):
    def done():
        return (tmp_path / "run/run.json").exists() and api.open_run(tmp_path / "run").status()["done"]

    command = ["models=[sim_01]", "model_defaults.limits.rpm=1200", *grid(150), *placement, "out=run"]
    sweep = start(*command, cwd=tmp_path)
    wait_until(done, sweep)
    (first,) = simulators(tmp_path)[-1:]
    first.kill()
    before = done()
    wait_until(lambda: done() > before + 30, sweep)
    # Ray's two idle agents try for a minute to report the death, and then exit by themselves.
    everything = {*family(sweep), *simulators(tmp_path)} - {*titled(sweep, AGENTS)}
    sweep.kill()
    wait_until(lambda: not any(map(alive, everything)))
    assert "its server died" in sweep.communicate()[0]

    finish(start("resume", "run", "model_defaults.limits.rpm=null", cwd=tmp_path))
    assert generations(tmp_path / "run")["status"].to_list() == ["ok"] * 150


@pytest.mark.slow
def test_new_weights_behind_the_same_name_are_refused(tmp_path):
    branch = tmp_path / "hub/models--sim-01/refs/main"
    branch.parent.mkdir(parents=True)
    branch.write_text("aaa")
    env = {"HF_HUB_CACHE": str(tmp_path / "hub")}
    stepsweep("models=[sim_01]", *grid(1), "out=run", cwd=tmp_path, env=env)
    branch.write_text("bbb")
    output = stepsweep("resume", "run", "suite.samples=2", cwd=tmp_path, env=env, expect=1)
    assert "Set models.sim_01.revision=aaa" in output
    assert len(generations(tmp_path / "run")) == 1


@pytest.mark.slow
def test_a_first_start_whose_download_broke_off_is_tried_again(tmp_path):
    script = tmp_path / "serve.sh"
    script.write_text(
        '#!/bin/sh\n[ -e tried ] && exec stepsweep simulate --host "$1" --port "$2"\n'
        "touch tried; echo 'httpx.ReadTimeout: The read operation timed out'; exit 1\n"
    )
    script.chmod(0o755)
    serve = f"models.sim_01.serve.command='{script} {{host}} {{port}}'"
    assert "Starting it again" in stepsweep("models=[sim_01]", serve, *grid(1), "out=run", cwd=tmp_path)
