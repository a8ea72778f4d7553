"""Client CPU for each further generation, beside a bare loop, lm-eval and Inspect AI, on a simulated server.

Each tool runs at two sizes. The slope is the cost of a generation, and the intercept is start-up.
Set STEPSWEEP_BASELINE to a checkout of another version to measure it in the same run.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

import stepsweep
from bench import peer_tools
from bench.measure import (
    STEPSWEEP,
    THIS,
    Simulator,
    Usage,
    checkouts,
    disk_bytes,
    grid,
    measure,
    simulator,
    stepsweep_of,
)

ITEMS = 4000
STEPS = 62  # gives replies of about 4 KB
# In the paper's grid each item is made once and asked 14 times.
REPEATS = 14
_WARM_UP = 20
Command = Callable[[int, Path], list[object]]  # from a size and a file of that many prompts


@dataclass(frozen=True)
class Tool:
    name: str
    sizes: tuple[int, int]
    command: Command
    warm_up: bool = False  # a first start, from a cold disk, would flatten its slope


def run(scratch: Path) -> None:
    with simulator() as server:
        measure([STEPSWEEP, *_ours(server, ITEMS), "score=false"], scratch)
        rows = stepsweep.open_run(scratch / "out").generations().collect()
        print(f"Replies average {rows.select(pl.col('response').str.len_bytes().mean()).item():,.0f} bytes.")
        # Trailing spaces make each copy differ, or lm-eval's cache would answer it.
        prompts = (prompt + " " * copy for copy in range(REPEATS) for prompt in rows["prompt"])
        lines = [json.dumps({"input": prompt, "target": "0"}) + "\n" for prompt in prompts]
        for stream in (False, True):
            title = "streamed" if stream else "not streamed"
            print(f"{title:<28}{'ms each':>9}{'x bare':>8}{'start-up s':>12}{'KB stored':>11}{'peak MB':>16}")
            floor = None
            for tool in _tools(server, stream):
                if tool.warm_up:
                    _once(tool, _WARM_UP, lines, server, scratch)
                few, many = tool.sizes
                small, _ = _once(tool, few, lines, server, scratch)
                large, stored = _once(tool, many, lines, server, scratch)
                each = (large.cpu_s - small.cpu_s) / (many - few)
                floor = floor or each
                start_up, peaks = small.cpu_s - each * few, f"{small.peak_mb:.0f} to {large.peak_mb:.0f}"
                figures = f"{1000 * each:9.2f}{each / floor:8.1f}{start_up:12.1f}{stored / 1000:11.1f}"
                print(f"{tool.name:<28}{figures}{peaks:>16}", flush=True)


def _tools(server: Simulator, stream: bool) -> Iterator[Tool]:
    def ours(checkout: Path, score: bool) -> Command:
        settings = [f"model_defaults.stream={stream}", f"score={score}"]
        return lambda size, _: [*stepsweep_of(checkout), *_ours(server, size), *settings]

    def lm_eval(cache: bool) -> Command:
        return lambda _, prompts: peer_tools.lm_eval(prompts, server.url, cache)

    # A stream costs the simulator several times as much, so fewer make as long a run.
    sizes = (ITEMS, ITEMS * (REPEATS // 2 if stream else REPEATS))
    yield Tool(
        "bare aiohttp loop", sizes, lambda _, prompts: peer_tools.bare_loop(prompts, server.url, stream)
    )
    for work, score in (("storing", False), ("full diagnosis", True)):
        for name, checkout in checkouts().items():
            yield Tool(f"{'stepsweep' if name == THIS else name}, {work}", sizes, ours(checkout, score))
    if not stream:  # lm-eval cannot stream
        yield Tool("lm-eval", (1000, 20_000), lm_eval(cache=False), warm_up=True)
        yield Tool("lm-eval, with its cache", (1000, 20_000), lm_eval(cache=True))
    yield Tool(
        "Inspect AI", (100, 600), lambda _, prompts: peer_tools.inspect_ai(prompts, stream), warm_up=True
    )


def _ours(server: Simulator, size: int) -> list[str]:
    return [
        *server.models("sim-a"),
        *grid(ITEMS, STEPS),
        f"repeats={size // ITEMS}",
        "report=false",
        "out=out",
    ]


def _once(tool: Tool, size: int, lines: list[str], server: Simulator, scratch: Path) -> tuple[Usage, float]:
    """What it used, and the bytes that it stored for each generation."""
    folder = Path(mkdtemp(dir=scratch))
    (folder / "prompts.jsonl").write_text("".join(lines[:size]))
    served = server.count("served")
    usage = measure(
        tool.command(size, folder / "prompts.jsonl"), folder, peer_tools.quiet_environment(folder, server.url)
    )
    if (served := server.count("served") - served) != size:
        raise RuntimeError(f"{tool.name} made {served} generations, not {size}.")
    return usage, disk_bytes(folder / "out") / size
