"""Removes a model's or a strategy's generations from a run, and frees the name. Its spend stays counted."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from orchestrator.runs.expected import against_plan, listed_imports, write_listed_imports
from orchestrator.runs.run import StoredRun
from orchestrator.store.batches import BatchRecord, waiting_batches
from orchestrator.store.calls import remove_calls
from orchestrator.store.change import changing
from orchestrator.store.check_log import checks_so_far
from orchestrator.store.index import read_index
from orchestrator.store.manifest import Manifest, spelled_as_in
from orchestrator.store.merge import remove_rows, upgrade
from orchestrator.store.rows import FAILED, OK, generation_id
from suites.errors import InputError, suggest


@dataclass(frozen=True)
class Selection:
    """A model, a strategy, or one model's strategy."""

    model: str | None
    strategy: str | None

    def holds(self, model: str, strategy: str) -> bool:
        return self.model in (None, model) and self.strategy in (None, strategy)

    def rows(self) -> pl.Expr:
        named = {"model": self.model, "strategy": self.strategy}
        return pl.all_horizontal(pl.col(column) == name for column, name in named.items() if name is not None)


def select(run: StoredRun, model: str | None, strategy: str | None) -> Selection:
    """Refuses a name that the run lacks, and a part of it that cannot go alone."""
    if model is None and strategy is None:
        raise InputError("Say what to drop, with --model NAME or --strategy NAME.")
    manifest, stored = run.manifest, run.every_stored().select("model", "strategy").unique()
    series = {*stored.iter_rows(), *((each.model, each.strategy) for each in manifest.planned)}
    if model is not None:
        labels = sorted({*manifest.models, *stored["model"]})
        if (model := spelled_as_in(model, labels)) not in labels:
            raise InputError(f"{run.folder.address} has no model {model}. {suggest(model, labels)}")
    if strategy is not None:
        names = sorted({name for label, name in series if model in (None, label)})
        if strategy not in names:
            raise InputError(
                f"{model or run.folder.address} has no strategy {strategy}. {suggest(strategy, names)}"
            )
        if (command := manifest.identity.get("command")) in ("probe", "prescribe"):
            raise InputError(f"The answer of {command} rests on all its strategies. Drop the whole model.")
    selection = Selection(model, strategy)
    for batch in _batches(run, selection):
        if not all(selection.holds(batch.model, name) for name in batch.strategies):
            raise InputError(
                f"A batch of {batch.model} waits with other strategies too. Resume to collect it first."
            )
    return selection


def what_would_go(run: StoredRun, selection: Selection) -> pl.DataFrame:
    """For each model and strategy: the generations done and failed, their cost, and what is in batches."""
    rows = run.every_stored(["cost_usd"]).filter(selection.rows())
    planned = [(each.model, each.strategy) for each in run.manifest.planned]
    series = pl.DataFrame(planned, {"model": pl.String, "strategy": pl.String}, orient="row")
    waiting = Counter(dict.fromkeys(run.manifest.models, 0))
    for batch in _batches(run, selection):
        waiting[batch.model] += len(batch.lines)
    in_batches = pl.col("model").replace_strict(waiting, default=0, return_dtype=pl.Int64)
    return (
        pl.concat([rows, series.filter(selection.rows())], how="diagonal")
        .group_by("model", "strategy")
        .agg(
            pl.col("cost_usd").sum(),
            done=(pl.col("status") == OK).sum(),
            failed=(pl.col("status") == FAILED).sum(),
        )
        .sort("model", "strategy")
        .with_columns(in_batches=pl.when(pl.col("model").is_first_distinct()).then(in_batches).otherwise(0))
    )


def drop(run: StoredRun, selection: Selection) -> None:
    """Removes the selection, all of it or none. Hold the run's lease."""
    while True:
        # If a file proves damaged, its sound rows move to a new one, which must be looked at too.
        with suppress(FileNotFoundError):
            return _drop(run, selection)


def _drop(run: StoredRun, selection: Selection) -> None:
    folder, manifest = run.folder, run.manifest
    upgrade(folder)
    index = read_index(folder)
    keys = pl.concat([index, against_plan(run, run.stored())], how="diagonal_relaxed").filter(
        selection.rows()
    )
    named = keys.select("model", "item_key", "strategy", "repeat").unique().iter_rows()
    remaining = index.filter(~selection.rows())
    with changing(folder) as change:
        remove_rows(change, index, selection.rows())
        remove_calls(change, {generation_id(*key) for key in named})
        if manifest.imported:
            write_listed_imports(change.folder, listed_imports(folder).filter(~selection.rows()).iter_rows())
        for batch in _batches(run, selection):
            batch.lines = []  # It is never collected, and the most that it can cost stays counted.
            batch.save(change.folder)
        _forget(manifest, selection, set(remaining["model"]), set(remaining["strategy"]))
        for check in checks_so_far(folder):
            if check.model not in manifest.models:
                change.remove(check.file)
        manifest.save(change.folder)


def _batches(run: StoredRun, selection: Selection) -> list[BatchRecord]:
    batches = waiting_batches(run.folder)
    return [each for each in batches if any(selection.holds(each.model, name) for name in each.strategies)]


def _forget(
    manifest: Manifest, selection: Selection, models_held: set[str], strategies_held: set[str]
) -> None:
    for label, entry in list(manifest.models.items()):
        if selection.model in (None, label):
            entry.planned = [each for each in entry.planned if not selection.holds(label, each.strategy)]
            entry.earlier = [each for each in entry.earlier if not selection.holds(label, each.strategy)]
            entry.grids = {
                name: grid for name, grid in entry.grids.items() if not selection.holds(label, name)
            }
            if not entry.planned and label not in models_held:
                del manifest.models[label]
    in_use = strategies_held | {each.strategy for each in manifest.planned}
    manifest.strategies = {name: identity for name, identity in manifest.strategies.items() if name in in_use}
