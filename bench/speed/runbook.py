"""1,000 attempts at generated runbooks of 50 calls by an instant simulated agent, and judging by length."""

import time
from pathlib import Path

import stepsweep
from bench.measure import THIS, checkouts, measure, simulator, stepsweep_of
from suites.base import Generation
from suites.runbook.case import RunbookCase
from suites.runbook.generated import generated_item
from suites.runbook.grading import grade
from suites.runbook.solving import solve

ATTEMPTS, CALLS = 1_000, 50


def run(scratch: Path) -> None:
    with simulator("suite=runbook") as server:
        grid = ["suite=runbook", f"suite.steps=[{CALLS}]", f"suite.samples={ATTEMPTS}", "report=false"]
        usage = measure(
            [*stepsweep_of(checkouts()[THIS]), *server.models("sim-a"), *grid, "out=out"], scratch
        )
    scores = stepsweep.open_run(scratch / "out").scores()
    right, calls = scores["correct"].sum(), int(scores["tool_calls"].sum())
    if (right, calls) != (ATTEMPTS, ATTEMPTS * CALLS):
        raise RuntimeError(f"A flawless agent got {right} attempts right, in {calls} calls.")
    print(
        f"{ATTEMPTS:,} attempts of {CALLS} calls: {usage.seconds:.1f} s, {1000 * usage.cpu_s / calls:.2f} "
        f"ms of CPU a call, {usage.peak_mb:,.0f} MB"
    )
    for length in (25, 50, 100, 200):
        print(f"Judging {length} calls: {1e6 * _judging_s(length) / length:.0f} µs a call")


def _judging_s(length: int, passes: int = 15) -> float:
    case = RunbookCase.of(generated_item(0, length, 0))
    right, seconds = solve(case.runbook, case.inputs), []
    generation = Generation(right.message, notes=right.log.notes())
    for _ in range(passes):
        began = time.process_time()
        grade(case.item, generation)
        seconds.append(time.process_time() - began)
    return min(seconds)
