"""Time and memory for 20 items, swept and scored from the command line with no report, beside Inspect AI.

The tools take turns, so that a change in the machine's load meets them all. Each figure is a median.
Set STEPSWEEP_BASELINE to a checkout of another version to measure it in the same run.
"""

import json
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import stepsweep
from bench import peer_tools
from bench.measure import THIS, Simulator, Usage, checkouts, grid, measure, simulator, stepsweep_of

ITEMS, STEPS = 20, 62
TRIALS = 5
INSPECT = "Inspect AI"


def run(scratch: Path) -> None:
    with simulator() as server:
        ours = [*server.models("sim-a"), *grid(ITEMS, STEPS), "report=false", "out=out"]
        measure([*stepsweep_of(checkouts()[THIS]), *ours], scratch)
        prompts = stepsweep.open_run(scratch / "out").generations().collect()["prompt"]
        lines = (json.dumps({"input": prompt, "target": "0"}) + "\n" for prompt in prompts)
        (scratch / "prompts.jsonl").write_text("".join(lines))
        commands = {INSPECT: peer_tools.inspect_ai(scratch / "prompts.jsonl", stream=False)}
        for name, checkout in checkouts().items():
            commands["stepsweep" if name == THIS else name] = [*stepsweep_of(checkout), *ours]
        usages = defaultdict(list)
        for _ in range(1 + TRIALS):
            for name, command in commands.items():
                usages[name].append(_once(name, command, server, scratch))
    # The first of each reads from a cold disk.
    warm = {name: trials[1:] for name, trials in usages.items()}
    theirs = median(each.seconds for each in warm[INSPECT])
    print(f"{'':<14}{'seconds':>9}{'range':>14}{'x Inspect':>11}{'CPU s':>8}{'peak MB':>9}")
    for name, trials in warm.items():
        times = [each.seconds for each in trials]
        timing = f"{median(times):9.2f}{f'{min(times):.2f} to {max(times):.2f}':>14}"
        cpu, peak = median(each.cpu_s for each in trials), median(each.peak_mb for each in trials)
        print(f"{name:<14}{timing}{median(times) / theirs:11.2f}{cpu:8.1f}{peak:9.0f}")


def _once(name: str, command: list[object], server: Simulator, scratch: Path) -> Usage:
    folder, served = Path(mkdtemp(dir=scratch)), server.count("served")
    usage = measure(command, folder, peer_tools.quiet_environment(folder, server.url))
    if (served := server.count("served") - served) != ITEMS:
        raise RuntimeError(f"{name} made {served} generations, not {ITEMS}.")
    return usage
