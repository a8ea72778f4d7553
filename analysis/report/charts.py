"""The kinds of chart that reports use. They know nothing of runs, and their captions are text beside them."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from itertools import cycle, pairwise
from math import ceil
from textwrap import wrap
from typing import Any, Literal

import matplotlib.style
import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.patches import StepPatch
from matplotlib.ticker import LogLocator, MaxNLocator, PercentFormatter
from pypdfium2 import PdfDocument

from analysis.colours import Palette, marker_of
from analysis.statistics.isotonic import non_increasing
from analysis.tables.display import percent
from suites.printing import printable

_DASHES = ("-", "--", ":", "-.")
MUTED, RULE = "#525B66", "#E4E8EC"
# In inches. A narrow figure is for one column of a paper, where its text comes to about 7 points.
NARROW, WIDE = 4.4, 7.0
MOST_TICKS = 12
MOST_BANDS = 3  # more would be mud, so further lines have bars
LONGEST_LABEL = 40
_DPI = 200
_LABEL_INCHES = 0.135
STYLE = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}


@dataclass(frozen=True)
class Caption:
    name: str  # of its files
    title: str
    notes: Sequence[str] = ()
    caveats: Sequence[str] = ()  # of the whole run. The page gives them once, and its LaTeX again
    stamp: str = ""  # drawn in the figure itself, so that no copy of it can pass for real or complete
    labels: Sequence[str] = ()  # words in the figure that the page may have to explain

    @property
    def heading(self) -> str:
        return f"{self.title} {self.stamp}".strip()


@dataclass(frozen=True)
class Picture:
    caption: Caption
    size: tuple[float, float]
    draw: Callable[[Figure], None]

    @property
    def is_wide(self) -> bool:
        return self.size[0] > NARROW

    @cached_property
    def figure(self) -> Figure:
        with _styled():
            figure = Figure(figsize=self.size, dpi=_DPI)
            if self.caption.stamp:
                figure.suptitle(self.caption.stamp, x=0.99, ha="right", size=8.5, color=MUTED)
            self.draw(figure)
            # Laid out once here, where each save would otherwise draw everything twice.
            ConstrainedLayoutEngine().execute(figure)
        return figure


@dataclass(frozen=True)
class Lines:
    """Each frame has `x`, `value`, `low` and `high`."""

    named: Mapping[str, pl.DataFrame]
    x_title: str
    y_title: str
    palette: Palette
    # Thin lines with no intervals. The `named` ones are then their averages, and are black.
    behind: Mapping[str, pl.DataFrame] | None = None
    marks: tuple[str, Mapping[int, float]] | None = None  # someone else's figures, under their name


@dataclass(frozen=True)
class Cells:
    """Shares by row and column, None where there is none or too little to show."""

    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float | None]]
    x_title: str = ""


def files_of(pictures: Sequence[Picture]) -> list[dict[str, bytes]]:
    """Each picture's files, by their endings.

    They are drawn once, as the pages of one PDF: cutting a font down for each file, and drawing each figure
    again for its PNG, would take over twice as long.
    """
    if not pictures:
        return []
    whole, files = BytesIO(), []
    with _styled(), PdfPages(whole) as pages:
        for picture in pictures:
            pages.savefig(picture.figure)
    with PdfDocument(whole.getvalue()) as document:
        for number, page in enumerate(document):
            png, pdf = BytesIO(), BytesIO()
            page.render(_DPI / 72).to_pil().save(png, "png", compress_level=3, dpi=(_DPI, _DPI))
            with PdfDocument.new() as single:
                single.import_pages(document, [number])
                single.save(pdf)
            files.append({"png": png.getvalue(), "pdf": pdf.getvalue()})
    return files


def line_chart(caption: Caption, lines: Lines) -> Picture:
    behind = {name: curve for name, curve in (lines.behind or {}).items() if len(curve)}
    named = {name: curve for name, curve in lines.named.items() if len(curve)}
    curves = behind | named
    colours = dict.fromkeys(named, "black") | lines.palette.of(behind or named)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name, curve in behind.items():
            axes.plot(
                curve["x"],
                curve["value"],
                color=colours[name],
                lw=0.8,
                marker=marker_of(colours[name]),
                ms=2.2,
            )
        for (name, curve), dashes in zip(named.items(), cycle(_DASHES if behind else "-")):
            draw_curve(axes, curve, colours[name], len(named) <= MOST_BANDS, dashes)
        if lines.marks:
            _marks(axes, *lines.marks)
        axes.set(xlabel=printable(lines.x_title), ylabel=printable(lines.y_title))
        length_axis(axes, sorted({x for curve in curves.values() for x in curve["x"]}))
        share_axis(axes)
        _name_lines(axes, curves, colours, _LABEL_INCHES / (height - 0.8))

    height = max(2.9, 1.0 + 1.25 * _LABEL_INCHES * len(curves))
    is_wide = len(curves) > 6 or max(map(len, curves), default=0) > 22
    return Picture(caption, (WIDE if is_wide else NARROW, height + 0.4 * is_wide), draw)


def heat_map(caption: Caption, cells: Cells, whole_scale: bool = True) -> Picture:
    values = np.array(cells.values, dtype=float)
    top = 1.0 if whole_scale else float(np.nanmax(values, initial=0.001))
    longest = min(LONGEST_LABEL, max(map(len, cells.columns)))
    upright = longest * len(cells.columns) > 60

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        colours = matplotlib.colormaps["Blues" if whole_scale else "Oranges"].with_extremes(bad="#DDE2E7")
        axes.pcolormesh(values, cmap=colours, vmin=0, vmax=top, ec="white", lw=0.5)
        size = 8 if len(cells.columns) <= 14 else 6.5
        for (row, column), value in np.ndenumerate(values):
            text = "" if np.isnan(value) else percent(value, 0 if whole_scale else 1)
            colour = "white" if value > 0.6 * top else "black"
            axes.text(
                column + 0.5, row + 0.5, text, ha="center", va="center", c=colour, size=size, in_layout=False
            )
        axes.set_xticks(np.arange(len(cells.columns)) + 0.5, map(shortened, cells.columns), size=size)
        if upright:
            axes.tick_params(axis="x", labelrotation=90)
        axes.set_yticks(np.arange(len(cells.rows)) + 0.5, map(shortened, cells.rows), size=8)
        axes.set_xlabel(printable(cells.x_title))
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    label_height = 0.07 * longest if upright else 0
    return Picture(caption, (WIDE, 0.9 + label_height + 0.21 * len(cells.rows)), draw)


def stacked_bars(caption: Caption, panels: Mapping[str, Cells], colours: Sequence[str]) -> Picture:
    """A bar for each column, made of the rows. Every panel has the same rows and columns."""
    across = ceil(len(panels) / ceil(len(panels) / (3 if len(panels) < 10 else 5)))
    down = ceil(len(panels) / across)
    columns = next(iter(panels.values())).columns
    every = ceil(len(columns) * max(map(len, columns)) / (24 if across < 3 else 42 // across))

    def draw(figure: Figure) -> None:
        grid = figure.add_gridspec(down, across)
        for index, (title, cells) in enumerate(panels.items()):
            axes = figure.add_subplot(grid[index], xlim=(-0.6, len(columns) - 0.4), ylim=(0, 1))
            layers = _stack(axes, cells, colours)[::-1]
            if len(panels) > 1:
                # A title that is given no height looks for one, which is slow.
                axes.set_title("\n".join(wrap(shortened(title), 76 // across)), y=1, size=8)
            axes.yaxis.set_visible(index % across == 0)
            axes.xaxis.set_visible(index // across == down - 1)
            if axes.yaxis.get_visible():
                axes.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
            if axes.xaxis.get_visible():
                axes.set_xticks(range(0, len(columns), every), columns[::every])
                axes.set_xlabel(printable(cells.x_title))
        artists, names = [artist for artist, _ in layers], [shortened(name) for _, name in layers]
        figure.legend(artists, names, loc="outside right center", handlelength=1)

    height = max(0.7 + (2.0 if across < 4 else 1.3) * down, 0.4 + 0.19 * len(colours))
    return Picture(caption, (NARROW if across == 1 else WIDE, height), draw)


def stacked_rows(caption: Caption, cells: Cells, colours: Sequence[str]) -> Picture:
    """One panel of `stacked_bars` on its side, for columns with long names."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        artists, names = zip(*_stack(axes, cells, colours, "horizontal"), strict=True)
        axes.set_yticks(range(len(cells.columns)), map(shortened, cells.columns))
        axes.set(xlim=(0, 1), ylim=(len(cells.columns) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        legend_below(figure, dict(zip(names, artists, strict=True)))

    height = 0.8 + 0.25 * len(cells.columns) + 0.19 * ceil(len(colours) / 3)
    return Picture(caption, (width_for(cells.columns), height), draw)


def width_for(names: Iterable[str]) -> float:
    """Of a figure with these names down its side. The narrower it is, the larger its text on a phone."""
    return min(WIDE, NARROW + 0.07 * max(map(len, names)))


def _stack(
    axes: Axes,
    cells: Cells,
    colours: Sequence[str],
    direction: Literal["vertical", "horizontal"] = "vertical",
) -> list[tuple[Artist, str]]:
    """Each layer is one stepped shape, with a gap between columns: far quicker to draw than a bar each."""
    centres = np.arange(len(cells.columns))
    edges = np.column_stack([centres - 0.42, centres + 0.42]).ravel()
    bottom = np.zeros(len(edges) - 1)
    legend: list[tuple[Artist, str]] = []
    for name, values, colour in zip(cells.rows, cells.values, colours, strict=True):
        top = bottom.copy()
        top[::2] += np.nan_to_num(np.array(values, dtype=float))
        shape = StepPatch(top, edges, orientation=direction, color=colour, lw=0)
        shape.set_data(baseline=bottom)  # type: ignore[arg-type]  # its stub omits arrays
        axes.add_artist(shape)  # `stairs` would take longer to find its limits than to draw it
        legend.append((shape, name))
        bottom = top
    return legend


def draw_curve(axes: Axes, curve: pl.DataFrame, colour: str, banded: bool, dashes: str = "-") -> None:
    """Draws `value` against `x`, with `low` and `high` as a band or as bars."""
    x, value, low, high = (curve[name].to_numpy() for name in ("x", "value", "low", "high"))
    if banded and len(x) > 1:
        axes.fill_between(x, low, high, color=colour, alpha=0.13, lw=0)
    else:
        axes.vlines(x, low, high, color=colour, alpha=0.5, lw=1)
    axes.plot(x, value, color=colour, ls=dashes, marker=marker_of(colour), ms=3.5, lw=1.6, zorder=3)


def share_axis(axes: Axes, most: float = 1.02) -> None:
    """Marks the upright axis in percent. It comes after the data are drawn."""
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -0.02), min(high, most))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=None if high - low < 0.06 else 0))
    axes.grid(axis="y", color=RULE)
    axes.set_axisbelow(True)


