"""Every command and every Python function, on a small and a large input, against simulated models.

A command's time includes starting Python. The functions are called one after another in one process, so a
library's import counts for the first that needs it. `fetch` has nothing to download. Set STEPSWEEP_BASELINE
to a checkout of another version, to time it in turn wherever it has the command or the function.
"""

import inspect
import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache, partial
from math import nan
from pathlib import Path

import polars as pl

import stepsweep
from bench.measure import THIS, Simulator, checkouts, grid, measure, simulator, stepsweep_of
from orchestrator.cli import COMMANDS

_CALLS = Path(__file__).parents[1] / "peers" / "python_calls.py"
_OFFLINE = {"HF_HUB_OFFLINE": "1"}
# These run until they are stopped, and are timed until they print their address.
_SERVING = ("view", "simulate")

Times = dict[str, dict[tuple[str, str], tuple[float, float]]]  # seconds and CPU, by size and checkout


@dataclass(frozen=True)
class Size:
    about: str
    grid: list[str]  # that two models are swept on
    planned: list[str]
    models: int  # that are checked
    precision: float  # of a horizon
    steps: int  # that are probed, prescribed for, and in the workflow
    sections: int  # of the manual


SIZES = {
    "small": Size(
        "a run of 40 rows, and a plan for 20 items",
        grid(20, 15),
        ["models=[sim_01]", *grid(20, 15)],
        1,
        2,
        10,
        50,
    ),
    "large": Size(
        "a run of 5,500 rows, and the paper's plan and items",
        ["suite=arithmetic", "suite.samples=5"],
        ["experiment=paper"],
        14,
        1.3,
        100,
        5000,
    ),
}


def run(scratch: Path, sizes: tuple[str, ...] = tuple(SIZES)) -> None:
    times: Times = defaultdict(dict)
    with simulator("faults.error_rate=0.02") as server:
        for size in sizes:
            print(f"The {size} input is {SIZES[size].about}.", flush=True)
            folders = {name: scratch / f"{size}-{place}" for place, name in enumerate(checkouts())}
            for folder in folders.values():
                _write_inputs(folder, SIZES[size])
            for title, words in _commands(SIZES[size], server).items():
                for name, checkout in checkouts().items():
                    if name == THIS or _has(checkout, title):
                        with _saying_failure(name, title):
                            times[title][size, name] = _time_command(checkout, words, folders[name])
            for name, checkout in checkouts().items():
                with _saying_failure(name, "the functions"):
                    for title, taken in _time_functions(checkout, SIZES[size], server, folders[name]).items():
                        times[f"{title}()"][size, name] = taken
    _print(times, sizes)


@contextmanager
def _saying_failure(name: str, title: str) -> Iterator[None]:
    """Another version may not take today's arguments. The rest is still timed."""
    try:
        yield
    except (RuntimeError, FileNotFoundError) as error:
        print(f"{title} FAILED in {name}: {str(error).strip().splitlines()[-1]}", flush=True)


def _commands(size: Size, server: Simulator) -> dict[str, list[str]]:
    """Each one's words, by its title. Later ones use what earlier ones wrote."""
    one, two = [*server.models("sim-a"), "report=false"], [*server.models("sim-a", "sim-b"), "report=false"]
    checked = server.models(*(f"sim-{number}" for number in range(size.models)))
    arguments = {
        "list": [],
        "plan": size.planned,
        "datasets": ["items", *size.planned],
        "datasets --training": ["worked", "training", *size.grid],
        "check": checked,
        "fetch": checked,
        "simulate": ["--port", "0"],
        "sweep": [*two, *size.grid, "out=run"],
        "resume": ["run", "report=false"],
        "status": ["run"],
        "report": ["run"],
        "report --tables": ["run"],
        "view": ["run"],
        "compare": ["run", "--models", "sim-a", "sim-b"],
        "gate": ["run", "--min", "0.01", "--min-samples", "1"],
        "export": ["run", "rows.parquet"],
        "import": ["logged", "log.jsonl"],
        "drop": ["logged", "--model", "sim-b", "--yes"],
        "horizon": [*one, f"horizon.precision={size.precision}", "out=far"],
        "probe": ["far", f"probe.steps={size.steps}", "report=false"],
        "prescribe": [*one, f"prescribe.steps={size.steps}", "prescribe.target=0.8", "out=prescribed"],
        "outline": ["manual.md"],
    }
    if size.models > 1:
        arguments["sweep experiment=rehearsal"] = ["report=false", "out=rehearsal"]
        arguments["report rehearsal"] = []
    return {title: [*title.split(), *rest] for title, rest in arguments.items()}


