"""The lines of docs/checkpoints.md that send a series to MLflow, against MLflow's own local store."""

import os
import re
import subprocess
import sys
from math import isfinite
from pathlib import Path

import pytest

import stepsweep

PAGE = Path(__file__).parents[1] / "docs/checkpoints.md"
ERROR_RATES = {"sim_01": 1.0, "sim_02": 0.08, "sim_03": 0.0}


@pytest.mark.slow
def test_mlflow_holds_each_checkpoints_figures_at_its_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "DATABRICKS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    planted = [
        f"models.{name}={{position:{100 * at},extra_body:{{simulate:{{faults:{{error_rate:{rate}}}}}}}}}"
        for at, (name, rate) in enumerate(ERROR_RATES.items())
    ]
    grid = ["suite.variant=strict", "suite.steps=[2,40]", "suite.look_back=[1]", "suite.samples=12"]
    run = stepsweep.sweep(f"models=[{','.join(ERROR_RATES)}]", *planted, *grid, "out=runs/checkpoints")
    (program,) = re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text(encoding="utf-8"))
    subprocess.run([sys.executable, "-c", program], check=True)

    from mlflow import MlflowClient

    client, frame = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db"), run.by_position()
    (logged,) = client.search_runs(["0"])
    assert list(map(isfinite, frame["horizon"])) == [False, True, False]
    for name in ("horizon", "paper_first_correct", "paper_first_correct_low", "share_step_error"):
        history = [(each.step, each.value) for each in client.get_metric_history(logged.info.run_id, name)]
        assert sorted(history) == [row for row in frame.select("position", name).rows() if isfinite(row[1])]