def legend_below(figure: Figure, keys: Mapping[str, Artist]) -> None:
    """In as many columns as fit."""
    if names := [shortened(name) for name in keys]:
        columns = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, names)))))
        figure.legend(keys.values(), names, loc="outside lower center", ncols=columns, handlelength=1.2)


def _name_lines(
    axes: Axes, curves: Mapping[str, pl.DataFrame], colours: Mapping[str, str], gap: float
) -> None:
    """Each name stands level with its line's end, or as near as the others allow."""
    low, high = axes.get_ylim()
    names = sorted(curves, key=lambda name: curves[name]["value"][-1])
    ends = np.array([(curves[name]["value"][-1] - low) / (high - low) for name in names])
    room = gap * np.arange(len(names))
    lowered = np.array(non_increasing(room - ends, np.ones(len(names))))
    spread = room - lowered.clip(min(0, room.max(initial=0) - 1), 0)
    for name, height in zip(names, spread, strict=True):
        end = curves[name]["x"][-1], curves[name]["value"][-1]
        leader = {"arrowstyle": "-", "color": colours[name], "lw": 0.5, "ls": ":", "relpos": (0, 0.5)}
        leader |= {"patchA": None, "shrinkA": 0, "shrinkB": 0}  # cutting a line at its ends is slow
        place: dict[str, Any] = {"xytext": (1.04, height), "textcoords": "axes fraction", "va": "center"}
        axes.annotate(shortened(name), end, size=8.5, color=colours[name], arrowprops=leader, **place)


