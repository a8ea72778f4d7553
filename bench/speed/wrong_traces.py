"""Client CPU for each further generation of a whole sweep, beside a bare loop, where every step is wrong."""

import json
from pathlib import Path
from tempfile import mkdtemp

import stepsweep
from bench import peer_tools
from bench.measure import STEPSWEEP, grid, measure, simulator

_STEPS, _ITEMS = 55, 1_000
_REPEATS = (1, 21)  # the two sizes. The slope between them leaves start-up out.


def run(scratch: Path) -> None:
    with simulator("faults.error_rate=1") as server:
        sweep = [STEPSWEEP, *server.models("sim-a"), *grid(_ITEMS, _STEPS), "report=false", "out=out"]
        # The smaller size would otherwise run in process, and Ray's start would count in the slope.
        sweep += ["model_defaults.stream=false", "ray.workers=1"]

        def ours(score: bool, repeats: int, folder: Path | None = None) -> float:
            command = [*sweep, f"score={score}", f"repeats={repeats}"]
            return measure(command, folder or Path(mkdtemp(dir=scratch))).cpu_s

        def bare(repeats: int) -> float:
            (scratch / "prompts.jsonl").write_text(prompts * repeats)
            return measure(peer_tools.bare_loop(scratch / "prompts.jsonl", server.url, False), scratch).cpu_s

        few, many = _REPEATS
        diagnosing = ours(True, few, scratch)
        rows = stepsweep.open_run(scratch / "out").generations().collect()
        wrong = len(rows.filter(first_error_step=1)) / len(rows)
        print(f"{wrong:.0%} of traces are judged wrong at their first step.")
        prompts = "".join(json.dumps({"input": prompt}) + "\n" for prompt in rows["prompt"])
        slopes = {
            "bare aiohttp loop": bare(many) - bare(few),
            "stepsweep, full diagnosis": ours(True, many) - diagnosing,
            "stepsweep, storing": ours(False, many) - ours(False, few),
        }
    print(f"{'':<28}{'ms each':>9}{'x bare':>8}")
    for name, slope in slopes.items():
        each = 1000 * slope / ((many - few) * _ITEMS)
        print(f"{name:<28}{each:9.2f}{slope / slopes['bare aiohttp loop']:8.1f}")
