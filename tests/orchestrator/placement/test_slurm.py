"""The shipped batch script, on a real Slurm of two nodes."""

import json
import os
import shutil
from pathlib import Path

import pytest

import stepsweep as api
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
ITEMS, IN_FLIGHT = 1500, 8


def test_a_job_meets_its_time_limit_and_the_same_submission_finishes_the_run(tmp_path):
    run = tmp_path / "run"
    with network(2) as net:
        slurm, url = Slurm(net), net.simulator("latency_s=1")
        keys = ["model=sim-a", f"base_url={url}", f"limits.concurrency={IN_FLIGHT}"]
        model = ["models=[endpoint]", *(f"models.endpoint.{key}" for key in keys)]
        submission = [SCRIPT, *model, *grid(ITEMS), "ray.workers=2", f"out={run}"]

        def stored():
            return api.open_run(run).status()["done"]

        def run_until(end):
            """The limit is moved once the sweep is under way, however long that took."""
            job, before = slurm.submit(*submission), net.served()

            def under_way():
                assert not slurm.is_over(job), slurm.output(job)
                working = all(net.titled(host, "ray::work") for host in (1, 2))
                return working and net.served() > before + 2 * IN_FLIGHT

            wait_until(under_way)
            slurm.run("scontrol", "update", f"JobId={job}", f"EndTime={end}")
            wait_until(lambda: slurm.is_over(job))
            wait_until(lambda: not any(net.titled(host, "raylet") for host in (1, 2)))
            return job

        # Warned before its limit, the sweep stores every reply that it was given.
        warned = run_until("now+75seconds")
        assert slurm.field(warned, "ExitCode") == "130:0", slurm.output(warned)
        assert "Continue with" in slurm.output(warned)
        first = stored()
        assert 0 < first == net.served() < ITEMS

        # With no warning, Slurm ends the sweep and Ray together.
        cut_off = run_until("now+1seconds")
        assert slurm.field(cut_off, "JobState") == "TIMEOUT", slurm.output(cut_off)
        assert first < stored() < ITEMS

        net.http(f"http://{address(HUB)}:8000/sim/behaviour", "--data", json.dumps({"latency_s": 0}))
        last = slurm.submit(*submission)
        wait_until(lambda: slurm.is_over(last))
        assert slurm.field(last, "JobState") == "COMPLETED", slurm.output(last)
        rows = generations(run)
        assert rows["status"].to_list() == ["ok"] * ITEMS and rows["item_id"].n_unique() == ITEMS
        # The job that was cut off may repeat what was in flight, and about a second's replies.
        assert net.served() <= ITEMS + 3 * IN_FLIGHT
