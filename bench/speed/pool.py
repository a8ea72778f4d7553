"""How near a sweep of unequal models comes to the work divided by the GPUs. All of it is simulated.

The GPUs are only declared to Ray, and each server is a stand-in. A sweep is timed from the command's start to
its last reply. Set STEPSWEEP_BASELINE to a checkout of another version to measure it in the same run.
"""

import math
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil

import stepsweep
from bench.measure import STAND_IN, THIS, checkouts, grid, measure, stepsweep_of

_SLOTS, _START_S = 4, 1
_REPLY_S = {"sim-01": 0.2, "sim-02": 0.2, "sim-03": 0.6, "sim-04": 3.0}
# Ray takes over a second of CPU to start each replica, and here two cores stand in for every node.
_IDEAL_S = {8: 120, 32: 400}
# A sweep with fixed replicas would take many minutes. It is stopped once its pace is steady for this long.
_STEADY_S = 15
_SLOWEST = max(_REPLY_S, key=_REPLY_S.__getitem__)


def run(scratch: Path) -> None:
    times = ", ".join(f"{each:g}" for each in _REPLY_S.values())
    print(f"Simulated: {len(_REPLY_S)} models on servers with {_SLOTS} slots, whose replies take {times} s")
    for gpus, ideal in _IDEAL_S.items():
        items, common, took = _items(gpus), _sweep(gpus), _elastic(gpus, scratch / str(gpus))
        print(f"{gpus} GPUs, {items:,} items for each model, ideal {ideal} s")
        print(f"  {THIS:<14}{took:7.1f} s{took / ideal:7.2f} times the ideal", flush=True)
        others: dict[str, tuple[Path, int | None]] = {
            "even split": (checkouts()[THIS], gpus // len(_REPLY_S))
        }
        others |= {name: (checkout, None) for name, checkout in checkouts().items() if name != THIS}
        for name, (checkout, replicas) in others.items():
            fixed = [f"model_defaults.serve.replicas={replicas}"] if replicas else []
            out = scratch / f"{name.replace(' ', '-')}-{gpus}"
            took = _projected(checkout, [*common, *fixed], out, items, replicas or 1)
            print(f"  {name:<14}{took:7.1f} s{took / ideal:7.2f} times the ideal, projected from its pace")


def _items(gpus: int) -> int:
    return round(_IDEAL_S[gpus] * gpus * _SLOTS / sum(_REPLY_S.values()))


def _sweep(gpus: int) -> list[str]:
    names = [model.replace("-", "_") for model in _REPLY_S]
    lines = [f"models=[{','.join(names)}]"]
    for name, reply_s in zip(names, _REPLY_S.values(), strict=True):
        command = f"{shlex.join(STAND_IN)} {{host}} {{port}} {_SLOTS} {reply_s} {_START_S} {{model}}"
        lines.append(f"models.{name}.serve={{gpus:1,command:'{command}'}}")
    return [*lines, *grid(_items(gpus), 5), f"ray.gpus={gpus}", "report=false"]


def _elastic(gpus: int, folder: Path) -> float:
    folder.mkdir()
    began = time.time()
    measure([*stepsweep_of(checkouts()[THIS]), *_sweep(gpus), "out=out"], folder)
    return max(_ends(folder / "out", *_REPLY_S)) - began


def _projected(checkout: Path, overrides: Sequence[str], out: Path, items: int, replicas: int) -> float:
    """Runs until the slowest model has had all its replicas for a while, and projects when it would end."""
    began, steady_from = time.time(), math.inf

    def steady_ends() -> list[float]:
        return [end for end in _ends(out, _SLOWEST) if end >= steady_from]

    def has_run_enough() -> bool:
        nonlocal steady_from
        if _servers_of(_SLOWEST) >= replicas:
            steady_from = min(steady_from, time.time() + _START_S + _REPLY_S[_SLOWEST])
        return time.time() > steady_from + _STEADY_S and len(steady_ends()) > 3 * _SLOTS * replicas

    measure([*stepsweep_of(checkout), *overrides, f"out={out}"], out.parent, kill_when=has_run_enough)
    ends, steady = _ends(out, _SLOWEST), steady_ends()
    seconds_each = (steady[-1] - steady[0]) / (len(steady) - 1)
    return ends[-1] - began + (items - len(ends)) * seconds_each


def _servers_of(model: str) -> int:
    count = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            count += words[: len(STAND_IN)] == STAND_IN and words[-1] == model
    return count


def _ends(out: Path, *models: str) -> list[float]:
    """The times at which these models' replies came, in order."""
    rows = stepsweep.open_run(out).generations().filter(pl.col("model").is_in(models))
    return sorted(rows.select(pl.col("finished_at").dt.epoch("us") / 1e6).collect().to_series())
