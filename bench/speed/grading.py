"""CPU to import and diagnose a trace: real ones, and simulated ones whose every step is wrong.

STEPSWEEP_TRACES names a file of real traces that `stepsweep import` reads. Set STEPSWEEP_BASELINE to a
checkout of another version to measure it in the same run.
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path
from statistics import mean

from bench.measure import checkouts
from providers.messages import Request
from suites.arithmetic.prompts import load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.grading.looping import is_looping

_HERE = Path(__file__).parents[2]
_REAL = _HERE.parent / "shared/data/real-traces.jsonl"
_ROUNDS = 3
# Steps, the chance that one is wrong, and how many traces.
_SIMULATED = ((55, 0, 20), (55, 1, 20), (1_000, 1, 2), (10_000, 1, 1))


def run(scratch: Path) -> None:
    versions = checkouts()
    baseline = len(versions) > 1
    cases = _real() | dict(map(_simulated, *zip(*_SIMULATED, strict=True)))
    file = scratch / "traces.jsonl"
    # The first row also pays for opening the file, so it is there twice.
    rows = [row for case in cases.values() for row in case]
    file.write_text("".join(json.dumps(row) + "\n" for row in (rows[0], *rows)))
    rounds = [[_milliseconds(checkout, file)[1:] for checkout in versions.values()] for _ in range(_ROUNDS)]
    best = [list(map(min, *each)) for each in zip(*rounds, strict=True)]
    titles = "".join(f"{name:>14}" for name in versions) + f"{'ratio':>8}" * baseline
    print(f"{'ms a trace':<34}{'traces':>7}{'KB each':>9}{titles}")
    start = 0
    for name, case in cases.items():
        costs = [mean(each[start : start + len(case)]) for each in best]
        start += len(case)
        size = mean(len(row["response"].encode()) for row in case) / 1000
        ratio = f"{costs[-1] / costs[0]:8.2f}" if baseline else ""
        print(f"{name:<34}{len(case):7}{size:9.1f}" + "".join(f"{cost:14.2f}" for cost in costs) + ratio)


def _real() -> dict[str, list[dict[str, str]]]:
    path = Path(os.environ.get("STEPSWEEP_TRACES", _REAL))
    if not path.exists():
        print(f"Real traces are skipped: there is no {path}. Name a file of them in STEPSWEEP_TRACES.")
        return {}
    rows = [
        {
            **each.item.data,
            "response": each.generation.response,
            "finish_reason": each.generation.finish_reason,
        }
        for each in ArithmeticSuite(ArithmeticSettings()).read_generations(path)
    ]
    cases = {"real": rows, "real, less loops": [row for row in rows if not is_looping(row["response"])]}
    return {name: case for name, case in cases.items() if case}


def _simulated(steps: int, error_rate: float, count: int) -> tuple[str, list[dict[str, str]]]:
    settings = ArithmeticSettings(
        inputs=("float_1_10",),
        operations=("mixed",) if steps < 100 else ("subtract",),  # whose values stay finite at any length
        look_back=(1,),
        steps=(steps,),
        samples=count,
    )
    suite, prompt, rng = ArithmeticSuite(settings), load_prompts(None)["trace"], random.Random(0)
    rows = [
        {**item.data, "response": reply.text}
        for item in suite.items()
        if (reply := suite.simulate(Request.of(prompt.render(item)), {"error_rate": error_rate}, rng))
    ]
    return f"simulated, {steps:,} steps {'wrong' if error_rate else 'right'}", rows


def _milliseconds(checkout: Path, file: Path) -> list[float]:
    command = [sys.executable, "-B", str(_HERE / "bench/peers/importer.py"), str(file)]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)})
    return list(map(float, output.split()))
