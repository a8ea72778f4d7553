"""The rounds of `stepsweep horizon`, and what they found."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any, Literal

import polars as pl

from analysis.statistics.error_trend import Trend, error_trend
from analysis.statistics.horizon_search import Estimate, HorizonSearch, Tally
from orchestrator.config.resolve import Config, Model
from orchestrator.planning.rounds import Study, Work
from orchestrator.store.results import grid_rows
from orchestrator.store.rows import OK
from orchestrator.store.run import StoredRun
from orchestrator.store.study import is_too_long
from providers.messages import FINISH_LENGTH
from suites.base import Item
from suites.errors import InputError, suggest

Limit = Literal["model", "output cap", "context"]
# Cut-offs set the horizon when they are this share of the failures just past it.
_DECISIVE_SHARE = 0.25
_FEWEST_TO_GIVE_UP = 32


@dataclass(frozen=True)
class Horizon:
    """What is known of one model under one strategy."""

    model: Model
    strategy: str
    estimate: Estimate
    trend: Trend
    limit: Limit
    cut_off: int  # generations that the cap or the context ended before any wrong step
    right_steps_only: int  # failures in which every step was right
    generations: int  # that have a verdict
    steps: int  # in all the generations that were planned


class HorizonStudy(Study):
    command = "horizon"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        settings, measures = config.run.horizon, config.suite.measures
        if config.run.repeats > 1:
            raise InputError("stepsweep horizon draws a new item for each generation, so it needs repeats=1.")
        self.score = settings.score or measures.headline
        if self.score not in (known := [name for name, each in measures.scores.items() if each.kind is bool]):
            raise InputError(f"horizon.score cannot be {self.score}. {suggest(self.score, known)}")
        self._source = config.suite.by_length()
        self.lengths = [length for length in self._source.lengths if length <= (settings.longest or inf)]
        if len(self.lengths) < 2:
            within = f" up to horizon.longest={settings.longest}" * bool(settings.longest)
            raise InputError(
                f"A horizon needs items of two lengths or more. This suite has {len(self.lengths)}{within}."
            )

    @cached_property
    def _search(self) -> HorizonSearch:
        settings = self.config.run.horizon
        return HorizonSearch(self.lengths, settings.level, settings.precision)

    def identity(self) -> Mapping[str, Any]:
        """A horizon is that of one mix of datasets."""
        return {**super().identity(), "datasets": sorted(self._source.datasets)}

    def is_finding(self) -> pl.Expr:
        return is_too_long()

    def next_round(self, run: StoredRun, models: Sequence[Model]) -> Iterator[Work]:
        drawn: dict[tuple[int, range], list[Item]] = {}  # models often ask for the same
        for model, strategy, rows in self._series(run, models):
            if len(rows) >= _FEWEST_TO_GIVE_UP and rows["right"].null_count() > len(rows) / 2:
                continue
            planned = dict(rows["steps"].value_counts().iter_rows())
            used_up: set[int] = set()
            items: list[Item] = []
            while not items and (wanted := self._search.next_round(_tallies(rows), used_up)):
                for length, count in wanted.items():
                    key = length, range(planned.get(length, 0), planned.get(length, 0) + count)
                    drawn[key] = drawn.get(key) or self._source.draw(*key)
                    items += drawn[key]
                used_up.update(wanted)
            yield Work(model.label, strategy, items)

    def horizons(self, run: StoredRun) -> Iterator[Horizon]:
        for model, strategy, rows in self._series(run, self.config.models):
            estimate = self._search.estimate(_tallies(rows))
            followed = rows.filter(pl.col("last_step") > 0)
            at = min(estimate.horizon, max(followed["steps"], default=0)) or self.lengths[0]
            yield Horizon(
                model,
                strategy,
                estimate,
                error_trend(followed["last_step"].to_list(), followed["erred"].to_list(), round(at)),
                _limit(rows, estimate),
                cut_off=rows["cut_by"].count(),
                right_steps_only=len(
                    rows.filter(~pl.col("right"), "right_steps", pl.col("cut_by").is_null())
                ),
                generations=rows["right"].count(),
                steps=int(rows["steps"].sum()),
            )

    def _series(self, run: StoredRun, models: Sequence[Model]) -> Iterator[tuple[Model, str, pl.DataFrame]]:
        """A row for each planned generation. `right` is null where there is no verdict."""
        rows = grid_rows(run).filter(pl.col("steps") <= self.lengths[-1]) if run.manifest.planned else None
        for model in models:
            for strategy in self.config.strategies:
                if rows is None:
                    yield model, strategy, pl.DataFrame(schema={"steps": pl.Int64, "right": pl.Boolean})
                else:
                    own = rows.filter(model=model.label, strategy=strategy)
                    yield model, strategy, own.select("steps", **self._columns(model))

    def _columns(self, model: Model) -> dict[str, pl.Expr]:
        measures = self.config.suite.measures

        def flag(name: str) -> pl.Expr:
            return pl.col(name).fill_null(False) if name in measures.scores else pl.lit(False)

        first_error, scored = pl.col("first_error_step"), pl.col("status") == OK
        # A reply that the cap ends in a loop is the model's own failure.
        cut = scored & (pl.col("finish_reason") == FINISH_LENGTH) & ~flag("looping") & ~flag(self.score)
        ends_at_cut = cut & pl.col("first_error_type").eq_missing("stopped_early")
        erred = first_error.is_not_null() & ~ends_at_cut
        # Only the context ends a reply short of the cap.
        is_short = pl.col("output_tokens") < 0.9 * model.config.decoding.max_tokens
        traced = pl.col(measures.traced) if measures.traced else pl.col("steps")
        return {
            "right": pl.when(self.is_finding() | cut).then(False).when(scored).then(pl.col(self.score)),
            "right_steps": flag("steps_correct"),
            "cut_by": pl.when(self.is_finding() | (cut & ~erred & is_short))
            .then(pl.lit("context"))
            .when(cut & ~erred)
            .then(pl.lit("output cap")),
            "erred": erred.fill_null(False),
            "last_step": pl.when(scored).then((first_error - ends_at_cut.cast(pl.Int64)).fill_null(traced)),
        }


def _tallies(rows: pl.DataFrame) -> dict[int, Tally]:
    counts = rows.group_by("steps").agg(pl.col("right").sum(), n=pl.col("right").count()).sort("steps")
    return {length: Tally(right, n) for length, right, n in counts.iter_rows()}


def _limit(rows: pl.DataFrame, estimate: Estimate) -> Limit:
    """Judged from the failures between the horizon and the first length past its interval."""
    past = min((length for length in rows["steps"] if length >= estimate.high), default=inf)
    failures = rows.filter(~pl.col("right"), pl.col("steps").is_between(estimate.horizon, past))
    causes = failures["cut_by"].drop_nulls()
    if causes.is_empty() or len(causes) < _DECISIVE_SHARE * len(failures):
        return "model"
    return "context" if (causes == "context").sum() > len(causes) / 2 else "output cap"
