"""Client CPU for each event of a stream that arrives a token at a time, as a real model's does.

Set STEPSWEEP_BASELINE to a checkout of another version to measure its client in the same run.
"""

import os
import subprocess
import sys
from pathlib import Path

from bench.measure import checkouts, simulator
from suites.arithmetic.prompts import load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite

_HERE = Path(__file__).parents[2]
# Streams at once, seconds a token, and steps in the task. In the last case every event is
# waiting before the first is read.
_CASES = ((16, 0.02, 62), (64, 0.005, 62), (64, 0.005, 250), (64, 0.0, 62))


def run(scratch: Path) -> None:
    versions = checkouts()
    baseline = len(versions) > 1
    print(f"{'µs an event':<38}" + "".join(f"{name:>14}" for name in versions) + f"{'ratio':>8}" * baseline)
    with simulator("chunk_tokens=1") as server:
        for streams, token_s, steps in _CASES:
            server.change(token_s=token_s)
            costs = [_microseconds(each, server.url, streams, _prompt(steps)) for each in versions.values()]
            pace = f"{1 / token_s:.0f} tokens a second" if token_s else "no wait"
            ratio = f"{costs[-1] / costs[0]:8.2f}" if baseline else ""
            print(
                f"{f'{streams} x {steps} steps, {pace}':<38}"
                + "".join(f"{cost:14.1f}" for cost in costs)
                + ratio
            )


def _prompt(steps: int) -> str:
    settings = ArithmeticSettings(inputs=("float_1_10",), operations=("mixed",), steps=(steps,), samples=1)
    return load_prompts(None)["trace"].render(next(ArithmeticSuite(settings).items()))


def _microseconds(checkout: Path, url: str, streams: int, prompt: str) -> float:
    command = [sys.executable, str(_HERE / "bench/peers/stream_reader.py"), url, str(streams)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return float(subprocess.check_output(command, env=environment, input=prompt.encode()))
