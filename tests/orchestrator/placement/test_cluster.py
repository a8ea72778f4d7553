"""Real Ray clusters and a real S3 server. They need root, for the network namespaces."""

import json
import os
import re
import shutil
import signal

import polars as pl
import pytest

import stepsweep as api
from orchestrator.store.folder import Folder
from orchestrator.store.pool_log import pool_records
from tests.orchestrator.harness import COMMAND, finish, generations, grid, kill, wait_until
from tests.orchestrator.placement.network import BIN, HUB, S3_KEYS, address, network
from tests.orchestrator.servers.test_servers import STAND_IN, logged_server

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2"),
]
KEY = "cluster-sentinel-key"


@pytest.fixture
def net():
    with network(3) as made:
        yield made


def simulated(url, concurrency=12):
    keys = ["model=sim-a", f"base_url={url}", f"limits.concurrency={concurrency}"]
    return ["models=[endpoint]", *(f"models.endpoint.{key}" for key in keys)]


def once_each(rows, count):
    return rows["status"].to_list() == ["ok"] * count and rows["item_id"].n_unique() == count


def test_a_sweep_survives_a_worker_a_node_and_the_limiter_and_resumes_after_the_head(net, tmp_path):
    url = net.simulator("latency_s=0.4", f"api_key={KEY}")
    head = net.ray_head(1)
    net.ray_node(2, head)
    command = [
        *simulated(url),
        "models.endpoint.api_key_env=THE_KEY",
        *grid(2500),
        "ray.workers=3",
        "out=run",
    ]
    # Only the driver has the key.
    sweep = net.stepsweep(1, *command, f"ray.address={head}", cwd=tmp_path, env={"THE_KEY": KEY})

    def after_more_replies():
        target = net.served() + 60
        wait_until(lambda: net.served() > target, sweep)

    def limiters():
        return net.titled(1, "ray::Dispatcher") + net.titled(3, "ray::Dispatcher")

    after_more_replies()
    os.kill(net.titled(1, "ray::work")[0], signal.SIGKILL)
    after_more_replies()
    net.ray_node(3, head)
    wait_until(lambda: net.titled(3, "ray::IDLE"), sweep)
    after_more_replies()
    net.kill(2)
    wait_until(lambda: net.titled(3, "ray::work"), sweep)
    after_more_replies()
    (limiter,) = limiters()
    os.kill(limiter, signal.SIGKILL)
    wait_until(lambda: limiters() not in ([], [limiter]), sweep)
    after_more_replies()
    net.kill(1)
    output = sweep.communicate()[0]
    assert output.count("A worker died") >= 2
    assert "The dispatcher died" in output

    net.kill(3)
    assert 0 < api.open_run(tmp_path / "run").status()["done"] < 2500
    head = net.ray_head(2)
    net.ray_node(3, head)
    quicker = [f"ray.address={head}", "models.endpoint.limits.concurrency=200"]
    finish(net.stepsweep(2, "resume", "run", *quicker, cwd=tmp_path, env={"THE_KEY": KEY}))
    assert once_each(generations(tmp_path / "run"), 2500)
    # Each of three deaths may repeat the 12 in flight and about a second's replies.
    assert net.served() <= 2500 + 3 * (12 + 40)
    assert net.run(HUB, "grep", "-rlD", "skip", KEY, net.scratch, tmp_path, check=False).returncode == 1


def test_servers_take_turns_on_the_node_with_gpus_and_a_node_without_the_folder_is_found(net, tmp_path):
    head = net.ray_head(1)
    net.ray_node(2, head, "--num-gpus=2")
    names = ["sim_01", "sim_02", "sim_03"]
    serve = (
        "model_defaults.serve.gpus=1",
        *(f"models.{name}.serve.command={logged_server(tmp_path)}" for name in names),
    )
    command = [f"models=[{','.join(names)}]", *serve, "models.sim_03.serve.replicas=2", *grid(20), "out=run"]
    finish(net.stepsweep(1, *command, f"ray.address={head}", cwd=tmp_path))
    running = peak = 0
    for line in (tmp_path / "turns").read_text().splitlines():
        running += 1 if line.startswith("start") else -1
        peak = max(peak, running)
    assert (running, peak) == (0, 2)
    assert len(generations(tmp_path / "run")) == 60

    net.ray_node(3, head, hiding=tmp_path)
    (tmp_path / "turns").unlink()
    output = finish(net.stepsweep(1, "resume", "run", "suite.samples=21", cwd=tmp_path), 2)
    assert f"The node {address(3)} does not see" in output
    assert not (tmp_path / "turns").exists()


