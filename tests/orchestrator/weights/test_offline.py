"""A real llama.cpp, named in the short form, on a machine with no network."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import HfApi

import stepsweep
from tests.orchestrator.harness import COMMAND, finish, start
from tests.providers.real_servers import require_llamacpp

pytestmark = pytest.mark.model
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SLOTS = 2
NO_NETWORK = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
WATCHED = [sys.executable, Path(__file__).with_name("watched_sweep.py"), COMMAND]


def test_a_pinned_model_is_fetched_served_offline_given_a_second_replica_and_kept_full(tmp_path):
    require_llamacpp()
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"], check=False).returncode:
        pytest.skip("needs a network namespace")
    commit = HfApi().model_info(MODEL).sha
    model = [f"models=[llamacpp/{MODEL}]", f"models.llamacpp.revision={commit}"]
    # No GPU is used. Ray is told of two, so that a second replica has a place.
    serving = ["ray.gpus=2", "models.llamacpp.serve.gpus=1", "ray.workers=1"]
    serving.append(f"models.llamacpp.serve.flags=--parallel {SLOTS} --threads 1")
    grid = ["suite.samples=48", "suite.steps=[2]", "suite.look_back=[1]", "decoding.max_tokens=24"]
    sweep = [*model, *serving, *grid, "report=false", "out=run"]
    options = {"cwd": tmp_path, "env": {"HF_HUB_CACHE": str(tmp_path / "cache")}}

    refusal = finish(start(*sweep, command=[*NO_NETWORK, COMMAND], **options), expect=2)
    assert f"{MODEL} is not in the cache" in refusal and not (tmp_path / "run/logs").exists()

    assert commit[:12] in finish(start("fetch", *model, **options), patience_s=900)
    finish(start(*sweep, command=[*NO_NETWORK, *WATCHED], **options), patience_s=900)
    assert stepsweep.open_run(tmp_path / "run").status()["finished"]
    stored = json.loads((tmp_path / "run/run.json").read_text())["models"][MODEL]
    assert (stored["server"]["revision"], stored["config"]["context"]) == (commit, 8192)
    replicas = json.loads((tmp_path / "metrics.json").read_text()).values()
    assert len(replicas) == 2
    assert all(each["n_busy_slots_per_decode"] > 0.8 * SLOTS for each in replicas), replicas
