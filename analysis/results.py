"""What the orchestrator hands to the analysis."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from analysis.answers import Study
from suites.base import StepView
from suites.locating import Place
from suites.measures import Measures

# Of a failed row: the word that starts its error.
CAUSE = pl.col("error").cast(pl.String).str.extract(r"^(\w+):").fill_null("other").alias("cause")


@dataclass(frozen=True)
class Detail:
    """The text of one stored generation."""

    prompt: str | None
    response: str | None
    reasoning: str | None
    steps: list[StepView]
    # For strategies that take more than one plain prompt, each call in order. `sent` holds the messages that
    # are new since the call before (`role`, `content`); then come `response`, `reasoning` and `tool_calls`.
    turns: list[dict[str, Any]] = field(default_factory=list)
    notes: Mapping[str, Any] | None = None
    # Where the first wrong step's value stands in the reasoning, a line break and the response together.
    first_wrong: Place | None = None


@dataclass(frozen=True)
class Results:
    """A run without its text.

    `rows` has one row for each generation that is planned or stored: `model`, `strategy`, `repeat`,
    `dataset`, `item_id`, `item_key` (equal across runs exactly where the items are), `steps`, the suite's
    axes and `status`. The status is `ok`, `failed`, `missing` (not yet made) or `skipped` (not needed, under
    `precision`). Stored rows also have `generation_id`, `error`, `finish_reason`, `input_tokens`,
    `output_tokens`, `latency_s`, `attempts` and `cost_usd`, any of which may be null. Only `ok` rows have the
    suite's scores.
    """

    name: str
    suite: str
    measures: Measures
    rows: pl.DataFrame
    detail: Callable[[str], Detail]  # by generation_id; reads the disk
    departures: tuple[str, ...] = ()  # every way in which the run differs from the published protocol
    facts: Mapping[str, str] = field(
        default_factory=dict
    )  # versions and settings, for the report's last section
    precision: float | None = None  # the half-width at which sampling stopped early, if it was asked to
    study: Study | None = None  # where `horizon`, `probe` or `prescribe` made the run


def failures_by_cause(failed: pl.DataFrame) -> dict[str, int]:
    """Commonest first."""
    return dict(failed.group_by(CAUSE).len().sort(-pl.col("len").cast(pl.Int64), "cause").iter_rows())
