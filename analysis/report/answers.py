"""The figure that is made for each question's answer."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from analysis.answers import HorizonQuestion, PrescribeQuestion
from analysis.colours import WAY_COLOURS, marker_of
from analysis.questions import probe_words
from analysis.questions.prescribe_words import goal_of
from analysis.questions.tables import CHOSEN, NOT_SHOWN, PREDICTED, READABLE_ONLY
from analysis.report import charts, figures
from analysis.report.charts import MUTED, WIDE, Picture, shortened, width_for
from analysis.statistics import rates
from analysis.tables import display
from analysis.tables.display import Row, Table, capital, inline
from analysis.tables.run_tables import RunTables

_LEVEL_LINE: dict[str, Any] = {"color": MUTED, "lw": 0.8, "ls": "--", "zorder": 1}
_UNITS = {"usd": "US dollars", "tokens": "tokens", "calls": "calls"}


def pictures(run_tables: RunTables, table: Table) -> Iterator[Picture]:
    """Draws the table that gives the answer, so that the two cannot disagree."""
    study = run_tables.sample.results.study
    if study is None or table.data.is_empty():
        return
    if study.searched_for:
        yield from _horizons(run_tables, study.searched_for)
    elif study.prescribed_for:
        yield _cost_and_reliability(run_tables, study.prescribed_for, table)
    else:
        yield _four_ways(run_tables, table)


def _horizons(run_tables: RunTables, asked: HorizonQuestion) -> Iterator[Picture]:
    """Each search's curve, and under it on the same lengths its horizon with the interval."""
    sample, metric, keys = run_tables.sample, run_tables.judged_by, figures.telling_keys(run_tables.sample)
    measured = run_tables.by_model([metric], "steps").filter(sample.is_searched).with_columns(x="steps")
    curves = figures.curves(measured, keys)
    found = figures.curves(run_tables.horizons_of(metric).filter(sample.is_searched), keys)
    if not curves:
        return
    gaps = rates.progress(sample, ["steps"], metric).filter(
        sample.is_searched, pl.col("failed") + pl.col("missing") > 0
    )
    colours = run_tables.palettes.lines.of(found)
    lengths = sorted({*measured["steps"], *gaps["steps"]})

    def draw(figure: Figure) -> None:
        above, below = figure.subplots(2, sharex=True, height_ratios=[2.3, strip])
        for name, curve in curves.items():
            charts.draw_curve(above, curve, colours[name], banded=len(curves) <= charts.MOST_BANDS)
        for name, own in figures.curves(gaps, keys).items():
            above.plot(own["steps"], own["counted_wrong"], "x", color=colours[name], ms=5)
        above.axhline(asked.level, **_LEVEL_LINE)
        above.set(ylabel="right", ylim=(-0.03, 1.03))
        charts.share_axis(above)
        below.set_xlabel(asked.unit)
        charts.length_axis(below, lengths)
        for place, (name, own) in enumerate(found.items()):
            _horizon(above, below, place, own.row(0, named=True), lengths, colours[name])
        below.set_yticks(range(len(found)), map(shortened, found))
        for label, colour in zip(below.get_yticklabels(), colours.values(), strict=True):
            label.set_color(colour)
        below.set_ylim(len(found) - 0.4, -0.6)
        below.tick_params(axis="y", length=0)

    strip = 0.15 + 0.22 * len(found)
    level, counts = display.level(asked.level), display.span(min(measured["n"]), max(measured["n"]))
    said = [
        f"Above is what was measured at each length, with n={counts}.",
        f"Below is the length at which it falls to {level}, estimated from all the lengths together.",
        figures.BANDS,
    ]
    if len(gaps):
        said.append("A cross counts the generations with no verdict as wrong, as the estimate does.")
    title = f"Where {inline(metric.title)} falls to {level}"
    yield Picture(
        figures.caption_of(run_tables, "horizon", title, said), (width_for(found) + 0.4, 3.0 + strip), draw
    )


def _horizon(above: Axes, below: Axes, place: int, row: Row, lengths: list[int], colour: str) -> None:
    """An interval that leaves the lengths measured ends in an arrow."""
    low, high = (
        row[key] if isfinite(row[key]) else lengths[0 if row[key] < 0 else -1] for key in ("low", "high")
    )
    below.plot([low, high], [place, place], color=colour, lw=2.2, solid_capstyle="butt")
    for end, key in ((low, "low"), (high, "high")):
        if not isfinite(row[key]):
            below.plot(end, place, "<" if row[key] < 0 else ">", color=colour, ms=6)
    if row["value"] is not None and isfinite(row["value"]):
        below.plot(row["value"], place, marker_of(colour), color=colour, mec="white", ms=8)
        above.vlines(row["value"], -0.03, row["level"], color=colour, lw=0.8, ls=":")
    text, beside = display.horizon(row), ("axes fraction", "data")
    below.annotate(text, (1.01, place), xycoords=beside, va="center", color=colour)


