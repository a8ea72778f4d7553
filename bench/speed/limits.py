"""The share of a simulated server's cap that three workers use, and the share of their requests refused."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.measure import STEPSWEEP, Simulator, grid, simulator

_RPM, _SECONDS = 6000, 60


def run(scratch: Path) -> None:
    with _sweeping(scratch / "told", [], [f"model_defaults.limits.rpm={_RPM}"]) as server:
        _watch("told the cap", server, _RPM)
    for retry_after in (True, False):
        title = "not told, " + ("with Retry-After" if retry_after else "bare 429s")
        with _sweeping(scratch / title, [f"retry_after={retry_after}"], []) as server:
            _watch(title, server, _RPM)
            server.change(rpm=_RPM / 2)
            _watch("  after the cap halves", server, _RPM / 2)


@contextmanager
def _sweeping(folder: Path, settings: list[str], overrides: list[str]) -> Iterator[Simulator]:
    folder.mkdir()
    with simulator(f"rpm={_RPM}", "latency_s=0.2", "latency_spread=0.5", *settings) as server:
        command = [STEPSWEEP, *server.models("sim-a"), *grid(20_000, 5), "ray.workers=3", *overrides]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as sweep:
            try:
                while not server.count("received"):
                    if sweep.poll() is not None:
                        raise RuntimeError("The sweep ended before it sent anything.")
                    time.sleep(0.02)
                yield server
            finally:
                sweep.terminate()


def _watch(title: str, server: Simulator, rpm: float) -> None:
    received, refused = server.count("received"), server.count("refused")
    time.sleep(_SECONDS)
    received, refused = server.count("received") - received, server.count("refused") - refused
    used = (received - refused) / (rpm * _SECONDS / 60)
    print(f"{title:<28}{used:7.1%} of {rpm:,.0f} a minute used, {refused / received:.1%} refused", flush=True)
