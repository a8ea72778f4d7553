"""Sets the GPU-hours that `plan` predicts from a pilot beside those that the rest of the run takes.

The GPUs are only declared to Ray, and each server is the simulator.
"""

from pathlib import Path

import stepsweep
from bench.measure import STEPSWEEP, measure
from orchestrator.store.folder import Folder
from orchestrator.store.pool_log import pool_records

_SERVERS = {"sim_01": (1, 6), "sim_02": (2, 12)}  # GPUs and slots
_PILOT, _SAMPLES = 150, 500


def run(scratch: Path) -> None:
    asked = [f"models=[{','.join(_SERVERS)}]", "ray.gpus=3", "score=false", "report=false"]
    asked += ["suite.inputs=[float_1_10]", "suite.operations=[add]", "suite.look_back=[1]"]
    asked += ["suite.steps=[2,8]", f"suite.samples={_SAMPLES}", f"out={scratch / 'run'}"]
    for name, (gpus, slots) in _SERVERS.items():
        command = f"'{{stepsweep}} simulate --host {{host}} --port {{port}} slots={slots} start_s=1'"
        asked += [f"models.{name}.serve.command={command}", f"models.{name}.serve.gpus={gpus}"]
        asked += [f"models.{name}.extra_body.simulate.latency_s=0.15"]
    measure([STEPSWEEP, *asked, f"suite.samples={_PILOT}"], scratch)
    predicted = stepsweep.plan(*asked).pools.filter(gpus=3)["gpu_hours"].item()
    measure([STEPSWEEP, *asked], scratch)
    used = sum(each.gpu_seconds for each in pool_records(Folder.at(scratch / "run"))[-1].replicas) / 3600
    print(f"Simulated: {predicted:.4f} GPU-hours predicted, {used:.4f} used, {predicted / used:.2f} times")
