"""Work that grows in rounds, for commands that choose what to ask from the results so far."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl
import pyarrow as pa

from analysis.answers import Study
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.jobs import JobCodec
from orchestrator.planning.recorder import Recorder
from orchestrator.runs.expected import OUTSIDE_GRID, against_plan
from orchestrator.runs.run import MISSING, StoredRun
from orchestrator.runs.study import is_waiting, save_study, stored_study
from orchestrator.store.index import KEY
from orchestrator.store.items import items_table, read_items, write_items
from orchestrator.store.manifest import Planned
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
    is_put_off: bool = False  # it has no items yet, and the model is to be asked again after this round


class Rounds(ABC):
    """Chooses each round from the stored run alone, so that an interrupted one goes on where it stopped."""

    command: ClassVar[str]  # that asks the question

    def __init__(self, config: Config) -> None:
        if config.suite.evaluation:
            raise InputError(f"stepsweep {self.command} is an evaluation. Leave out suite.split=train.")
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


class StudySchedule:
    """Gives a plan what a Grid does, for the current round. The manifest lists every round's work."""

    def __init__(self, recorder: Recorder, rounds: Rounds) -> None:
        self._recorder, self._rounds, self._run = recorder, rounds, recorder.run
        config = self._config = recorder.config
        recorder.identity |= rounds.identity()
        recorded = self._run.manifest.identity
        recorded |= {key: recorder.identity[key] for key in rounds.may_change(self._run)}
        if _CASES in recorder.identity:
            recorded.setdefault(_CASES, recorder.identity[_CASES])
        # A study advises a higher cap, and is then simply asked again.
        recorder.refuse_mixing(config.run.redo or "cut_off")
        if config.run.savers.precision or not config.run.score:
            raise InputError(f"stepsweep {rounds.command} needs score=true and no savers.precision.")
        self.items = items_table([], config.suite.measures)
        self.strategy_names: tuple[str, ...] = ()
        self.strategies: dict[str, Strategy] = {}
        self._active = list(config.models)
        self._jobs = pl.DataFrame()

    def record(self) -> None:
        manifest = self._run.manifest
        if manifest.identity != self._recorder.identity:
            for entry in manifest.models.values():
                entry.planned = []  # another config's, of which nothing was stored
        kept = {
            *(model.label for model in self._config.models),
            *self._recorder.with_results["model"],
            *manifest.imported,
        }
        manifest.models = {label: entry for label, entry in manifest.models.items() if label in kept}
        question = self._rounds.question(stored_study(self._run))
        self._recorder.save()
        save_study(self._run, question)
        self._begin_round(resend=True)

    def advance(self, stopped: Mapping[str, str]) -> bool:
        before = self._jobs
        self._active = [model for model in self._active if model.label not in stopped]
        self._begin_round(resend=False)
        return len(self._jobs) > 0 and not self._jobs.equals(before)

    def rows_of(self, label: str, stored: pl.DataFrame) -> pl.DataFrame:
        """`job` is null outside the current round."""
        rows = self._planned_rows(stored).filter(model=label)
        return self._jobs.join(rows, on=KEY, how="right", maintain_order="left_right")

    def sampling_since(self, label: str) -> int:
        return self._recorder.begun_at

    def _begin_round(self, resend: bool) -> None:
        """Failed requests are sent again only in a sweep's first round, as they are in any resumed run."""
        unsent = pl.col("status") != OK if self._config.run.retry_all else pl.col("waiting")
        to_send = unsent if resend else pl.col("status") == MISSING
        stored = self._run.stored()
        rows = self._planned_rows(stored)
        busy = set(rows.filter(to_send)["model"])
        failing = rows.group_by("model").agg(pl.col("waiting").mean()).filter(pl.last() > _MOST_FAILED)
        put_off = set()
        if ready := [each for each in self._active if each.label not in {*busy, *failing["model"]}]:
            for work in self._rounds.next_round(self._run, ready):
                self._add(work)
                if work.is_put_off:
                    put_off.add(work.model)
        jobs = self._planned_rows(stored).filter(
            to_send, pl.col("model").is_in([m.label for m in self._active])
        )
        self._active = [model for model in self._active if model.label in {*jobs["model"].unique(), *put_off}]
        self._queue(jobs)

    def _add(self, work: Work) -> None:
        table, manifest = items_table(work.items, self._config.suite.measures), self._run.manifest
        name = f"{digest(*table['item_key'].to_pylist())}.parquet"
        planned = Planned(work.model, work.strategy, work.repeats, name)
        if work.items and planned not in manifest.planned:
            write_items(self._run.folder, name, table)
            manifest.models[work.model].planned.append(planned)

    def _queue(self, jobs: pl.DataFrame) -> None:
        manifest, names = self._run.manifest, sorted(set(jobs["strategy"]))
        new = [name for name in names if name not in self.strategies]
        made = self.strategies | self._recorder.checked_strategies(new, self._rounds.strategy)
        self.strategies, self.strategy_names = {name: made[name] for name in names}, tuple(names)
        manifest.save(self._run.folder)
        files = {each.items for each in manifest.planned if each.model in jobs["model"]}
        tables = (pl.DataFrame(read_items(self._run.folder, name)) for name in sorted(files))
        wanted = (table.join(jobs, on="item_key", how="semi") for table in tables)
        # The items of a user's sheet have its own columns, besides those of every item.
        empty = items_table([], self._config.suite.measures)
        items = pl.concat([pl.DataFrame(empty), *wanted], how="diagonal")
        items = items.unique("item_key").sort("sample", "item_key")
        own_axes = [pa.field(name, pa.string()) for name in items.columns if name not in empty.column_names]
        self.items = items.to_arrow().cast(pa.schema([*empty.schema, *own_axes])).combine_chunks()
        codec = JobCodec(len(items), len(names))
        places = items.select("item_key", item=pl.int_range(len(items), dtype=pl.Int64))
        strategy = pl.col("strategy").cast(pl.Enum(names)).to_physical().cast(pl.Int64)
        job = codec.encode(pl.col("repeat").cast(pl.Int64), strategy, pl.col("item"))
        jobs = jobs.join(places, on="item_key").sort("model", "repeat", "item", "strategy")
        self._jobs = jobs.select("model", "strategy", "repeat", "item_key", job.alias("job"))

    def _planned_rows(self, stored: pl.DataFrame) -> pl.DataFrame:
        rows = against_plan(self._run, stored).filter(~pl.col(OUTSIDE_GRID))
        return rows.with_columns(waiting=is_waiting())
