"""What `stepsweep.report` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from analysis import pages
from analysis.questions.wording import paragraphs
from analysis.results import Results
from analysis.statistics.sample import Sample
from analysis.tables import notes
from analysis.tables.answers import answer_tables
from analysis.tables.run_tables import RunTables
from analysis.tables.terminal import printed_tables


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
