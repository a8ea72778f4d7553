"""The question that made a run (`horizon`, `probe` or `prescribe`), and its answer for each model."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import polars as pl

Question = Literal["horizon", "probe", "prescribe"]
Limit = Literal["model", "output cap", "context"]
# Where a horizon lies against the lengths that were tried. It is `unmeasured` when so many generations have
# no verdict that the rest cannot place it.
Place = Literal["within", "below", "beyond", "unmeasured"]
Verdict = Literal["steady", "rising", "falling", "unclear"]
Cause = Literal["hard_step", "long_context", "imitation", "chance"]
Status = Literal[
    "confirmed",
    "predicted",
    "too_close",
    "not_confirmed",
    "out_of_reach",
    "too_few_items",
    "unmeasured",
    "unfinished",
]
# The rows of a `prescribe` run, by the names of their strategies.
IS_PILOT = pl.col("strategy").cast(pl.String).str.starts_with("pilot@")
IS_CONFIRMATION = pl.col("strategy").cast(pl.String).str.starts_with("stepwise@")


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
    score_title: str
    unit: str  # of length, such as steps
    neighbours: bool = True  # whether a search may start from those of its series


class Ends(NamedTuple):
    """A horizon and its interval, with the same meanings as in `Horizon`."""

    horizon: float | None
    low: float
    high: float | None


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
    doubted: int = 0  # scored generations that may be the server's fault, which `high` also counts as right
    before_leaning: Ends | None = (
        None  # where it started from its neighbours, and so leans towards their trend
    )

    @property
    def own(self) -> Ends:
        """What `compare` and `gate` use, so that no neighbour's horizon can hide a change."""
        return self.before_leaning or Ends(self.horizon, self.low, self.high)


class ProbeRate(NamedTuple):
    """A share, or a difference of two, with its 95% interval."""

    value: float
    low: float
    high: float
    n: int  # steps


@dataclass(frozen=True)
class Diagnosis:
    """What came of asking again for a model's wrong steps."""

    causes: list[Cause]  # empty where the data do not decide
    rates: dict[str, ProbeRate]  # of right replies among the readable, by way of asking
    unreadable: dict[str, float]
    context: ProbeRate | None  # right alone, less right after a right history or the model's own
    imitation: ProbeRate | None  # right after a right history, less right after a corrupted one


@dataclass(frozen=True)
class Probe:
    """Why one model's steps go wrong."""

    model: str
    strategy: str | None = None  # under which the steps went wrong
    steps: int = 0  # that were chosen
    has_more: bool = False  # wrong steps than `probe.steps` took
    in_several_calls: bool = False  # no one history led to the steps, so they are only asked alone
    not_probed: dict[str, int] = field(default_factory=dict)  # generations of the probed run, by reason
    diagnosis: Diagnosis | None = None  # None until there is a reply
    unmeasured: dict[str, int] = field(default_factory=dict)  # probes with no reply, by cause


@dataclass(frozen=True)
class PrescribeQuestion:
    """The share of items, of one length, that must be right, and how a setting for it is looked for."""

    steps: int
    target: float
    plain: str  # the strategy that a prescription is set beside
    pilot_steps: int  # the length of the pilot's items
    largest_chunk: int
    confirm: bool
    stepwise: tuple[str, ...] = ()  # overrides for the other `stepwise.*` keys that the user changed
    volume: int | None = None  # results a month. With it, one model is chosen.


@dataclass(frozen=True)
class Prescription:
    """A setting of `stepwise`, with what the pilot predicts for it."""

    chunk_steps: int
    votes: int
    success: float
    cost: float  # of one generation


@dataclass(frozen=True)
class Measured:
    """One strategy on the items of the target's length. An item with no verdict counts as wrong."""

    strategy: str
    right: int
    n: int
    low: float  # the lower end of the 95% interval, which is widened for the number of contenders
    cost: float
    unmeasured: dict[str, int] = field(default_factory=dict)  # by cause
    median_s: float | None = None  # the latency of a whole result, where it is known
    p95_s: float | None = None

    @property
    def cost_per_correct(self) -> float | None:
        return self.cost / self.right if self.right else None


