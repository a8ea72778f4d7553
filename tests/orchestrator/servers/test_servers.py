"""Managed servers, with the simulator as the server."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import combinations
from pathlib import Path

import psutil
import pytest

import stepsweep as api
from orchestrator.config.schema import ModelConfig, Serve
from orchestrator.servers.exit_cause import may_pass
from orchestrator.servers.process import ServerProcess
from orchestrator.store.folder import Folder
from orchestrator.store.pool_log import pool_records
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
from tests.orchestrator.sweeping import sweep_with

STAND_IN = Path(__file__).parents[3] / "bench/peers/stand_in.py"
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


@pytest.mark.slow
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


# Its engine dies after three replies, once. The process lives on, as vLLM's does.
DYING = """import http.server, json, pathlib, sys
marker, replies = pathlib.Path("died"), []
dies = not marker.exists()
marker.touch()
class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, failure, body):
        self.send_response(failure if dies and len(replies) > 3 else 200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
    def do_GET(self):
        self.answer(503, {})
    def do_POST(self):
        replies.append(self.rfile.read(int(self.headers["Content-Length"])))
        choice = {"message": {"content": "<answer>1</answer>"}, "finish_reason": "stop"}
        self.answer(500, {"choices": [choice]})
http.server.HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""


@pytest.mark.slow
def test_a_server_that_outlives_its_engine_is_restarted(tmp_path):
    (tmp_path / "dying.py").write_text(DYING)
    serve = "models.sim_01.serve.command='{python} dying.py {host} {port}'"
    output = stepsweep("models=[sim_01]", serve, *grid(20), "out=run", cwd=tmp_path)
    assert "/health answers HTTP 503" in output and "Starting it again" in output
    assert generations(tmp_path / "run")["status"].to_list() == ["ok"] * 20


# The first to be started does SETBACK at its fourth request. It answers nothing meanwhile, not even /health.
HELD_UP = """import http.server, json, os, pathlib, signal, subprocess, sys, time
marker, replies = pathlib.Path("started"), []
is_first = not marker.exists()
marker.touch()
def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)
def be_slow():
    time.sleep(3)
def be_throttled():
    with subprocess.Popen(["sh", "-c", "while sleep 0.1; do kill -CONT $PPID; done"]) as throttle:
        for _ in range(30):
            freeze()
        throttle.kill()
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
    def do_POST(self):
        replies.append(self.rfile.read(int(self.headers["Content-Length"])))
        if is_first and len(replies) == 4:
            SETBACK()
        self.do_GET()
        choice = {"message": {"content": "<answer>1</answer>"}, "finish_reason": "stop"}
        self.wfile.write(json.dumps({"choices": [choice]}).encode())
http.server.HTTPServer.request_queue_size = 128
http.server.HTTPServer((sys.argv[1], int(sys.argv[2])), Handler).serve_forever()
"""


@pytest.mark.parametrize(("setback", "restarts"), [("freeze", 1), ("be_slow", 0), ("be_throttled", 0)])
def test_a_frozen_server_is_restarted_and_a_slow_one_is_not(tmp_path, monkeypatch, setback, restarts):
    monkeypatch.setattr("orchestrator.servers.process._HEALTH_EVERY_S", 0.05)
    monkeypatch.setattr("orchestrator.servers.probes._TIMEOUT_S", 0.3)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "held_up.py").write_text(HELD_UP.replace("SETBACK", setback))
    serve = "models.sim_01.serve.command='{python} held_up.py {host} {port}'"
    done = sweep_with(tmp_path / "run", ["models=[sim_01]", serve, *grid(8)])
    assert done.printed.count("Starting it again") == done.printed.count("SIGSTOP") == restarts
    assert len(done.ok) == 8


def test_another_program_that_took_the_port_is_not_taken_for_the_server(tmp_path):
    command = "sh -c 'echo {port} $LLAMA_ARG_ENDPOINT_METRICS $* > said; sleep 60' sglang serve"
    server, said = ServerProcess(ModelConfig("m", serve=Serve(command)), {}, loopback=True), tmp_path / "said"
    with ThreadPoolExecutor() as threads:
        starting = threads.submit(server.start, str(tmp_path))
        port, *metrics_switches = wait_until(lambda: said.exists() and said.read_text().split())
        with HTTPServer(("127.0.0.1", int(port)), Healthy) as stranger:
            stranger.handle_request()
            failure = starting.exception()
        server.stop()
    assert may_pass(str(failure)) and "another program took its port" in str(failure)
    assert metrics_switches == ["1", "serve", "--enable-metrics"]


class Healthy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()


@pytest.mark.slow
def test_unequal_models_share_a_pool_and_each_server_sees_only_its_own_cards(tmp_path):
    script = tmp_path / "serve.sh"
    script.write_text(f'echo "$6 $CUDA_VISIBLE_DEVICES" >> cards; exec {sys.executable} -I {STAND_IN} "$@"')
    command = ["models=[sim_01,sim_02,sim_03]", *grid(400), "ray.gpus=4", "report=true", "out=run"]
    for name, gpus, reply_s in (("sim_01", 2, 0.05), ("sim_02", 1, 0.05), ("sim_03", 1, 1)):
        serve = f"{{gpus:{gpus},command:'sh serve.sh {{host}} {{port}} 8 {reply_s} 0 {{model}}'}}"
        command.append(f"models.{name}.serve={serve}")
    env = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1", "CUDA_VISIBLE_DEVICES": "4,5,6,7"}
    sweep = start(*command, cwd=tmp_path, env=env)
    wait_until((tmp_path / "run/pool").exists, sweep)
    run = api.open_run(tmp_path / "run")
    wait_until(
        lambda: (each := run.status()["models"]["sim-03"])["replicas"] > 1 and each["tokens_per_s"], sweep
    )
    assert "of 4 GPUs in use" in finish(sweep)

    assert generations(tmp_path / "run")["attempts"].to_list() == [1] * 1200
    replicas = pool_records(Folder.at(str(tmp_path / "run")))[0].replicas
    seen = sorted((tmp_path / "cards").read_text().splitlines())
    assert set(seen) <= {f"{each.models[0]} {','.join(each.devices)}" for each in replicas}
    assert {device for each in replicas for device in each.devices} == set("4567")
    for one, other in combinations(replicas, 2):
        assert one.until <= other.began or not set(one.devices) & set(other.devices)
    assert sum(each.replies for each in replicas) == 1200
    assert run.status()["gpus"]["in_use"] == 0
    assert "Which model held which GPUs (simulated)" in (tmp_path / "run/report/report.html").read_text()
