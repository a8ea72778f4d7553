"""What the orchestrator hands to the analysis."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from analysis.answers import Study
from analysis.gpu_use import PoolRecord
from analysis.positions import Axis
from suites.base import StepView
from suites.locating import Place
from suites.measures import Measures
from suites.turns import Turn

CAUSE = pl.col("cause").cast(pl.String).fill_null("other")  # of a failed row
# Of a study's row that has no verdict.
WHY_UNMEASURED = (
    pl.when(status="failed").then(CAUSE).when(status="ok").then(pl.lit("not scored")).otherwise("status")
)
IS_UNFIT = pl.col("cause").cast(pl.String).eq_missing("unfit")  # it stands for a log's row that did not fit


@dataclass(frozen=True)
class Detail:
    """The text of one stored generation."""

    prompt: str | None
    response: str | None
    reasoning: str | None
    steps: list[StepView]
    turns: Sequence[Turn] = ()  # each call in order, where there was more than one plain prompt
    notes: Mapping[str, Any] | None = None
    # Where the first wrong step's value stands in the reasoning, a line break and the response together.
    first_wrong: Place | None = None
    candidates: Sequence[Sequence[str]] = ()  # the results that competed in each vote, most votes first


@dataclass(frozen=True)
class Results:
    """A run without its text.

    `rows` has one row for each generation that is planned or stored: `model`, `strategy`, `repeat`,
    `dataset`, `item_id`, `item_key`, `steps`, the suite's axes and `status`. The status is `ok`, `failed`,
    `missing` (not yet made) or `skipped` (not needed, under `precision`). Stored rows also have
    `generation_id`, `error`, `cause`, `doubt`, `finish_reason`, `served_model`, `input_tokens`,
    `output_tokens`, `latency_s`, `elapsed_s`, `attempts`, `cost_usd` and `finished_at`, any of which may be
    null. Only `ok` rows have the suite's scores.
    """

    name: str
    suite: str
    measures: Measures
    rows: pl.DataFrame
    detail: Callable[[str], Detail]  # by generation_id; reads the disk
    departures: tuple[str, ...] = ()  # every way in which the run differs from the published protocol
    facts: Mapping[str, str] = field(default_factory=dict)  # versions and settings, for the report
    precision: float | None = None  # the half-width at which sampling stopped early, if it was asked to
    study: Study | None = None  # where `horizon`, `probe` or `prescribe` made the run
    task: Mapping[str, Any] = field(default_factory=dict)  # the settings that decide how hard its items are
    axis: Axis = field(default_factory=Axis)  # where its models stand, as by training step or size
    address: str = "RUN"  # as the commands that an answer suggests name the run
    imported: tuple[str, ...] = ()  # the models whose rows come from logs
    pilot_rows: int = 0  # that `without_pilots` left out
    pools: Callable[[], Sequence[PoolRecord]] = tuple  # of each sweep that served a model; reads the disk
    # These two read the run's items, and give `Suite.content_key` and `Suite.optional_steps` by item_key.
    content_keys: Callable[[], Mapping[str, str]] = dict
    optional_steps: Callable[[], Iterable[tuple[str, Mapping[str, bool]]]] = tuple
    # Several of `detail` in one pass over the disk, where the run can give them so.
    details: Callable[[Sequence[str]], Mapping[str, Detail]] | None = None
    # By item_key, the name of each step in the order of running, where `first_error_name` is one of them.
    step_names: Callable[[], Iterable[tuple[str, Sequence[str]]]] = tuple

    @property
    def is_probe(self) -> bool:
        return self.study is not None and self.study.question == "probe"

    @property
    def has_only_pilots(self) -> bool:
        return bool(self.study and self.study.pilots and self.rows.select(self.study.is_pilot().all()).item())

    def without_pilots(self) -> "Results":
        """What tables and figures show. A run that has got no further than its pilots keeps them."""
        if self.study is None or not self.study.pilots or self.has_only_pilots:
            return self
        rows = self.rows.filter(~self.study.is_pilot())
        return replace(self, rows=rows, pilot_rows=len(self.rows) - len(rows))


def commonest_first(values: pl.Series) -> dict[str, int]:
    """Counts each value that is not null."""
    counts = values.drop_nulls().value_counts(name="_count")
    return dict(sorted(counts.iter_rows(), key=lambda pair: (-pair[1], pair[0])))


def failures_by_cause(failed: pl.DataFrame) -> dict[str, int]:
    return commonest_first(failed.select(CAUSE).to_series())
