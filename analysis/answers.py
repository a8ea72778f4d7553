"""The question that made a run (`horizon`, `probe` or `prescribe`), and its answer for each model."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

Question = Literal["horizon", "probe", "prescribe"]
Limit = Literal["model", "output cap", "context"]
# Where a horizon lies against the lengths that were tried. It is `unmeasured` when so many generations have
# no verdict that the rest cannot place it.
Place = Literal["within", "below", "beyond", "unmeasured"]
Verdict = Literal["steady", "rising", "falling", "unclear"]


@dataclass(frozen=True)
class Trend:
    """How many times likelier a first error is at the step `at` than at step 1, with its interval."""

    verdict: Verdict
    errors: int
    at: int
    ratio: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class HorizonQuestion:
    """What a search looked for, and among which lengths."""

    score: str
    level: float
    precision: float
    shortest: int
    longest: int


@dataclass(frozen=True)
class Horizon:
    """The length at which one model, under one strategy, falls to the level. The interval is 95%.

    `horizon` and `low` count each generation that has no verdict as wrong, and `high` counts it as right.
    """

    model: str
    strategy: str
    place: Place
    horizon: float | None  # None unless the place is `within`
    low: float  # 0 stands for below the shortest length
    high: float | None  # None stands for beyond the longest that was tried
    settled: bool  # it is as precise as was asked, or clearly outside the lengths
    limit: Limit
    trend: Trend
    generations: int  # that have a verdict
    steps: int  # in all the generations that were planned
    cut_off: int  # generations that the cap or the context ended before any wrong step
    right_steps_only: int  # failures in which every step was right
    unmeasured: dict[str, int] = field(default_factory=dict)  # generations with no verdict, by cause
    unmeasured_from: int | None = None  # the shortest length that has one


@dataclass(frozen=True)
class Study:
    """A run's question and answer. The expressions select rows of `Results.rows`."""

    question: Question
    searched_for: HorizonQuestion | None = None
    horizons: tuple[Horizon, ...] = ()
    pilots: tuple[str, ...] = ()  # the strategies that only informed a prescription

    def horizon_of(self, model: str, strategy: str) -> Horizon | None:
        return next((h for h in self.horizons if (h.model, h.strategy) == (model, strategy)), None)

    def is_searched(self) -> pl.Expr:
        """The rows whose lengths a search chose. Pooled over lengths, their accuracy means nothing."""
        return _among([(each.model, each.strategy) for each in self.horizons])

    def is_pilot(self) -> pl.Expr:
        """The rows that led to a prescription and are no result themselves."""
        return pl.col("strategy").cast(pl.String).is_in(self.pilots)


def _among(series: list[tuple[str, str]]) -> pl.Expr:
    model, strategy = pl.col("model").cast(pl.String), pl.col("strategy").cast(pl.String)
    return pl.any_horizontal(model.is_null(), *((model == m) & (strategy == s) for m, s in series))