@dataclass(frozen=True)
class PilotFindings:
    """What a pilot saw, over all its chunk sizes."""

    items: int = 0
    unmeasured: dict[str, int] = field(default_factory=dict)  # items with no verdict, by cause
    chunks: int = 0
    disputed: int = 0  # chunks whose first reply was wrong
    repeating: dict[str, int] = field(default_factory=dict)  # those that no vote mends, by kind of step
    unreadable: int = 0  # of the repeating, those with no readable reply
    never_differed: bool = False  # each disputed chunk got one and the same wrong reply every time
    ceiling: float | None = None  # the most that any vote can reach, where it is surely below the target


@dataclass(frozen=True)
class Advice:
    """What would take one model to the target."""

    model: str
    status: Status
    unit: str  # of costs: usd, tokens or calls
    pilot: PilotFindings
    prescription: Prescription | None = None
    items: int = 0  # that confirming takes
    measured: Measured | None = None
    failed: tuple[tuple[Prescription, Measured], ...] = ()  # the confirmations that did not pass
    plain: Measured | None = None
    plain_is_enough: bool = False  # it reaches the target, and no confirmed setting does so for less
    overrides: tuple[str, ...] = ()  # to add to a sweep, for the prescription
    target_may_change: bool = False  # no confirmation has begun, so the pilot can serve another target
    contenders: int = 1  # the models among which one is to be chosen

    @property
    def passing(self) -> Measured | None:
        """The cheapest setting that was shown to reach the target."""
        if self.plain_is_enough:
            return self.plain
        return self.measured if self.status == "confirmed" else None

    @property
    def reachable(self) -> bool | None:
        if self.status == "confirmed" or self.plain_is_enough:
            return True
        return False if self.status in ("out_of_reach", "not_confirmed") else None


@dataclass(frozen=True)
class Option:
    """One model's cheapest setting that passed."""

    model: str
    measured: Measured
    usd_a_month: float | None  # None where the model has no price


@dataclass(frozen=True)
class Decision:
    """Which model to take. `take` is None if none passes, if any is unfinished, or if none has a price."""

    ranked: tuple[Option, ...]  # cheapest first, and then those with no price
    take: Option | None
    unfinished: tuple[str, ...] = ()  # the models that have requests left
    not_passing: dict[str, Status] = field(default_factory=dict)  # the others, by model


@dataclass(frozen=True)
class Study:
    """A run's question and answer. The expressions select rows of `Results.rows`."""

    question: Question
    searched_for: HorizonQuestion | None = None
    prescribed_for: PrescribeQuestion | None = None
    config_names: dict[str, str] = field(default_factory=dict)  # each model's key under `models`, by label
    horizons: tuple[Horizon, ...] = ()
    probes: tuple[Probe, ...] = ()
    advice: tuple[Advice, ...] = ()
    pilots: tuple[str, ...] = ()  # the strategies that only informed a prescription
    decision: Decision | None = None  # among all the run's models, where a volume was given

    def horizon_of(self, model: str, strategy: str) -> Horizon | None:
        return next((h for h in self.horizons if (h.model, h.strategy) == (model, strategy)), None)

    def of_models(self, labels: Collection[str]) -> "Study":
        """The same question, with the answers for these models alone."""
        return replace(
            self,
            horizons=tuple(each for each in self.horizons if each.model in labels),
            probes=tuple(each for each in self.probes if each.model in labels),
            advice=tuple(each for each in self.advice if each.model in labels),
        )

    def is_searched(self) -> pl.Expr:
        """The rows whose lengths a search chose. Pooled over lengths, their accuracy means nothing."""
        return _among([(each.model, each.strategy) for each in self.horizons])

    def is_pilot(self) -> pl.Expr:
        """The rows that only led to a prescription: its pilot, and confirmations that another replaced."""
        replaced = [
            (each.model, measured.strategy)
            for each in self.advice
            for _, measured in (each.failed if each.measured else each.failed[:-1])
        ]
        return pl.col("strategy").cast(pl.String).is_in(self.pilots) | _among(replaced)


def _among(series: list[tuple[str, str]]) -> pl.Expr:
    model, strategy = pl.col("model").cast(pl.String), pl.col("strategy").cast(pl.String)
    return pl.any_horizontal(model.is_null(), *((model == m) & (strategy == s) for m, s in series))
