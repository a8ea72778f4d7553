"""The work that a config lists: every model on every item, under each strategy and repeat, in one round."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain

import msgspec
import polars as pl
import pyarrow as pa

from orchestrator.config.suite_loading import suite_tree
from orchestrator.planning.jobs import JobCodec
from orchestrator.planning.recorder import Recorder
from orchestrator.runs.expected import against_plan
from orchestrator.store.batches import waiting_batches
from orchestrator.store.calls import CallLog
from orchestrator.store.index import KEY
from orchestrator.store.items import item_key, items_table, read_items, write_items
from orchestrator.store.manifest import ModelEntry, Planned
from orchestrator.store.rows import ITEM_KEY_PREFIX, OK, generation_id
from orchestrator.store.verdicts import is_not_resent
from suites.base import Strategy, digest
from suites.errors import InputError
from suites.split import items_of_split

MOST_GENERATIONS = 50_000_000


class Grid:
    """A schedule of one round. `items` and `strategy_names` number its jobs, through a JobCodec."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._run = recorder, recorder.run
        config = self._config = recorder.config
        recorder.refuse_mixing(config.run.redo)
        if config.suite.cases_digest():
            self._run.manifest.withdrawn = self._withdrawn()
        cases = filter(None, [config.suite.cases_digest()])
        self._items_file = (
            f"{digest(json.dumps([suite_tree(config.suite), recorder.identity]), *cases)}.parquet"
        )
        self._items_are_stored = False
        self._refuse_size(config.suite.item_count() or 0)
        self.items, self.strategy_names = self._load_items(), tuple(config.strategies)
        self._refuse_size(self.items.num_rows)

    @cached_property
    def strategies(self) -> Mapping[str, Strategy]:
        return self._recorder.checked_strategies(self.strategy_names, self._config.make_strategy)

    def record(self) -> None:
        """Items go first: the manifest never names a file that is not there."""
        config, manifest = self._config, self._run.manifest
        _ = self.strategies  # A changed one is refused before anything is written.
        if not self._items_are_stored:
            write_items(self._run.folder, self._items_file, self.items)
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
        self._recorder.save()

    def advance(self, stopped: Mapping[str, str]) -> bool:
        return False

    def rows_of(self, label: str, stored: pl.DataFrame) -> pl.DataFrame:
        """All that is asked of a model, in the order of sending, beside the rows that are `stored` for it.

        `waiting` marks what a resume would send.
        """
        jobs = self._jobs.with_columns(model=pl.lit(label))
        rows = jobs.join(stored.filter(model=label), on=KEY, how="left", maintain_order="left")
        return rows.with_columns(waiting=pl.col("status").ne_missing(OK) & ~is_not_resent())

    def sampling_since(self, label: str) -> int:
        """When early stopping began on this work, in microseconds since 1970."""
        entry = self._run.manifest.models.get(label, ModelEntry())
        goes_on = entry.precision and any(each.items == self._items_file for each in entry.planned)
        return entry.sampling_since if goes_on else self._recorder.begun_at

    @cached_property
    def _jobs(self) -> pl.DataFrame:
        """One model's jobs in the order of sending: each cell's first item, then its second, and so on."""
        items = pl.DataFrame(self.items.select(["item_key", "sample", "steps"])).with_row_index("item")
        strategies = pl.DataFrame({"strategy": self._config.strategies}).with_row_index("index")
        repeats = pl.DataFrame({"repeat": pl.int_range(self._config.run.repeats, dtype=pl.Int32, eager=True)})
        grid = repeats.join(items, how="cross").join(strategies, how="cross")
        codec = JobCodec(len(items), len(strategies))
        job = codec.encode(*(pl.col(name).cast(pl.Int64) for name in ("repeat", "index", "item")))
        return grid.sort("repeat", "sample", "item_key", "index").select(*KEY[1:], "steps", job.alias("job"))

    def _begun(self) -> set[tuple[str, str]]:
        """The labels and strategies that stay planned even where the config leaves them out.

        They have results or await some, or are another model's, whose first conversations are half paid for.
        """
        awaited = [
            (each.model, name) for each in waiting_batches(self._run.folder) for name in each.strategies
        ]
        begun = {*self._recorder.with_results.iter_rows(), *awaited, *self._config.alongside}
        labels = {model.label for model in self._config.models}
        others = [each.model for each in self._run.manifest.planned if each.model not in labels]
        if others and (logged := set(CallLog(self._run.folder).refresh())):
            rows = against_plan(self._run, self._run.stored()).filter(pl.col("model").is_in(others))
            rows = rows.with_row_index("job")
            begun |= set(rows[under_way(rows, logged)].select("model", "strategy").iter_rows())
        return begun

    def _follow_cases(self, entry: ModelEntry) -> None:
        """What was asked under these very settings is asked of the cases that they list now."""
        for at, each in enumerate(entry.planned):
            suite = entry.grids.get(each.strategy, {}).get("suite")
            if suite == self._config.source["suite"] and each.items != self._items_file:
                entry.earlier.append(each)
                entry.planned[at] = msgspec.structs.replace(each, items=self._items_file)

    def _withdrawn(self) -> list[str]:
        """The keys of the run's cases that the user's list no longer holds."""
        suite, earlier = self._config.suite, chain.from_iterable(self._run.grids())
        return sorted({item_key(item) for item in earlier if not suite.still_lists(item)})

    def _replan(self, label: str, entry: ModelEntry, begun: Collection[tuple[str, str]]) -> None:
        strategies, repeats = self._config.strategies, self._config.run.repeats
        current = [Planned(label, strategy, repeats, self._items_file) for strategy in strategies]
        kept = [
            each
            for each in entry.planned
            if each.strategy not in strategies and (label, each.strategy) in begun
        ]
        if not entry.precision:
            entry.earlier += [each for each in entry.planned if each not in (*current, *kept, *entry.earlier)]
        entry.sampling_since = self.sampling_since(label)
        entry.planned = current + kept

    def _refuse_size(self, items: int) -> None:
        config = self._config
        total = items * len(config.strategies) * config.run.repeats * len(config.models)
        if total > MOST_GENERATIONS:
            raise InputError(
                f"The grid has {total:,} generations; the limit is {MOST_GENERATIONS:,}. Split it."
            )

    def _load_items(self) -> pa.Table:
        with suppress(InputError):
            table = read_items(self._run.folder, self._items_file)
            # Where the suite has since gained an axis, the same items are drawn again, with it.
            if set(self._config.suite.measures.axes) <= set(table.column_names):
                self._items_are_stored = True
                return table
        earlier = chain.from_iterable(self._run.grids())
        suite = self._config.suite
        items = items_of_split(suite) if suite.evaluation else suite.items_following(earlier)
        table = items_table(items, suite.measures)
        names = pl.DataFrame(table.select(["dataset", "item_id"]))
        if not len(names):
            raise InputError("The suite's settings select no item.")
        if len(twice := names.filter(names.is_duplicated())):
            raise InputError("The dataset {} has two items called {}.".format(*twice.row(0)))
        return table


def under_way(left: pl.DataFrame, logged: set[str]) -> list[int]:
    """The jobs whose generations have calls in the log."""
    if not logged:
        return []
    prefixes = {each[:ITEM_KEY_PREFIX] for each in logged}
    likely = left.filter(pl.col("item_key").str.head(ITEM_KEY_PREFIX).is_in(prefixes))
    named = likely.select("job", "model", "item_key", "strategy", "repeat").iter_rows()
    return [job for job, *key in named if generation_id(*key) in logged]