def _four_ways(run_tables: RunTables, table: Table) -> Picture:
    models = table.data["model"].unique(maintain_order=True).to_list()
    ways = table.data.partition_by("way", as_dict=True)
    height = 0.8 / len(ways)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for number, way in enumerate(each for each in probe_words.CONDITIONS if (each,) in ways):
            own = ways[way,]
            places = [models.index(model) - 0.4 + (number + 0.5) * height for model in own["model"]]
            name = capital(probe_words.CONDITIONS[way].replace("corrupted one", "corrupted history"))
            axes.barh(places, own["value"], 0.9 * height, color=WAY_COLOURS[way], label=name)
            axes.hlines(places, own["low"], own["high"], color="black", lw=0.9)
            for place, value in zip(places, own["value"], strict=True):
                axes.text(1.02, place, f"{display.percent(value, 0)}%", va="center", size=8)
        axes.set_yticks(range(len(models)), map(shortened, models))
        axes.set(xlim=(0, 1), ylim=(len(models) - 0.5, -0.5), xlabel="right when asked again")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(axis="y", length=0)
        figure.legend(loc="outside lower center", ncols=2, handlelength=1)

    said = [
        "A step that is hard goes wrong even alone. A fall after a right history shows a long context, "
        "and a further fall after a corrupted one shows imitation.",
        f"Lines are 95% intervals. {READABLE_ONLY}",
    ]
    caption = figures.caption_of(
        run_tables, table.name, "The steps that had gone wrong, asked for again", said
    )
    return Picture(caption, (width_for(models), 1.4 + 0.2 * len(models) * (len(ways) + 0.5)), draw)


def _cost_and_reliability(run_tables: RunTables, asked: PrescribeQuestion, table: Table) -> Picture:
    """A panel for each unit of cost, since dollars cannot stand on one axis with tokens."""
    points = table.data.with_row_index("number", 1)
    panels = points.partition_by("cost_unit", as_dict=True)
    colours = run_tables.palettes.lines.of(points["model"].unique(maintain_order=True))

    def draw(figure: Figure) -> None:
        grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, ((unit,), own) in zip(grid, panels.items(), strict=True):
            axes.axhline(asked.target, **_LEVEL_LINE)
            _cost_axis(axes, str(unit), own["cost"].to_list())
            for row in own.iter_rows(named=True):
                _setting(axes, row, colours[row["model"]])
            axes.margins(0.15)
        for axes in grid:
            charts.share_axis(axes, most=1.1)
        grid[0].set_ylabel(f"right at {display.counted(asked.steps, 'step')}")
        target = f"target {display.level(asked.target)}"
        grid[-1].annotate(
            target, (1.01, asked.target), xycoords=("axes fraction", "data"), va="center", c=MUTED
        )
        keys = [Line2D([], [], ls="", **_look(row, colours[row["model"]])) for row in points.to_dicts()]
        names = [
            f"{row['number']}  {shortened(row['model'])}, {row['setting']}: {row['verdict']}"
            for row in points.to_dicts()
        ]
        figure.legend(keys, names, loc="outside lower left")

    said = ["A line runs down from what was measured to its lower limit, which must reach the target."]
    said.append("A star is chosen, a filled point passes, and a hollow one was not shown to.")
    if PREDICTED in points["verdict"]:
        said.append("A cross is only the pilot's prediction.")
    width = WIDE if len(panels) > 1 else width_for(colours) + 0.4
    title = f"Cost against reliability, for {goal_of(asked)}"
    return Picture(
        figures.caption_of(run_tables, "cost_and_reliability", title, said),
        (width, 3.0 + 0.18 * len(points)),
        draw,
    )


def _setting(axes: Axes, row: Row, colour: str) -> None:
    point = row["cost"], row["value"]
    if row["low"] is not None:
        axes.plot(
            [row["cost"]] * 2, [row["low"], row["value"]], color=colour, lw=1.1, marker="_", markevery=[0]
        )
    axes.plot(*point, **_look(row, colour))
    offset = (-6 if row["number"] % 2 else 6), 7  # a model's two settings may come to the same point
    axes.annotate(str(row["number"]), point, offset, textcoords="offset points", ha="center", color=colour)


def _look(row: Row, colour: str) -> Mapping[str, Any]:
    marker, size = {CHOSEN: ("*", 14), PREDICTED: ("x", 7)}.get(row["verdict"], ("o", 7))
    fill = "white" if row["verdict"] == NOT_SHOWN else colour
    return {"marker": marker, "ms": size, "color": colour, "mfc": fill}


def _cost_axis(axes: Axes, unit: str, costs: list[float]) -> None:
    title = f"{_UNITS[unit]} for a result, right or wrong"
    if 0 < 20 * min(costs) < max(costs):
        axes.set(xscale="log", xlabel=f"{title} (log scale)")
        axes.minorticks_off()
    else:
        axes.set(xlabel=title, xlim=(0, 1.2 * max(costs) or 1))
        axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.10f}".rstrip("0").rstrip("."))