def _marks(axes: Axes, name: str, marks: Mapping[int, float]) -> None:
    for x, value in marks.items():
        box = {"fc": "white", "ec": "none", "alpha": 0.7, "pad": 0.5}
        axes.annotate(f"{value:.0%}", (x, value), (0, 9), textcoords="offset points", ha="center", bbox=box)
    stars = axes.plot(list(marks), list(marks.values()), "*", color="black", mfc="white", ms=11, zorder=4)
    axes.legend(stars, [printable(name)], loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)


def length_axis(axes: Axes, lengths: Sequence[float]) -> None:
    # Lengths that double would crowd into a corner.
    if len(lengths) > 2 and lengths[0] > 0 and lengths[-1] > 6 * lengths[len(lengths) // 3]:
        axes.set(xscale="log", xlabel=f"{axes.get_xlabel()} (log scale)")
        axes.minorticks_off()
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if lengths[-1] < 300 * lengths[0] else (1,)))
        axes.xaxis.set_major_formatter("{x:,g}")
    places = np.log(lengths) if axes.get_xscale() == "log" else np.array(lengths)
    roomy = all(after - before > 0.05 * (places[-1] - places[0]) for before, after in pairwise(places))
    if roomy and len(lengths) <= MOST_TICKS and all(each == int(each) for each in lengths):
        axes.set_xticks(lengths)
    elif axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def shortened(label: str) -> str:
    """Names that are alike tend to differ at their ends, so it is the middle that goes."""
    text, half = printable(label), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield
