"""The shipped batch script, on a real Slurm of two nodes."""

import json
import os
import shutil
from pathlib import Path

import pytest

import stepsweep as api
from orchestrator.store.manifest import MANIFEST_FILE
from tests.orchestrator.harness import generations, grid, wait_until
from tests.orchestrator.placement.network import HUB, address, network
from tests.orchestrator.placement.slurm import Slurm

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(
        os.geteuid() != 0 or not (shutil.which("ip") and shutil.which("sbatch")),
        reason="needs root, iproute2 and Slurm",
    ),
]
SCRIPT = Path(__file__).parents[3] / "examples/slurm/sweep.sbatch"
SIMULATOR = f"http://{address(HUB)}:8000"
ITEMS, IN_FLIGHT = 1500, 8


@pytest.fixture(scope="module")
def slurm():
    with network(2) as net:
        made = Slurm(net)
        net.simulator()
        yield made


def set_latency(slurm, seconds):
    slurm.net.http(f"{SIMULATOR}/sim/behaviour", "--data", json.dumps({"latency_s": seconds}))


def submit(slurm, run, *options):
    keys = ["model=sim-a", f"base_url={SIMULATOR}/v1", f"limits.concurrency={IN_FLIGHT}"]
    model = ["models=[endpoint]", *(f"models.endpoint.{key}" for key in keys)]
    return slurm.submit(*options, SCRIPT, *model, *grid(ITEMS), "ray.workers=2", f"out={run}")


def stored(run):
    return api.open_run(run).status()["done"] if (run / MANIFEST_FILE).exists() else 0


def wait_for(slurm, job, condition):
    def holds():
        assert not slurm.is_over(job), slurm.output(job)
        return condition()

    wait_until(holds)


def works_on_both_nodes(slurm):
    return all(slurm.net.titled(host, "ray::work") for host in (1, 2))


def test_one_submission_outlasts_its_time_limit_and_a_preemption(slurm, tmp_path):
    run, served_before = tmp_path / "run", slurm.net.served()
    set_latency(slurm, 1)
    job = submit(slurm, run)

    # The limit is moved once the sweep is under way, however long that took.
    wait_for(slurm, job, lambda: works_on_both_nodes(slurm) and stored(run))
    slurm.run("scontrol", "update", f"JobId={job}", "EndTime=now+110seconds")
    wait_for(slurm, job, lambda: slurm.field(job, "Restarts") == "1")
    assert slurm.ending(job)[0] == "PENDING"
    first = stored(run)
    assert first == slurm.net.served() - served_before, "a reply was lost in spite of the warning"

    # Slurm holds a requeued job for a while, and keeps the limit that was moved.
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=60", "StartTime=now")
    wait_for(slurm, job, lambda: works_on_both_nodes(slurm) and stored(run) > first)
    slurm.submit("--partition=urgent", "--nodes=2", "--wrap=true")
    wait_for(slurm, job, lambda: slurm.field(job, "Restarts") == "2")
    assert slurm.ending(job)[0] == "PENDING"

    set_latency(slurm, 0)
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    wait_until(lambda: slurm.is_over(job))
    assert slurm.ending(job) == ("COMPLETED", "0:0", "2"), slurm.output(job)
    assert slurm.output(job).count("generations to make") == 3
    assert slurm.output(job).count("requeues itself") == 1
    rows = generations(run)
    assert rows["status"].to_list() == ["ok"] * ITEMS and rows["item_id"].n_unique() == ITEMS
    # The preemption may repeat what was in flight, and about a second's replies.
    assert slurm.net.served() - served_before <= ITEMS + 3 * IN_FLIGHT
    assert not any(slurm.net.titled(host, "raylet") for host in (1, 2))


def test_a_job_with_a_long_tmpdir_that_is_warned_and_then_cancelled_stays_ended(slurm, tmp_path):
    (long_tmpdir := tmp_path / ("t" * 60)).mkdir()
    set_latency(slurm, 2)
    job = submit(slurm, tmp_path / "run", f"--export=ALL,TMPDIR={long_tmpdir}")
    wait_for(slurm, job, lambda: works_on_both_nodes(slurm) and stored(tmp_path / "run"))
    slurm.signal(job, "USR1")
    slurm.signal(job, "TERM")
    assert slurm.ending(job) == ("FAILED", "130:0", "0"), slurm.output(job)
    assert "Continue with" in slurm.output(job)


def test_a_job_is_not_requeued_without_progress_or_past_its_cap(slurm, tmp_path):
    set_latency(slurm, 1)
    capped = submit(slurm, tmp_path / "capped", "--nodes=1", "--export=ALL,STEPSWEEP_MAX_REQUEUES=0")
    never_healthy = ["models=[sim_01]", "models.sim_01.serve.command=sleep 600"]
    stuck = slurm.submit("--nodes=1", SCRIPT, *never_healthy, *grid(5), f"out={tmp_path}/stuck")
    wait_for(slurm, capped, lambda: stored(tmp_path / "capped"))
    slurm.signal(capped, "USR1")
    wait_for(slurm, stuck, lambda: any(slurm.net.titled(host, "watchdog") for host in (1, 2)))
    slurm.signal(stuck, "USR1")
    for job, cause in ((capped, "STEPSWEEP_MAX_REQUEUES=0"), (stuck, "stored no result")):
        assert slurm.ending(job) == ("FAILED", "130:0", "0"), slurm.output(job)
        assert cause in slurm.output(job)
