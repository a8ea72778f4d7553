"""What a config asks for, less what the run already holds."""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import msgspec
import polars as pl
import pyarrow as pa

from orchestrator.config.resolve import Config, Model
from orchestrator.config.sampling_defaults import is_neutral
from orchestrator.config.suite_loading import suite_tree
from orchestrator.planning.jobs import EarlyStoppingQueue, JobCodec, JobQueue
from orchestrator.planning.model_changes import refuse_model_change
from orchestrator.planning.raised_caps import raised_caps, rows_to_redo, withdrawals
from orchestrator.planning.server_changes import why_server_differs
from orchestrator.runs.early_stopping import cells_of
from orchestrator.runs.expected import against_plan
from orchestrator.runs.identity import restate_identity, stored_grids
from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from orchestrator.store.batches import waiting_batches
from orchestrator.store.calls import CallLog
from orchestrator.store.change import changing
from orchestrator.store.folder import Folder
from orchestrator.store.index import KEY, to_frame
from orchestrator.store.items import item_key, items_table, read_items, write_items
from orchestrator.store.labels import spelled_as_in
from orchestrator.store.manifest import Manifest, ModelEntry, Planned, Settings, refuse_change
from orchestrator.store.merge import upgrade
from orchestrator.store.rows import FAILED, ITEM_KEY_PREFIX, OK, OtherCause, generation_id
from orchestrator.store.sources import grid_of, with_models
from orchestrator.store.verdicts import first_served_models, is_not_resent
from suites.base import Strategy, digest
from suites.errors import InputError

MOST_GENERATIONS = 50_000_000


@dataclass(frozen=True)
class ModelPlan:
    """One model's part of the grid."""

    model: Model
    stored: int  # ok before this sweep, or failed and not to be sent again
    queue: JobQueue
    graded: int = 0  # of those stored
    correct: int = 0


