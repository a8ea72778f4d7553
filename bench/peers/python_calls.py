"""Times the functions of whichever stepsweep is on the path, for the `commands` benchmark.

It runs in the folder where that benchmark's commands ran, and writes times.json there.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.request import Request, urlopen

import stepsweep

times: dict[str, tuple[float, float]] = {}


def timed(title: str, call: Callable[[], Any]) -> Any:
    began, cpu = time.perf_counter(), time.process_time()
    result = call()
    times[title] = time.perf_counter() - began, time.process_time() - cpu
    return result


def function(name: str, *arguments: Any, **options: Any) -> None:
    """Times that function, if this version has it."""
    if hasattr(stepsweep, name):
        timed(name, lambda: getattr(stepsweep, name)(*arguments, **options))


def runs(given: SimpleNamespace) -> None:
    function("plan", *given.planned)
    function("check", *given.checked)
    function("fetch", *given.checked)
    function("sweep", *given.two, *given.grid, "out=python-run")
    function("resume", "python-run")
    run = timed("open_run", lambda: stepsweep.open_run("run"))
    for method in ("status", "scores", "items", "table", "figures"):
        if hasattr(run, method):
            timed(f"Run.{method}", getattr(run, method))
    timed("Run.generations", lambda: run.generations().collect())
    function("report", "run", out="python-report")
    function("compare", "run", models=["sim-a", "sim-b"])
    function("gate", "run", min=0.01, min_samples=1)
    function("import_generations", "python-logged", "log.jsonl")
    function("drop", "python-logged", model="sim-b")
    function("training_data", "worked", *given.grid)


def questions(given: SimpleNamespace) -> None:
    function("horizon", *given.one, f"horizon.precision={given.precision}", "out=python-far")
    function("probe", "python-far", f"probe.steps={given.steps}")
    wanted = f"prescribe.steps={given.steps}", "prescribe.target=0.8"
    function("prescribe", *given.workflow, *wanted, "out=python-prescribed")

    async def call(body: dict[str, Any]) -> Any:
        with urlopen(Request(f"{given.workflow_url}/chat/completions", json.dumps(body).encode())) as reply:
            return json.load(reply)

    if hasattr(stepsweep, "carry_out"):
        timed("carry_out", lambda: asyncio.run(stepsweep.carry_out("python-prescribed", {"v0": 7}, call)))


def library(given: SimpleNamespace) -> None:
    """Those that take one reply are timed over all of a grid's, each with every step right."""
    suite = timed(
        "load_suite", lambda: stepsweep.load_suite("arithmetic", steps=[given.steps], samples=given.models)
    )
    items = timed("Suite.items", suite.items)
    timed("Suite.training_items", suite.training_items)
    for method in ("messages", "prompt", "stepper", "reference"):
        timed(f"Suite.{method}", partial(list, map(getattr(suite, method), items)))
    traces = [suite.reference(item) for item in items]
    replies = [
        suite.stepper(item).write_up(steps, steps[-1].value)
        for item, steps in zip(items, traces, strict=True)
    ]
    for method in ("grade", "explain", "reward"):
        timed(f"Suite.{method}", partial(list, map(getattr(suite, method), items, replies)))
    timed("find_answers", lambda: [stepsweep.find_answers(each, stepsweep.read_number) for each in replies])
    timed("without_reasoning", lambda: list(map(stepsweep.without_reasoning, replies)))
    timed("read_number", lambda: [stepsweep.read_number(step.value) for steps in traces for step in steps])
    findings = stepsweep.Findings(["1"], [True], True, False, False, False, False)
    timed("classify", lambda: [stepsweep.classify(findings, stepsweep.Generation(each)) for each in replies])


if __name__ == "__main__":
    for part in (runs, questions, library):
        part(SimpleNamespace(**json.loads(sys.argv[1])))
    Path("times.json").write_text(json.dumps(times))
