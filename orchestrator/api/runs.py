"""`sweep` as a function, and the run that it returns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from polars.io.plugins import register_io_source

from orchestrator.runs.results import export_batches, results_of
from orchestrator.runs.run import StoredRun
from orchestrator.runs.status import status_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from orchestrator.config.resolve import Config


class Run:
    """A run's folder. Each call reads it afresh, so it can be watched while a sweep writes it."""

    def __init__(self, path: str | Path) -> None:
        self.path = StoredRun.open(path).folder.address

    def __repr__(self) -> str:
        return f"Run({self.path!r})"

    def status(self) -> dict[str, Any]:
        """As `stepsweep status --json`."""
        return status_of(StoredRun.open(self.path))

    def scores(self) -> pl.DataFrame:
        """A row for each generation, planned or stored, with its status and scores but no text."""
        return results_of(StoredRun.open(self.path)).rows

    def generations(self) -> pl.LazyFrame:
        """The rows of `stepsweep export`, text included. They are read in batches, so filter first."""
        run = StoredRun.open(self.path)

        def source(
            columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _batch: int | None
        ) -> Iterator[pl.DataFrame]:
            for batch in export_batches(run):
                rows = batch if predicate is None else batch.filter(predicate)
                if most is not None:
                    rows = rows.head(most)
                    most -= len(rows)
                yield rows if columns is None else rows.select(columns)
                if most == 0:
                    return

        return register_io_source(source, schema=next(export_batches(run)).schema)

    def items(self) -> pl.DataFrame:
        """A row for each item. `data` is JSON, with all that its prompt and its grading use."""
        return StoredRun.open(self.path).items()

    def table(self, by: Sequence[str] = ("model",)) -> pl.DataFrame:
        """The suite's main scores, each with its count and 95% interval."""
        from analysis.statistics.scores import table

        return table(results_of(StoredRun.open(self.path)), [by] if isinstance(by, str) else by)

    def by_position(self) -> pl.DataFrame:
        """A row for each model of a series, with its position, horizon, accuracy and shares of failures.

        Each of those has a count and a 95% interval. A horizon is -inf below the shortest length that was
        measured, and inf beyond the longest.
        """
        from analysis.statistics.series import by_position

        return by_position(results_of(StoredRun.open(self.path)))

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures as matplotlib objects, by the names of their files."""
        from analysis.report import figures_of

        return figures_of(results_of(StoredRun.open(self.path)))


def open_run(path: str | Path) -> Run:
    return Run(path)


def sweep(*overrides: str, config_dir: str | Path | None = None) -> Run:
    """Runs or continues the sweep that the command line would with these overrides, but writes no report.

    Failed requests do not raise: check `status()["finished"]`.
    """
    from orchestrator.driver import sweep as driver
    from orchestrator.planning.resuming import where_it_began

    config = where_it_began(config_of(overrides, config_dir))
    driver.sweep(config)
    return Run(config.out)


def address_of(run: Run | str | Path) -> str | Path:
    return run.path if isinstance(run, Run) else run


def path_of(config_dir: str | Path | None) -> Path | None:
    return None if config_dir is None else Path(config_dir)


def config_of(overrides: Sequence[str], config_dir: str | Path | None) -> "Config":
    from orchestrator.config.compose import compose_tree
    from orchestrator.config.resolve import resolve

    return resolve(compose_tree(overrides, path_of(config_dir)))
