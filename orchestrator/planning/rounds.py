"""A plan that grows in rounds, for commands that choose what to ask from the results so far."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl
import pyarrow as pa

from analysis.answers import Study
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.jobs import JobCodec, JobQueue
from orchestrator.planning.plan import ModelPlan, Plan
from orchestrator.runs.expected import OUTSIDE_GRID, against_plan
from orchestrator.runs.run import MISSING, StoredRun
from orchestrator.runs.study import is_waiting, save_study, stored_study
from orchestrator.store.folder import Folder
from orchestrator.store.index import KEY, to_frame
from orchestrator.store.items import items_table, read_items, write_items
from orchestrator.store.manifest import Planned, refuse_change
from orchestrator.store.rows import OK
from suites.base import Item, Strategy, digest
from suites.errors import InputError

# With a larger share of its requests failed, a model gets no further round until the run is resumed.
_MOST_FAILED = 0.1
_CASES = "cases"


@dataclass(frozen=True)
class Work:
    """Generations to add to a run. Any that it already plans are not made again."""

    model: str  # its label
    strategy: str
    items: Sequence[Item]
    repeats: int = 1


class Rounds(ABC):
    """Chooses each round from the stored run alone, so that an interrupted one goes on where it stopped."""

    command: ClassVar[str]  # that asks the question

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def question(self, stored: Study | None) -> Study:
        """What is asked, to be stored in the run. `stored` is what was asked of it before."""

    @abstractmethod
    def next_round(self, run: StoredRun, models: Sequence[Model]) -> Iterable[Work]:
        """All that was planned for these models is stored, though some may have failed.

        A model that gets nothing new is finished, and its server is stopped. On the first call the run may be
        empty: `run.manifest.planned` says whether it can be read.
        """

    def identity(self) -> Mapping[str, Any]:
        """What the run's rounds must have in common, besides what any run's generations do. Plain JSON."""
        # Rounds take items by their places, which a change to the user's list of cases would move.
        cases = self.config.suite.cases_digest()
        return {"command": self.command} | ({_CASES: cases} if cases else {})

    def may_change(self, run: StoredRun) -> Sequence[str]:
        """The keys of `identity` on which nothing that this run has planned depends yet."""
        return ()

    def strategy(self, name: str) -> Strategy:
        return self.config.make_strategy(name)


class RoundsPlan(Plan):
    """The manifest lists every round's work. `items`, `strategies` and `codec` cover the current round's."""

    has_rounds = True

    def __init__(self, rounds: Rounds, folder: Folder) -> None:
        self._rounds = rounds
        super().__init__(rounds.config, folder, rounds.command)
        if self.config.run.savers.precision or not self.config.run.score:
            raise InputError(f"stepsweep {rounds.command} needs score=true and no savers.precision.")
        self.run.suite = self.config.suite
        self._active = list(self.config.models)
        self._jobs = pl.DataFrame()
        self.strategies = {}

    def record(self) -> None:
        manifest = self.run.manifest
        if manifest.identity != self._identity:
            for entry in manifest.models.values():
                entry.planned = []  # another config's, of which nothing was stored
        kept = {*(model.label for model in self.config.models), *self._ok["model"], *manifest.imported}
        manifest.models = {label: entry for label, entry in manifest.models.items() if label in kept}
        question = self._rounds.question(stored_study(self.run))
        self._save_manifest()
        save_study(self.run, question)
        self._begin_round(resend=True)

    def advance(self, stopped: Mapping[str, str]) -> bool:
        before = self._jobs
        self._active = [model for model in self._active if model.label not in stopped]
        self._begin_round(resend=False)
        return len(self._jobs) > 0 and not self._jobs.equals(before)

    def model_plans(self) -> list[ModelPlan]:
        rows, plans = self._planned_rows(), []
        jobs = self._jobs.join(rows, on=["model", "strategy", "repeat", "item_key"], maintain_order="left")
        for model in self.config.models:
            queue = jobs.filter(self._is_left(self._retry_all), model=model.label)["job"].to_numpy()
            plans.append(ModelPlan(model, len(rows.filter(model=model.label)) - len(queue), JobQueue(queue)))
        self._retry_all = False
        return plans

    def left(self) -> int:
        labels = [model.label for model in self.config.models]
        return len(self._planned_rows().filter(self._is_left(False), pl.col("model").is_in(labels)))

    def _among_planned(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.join(self._planned_rows(), on=KEY, how="semi")

    def _refuse_mixing(self) -> None:
        self._identity |= self._rounds.identity()
        self.run.manifest.identity |= {key: self._identity[key] for key in self._rounds.may_change(self.run)}
        if _CASES in self._identity:
            self.run.manifest.identity.setdefault(_CASES, self._identity[_CASES])
        super()._refuse_mixing()

    def _refuse_size(self, items: int) -> None:
        """The config's own grid is never drawn."""

    def _load_items(self) -> pa.Table:
        return items_table([], self.config.suite.measures)

    def _begin_round(self, resend: bool) -> None:
        """Failed requests are sent again only in a sweep's first round, as they are in any resumed run."""
        to_send = self._is_left(self._retry_all) if resend else pl.col("status") == MISSING
        rows = self._planned_rows()
        busy = set(rows.filter(to_send)["model"])
        failing = rows.group_by("model").agg(self._is_left(False).mean()).filter(pl.last() > _MOST_FAILED)
        if ready := [each for each in self._active if each.label not in {*busy, *failing["model"]}]:
            for work in self._rounds.next_round(self.run, ready):
                self._add(work)
        jobs = self._planned_rows().filter(to_send, pl.col("model").is_in([m.label for m in self._active]))
        self._active = [model for model in self._active if model.label in jobs["model"]]
        self._queue(jobs)

    def _add(self, work: Work) -> None:
        table, manifest = items_table(work.items, self.config.suite.measures), self.run.manifest
        name = f"{digest(*table['item_key'].to_pylist())}.parquet"
        planned = Planned(work.model, work.strategy, work.repeats, name)
        if work.items and planned not in manifest.planned:
            write_items(self.folder, name, table)
            manifest.models[work.model].planned.append(planned)

    def _queue(self, jobs: pl.DataFrame) -> None:
        manifest, names = self.run.manifest, sorted(set(jobs["strategy"]))
        self.strategies = {name: self.strategies.get(name) or self._checked_strategy(name) for name in names}
        manifest.strategies |= {name: dict(each.identity) for name, each in self.strategies.items()}
        manifest.save(self.folder)
        files = {each.items for each in manifest.planned if each.model in jobs["model"]}
        tables = (to_frame(read_items(self.folder, name)) for name in sorted(files))
        wanted = (table.join(jobs, on="item_key", how="semi") for table in tables)
        # The items of a user's sheet have its own columns, besides those of every item.
        empty = self._load_items()
        items = pl.concat([to_frame(empty), *wanted], how="diagonal")
        items = items.unique("item_key").sort("sample", "item_key")
        own_axes = [pa.field(name, pa.string()) for name in items.columns if name not in empty.column_names]
        self.items = items.to_arrow().cast(pa.schema([*empty.schema, *own_axes])).combine_chunks()
        self.codec = JobCodec(len(items), len(names))
        places = items.select("item_key", item=pl.int_range(len(items), dtype=pl.Int64))
        strategy = pl.col("strategy").cast(pl.Enum(names)).to_physical().cast(pl.Int64)
        job = self.codec.encode(pl.col("repeat").cast(pl.Int64), strategy, pl.col("item"))
        jobs = jobs.join(places, on="item_key").sort("model", "repeat", "item", "strategy")
        self._jobs = jobs.select("model", "strategy", "repeat", "item_key", job.alias("job"))

    def _checked_strategy(self, name: str) -> Strategy:
        strategy, recorded = self._rounds.strategy(name), self.run.manifest.strategies
        if name in self._ok["strategy"] and name in recorded:
            refuse_change(recorded[name], strategy.identity, f"the strategy {name}'s ")
        return strategy

    def _planned_rows(self) -> pl.DataFrame:
        rows = against_plan(self.run, self.run.stored()).filter(~pl.col(OUTSIDE_GRID))
        return rows.with_columns(waiting=is_waiting())

    def _is_left(self, retry_all: bool) -> pl.Expr:
        return pl.col("status") != OK if retry_all else pl.col("waiting")