def _write_inputs(folder: Path, size: Size) -> None:
    folder.mkdir()
    sections = (
        f"# {n}. Rule {n}\n\nAdd {n}, and see section {n % size.sections + 1}.\n\n"
        for n in range(1, size.sections + 1)
    )
    (folder / "manual.md").write_text("".join(sections))
    steps = [
        {"name": f"v{n + 1}", "instruction": f"Add 3 to v{n}.", "value": f"v{n} + 3"}
        for n in range(size.steps)
    ]
    workflow = {"name": "sums", "inputs": {"v0": {"type": "integer", "min": 0, "max": 9999}}, "steps": steps}
    (folder / "sums.yaml").write_text(json.dumps(workflow))


@cache
def _help(checkout: Path, *command: str) -> str:
    words = map(str, [*stepsweep_of(checkout), *command, "--help"])
    return subprocess.run(list(words), capture_output=True, text=True, check=False).stdout


def _has(checkout: Path, title: str) -> bool:
    command, *options = title.split()
    flags = (each for each in options if each.startswith("--"))
    return f"  {command} " in _help(checkout) and all(each in _help(checkout, command) for each in flags)


def _time_command(checkout: Path, words: list[str], folder: Path) -> tuple[float, float]:
    if words[0] == "import":
        _write_log(folder)
    is_ready = partial(_has_address, folder / "log") if words[0] in _SERVING else None
    usage = measure([*stepsweep_of(checkout), *words], folder, _OFFLINE, is_ready)
    return usage.seconds, usage.cpu_s


def _write_log(folder: Path) -> None:
    """The run's replies, as another tool would have logged them."""
    items = pl.read_parquet(folder / "run/items/*.parquet", columns=["item_key", "data"])
    rows = pl.read_parquet(folder / "run/generations/*.parquet", columns=["item_key", "model", "response"])
    with (folder / "log.jsonl").open("w") as log:
        for _, model, response, data in rows.join(items, on="item_key").iter_rows():
            print(json.dumps(json.loads(data) | {"model": model, "response": response}), file=log)


def _has_address(log: Path) -> bool:
    return "http://" in log.read_text()


def _time_functions(
    checkout: Path, size: Size, server: Simulator, folder: Path
) -> dict[str, tuple[float, float]]:
    workflow = ["suite=custom", f"suite.path={folder / 'sums.yaml'}"]
    with simulator(*workflow) as of_workflow:
        given = asdict(size) | {
            "one": server.models("sim-a"),
            "two": server.models("sim-a", "sim-b"),
            "checked": _commands(size, server)["check"][1:],
            "workflow": [*workflow, *of_workflow.models("sim-a")],
            "workflow_url": of_workflow.url,
        }
        measure([sys.executable, _CALLS, json.dumps(given)], folder, _OFFLINE | {"PYTHONPATH": str(checkout)})
    return dict(json.loads((folder / "times.json").read_text()))


def _print(times: Times, sizes: tuple[str, ...]) -> None:
    print(
        f"{'':28}" + "".join(f"{size:>10}{'CPU':>7}{'baseline':>10}{'CPU':>7}{'ratio':>7}" for size in sizes)
    )
    for title, found in times.items():
        cells = []
        for size in sizes:
            (seconds, cpu), before = found.get((size, THIS), (nan, nan)), found.get((size, "baseline"))
            beside = f"{before[0]:10.2f}{before[1]:7.2f}{seconds / before[0]:7.2f}" if before else ""
            cells.append(f"{seconds:10.2f}{cpu:7.2f}{beside:24}")
        print(f"{title:28}{''.join(cells)}".rstrip())
    functions = [f"{name}()" for name in stepsweep.__all__ if inspect.isfunction(getattr(stepsweep, name))]
    print(
        "All are seconds, and the ratio is that of the elapsed times. A function's CPU is its own process's."
    )
    if untimed := [name for name in (*COMMANDS, *functions) if name not in times]:
        print(f"Not timed: {', '.join(untimed)}.")
