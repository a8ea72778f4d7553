"""Accuracy along the suite's main axes, such as the operation or the inputs, and where answers come."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from analysis.colours import marker_of
from analysis.report import charts, figures
from analysis.report.charts import NARROW, WIDE, Lines, Picture
from analysis.statistics import metrics
from analysis.statistics.sample import HAS_LENGTH
from analysis.tables.display import capital, inline, label, span
from analysis.tables.run_tables import MOST_VALUES, RunTables
from suites.printing import printable

_AXES_DRAWN = 3


def accuracy_by_axes(run_tables: RunTables) -> Iterator[Picture]:
    """A figure for each of the suite's first breakdowns in which the run's items differ."""
    for axis in run_tables.measures.breakdowns[:_AXES_DRAWN]:
        if axis in run_tables.breakdowns:
            yield from _accuracy_by(run_tables, axis)


def answer_position(run_tables: RunTables) -> Iterator[Picture]:
    """Where in the reply the first answer stands, by length."""
    sample, measures = run_tables.sample, run_tables.measures
    if not measures.position or not sample.rows[measures.position].count():
        return
    chosen = [metrics.score(sample, measures.position)]
    each, average = (
        data.filter(HAS_LENGTH).with_columns((pl.col("value", "low", "high") / 100).clip(0, 1), x="steps")
        for data in (run_tables.by_model(chosen, "steps"), run_tables.over_models(chosen, "steps"))
    )
    if each.is_empty():
        return
    named, behind, averaging = figures.lines_of(run_tables, each, average)
    said = [
        "The mean share of a reply's text before its first answer. Replies with none do not count.",
        f"Each model has n={span(min(each['n']), max(each['n']))} at a length.",
        figures.BANDS,
        *averaging,
    ]
    title = f"Answer position by {measures.length_title}"
    lines = Lines(named, measures.length_title, "answer position", run_tables.palettes.lines, behind)
    yield charts.line_chart(figures.caption_of(run_tables, "answer_position_by_length", title, said), lines)


def _accuracy_by(run_tables: RunTables, axis: str) -> Iterator[Picture]:
    chosen = [run_tables.headline]
    each = run_tables.by_model(chosen, axis)
    values = each[axis].unique().sort(nulls_last=True).to_list()
    if not 1 < len(values) <= 2 * MOST_VALUES:
        return
    named, behind, averaging = figures.lines_of(run_tables, each, run_tables.over_models(chosen, axis))
    colours = dict.fromkeys(named, "black") | run_tables.palettes.lines.of(behind or named)

    def draw(figure: Figure) -> None:
        axes, keys = figure.subplots(), {}
        # The models of one row stand a little apart, so that none hides another.
        for points, size in ((behind, 2.8), (named, 4.5)):
            offsets = np.linspace(-0.45, 0.45, len(points) + 2)[1:-1]
            for (name, own), offset in zip(points.items(), offsets, strict=True):
                rows, colour = [values.index(value) + offset for value in own[axis]], colours[name]
                if points is named:
                    axes.hlines(rows, own["low"], own["high"], color=colour, lw=1.2)
                (keys[name],) = axes.plot(own["value"], rows, marker_of(colour), color=colour, ms=size)
        for row in range(0, len(values), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=charts.RULE, alpha=0.45, lw=0, zorder=0)
        axes.set_yticks(range(len(values)), [charts.shortened(label(axis, value)) for value in values])
        axes.set(xlim=(-0.02, 1.02), ylim=(len(values) - 0.5, -0.5))
        axes.set(xlabel="accuracy", ylabel=printable(run_tables.axis_title(axis)))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(axis="y", length=0)
        charts.legend_below(figure, {name: keys[name] for name in colours})

    said = [f"Each model has n={span(min(each['n']), max(each['n']))} in a row.", "Bars are 95% intervals."]
    said += [*averaging, *run_tables.imbalance(axis)]
    title = f"{capital(run_tables.headline.title)} by {inline(run_tables.axis_title(axis))}"
    row_height = max(0.25, 0.08 * min(len(colours), figures.MOST_LINES))
    size = WIDE if behind else NARROW, 1.0 + row_height * len(values) + 0.09 * len(colours)
    yield Picture(figures.caption_of(run_tables, f"accuracy_by_{axis}", title, said), size, draw)
