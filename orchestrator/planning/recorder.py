"""Sets a config against the run that it would add to, and records it there."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import polars as pl

from orchestrator.config.convert import grid_of, with_models
from orchestrator.config.resolve import Config, Model
from orchestrator.config.sampling_defaults import is_neutral
from orchestrator.config.suite_loading import suite_tree
from orchestrator.planning.model_changes import refuse_model_change
from orchestrator.planning.raised_caps import raised_caps, rows_to_redo, withdrawals
from orchestrator.planning.server_changes import why_server_differs
from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from orchestrator.store.change import changing
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest, ModelEntry, Settings, refuse_change, spelled_as_in
from orchestrator.store.merge import upgrade
from orchestrator.store.rows import OK, OtherCause
from orchestrator.store.verdicts import first_served_models
from suites.base import Strategy
from suites.errors import InputError


class Recorder:
    def __init__(self, config: Config, folder: Folder) -> None:
        """Writes nothing. Its `config` has each model as the run began it."""
        self.folder, self.identity = folder, config.identity()
        self.run = StoredRun(folder, Manifest.load(folder) or Manifest())
        stored = self.run.every_stored()
        # A result that waits to be made again under a higher cap still binds the run's settings.
        is_result = (pl.col("status") == OK) | pl.col("cause").eq_missing(OtherCause.CAP_RAISED.value)
        self.with_results = stored.filter(is_result).select("model", "strategy").unique()
        self.served_models = first_served_models(stored)
        self.config = replace(config, models=tuple(map(self._as_begun, config.models)))
        self.run.restate_identity(config.suite)
        # By label, the caps that this sweep raises, and the rows that must therefore be made again.
        self.to_redo: dict[str, tuple[dict[str, int], pl.DataFrame]] = {}
        self.begun_at = time.time_ns() // 1000
        self._served: set[str] = set()  # the labels whose servers this sweep has started

    def has_results(self, model: Model) -> bool:
        return model.label in self.with_results["model"]

    def refuse_mixing(self, redo: str | None) -> None:
        """Raises InputError for a change that would mix results. `redo` is as the key of that name."""
        manifest = self.run.manifest
        if len(self.with_results):
            refuse_change(manifest.identity, self.identity)
        for model in self.config.models:
            known = [*manifest.imported, *self.with_results["model"]]
            if model.label not in known and (twin := spelled_as_in(model.label, known)) in known:
                raise InputError(
                    f"This run has the model {twin!a}, which looks the same as {model.label!a}. "
                    f"Set {model.key('label')} to the first."
                )
            if model.label in manifest.imported:
                raise InputError(
                    f"This run has imported generations of {model.label}. Set {model.key('label')}."
                )
            if (entry := manifest.models.get(model.label)) and entry.identity:
                self._check_model(model, entry, redo)

    def checked_strategies(
        self, names: Iterable[str], make: Callable[[str], Strategy]
    ) -> dict[str, Strategy]:
        """Makes the strategies, refuses one that the run's results were not made under, and notes each."""
        made, recorded = {name: make(name) for name in names}, self.run.manifest.strategies
        for name, strategy in made.items():
            if name in self.with_results["strategy"] and name in recorded:
                refuse_change(recorded[name], strategy.identity, f"the strategy {name}'s ")
            recorded[name] = dict(strategy.identity)
        return made

    def save(self) -> None:
        """Writes the config and each model's entry to the manifest."""
        config, manifest = self.config, self.run.manifest
        manifest.suite, manifest.identity = suite_tree(config.suite), self.identity
        manifest.config = config.resolved()
        resolved = manifest.config.pop("models")
        for model in config.models:
            entry = manifest.models.setdefault(model.label, ModelEntry())
            entry.identity, entry.config = config.scrub.tree(model.identity()), resolved[model.name]
            entry.source = with_models(config.source, [model.name])
            entry.grids |= dict.fromkeys(config.strategies, grid_of(config.source))
            entry.precision, entry.swept_at = config.run.savers.precision, self.begun_at
            entry.stopped = None
        upgrade(self.folder)
        if not self.to_redo:
            manifest.save(self.folder)
            return
        # The higher caps are recorded in the same step that withdraws what the lower ones made.
        with changing(self.folder) as change:
            stored = self.run.every_stored()
            for raised, rows in self.to_redo.values():
                tables = withdrawals(self.run, stored.join(rows, on="row_id", how="semi"), raised)
                shards.write(change.folder, shards.WORKING, tables)
            manifest.save(change.folder)
        self.to_redo = {}

    def record_server(self, model: Model, found: Settings) -> str | None:
        """Records what a managed server runs, or else says how that differs from what it ran before."""
        entry = self.run.manifest.models[model.label]
        before = entry.server if self.has_results(model) or model.label in self._served else {}
        if difference := why_server_differs(before, found, model.key("revision")):
            return difference
        entry.server = before | {key: value for key, value in found.items() if value or key == "defaults"}
        self._served.add(model.label)
        self.run.manifest.save(self.folder)
        return None

    def record_stopped(self, causes: Mapping[str, str]) -> None:
        """Records which of its models the sweep has given up on, and why."""
        for model in self.config.models:
            self.run.manifest.models[model.label].stopped = causes.get(model.label)
        self.run.manifest.save(self.folder)

    def _as_begun(self, model: Model) -> Model:
        """A model whose generations were made under its server's sampling defaults goes on under them."""
        entry = self.run.manifest.models.get(model.label, ModelEntry())
        if model.as_typed and self.has_results(model) and not is_neutral(entry.config):
            return replace(model, config=model.as_typed)
        return model

    def _check_model(self, model: Model, entry: ModelEntry, redo: str | None) -> None:
        """Refuses a change that would mix its results, and notes what a higher cap makes it redo."""
        raised = raised_caps(entry.identity, model.identity())
        if self.has_results(model):
            refuse_model_change(self.config, model, entry, raised, redoing=bool(redo))
        if raised and redo:
            rows = rows_to_redo(self.run, model, raised, everything=redo == "all")
            self.to_redo[model.label] = raised, rows.select("row_id")
