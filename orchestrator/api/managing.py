"""`resume`, `drop` and `import`, as functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from analysis.tables.display import counted
from orchestrator.api.runs import Run, address_of, path_of
from orchestrator.runs import dropping
from orchestrator.runs.imports.result import ImportResult
from orchestrator.runs.imports.sources import import_sources
from orchestrator.runs.run import StoredRun
from orchestrator.runs.status import left_to_send, passed_over_by_resume
from orchestrator.store.folder import Folder
from orchestrator.store.lease import hold_lease
from orchestrator.store.rows import OK
from suites.errors import InputError, short_list

if TYPE_CHECKING:
    from analysis.questions.answer import Answer
    from orchestrator.config.resolve import Config


@dataclass(frozen=True)
class Resumed:
    config: "Config"  # of the last sweep
    left: int
    answer: "Answer | None" = None  # where a question made the run


def resume(
    run: Run | str | Path, *overrides: str, config_dir: str | Path | None = None, yes: bool = False
) -> Run:
    """Finishes every model of a run, as `stepsweep resume` does, but writes no report.

    Failed requests do not raise: check `status()["finished"]`.
    """
    return Run(resumed(address_of(run), overrides, path_of(config_dir), yes).config.out)


def resumed(address: str | Path, overrides: Sequence[str], config_dir: Path | None, yes: bool) -> Resumed:
    """Runs again each sweep or question that the run has stored."""
    from orchestrator.driver.progress import say
    from orchestrator.planning.resuming import approved_configs

    stored = StoredRun.open(address)
    if "command" in stored.manifest.identity:
        from orchestrator.studies.asking import ask_again

        configs = approved_configs(address, overrides, config_dir, yes)
        answer = ask_again(configs)
        return Resumed(configs[-1], answer.left, answer)
    finished = passed_over_by_resume(stored, overrides)
    configs = approved_configs(address, overrides, config_dir, yes, without=finished)
    if finished:
        say(_passed_over(stored, finished))
    return Resumed(configs[-1], _sweep_each(configs, overrides))


def _passed_over(run: StoredRun, finished: set[str]) -> str:
    """Says how much the whole run holds, since each sweep counts only its own models."""
    models = run.stored().filter(status=OK)["model"]
    return (
        f"Run {run.folder.address} holds {counted(len(models), 'generation')}. The counts below leave out "
        f"{models.is_in(finished).sum():,}, of {counted(len(finished), 'finished model')}: "
        f"{short_list(sorted(finished))}."
    )


def _sweep_each(configs: Sequence["Config"], overrides: Sequence[str]) -> int:
    """Returns how many generations are left, of every model or of those that the overrides select."""
    from orchestrator.driver.progress import say
    from orchestrator.driver.sweep import sweep
    from orchestrator.planning.plan import Plan

    if overrides and len(configs) > 1:
        for config in configs:
            Plan(config, Folder.at(config.out))  # A change that one sweep refuses must be made by none.
    refusals = []
    for config in configs:
        try:
            sweep(config)
        except InputError as error:
            refusals.append(str(error))
    if len(refusals) == len(configs):
        raise InputError("\n".join(dict.fromkeys(refusals)))
    left = left_to_send(StoredRun.open(configs[-1].out))
    swept = configs[-1].alongside
    if any(line.startswith(("models=", "strategies=")) for line in overrides):
        left = left.join(pl.DataFrame(list(swept), left.schema, orient="row"), on=left.columns, how="semi")
    unknown = (
        f"The run holds no config for {model} under {strategy}. Repeat the command that began it."
        for model, strategy in sorted(set(left.iter_rows()) - swept)
    )
    for line in (*refusals, *unknown):
        say(configs[-1].scrub(line))
    return len(left)


def import_generations(
    run: Run | str | Path, *sources: Run | str | Path, allow_unfit: bool = False
) -> ImportResult:
    """Adds the generations of logs, of other runs or of exports to a run, which is made if need be.

    It adds all of them or none. Among `sources`, `suite=NAME` and `suite.KEY=VALUE` choose a new run's suite,
    and `log.KEY=PATH` says where a nested record holds something. With `allow_unfit`, a row that does not fit
    is stored as failed, and does not stop the others.
    """
    return import_sources(address_of(run), [address_of(each) for each in sources], allow_unfit)


def drop(
    run: Run | str | Path,
    *,
    model: str | None = None,
    strategy: str | None = None,
    confirm: Callable[[pl.DataFrame], bool] | None = None,
) -> pl.DataFrame:
    """Removes the generations of a model, a strategy or one model's strategy, and says what went.

    `confirm` is shown that table first, and nothing is dropped unless it returns True.
    """
    folder = StoredRun.open(address_of(run)).folder
    with hold_lease(folder):
        stored = StoredRun.open(folder.address)
        selection = dropping.select(stored, model, strategy)
        going = dropping.what_would_go(stored, selection)
        if confirm and not confirm(going):
            raise InputError("Nothing was dropped. To go ahead without being asked, add --yes.")
        dropping.drop(stored, selection)
    return going
