"""What a config asks for, less what the run already holds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from orchestrator.config.resolve import Config, Model
from orchestrator.planning.grid import Grid, under_way
from orchestrator.planning.jobs import EarlyStoppingQueue, JobCodec, JobQueue
from orchestrator.planning.recorder import Recorder
from orchestrator.planning.rounds import Rounds, StudySchedule
from orchestrator.runs.early_stopping import cells_of
from orchestrator.runs.scoring import ScoreCache
from orchestrator.store.calls import CallLog
from orchestrator.store.folder import Folder
from orchestrator.store.rows import FAILED, OK
from suites.base import Strategy


@dataclass(frozen=True)
class ModelPlan:
    """One model's part of the grid."""

    model: Model
    stored: int  # ok before this sweep, or failed and not to be sent again
    queue: JobQueue
    graded: int = 0  # of those stored
    correct: int = 0


class Plan:
    def __init__(self, config: Config, folder: Folder, rounds: Rounds | None = None) -> None:
        """Writes nothing until `record`. With `rounds`, the work that they choose takes the grid's place."""
        self._recorder = recorder = Recorder(config, folder)
        self.config, self.folder, self.run = recorder.config, folder, recorder.run
        self.served_models = recorder.served_models
        self.record_server, self.record_stopped = recorder.record_server, recorder.record_stopped
        self._schedule = StudySchedule(recorder, rounds) if rounds else Grid(recorder)
        self.has_rounds = rounds is not None
        self.run.suite = self.config.suite
        self._retry_all = config.run.retry_all

    @property
    def items(self) -> pa.Table:
        """Those of the current round, as `strategies` and `codec` are."""
        return self._schedule.items

    @property
    def strategies(self) -> Mapping[str, Strategy]:
        return self._schedule.strategies

    @property
    def codec(self) -> JobCodec:
        return JobCodec(self.items.num_rows, len(self._schedule.strategy_names))

    def record(self) -> None:
        """Writes the plan into the run, which then stands alone."""
        self._schedule.record()

    def advance(self, stopped: Mapping[str, str]) -> bool:
        """Plans a further round for the models that have not stopped. False if there is none."""
        return self._schedule.advance(stopped)

    def model_plans(self) -> list[ModelPlan]:
        """What each model has left of the current round. It reads the disk afresh."""
        logged = set(CallLog(self.folder).refresh())
        model_plans = [self._model_plan(model, rows, logged) for model, rows in self._rows()]
        # retry_all applies only to the first plan. What fails again in this sweep is not left to do.
        self._retry_all = False
        return model_plans

    def left(self) -> int:
        """How many generations a resume would make, of every round so far."""
        return sum(
            len(self._model_plan(model, rows, set()).queue)
            + len(rows.filter("waiting", pl.col("job").is_null()))
            for model, rows in self._rows()
        )

    def _rows(self) -> Iterator[tuple[Model, pl.DataFrame]]:
        if self.config.run.savers.precision:
            stored = self.run.scored()
        else:
            # Only the scores that are cached, since a sweep would have to wait for more.
            scores = ScoreCache(self.config.suite).read(self.folder, [self.config.suite.measures.headline])
            stored = self.run.stored().join(scores, on="row_id", how="left")
        for _, to_redo in self._recorder.to_redo.values():
            stored = stored.join(to_redo, on="row_id", how="anti")
        return ((model, self._schedule.rows_of(model.label, stored)) for model in self.config.models)

    def _model_plan(self, model: Model, rows: pl.DataFrame, logged: set[str]) -> ModelPlan:
        """`logged` holds the generations that have answered calls."""
        is_left = pl.col("status").ne_missing(OK) if self._retry_all else pl.col("waiting")
        left = rows.filter(is_left, pl.col("job").is_not_null())
        if precision := self.config.run.savers.precision:
            since = self._schedule.sampling_since(model.label)
            cells = cells_of(rows, self.config.suite.measures.headline, precision, since)
            queue: JobQueue = EarlyStoppingQueue(cells, left.filter(status=FAILED)["job"].to_list())
        else:
            # Failures go last, oldest first, so that items which always fail hold up nothing.
            # Of the rest, those that were paid for in part go first.
            fresh = ~pl.col("job").is_in(under_way(left, logged))
            in_order = left.sort("finished_at", fresh, nulls_last=False, maintain_order=True)
            queue = JobQueue(in_order["job"].to_numpy())
        grades = rows[self.config.suite.measures.headline].cast(pl.Boolean)
        return ModelPlan(model, len(rows) - len(left), queue, grades.count(), int(grades.sum()))