def test_replicas_follow_the_nodes_and_no_request_for_them_goes_to_a_proxy(net, tmp_path):
    net.env |= {"http_proxy": "http://127.0.0.1:9", "RAY_CLOUD_INSTANCE_ID": "a-pod"}
    head = net.ray_head(1)
    net.ray_node(2, head, "--num-gpus=4")
    serve = f"{{gpus:1,command:'{{python}} -I {STAND_IN} {{host}} {{port}} 8 1 0 {{model}}'}}"
    command = ["models=[sim_01]", f"models.sim_01.serve={serve}", *grid(2000), "ray.gpus=6", "out=run"]
    command += ["model_defaults.serve.restarts=0", f"ray.address={head}"]
    sweep = net.stepsweep(1, *command, cwd=tmp_path)

    def replicas():
        return [each for pool in pool_records(Folder.at(str(tmp_path / "run"))) for each in pool.replicas]

    def requested():
        return re.findall(
            r"(\d+) from request_res", net.run(1, BIN / "ray", "status", f"--address={head}").stdout
        )

    wait_until(lambda: sum(each.replies > 0 for each in replicas()) == 4, sweep)
    # Ray's status lags by several seconds.
    assert wait_until(requested, sweep) in (["5"], ["6"])
    net.kill(2)
    net.ray_node(3, head, "--num-gpus=8")
    assert "was lost" in finish(sweep)
    assert once_each(generations(tmp_path / "run"), 2000)
    assert 4 < len(replicas()) <= 10
    wait_until(lambda: not requested())


def test_ray_job_submit_from_a_folder_with_its_own_analysis_module(net, tmp_path):
    url = net.simulator()
    net.ray_node(2, net.ray_head(1, dashboard=True))
    (tmp_path / "job").mkdir()
    (tmp_path / "job/analysis.py").write_text("raise SystemExit('the wrong analysis')")
    submit = [
        BIN / "ray",
        "job",
        "submit",
        "--address=http://127.0.0.1:8265",
        f"--working-dir={tmp_path}/job",
    ]
    net.run(1, *submit, "--", "stepsweep", *simulated(url), *grid(50), "ray.workers=2", f"out={tmp_path}/run")
    assert once_each(generations(tmp_path / "run"), 50)
    assert net.titled(2, "ray::"), "the second node ran nothing"


def test_kill_and_resume_on_s3(net, tmp_path):
    weed = os.environ.get("WEED") or shutil.which("weed")
    if not weed:
        pytest.skip("SeaweedFS's weed is not on PATH, and $WEED does not name it")
    url, keys, run = net.simulator("latency_s=0.3"), net.s3(weed), "s3://bucket/runs/one"
    head = net.ray_head(1)
    net.ray_node(2, head)

    def stepsweep(*arguments):
        # Only the driver has the credentials.
        return net.stepsweep(1, *arguments, cwd=tmp_path, env=keys)

    sweep = stepsweep(*simulated(url), *grid(1500), f"out={run}", f"ray.address={head}", "ray.workers=2")
    wait_until(lambda: net.served() > 100, sweep)
    assert "Another sweep" in finish(stepsweep("resume", run), 2)
    wait_until(lambda: net.served() > 900, sweep)
    kill(sweep)
    assert 800 < json.loads(finish(stepsweep("status", run, "--json")))["done"] < 1500
    output = finish(stepsweep("resume", run, "report=true", "models.endpoint.limits.concurrency=100"))
    assert f"{run}/report/report.html" in output
    finish(stepsweep("export", run, "rows.parquet"))
    assert once_each(pl.read_parquet(tmp_path / "rows.parquet"), 1500)
    assert net.served() <= 1500 + 12 + 60
    secret = S3_KEYS["AWS_SECRET_ACCESS_KEY"]
    assert (
        net.run(HUB, "grep", "-rlD", "skip", secret, *net.scratch.glob("ray*"), check=False).returncode == 1
    )
    wrong = net.stepsweep(1, "status", run, cwd=tmp_path, env=keys | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert "Cannot read s3://bucket" in finish(wrong, 1)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_embedded_ray_keeps_to_loopback_and_bears_a_long_tmpdir(net, tmp_path):
    log = tmp_path / "calls"
    tracing = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto", "-o", log]
    command = [COMMAND, "models=[sim_01]", *grid(3), "ray.workers=1", f"out={tmp_path}/run"]
    (long_tmpdir := tmp_path / ("t" * 80)).mkdir()
    net.run(1, "env", f"HOME={tmp_path}", f"TMPDIR={long_tmpdir}", *tracing, *command)
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]*)"', log.read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
