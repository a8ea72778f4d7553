"""Horizon, accuracy and the mix of failures, drawn against each model's position."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil, inf
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from analysis.colours import marker_of, outcome_colour
from analysis.report import charts, figures
from analysis.report.charts import NARROW, WIDE, Caption, Picture
from analysis.report.findings import Finding
from analysis.statistics.series import HORIZON, Curves
from analysis.tables import display
from analysis.tables.display import capital, inline
from analysis.tables.run_tables import RunTables
from analysis.tables.series import at_length, position_text, score_notes
from suites.errors import short_list
from suites.printing import printable

_MOST_TICKS = 7
_OUTSIDE = {-inf: ("v", "less than this"), inf: ("^", "more than this")}
Frames = Mapping[str, pl.DataFrame]


def series_figures(run_tables: RunTables, curves: Curves) -> Iterator[Picture]:
    """A model that is in no series is drawn as a point, while there are few."""
    sample, axis = curves.sample, curves.sample.results.axis
    lines = figures.curves(curves.estimates, ["series", "strategy"] if sample.strategies[1:] else ["series"])
    joined = {name: line for name, line in lines.items() if line["series"][0] in axis.series}
    if not joined:
        return
    lines = lines if len(lines) <= figures.MOST_LINES else joined
    colours = run_tables.palettes.lines.of(lines)
    drawn = {model for line in lines.values() for model in line["model"]}
    absent = [each for each in run_tables.sample.models if each not in drawn]

    def caption(name: str, title: str, *said: str) -> Caption:
        notes = [*said, figures.BANDS]
        if absent:
            notes.append(f"Not drawn, since they have no score or are in no series: {short_list(absent)}.")
        return figures.caption_of(run_tables, f"{name}_by_position", f"{title}, by {axis.title}", notes)

    if reach := _of(lines, HORIZON):
        level, judged = display.level(curves.level), inline(curves.scores[0].title)
        said = f"The length at which {judged} falls to {level}."
        if any(
            line["low"].is_infinite().any() or line["high"].is_infinite().any() for line in reach.values()
        ):
            said += " An interval that meets the edge goes on past the lengths measured."
        y_title = f"{level} horizon, in {sample.measures.length_title}"
        yield _horizons(caption("horizon", "Horizon", said), reach, colours, axis.title, y_title)
    for name, score in zip(("accuracy", "steps_correct"), curves.scores, strict=False):
        if scores := _of(lines, score.name):
            title = capital(score.title) + at_length(curves)
            y_title = ("accuracy" if name == "accuracy" else inline(score.title)) + at_length(curves)
            made = caption(name, title, _count(scores), *score_notes(curves))
            yield _scores(made, scores, colours, axis.title, y_title)
    seen = set(curves.estimates.filter(pl.col("value") > 0)["metric"])
    if kinds := {each.name: each.title for each in curves.failures if each.name in seen}:
        panels = _of(dict(list(joined.items())[: figures.MOST_PANELS]), *kinds)
        whole = "generations" if curves.steps is None else "failures"
        notes = [_count(panels)]
        if curves.steps is not None:
            notes.append("Each model's failures are those of its own search, and so lie near its horizon.")
        if len(joined) > figures.MOST_PANELS:
            notes.append(f"These are {figures.MOST_PANELS} of {len(joined)} series.")
        made = caption("outcome", f"Kinds of failure as a share of {whole}", *notes)
        if panels:
            labelled = replace(made, labels=list(kinds.values()))
            yield _failures(labelled, panels, kinds, axis.title, f"share of {whole}")


def series_findings(curves: Curves) -> Iterator[Finding]:
    """The two ends of each series, under the baseline strategy."""
    sample, axis, score = curves.sample, curves.sample.results.axis, curves.scores[0]
    under = f" under {sample.strategies[0]}" if sample.strategies[1:] else ""
    baseline = curves.estimates.filter(strategy=sample.strategies[0])
    subjects = {
        HORIZON: f"The {display.level(curves.level)} horizon, in {sample.measures.length_title},",
        score.name: f"{capital(score.title)}{at_length(curves)}, in percent,",
    }
    for name in axis.series:
        points = []
        for metric, subject in subjects.items():
            rows = baseline.filter(metric=metric, series=name).to_dicts()
            if len(rows) > 1:
                shown = display.horizon if metric == HORIZON else display.estimate
                first, last = (
                    f"{shown(row)} at {position_text(row['position'], axis.title)}"
                    for row in (rows[0], rows[-1])
                )
                points.append(f"{subject} goes from {first} to {last}.")
        if points:
            yield Finding(f"Across {name}{under}, by {axis.title}:", points)


def _horizons(caption: Caption, lines: Frames, colours: Mapping[str, str], kind: str, title: str) -> Picture:
    """A horizon outside the lengths measured is a triangle at its bound. An open interval meets the edge."""
    value, low, high, shortest, longest = map(pl.col, ("value", "low", "high", "shortest", "longest"))
    lines = {
        name: line.with_columns(pl.when((low > -inf) | (high < inf)).then(value))
        for name, line in lines.items()
    }
    ends = pl.concat(lines.values()).select(pl.col("low", "high").clip(shortest, longest))
    known = [*ends["low"], *ends["high"]]
    is_log = max(known) > 8 * min(known)
    bottom, top = (min(known) / 1.4, max(known) * 1.4) if is_log else (0, max(known) * 1.15)
    # No line runs through a bound, since it would show a rise or a fall that was not measured.
    shown = pl.when(value.is_finite()).then(value), low.clip(bottom, longest), high.clip(shortest, top)
    bound = pl.when(value == inf).then(low).otherwise(high).clip(shortest, longest).alias("value")

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        keys = _draw_lines(axes, {name: line.with_columns(shown) for name, line in lines.items()}, colours)
        for end, (marker, meaning) in _OUTSIDE.items():
            style: dict[str, Any] = {"marker": marker, "ls": "", "ms": 7, "mfc": "white", "zorder": 4}
            for name, line in lines.items():
                if len(outside := line.filter(value == end).with_columns(bound)):
                    axes.plot(outside["position"], outside["value"], color=colours[name], **style)
                    keys[meaning] = Line2D([], [], color="black", **style)
        axes.set(yscale="log" if is_log else "linear", ylim=(bottom, top))
        if is_log:
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if top < 1000 * bottom else (1,)))
            axes.yaxis.set_major_formatter("{x:,g}")
        axes.set_ylabel(printable(title) + (" (log scale)" if is_log else ""))
        axes.grid(axis="y", color=charts.RULE)
        _position_axis(axes, lines, kind)
        charts.legend_below(figure, keys)

    return Picture(caption, _size(lines), draw)


def _scores(caption: Caption, lines: Frames, colours: Mapping[str, str], kind: str, title: str) -> Picture:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        keys = _draw_lines(axes, lines, colours)
        axes.set_ylabel(printable(title))
        charts.share_axis(axes)
        _position_axis(axes, lines, kind)
        charts.legend_below(figure, keys)

    return Picture(caption, _size(lines), draw)


def _failures(caption: Caption, panels: Frames, kinds: Mapping[str, str], kind: str, title: str) -> Picture:
    """A panel for each series, with a line for each kind of failure."""
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = ceil(len(panels) / across)
    colours = {outcome: outcome_colour(outcome) for outcome in kinds.values()}

    def draw(figure: Figure) -> None:
        grid = figure.subplots(down, across, sharey=True, squeeze=False)
        for axes, (name, panel) in zip(grid.flat, panels.items(), strict=False):
            lines = {outcome: panel.filter(metric=metric) for metric, outcome in kinds.items()}
            _draw_lines(axes, lines, colours)
            axes.set_title(charts.shortened(name) if len(panels) > 1 else "")
            _position_axis(axes, {name: panel}, kind, _MOST_TICKS if across == 1 else 4)
        for axes in grid.flat[: len(panels)]:
            charts.share_axis(axes)
        for axes in grid.flat[len(panels) :]:
            axes.remove()
        for axes in grid[:, 0]:
            axes.set_ylabel(title)
        charts.legend_below(figure, _keys(colours))

    return Picture(caption, (NARROW if across == 1 else WIDE, 1.0 + 2.3 * down), draw)


def _draw_lines(axes: Axes, lines: Frames, colours: Mapping[str, str]) -> dict[str, Line2D]:
    """Draws each line with its intervals, and gives the legend's entries. One line needs none."""
    for name, line in lines.items():
        charts.draw_curve(
            axes, line.rename({"position": "x"}), colours[name], len(lines) <= charts.MOST_BANDS
        )
    return _keys({name: colours[name] for name in lines}) if len(lines) > 1 else {}


