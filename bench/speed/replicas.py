"""Whether one dispatcher keeps 64 replicas full, with 20,000 requests in flight, on stand-in servers."""

import math
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import mean
from tempfile import mkdtemp

import psutil

from bench.measure import STAND_IN, THIS, checkouts, grid, measure, stepsweep_of
from orchestrator.servers.probes import get, load_in

_REPLICAS, _SLOTS = 64, 313
# The shorter replies ask more of the workers than two cores can give.
_REPLY_S = (30, 15)
_SETTLED, _END = 2.3, 3.0  # in replies' times, from the first request


def run(scratch: Path) -> None:
    for reply_s in _REPLY_S:
        _run_with(reply_s, Path(mkdtemp(dir=scratch)))


def _run_with(reply_s: int, scratch: Path) -> None:
    with ExitStack() as servers:
        roots = [_serve(servers, reply_s) for _ in range(_REPLICAS)]
        addresses = ",".join(f"{root}/v1" for root in roots)
        model = [
            "models=[endpoint]",
            "models.endpoint.model=sim-a",
            f"models.endpoint.base_url=[{addresses}]",
        ]
        command = [*stepsweep_of(checkouts()[THIS]), *model, *grid(1000, 5), "repeats=150", "out=out"]
        command.append("ray.workers=3")  # two would pass a limit of 20,000 open files
        began, running, waiting = math.inf, list[float](), list[float]()
        cpu: list[tuple[float, float, float]] = []

        def sample() -> bool:
            nonlocal began
            if began == math.inf and (first := load_in(get(f"{roots[0]}/metrics").body)) and first.running:
                began = time.monotonic()
            if time.monotonic() - began > _SETTLED * reply_s:
                loads = [load for root in roots if (load := load_in(get(f"{root}/metrics").body))]
                running.append(sum(load.running for load in loads))
                waiting.append(sum(load.waiting for load in loads))
                cpu.append((time.monotonic(), _cpu_s("ray::Dispatcher"), _cpu_s("ray::work")))
            return time.monotonic() - began > _END * reply_s

        measure(command, scratch, kill_when=sample)
    seconds, dispatcher, workers = (last - first for first, last in zip(cpu[0], cpu[-1], strict=True))
    slots = _REPLICAS * _SLOTS
    print(f"Simulated: {_REPLICAS} servers with {slots:,} slots in all, whose replies take {reply_s} s")
    print(f"  {mean(running):,.0f} running ({mean(running) / slots:.1%}) and {mean(waiting):,.0f} queued")
    print(f"  {mean(running) / reply_s:,.0f} replies a second")
    print(f"  the dispatcher takes {dispatcher / seconds:.2f} cores, and the workers {workers / seconds:.2f}")


def _serve(stack: ExitStack, reply_s: int) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = map(str, ("127.0.0.1", port, _SLOTS, reply_s, 0, "sim-a"))
    server = stack.enter_context(subprocess.Popen([*STAND_IN, *arguments]))
    stack.callback(server.kill)
    root = f"http://127.0.0.1:{port}"
    while not get(f"{root}/health").ok and server.poll() is None:
        time.sleep(0.01)
    return root


def _cpu_s(title: str) -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(title):
                total += sum(process.cpu_times()[:2])
    return total
