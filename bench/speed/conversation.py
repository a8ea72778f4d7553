"""Client CPU for each call of a 90-turn tool conversation, beside a bare loop, on a simulated server.

Each runs at two sizes, and the slope is the cost of a call. STEPSWEEP_BASELINE may name another checkout.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp

import msgspec

import stepsweep
from bench import peer_tools
from bench.measure import THIS, Simulator, checkouts, measure, simulator, stepsweep_of
from suites.arithmetic.strategies.calculator import TOOL

TURNS = 90  # one for each step, and one for the answer
SIZES = (64, 448)  # in conversations


def run(scratch: Path) -> None:
    with simulator() as server:
        measure([*stepsweep_of(checkouts()[THIS]), *_ours(server, 1)], scratch)
        (prompt,) = stepsweep.open_run(scratch / "out").generations().collect()["prompt"]
        tools = [{"type": "function", "function": msgspec.to_builtins(TOOL)}]
        opening = json.dumps({"messages": [{"role": "user", "content": prompt}], "tools": tools})
        for size in SIZES:
            (scratch / f"{size}.jsonl").write_text(f"{opening}\n" * size)
        print(f"{'':<28}{'ms a call':>11}{'x bare':>8}")
        floor = None
        for name, commands in _tools(server, scratch):
            (few_s, few), (many_s, many) = (_once(command, server, scratch) for command in commands)
            if many - few != TURNS * (SIZES[1] - SIZES[0]):
                raise RuntimeError(
                    f"{name} made {few} and {many} calls, which is not {TURNS} a conversation."
                )
            each = (many_s - few_s) / (many - few)
            floor = floor or each
            print(f"{name:<28}{1000 * each:11.2f}{each / floor:8.1f}", flush=True)


def _tools(server: Simulator, scratch: Path) -> Iterator[tuple[str, list[list[object]]]]:
    """Gives each one's name, and its command for each size."""
    bare = [peer_tools.bare_conversation(scratch / f"{size}.jsonl", server.url) for size in SIZES]
    yield "bare aiohttp loop", bare
    for name, checkout in checkouts().items():
        commands = [[*stepsweep_of(checkout), *_ours(server, size)] for size in SIZES]
        if name == THIS:
            yield "stepsweep, in process", commands
            yield "stepsweep, on Ray", [[*command, "ray.workers=1"] for command in commands]
        else:
            yield name, commands


def _ours(server: Simulator, size: int) -> list[str]:
    # Sums stay finite, so the bare loop's tool needs no care.
    items = ["suite.inputs=[float_1_10]", "suite.operations=[add]", "suite.look_back=[1]"]
    items += ["suite=arithmetic", f"suite.steps=[{TURNS - 1}]", f"suite.samples={size}"]
    return [*server.models("sim-a"), *items, "strategies=[calculator]", "score=false", "out=out"]


def _once(command: list[object], server: Simulator, scratch: Path) -> tuple[float, int]:
    """Gives the seconds of CPU that it took, and the calls that it made."""
    served = server.count("served")
    usage = measure(command, Path(mkdtemp(dir=scratch)))
    return usage.cpu_s, server.count("served") - served