def _keys(colours: Mapping[str, str]) -> dict[str, Line2D]:
    return {
        name: Line2D([], [], color=each, marker=marker_of(each), ms=3.5) for name, each in colours.items()
    }


def _position_axis(axes: Axes, lines: Frames, kind: str, most_ticks: int = _MOST_TICKS) -> None:
    """Its ticks are positions that were measured, as many as there is room for."""
    positions = sorted({position for line in lines.values() for position in line["position"]})
    above_zero = [each for each in positions if each > 0]
    # Sizes, and steps that double, would crowd into a corner.
    if (
        positions[0] >= 0
        and len(above_zero) > 2
        and positions[-1] > 6 * above_zero[(len(above_zero) - 1) // 3]
    ):
        axes.set_xscale("symlog", linthresh=above_zero[0], linscale=0.3)
    axes.set_xlabel(kind + (" (log scale)" if axes.get_xscale() == "symlog" else ""))
    scale = axes.xaxis.get_transform()
    places = scale.transform(np.array(positions))
    margin = 0.05 * (places[-1] - places[0]) or 1
    axes.set_xlim(*scale.inverted().transform(np.array([places[0] - margin, places[-1] + margin])))
    room, ticks = (places[-1] - places[0]) / most_ticks, [0]
    for index, place in enumerate(places):
        if index and place - places[ticks[-1]] >= room:
            ticks.append(index)
    axes.set_xticks(
        [positions[each] for each in ticks], [position_text(positions[each], kind) for each in ticks]
    )
    axes.minorticks_off()
    axes.set_axisbelow(True)


def _of(lines: Frames, *metrics: str) -> dict[str, pl.DataFrame]:
    own = {name: line.filter(pl.col("metric").is_in(metrics)) for name, line in lines.items()}
    return {name: line for name, line in own.items() if len(line)}


def _count(lines: Frames) -> str:
    counts = [n for line in lines.values() for n in line["n"]]
    return f"Each point has n={display.span(min(counts, default=0), max(counts, default=0))}."


def _size(lines: Frames) -> tuple[float, float]:
    return NARROW, 3.1 + 0.16 * (len(lines) - 1)
