"""What `stepsweep.report` returns, and the tables that `report --tables` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl
from rich.console import Console

from analysis import pages
from analysis.questions.tables import answer_tables, by_kind_of_step
from analysis.questions.wording import paragraphs
from analysis.results import Results
from analysis.statistics.sample import Sample
from analysis.statistics.series import curves_of
from analysis.tables import notes
from analysis.tables.display import Table
from analysis.tables.run_tables import RunTables
from analysis.tables.series import position_table
from analysis.tables.terminal import print_table, say


@dataclass(frozen=True)
class Report:
    runs: Sequence[Results] = field(repr=False)
    path: str | None  # of the HTML file, where one was written

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        """The unrounded figures of `report --tables`, by each table's name. `run` says whose a row is."""
        parts: dict[str, list[pl.DataFrame]] = {}
        for each in self._run_tables:
            for table in printed_tables(each):
                plain = table.data.with_columns(pl.selectors.enum().cast(pl.String))
                named = plain.select(pl.lit(each.sample.results.name).alias("run"), pl.all())
                parts.setdefault(table.name, []).append(named)
        return {name: pl.concat(frames, how="diagonal_relaxed") for name, frames in parts.items()}

    @cached_property
    def _run_tables(self) -> list[RunTables]:
        return [RunTables(Sample(results.without_pilots())) for results in self.runs]

    def _repr_html_(self) -> str:
        blocks = []
        for each in self._run_tables:
            sample, results = each.sample, each.sample.results
            tables = answer_tables(each) or ([each.overview()] if sample.count("ok") else [])
            said = paragraphs(results.study, results.address) if results.study else []
            lines = [*map(" ".join, said), *notes.warnings(sample)]
            blocks.append(
                pages.Block(f"{results.name}: {notes.size(sample)}", next(iter(tables), None), lines)
            )
        return pages.for_notebook([*blocks, pages.Block(f"Report: {self.path}")] if self.path else blocks)


def print_tables(results: Results, console: Console) -> None:
    """The details come first, so that the headline and the warnings are what stays on the screen."""
    sample = Sample(results.without_pilots())
    console.print()
    say(console, f"{results.name}: {notes.size(sample)}", "bold")
    say(console, notes.KEY if sample.count("ok") else notes.NOTHING_SCORED)
    said: set[str] = set()
    for table in printed_tables(RunTables(sample)):
        print_table(table, console, [note for note in table.notes if note not in said])
        said.update(note for note in table.notes if not note.startswith("n="))
    for sentences in paragraphs(results.study, results.address) if results.study else ():
        console.print()
        for sentence in sentences:
            say(console, sentence)
    if warnings := notes.warnings(sample):
        console.print()
        for warning in warnings:
            say(console, warning, "yellow")


def printed_tables(run_tables: RunTables) -> list[Table]:
    return [table for table in _tables(run_tables) if table.rows]


def _tables(run_tables: RunTables) -> Iterator[Table]:
    sample, study = run_tables.sample, run_tables.sample.results.study
    if sample.count("ok") and sample.results.is_probe:
        yield by_kind_of_step(run_tables)
    elif sample.count("ok") and not sample.results.has_only_pilots:
        yield from run_tables.summary_tables()
        yield run_tables.errors_by_name()
        if len(sample.models) > 1 and sample.has_lengths:
            yield from (run_tables.grid("steps", metric) for metric in run_tables.main)
        if sample.repeats > 1:
            yield run_tables.with_repeats()
        if sample.results.axis.series and (curves := curves_of(sample.results)):
            yield position_table(curves)
    if sample.count("ok") and not study:
        yield run_tables.overview()
        yield from map(run_tables.gains, run_tables.gain_metrics)
    yield from answer_tables(run_tables)
    yield run_tables.unfinished()
