"""`gate`, `compare` and `report`, as functions. They read stored runs and send nothing.

The analysis is imported only when one is called, so that `import stepsweep` stays quick.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from analysis.results import Results
from orchestrator.api.runs import Run, address_of
from orchestrator.runs.results import results_of, results_of_each
from orchestrator.runs.run import StoredRun
from suites.errors import InputError
from suites.split import SPLIT_KEY

if TYPE_CHECKING:
    from analysis.compare import Comparison
    from analysis.gate import GateResult
    from analysis.overview import Report

RunAddress = Run | str | Path
_REPORT = "report"


def gate(
    run: RunAddress,
    *,
    model: str | None = None,
    strategy: str | None = None,
    metric: str | None = None,
    min: float | None = None,
    up_to: int | None = None,
    baseline: RunAddress | None = None,
    max_drop: float | None = None,
    min_samples: int | None = None,
    junit: str | Path | None = None,
    markdown: str | Path | None = None,
) -> "GateResult":
    """Passes or fails each model and strategy, as `stepsweep gate` does. A failed gate does not raise."""
    from analysis.gate import GateResult, Rule, judge, write_junit, write_markdown
    from orchestrator.runs.imports.baselines import results_in_export

    with ExitStack() as stack:
        if isinstance(baseline, str | Path) and (path := Path(baseline).expanduser()).is_file():
            results, others = results_of(_opened(run)[0]), [stack.enter_context(results_in_export(path))]
        else:
            results, *others = results_of_each(_opened(run, baseline))
        for each in (results, *others):
            if SPLIT_KEY in each.facts:
                raise InputError(f"{each.name} is on the training split, and a gate needs evaluation items.")
        rule = Rule(
            model,
            strategy,
            metric,
            min,
            up_to,
            others[0] if others else None,
            Rule.max_drop if max_drop is None else max_drop,
            Rule.min_samples if min_samples is None else min_samples,
        )
        result = GateResult(judge(results, rule), results.detail)
    if junit is not None:
        write_junit(result.verdicts, Path(junit))
    if markdown is not None:
        write_markdown(result, Path(markdown))
    return result


def compare(
    run: RunAddress,
    other: RunAddress | None = None,
    *,
    models: str | Sequence[str] | None = None,
    strategies: str | Sequence[str] | None = None,
    metric: str | None = None,
) -> "Comparison":
    """Tests two models, strategies or runs on the items that they share. One name serves both sides."""
    from analysis import compare as comparing

    runs = results_of_each(_opened(run, other))
    model_names, strategy_names = _sides(models), _sides(strategies)
    first, second = (comparing.Side(runs[at], model_names[at], strategy_names[at]) for at in (0, -1))
    return comparing.compare(first, second, metric)


def report(*runs: RunAddress, out: str | Path | None = None, tables: bool = False) -> "Report":
    """Writes the report of one run or several. With `tables`, it only works out the tables."""
    from analysis.overview import Report

    if not runs:
        raise InputError("A report needs at least one run.")
    stored = _opened(*runs)
    results = results_of_each(stored)
    if tables:
        return Report(results, path=None)
    if len(stored) == 1 and out is None:
        return Report(results, write_into_run(stored[0], results[0]))
    from analysis.report import write_report

    return Report(results, str(write_report(results, Path(out or _REPORT))))


def write_into_run(run: StoredRun, results: Results) -> str:
    """Writes a run's report in its own folder, and returns the address of the page."""
    from analysis.report import write_report

    if run.folder.local_path:
        return str(write_report([results], run.folder.local_path / _REPORT))
    with TemporaryDirectory() as scratch:
        page = write_report([results], Path(scratch))
        made = {
            f"{_REPORT}/{path.relative_to(scratch)}": path
            for path in Path(scratch).rglob("*")
            if path.is_file()
        }
        for name, path in made.items():
            run.folder.write(name, path.read_bytes())
    for subfolder in {name.rpartition("/")[0] for name in made} - {_REPORT}:
        for entry in run.folder.entries(subfolder):
            if entry.name not in made:
                run.folder.delete(entry.name)
    return f"{run.folder.address}/{_REPORT}/{page.name}"


def _opened(*runs: RunAddress | None) -> list[StoredRun]:
    return [StoredRun.open(address_of(each)) for each in runs if each is not None]


def _sides(names: str | Sequence[str] | None) -> Sequence[str | None]:
    if not names:
        return [None]
    if isinstance(names, str):
        return [names]
    if len(names) > 2:
        raise InputError("A comparison has two sides, so name at most two models and two strategies.")
    return names