class Plan:
    has_rounds = False  # whether `advance` may add work

    def __init__(self, config: Config, folder: Folder, command: str | None = None) -> None:
        self.config, self.folder = config, folder
        self.run = StoredRun(folder, Manifest.load(folder) or Manifest())
        self._identity = config.identity() | ({"command": command} if command else {})
        self._retry_all = config.run.retry_all
        stored = self.run.every_stored()
        # A result that waits to be made again under a higher cap still binds the run's settings.
        is_result = (pl.col("status") == OK) | pl.col("cause").eq_missing(OtherCause.CAP_RAISED.value)
        self._ok = stored.filter(is_result).select("model", "strategy").unique()
        self.served_models = first_served_models(stored)
        self.config = config = replace(config, models=tuple(map(self._as_begun, config.models)))
        restate_identity(self.run, config.suite)
        # By label, the caps that this sweep raises, and the rows that must therefore be made again.
        self._to_redo: dict[str, tuple[dict[str, int], pl.DataFrame]] = {}
        self._refuse_mixing()
        if config.suite.cases_digest():
            self.run.manifest.withdrawn = self._withdrawn()
        cases = filter(None, [config.suite.cases_digest()])
        self._items_file = f"{digest(json.dumps([suite_tree(config.suite), self._identity]), *cases)}.parquet"
        self._items_are_stored = False
        self._served: set[str] = set()  # the labels whose servers this sweep has started
        self._begun_at = time.time_ns() // 1000
        self._refuse_size(config.suite.item_count() or 0)
        self.items = self._load_items()
        self.codec = JobCodec(self.items.num_rows, len(config.strategies))
        self._refuse_size(self.items.num_rows)

    @property
    def per_model(self) -> int:
        return self.codec.items * self.codec.strategies * self.config.run.repeats

    @cached_property
    def strategies(self) -> Mapping[str, Strategy]:
        made = {name: self.config.make_strategy(name) for name in self.config.strategies}
        for name, strategy in made.items():
            if name in self._ok["strategy"] and name in self.run.manifest.strategies:
                refuse_change(
                    self.run.manifest.strategies[name], strategy.identity, f"the strategy {name}'s "
                )
        return made

    def has_results(self, model: Model) -> bool:
        return model.label in self._ok["model"]

    def record(self) -> None:
        """Makes the run stand alone. Items go first: the manifest never names a file that is not there."""
        config, manifest = self.config, self.run.manifest
        manifest.strategies |= {name: dict(strategy.identity) for name, strategy in self.strategies.items()}
        if not self._items_are_stored:
            write_items(self.folder, self._items_file, self.items)
        begun = self._begun()
        labels = {model.label for model in config.models}
        for label, entry in list(manifest.models.items()):
            self._follow_cases(entry)
            if label not in labels and not entry.imported:
                entry.planned = [each for each in entry.planned if (label, each.strategy) in begun]
                if not entry.planned:
                    del manifest.models[label]
        for model in config.models:
            self._replan(model.label, manifest.models.setdefault(model.label, ModelEntry()), begun)
        for entry in manifest.models.values():
            planned = {each.strategy for each in entry.planned}
            entry.grids = {name: grid for name, grid in entry.grids.items() if name in planned}
        self._save_manifest()

    def _begun(self) -> set[tuple[str, str]]:
        """The labels and strategies that stay planned even where the config leaves them out.

        They have results or await some, or are another model's, whose first conversations are half paid for.
        """
        awaited = [(each.model, name) for each in waiting_batches(self.folder) for name in each.strategies]
        begun = {*self._ok.iter_rows(), *awaited, *self.config.alongside}
        labels = {model.label for model in self.config.models}
        others = [each.model for each in self.run.manifest.planned if each.model not in labels]
        if others and (logged := set(CallLog(self.folder).refresh())):
            rows = against_plan(self.run, self.run.stored()).filter(pl.col("model").is_in(others))
            rows = rows.with_row_index("job")
            begun |= set(rows[_under_way(rows, logged)].select("model", "strategy").iter_rows())
        return begun

    def _follow_cases(self, entry: ModelEntry) -> None:
        """What was asked under these very settings is asked of the cases that they list now."""
        for at, each in enumerate(entry.planned):
            suite = entry.grids.get(each.strategy, {}).get("suite")
            if suite == self.config.source["suite"] and each.items != self._items_file:
                entry.earlier.append(each)
                entry.planned[at] = msgspec.structs.replace(each, items=self._items_file)

    def _withdrawn(self) -> list[str]:
        """The keys of the run's cases that the user's list no longer holds."""
        suite, earlier = self.config.suite, chain.from_iterable(stored_grids(self.folder))
        return sorted({item_key(item) for item in earlier if not suite.still_lists(item)})

    def _replan(self, label: str, entry: ModelEntry, begun: Collection[tuple[str, str]]) -> None:
        strategies, repeats = self.config.strategies, self.config.run.repeats
        current = [Planned(label, strategy, repeats, self._items_file) for strategy in strategies]
        kept = [
            each
            for each in entry.planned
            if each.strategy not in strategies and (label, each.strategy) in begun
        ]
        if not entry.precision:
            entry.earlier += [each for each in entry.planned if each not in (*current, *kept, *entry.earlier)]
        entry.sampling_since = self._sampling_since(label)
        entry.planned = current + kept

    def _sampling_since(self, label: str) -> int:
        entry = self.run.manifest.models.get(label, ModelEntry())
        goes_on = entry.precision and any(each.items == self._items_file for each in entry.planned)
        return entry.sampling_since if goes_on else self._begun_at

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

    def advance(self, stopped: Mapping[str, str]) -> bool:
        """Plans a further round for the models that have not stopped. False if there is none."""
        return False

    def left(self) -> int:
        return sum(len(model_plan.queue) for model_plan in self.model_plans())

    def _save_manifest(self) -> None:
        config, manifest = self.config, self.run.manifest
        manifest.suite, manifest.identity = suite_tree(config.suite), self._identity
        manifest.config = config.resolved()
        resolved = manifest.config.pop("models")
        for model in config.models:
            entry = manifest.models.setdefault(model.label, ModelEntry())
            entry.identity, entry.config = config.scrub.tree(model.identity()), resolved[model.name]
            entry.source = with_models(config.source, [model.name])
            entry.grids |= dict.fromkeys(config.strategies, grid_of(config.source))
            entry.precision, entry.swept_at = config.run.savers.precision, self._begun_at
            entry.stopped = None
        upgrade(self.folder)
        if not self._to_redo:
            manifest.save(self.folder)
            return
        # The higher caps are recorded in the same step that withdraws what the lower ones made.
        with changing(self.folder) as change:
            stored = self.run.every_stored()
            for raised, rows in self._to_redo.values():
                tables = withdrawals(self.run, stored.join(rows, on="row_id", how="semi"), raised)
                shards.write(change.folder, shards.WORKING, tables)
            manifest.save(change.folder)
        self._to_redo = {}

    def model_plans(self) -> list[ModelPlan]:
        """Reads the disk afresh."""
        precision = self.config.run.savers.precision
        self.run.suite = self.config.suite
        stored = self.run.scored() if precision else self.run.stored()
        for _, to_redo in self._to_redo.values():
            stored = stored.join(to_redo, on="row_id", how="anti")
        grid, model_plans = self._grid(), []
        logged = set(CallLog(self.folder).refresh())
        for model in self.config.models:
            rows = grid.with_columns(model=pl.lit(model.label)).join(
                stored.filter(model=model.label), on=KEY, how="left", maintain_order="left"
            )
            left = rows.filter(pl.col("status").ne_missing(OK), self._retry_all | ~is_not_resent())
            if precision:
                since = self._sampling_since(model.label)
                cells = cells_of(rows, self.config.suite.measures.headline, precision, since)
                queue: JobQueue = EarlyStoppingQueue(cells, left.filter(status=FAILED)["job"].to_list())
            else:
                # Failures go last, oldest first, so that items which always fail hold up nothing.
                # Of the rest, those that were paid for in part go first.
                fresh = ~pl.col("job").is_in(_under_way(left, logged))
                in_order = left.sort("finished_at", fresh, nulls_last=False, maintain_order=True)
                queue = JobQueue(in_order["job"].to_numpy())
            model_plans.append(ModelPlan(model, len(rows) - len(left), queue))
        # What fails so in this sweep is not left to do, nor sent again if the dispatcher restarts.
        self._retry_all = False
        return model_plans

    def _refuse_size(self, items: int) -> None:
        config = self.config
        total = items * len(config.strategies) * config.run.repeats * len(config.models)
        if total > MOST_GENERATIONS:
            raise InputError(
                f"The grid has {total:,} generations; the limit is {MOST_GENERATIONS:,}. Split it."
            )

    def with_grades(self, model_plans: Sequence[ModelPlan]) -> list[ModelPlan]:
        """Fills in how the stored generations scored. It may grade some, and so write to the run."""
        counts = {}
        if self.config.run.score and any(each.stored for each in model_plans):
            headline = pl.col(self.config.suite.measures.headline).cast(pl.Boolean)
            # A grader's fault must not stop the sweep. The later scoring pass reports it.
            with suppress(InputError):
                by_model = self._among_planned(self.run.scored().filter(status=OK)).group_by("model")
                frame = by_model.agg(graded=headline.count(), correct=headline.sum())
                counts = frame.rows_by_key("model", named=True, unique=True)
        return [replace(each, **counts.get(each.model.label, {})) for each in model_plans]

    def _among_planned(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.join(self._grid(), on=KEY[1:], how="semi")

    def _as_begun(self, model: Model) -> Model:
        """A model whose generations were made under its server's sampling defaults goes on under them."""
        entry = self.run.manifest.models.get(model.label, ModelEntry())
        if model.as_typed and self.has_results(model) and not is_neutral(entry.config):
            return replace(model, config=model.as_typed)
        return model

    def _refuse_mixing(self) -> None:
        manifest = self.run.manifest
        if len(self._ok):
            refuse_change(manifest.identity, self._identity)
        for model in self.config.models:
            known = [*manifest.imported, *self._ok["model"]]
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
                self._check_model(model, entry)

    def _check_model(self, model: Model, entry: ModelEntry) -> None:
        """Refuses a change that would mix its results, and notes what a higher cap makes it redo."""
        # A study advises a higher cap, and is then simply asked again.
        redo = self.config.run.redo or ("cut_off" if self.has_rounds else None)
        raised = raised_caps(entry.identity, model.identity())
        if self.has_results(model):
            refuse_model_change(self.config, model, entry, raised, redoing=bool(redo))
        if raised and redo:
            rows = rows_to_redo(self.run, model, raised, everything=redo == "all")
            self._to_redo[model.label] = raised, rows.select("row_id")

    def _load_items(self) -> pa.Table:
        with suppress(InputError):
            table = read_items(self.folder, self._items_file)
            # Where the suite has since gained an axis, the same items are drawn again, with it.
            if set(self.config.suite.measures.axes) <= set(table.column_names):
                self._items_are_stored = True
                return table.combine_chunks()
        earlier = chain.from_iterable(stored_grids(self.folder))
        table = items_table(self.config.suite.items_following(earlier), self.config.suite.measures)
        names = to_frame(table.select(["dataset", "item_id"]))
        if not len(names):
            raise InputError("The suite's settings select no item.")
        if len(twice := names.filter(names.is_duplicated())):
            raise InputError("The dataset {} has two items called {}.".format(*twice.row(0)))
        return table.combine_chunks()

    def _grid(self) -> pl.DataFrame:
        """One model's jobs in the order of sending: each cell's first item, then its second, and so on."""
        items = to_frame(self.items.select(["item_key", "sample", "steps"])).with_row_index("item")
        strategies = pl.DataFrame({"strategy": self.config.strategies}).with_row_index("index")
        repeats = pl.DataFrame({"repeat": pl.int_range(self.config.run.repeats, dtype=pl.Int32, eager=True)})
        grid = repeats.join(items, how="cross").join(strategies, how="cross")
        job = self.codec.encode(*(pl.col(name).cast(pl.Int64) for name in ("repeat", "index", "item")))
        return grid.sort("repeat", "sample", "item_key", "index").select(*KEY[1:], "steps", job.alias("job"))


def _under_way(left: pl.DataFrame, logged: set[str]) -> list[int]:
    """The jobs whose generations have calls in the log."""
    if not logged:
        return []
    prefixes = {each[:ITEM_KEY_PREFIX] for each in logged}
    likely = left.filter(pl.col("item_key").str.head(ITEM_KEY_PREFIX).is_in(prefixes))
    named = likely.select("job", "model", "item_key", "strategy", "repeat").iter_rows()
    return [job for job, *key in named if generation_id(*key) in logged]
