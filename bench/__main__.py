"""Runs the benchmarks, in a network namespace with only loopback where the system allows one."""

import argparse
import importlib
import os
import pkgutil
import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import accuracy, speed
from bench.peer_tools import install_peers

# Each module of these two packages is a benchmark.
ALL = {
    module.name: f"{package.__name__}.{module.name}"
    for package in (speed, accuracy)
    for module in pkgutil.iter_modules(package.__path__)
}
SIMULATED = [name for name in ALL if name != "loops"]
_ISOLATED = "STEPSWEEP_BENCH_ISOLATED"
_ISOLATE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(ALL)}; default: all but loops")
    names = parser.parse_args().names or SIMULATED
    if unknown := set(names) - set(ALL):
        parser.error(f"there is no benchmark {unknown.pop()}")
    if _ISOLATED not in os.environ:
        if {"start", "overhead"} & set(names):
            install_peers()
        if subprocess.run([*_ISOLATE, "true"], capture_output=True, check=False).returncode == 0:
            os.execvpe(
                "unshare", [*_ISOLATE, sys.executable, "-m", "bench", *names], os.environ | {_ISOLATED: "1"}
            )
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in names:
        print(f"\n== {name}", flush=True)
        with TemporaryDirectory(prefix="stepsweep-bench-") as scratch:
            importlib.import_module(ALL[name]).run(Path(scratch))


main()
