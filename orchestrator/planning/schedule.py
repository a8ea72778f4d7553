"""Where a plan takes its work from. A grid has one round of it, and a study as many as it needs."""

from collections.abc import Mapping
from typing import Protocol

import polars as pl
import pyarrow as pa

from suites.base import Strategy


class Schedule(Protocol):
    has_rounds: bool  # whether `advance` may add work
    # These three are of the current round. Its jobs are numbered by a JobCodec of them.
    items: pa.Table
    strategy_names: tuple[str, ...]

    @property
    def strategies(self) -> Mapping[str, Strategy]: ...

    def record(self) -> None:
        """Writes the first round into the run, which then stands alone."""

    def advance(self, stopped: Mapping[str, str]) -> bool:
        """Plans and records a further round for the models that have not stopped. False if there is none."""

    def rows_of(self, label: str, stored: pl.DataFrame) -> pl.DataFrame:
        """All that is asked of a model, in the order of sending, beside the rows that are `stored` for it.

        `job` is null outside the current round, and `waiting` marks what a resume would send.
        """

    def sampling_since(self, label: str) -> int:
        """When early stopping began on this work, in microseconds since 1970."""
