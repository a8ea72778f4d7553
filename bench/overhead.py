"""Client CPU for each further generation, beside a bare loop, lm-eval and Inspect AI, on a simulated server.

Each tool runs at two sizes. The slope is the cost of a generation, and the intercept is start-up.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import polars as pl

import stepsweep
from bench import peer_tools
from bench.measure import STEPSWEEP, Simulator, Usage, disk_bytes, grid, measure, simulator

ITEMS = 4000
STEPS = 62  # gives replies of about 4 KB
# In the paper's grid each item is made once and asked 14 times.
REPEATS = 14


@dataclass(frozen=True)
class Tool:
    name: str
    sizes: tuple[int, int]
    command: Callable[[int, Path], list[object]]  # from a size and a file of that many prompts


def run(scratch: Path) -> None:
    with simulator() as server:
        measure([STEPSWEEP, *_ours(server, ITEMS), "score=false"], scratch)
        rows = stepsweep.open_run(scratch / "out").generations().collect()
        print(f"Replies average {rows.select(pl.col('response').str.len_bytes().mean()).item():,.0f} bytes.")
        lines = [json.dumps({"input": prompt, "target": "0"}) + "\n" for prompt in rows["prompt"]]
        for stream in (False, True):
            title = "streamed" if stream else "not streamed"
            print(f"{title:<28}{'ms each':>9}{'x bare':>8}{'start-up s':>12}{'KB stored':>11}{'peak MB':>16}")
            floor = None
            for tool in _tools(server, stream):
                (small, _), (large, stored) = (
                    _once(tool, size, lines, server, scratch) for size in tool.sizes
                )
                each = (large.cpu_s - small.cpu_s) / (tool.sizes[1] - tool.sizes[0])
                floor = floor or each
                start_up, peaks = (
                    small.cpu_s - each * tool.sizes[0],
                    f"{small.peak_mb:.0f} to {large.peak_mb:.0f}",
                )
                figures = (
                    f"{1000 * each:9.2f}{each / floor:8.1f}{start_up:12.1f}{stored / 1000:11.1f}{peaks:>16}"
                )
                print(f"{tool.name:<28}{figures}", flush=True)


def _tools(server: Simulator, stream: bool) -> Iterator[Tool]:
    # A stream costs the simulator several times as much, so fewer make as long a run.
    many, streaming = (
        (ITEMS, ITEMS * (REPEATS // 2 if stream else REPEATS)),
        f"model_defaults.stream={stream}",
    )
    yield Tool(
        "bare aiohttp loop", many, lambda _, prompts: peer_tools.bare_loop(prompts, server.url, stream)
    )
    yield Tool(
        "stepsweep, storing",
        many,
        lambda size, _: [STEPSWEEP, *_ours(server, size), streaming, "score=false"],
    )
    yield Tool(
        "stepsweep, full diagnosis", many, lambda size, _: [STEPSWEEP, *_ours(server, size), streaming]
    )
    # lm-eval cannot stream. Its prompts must all differ, or its cache would answer them.
    if not stream:
        few = (ITEMS // 8, ITEMS)
        yield Tool("lm-eval", few, lambda _, prompts: peer_tools.lm_eval(prompts, server.url, cache=False))
        yield Tool(
            "lm-eval, with its cache",
            few,
            lambda _, prompts: peer_tools.lm_eval(prompts, server.url, cache=True),
        )
    yield Tool(
        "Inspect AI", (ITEMS // 40, ITEMS // 8), lambda _, prompts: peer_tools.inspect_ai(prompts, stream)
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
    (folder / "prompts.jsonl").write_text("".join((lines * REPEATS)[:size]))
    served = server.count("served")
    usage = measure(
        tool.command(size, folder / "prompts.jsonl"), folder, peer_tools.quiet_environment(folder, server.url)
    )
    if (served := server.count("served") - served) != size:
        raise RuntimeError(f"{tool.name} made {served} generations, not {size}.")
    return usage, disk_bytes(folder / "out") / size
