"""Time, CPU and memory of a command and of every process that it starts. Linux only."""

import ctypes
import itertools
import json
import os
import re
import select
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

STEPSWEEP = str(Path(sys.executable).with_name("stepsweep"))
STAND_IN = [sys.executable, "-I", "-S", str(Path(__file__).with_name("peers") / "stand_in.py")]
THIS = "this version"
_PR_SET_CHILD_SUBREAPER = 36
_SAMPLE_S, _SAMPLES_PER_MEMORY = 0.1, 5
# Memory is read at each of the first samples, or the peak of a short command would be missed.
_FIRST_SAMPLES = 50


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_s: float
    peak_mb: float  # proportional set size, so that shared pages count once
    # Without mapped files, whose share changes whenever another program loads the same libraries.
    peak_allocated_mb: float


def measure(
    command: Sequence[object],
    folder: Path,
    env: Mapping[str, str] | None = None,
    kill_when: Callable[[], bool] | None = None,
) -> Usage:
    # Orphans become our children, so that they stay in sight.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    others = {each.pid for each in psutil.Process().children(recursive=True)}
    began, peak, allocated, killed = time.monotonic(), 0, 0, False
    # Sampled, because Ray does not wait for its workers, and so the kernel never adds up their CPU for us.
    cpu: dict[psutil.Process, float] = {}

    def measured() -> list[psutil.Process]:
        return [each for each in psutil.Process().children(recursive=True) if each.pid not in others]

    with (folder / "log").open("w") as log:
        words = list(map(str, command))
        process = subprocess.Popen(
            words, cwd=folder, env={**os.environ, **(env or {})}, stdout=log, stderr=log
        )
        ended = os.pidfd_open(process.pid)
        for sample in itertools.count():
            select.select([ended], [], [], _SAMPLE_S)
            running = measured()
            for each in running:
                with suppress(psutil.Error):
                    cpu[each] = sum(each.cpu_times()[:2])
            if process.poll() is not None:
                break
            allocated = max(allocated, sum(map(_allocated, running)))
            if sample < _FIRST_SAMPLES or not sample % _SAMPLES_PER_MEMORY:
                peak = max(peak, sum(map(_memory, running)))
                if kill_when and kill_when():
                    killed = _kill(running)
    seconds = time.monotonic() - began
    os.close(ended)
    while left := measured():
        _kill(left)
        psutil.wait_procs(left, timeout=5)
    if process.returncode and not killed:
        raise RuntimeError(f"{words[0]} failed:\n{(folder / 'log').read_text()[-3000:]}")
    return Usage(seconds, sum(cpu.values()), peak / 2**20, allocated / 2**20)


@dataclass(frozen=True)
class Simulator:
    url: str

    def models(self, *names: str) -> list[str]:
        first, *others = names
        chosen = [
            "models=[endpoint]",
            f"models.endpoint.model={first}",
            f"models.endpoint.base_url={self.url}",
        ]
        return chosen + [f"+models.{name}={{model:{name},base_url:{self.url}}}" for name in others]

    def count(self, name: str) -> int:
        return sum(model[name] for model in self._call("stats")["models"].values())

    def change(self, **behaviour: object) -> None:
        self._call("behaviour", json.dumps(behaviour).encode())

    def _call(self, route: str, body: bytes | None = None) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url.removesuffix('/v1')}/sim/{route}", body) as response:
            return json.load(response)


@contextmanager
def simulator(*settings: str) -> Iterator[Simulator]:
    with subprocess.Popen(
        [STEPSWEEP, "simulate", "--port", "0", *settings], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield Simulator(next(iter(server.stdout or ())).split()[-1])
        finally:
            server.kill()


def checkouts() -> dict[str, Path]:
    """This one, after the checkout of another version that STEPSWEEP_BASELINE may name."""
    baseline = os.environ.get("STEPSWEEP_BASELINE")
    return ({"baseline": Path(baseline).resolve()} if baseline else {}) | {THIS: Path(__file__).parents[1]}


def stepsweep_of(checkout: Path) -> list[object]:
    """The command that runs that checkout. Ray's workers find it by the variable."""
    return ["env", f"PYTHONPATH={checkout}", sys.executable, checkout / "run.py"]


def grid(items: int, steps: int) -> list[str]:
    """One dataset, at one length."""
    dataset = [
        "suite=arithmetic",
        "suite.inputs=[float_1_10]",
        "suite.operations=[mixed]",
        "suite.look_back=[3]",
    ]
    return [*dataset, f"suite.steps=[{steps}]", f"suite.samples={items}"]


def disk_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _memory(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        return int(process.memory_full_info().pss)
    return 0


def _allocated(process: psutil.Process) -> int:
    """Cheap enough to read at every sample, so that a short command's peak is not missed."""
    with suppress(OSError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * sum(map(int, re.findall(r"^Rss(?:Anon|Shmem):\s+(\d+)", status, re.MULTILINE)))
    return 0


def _kill(processes: Sequence[psutil.Process]) -> bool:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    return True
