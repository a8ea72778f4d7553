"""The kinds of chart that reports use. They know nothing of runs."""

import base64
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import cycle
from math import ceil

import matplotlib.style
import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, PercentFormatter

from analysis.escaping import printable

# Okabe and Ito's colours for lines, and Paul Tol's muted ones for areas. Lines also differ in their markers.
LINE_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vPX<"
AREA_COLOURS = (
    "#88CCEE",
    "#117733",
    "#332288",
    "#DDCC77",
    "#CC6677",
    "#44AA99",
    "#882255",
    "#999933",
    "#AA4499",
)
GREY = "#B8BEC6"
WIDTH = 8.0
MOST_TICKS = 12
MOST_BANDS = 3  # more would be mud, so further lines have bars
LONGEST_LABEL = 44
STYLE = {
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@dataclass(frozen=True)
class Caption:
    name: str  # of its files
    title: str
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    png: bytes
    pdf: bytes

    @property
    def data_address(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.png).decode()}"


@dataclass(frozen=True)
class Lines:
    """Each frame has `x`, `value`, `low` and `high`."""

    named: Mapping[str, pl.DataFrame]
    x_title: str
    y_title: str
    behind: Sequence[pl.DataFrame] = ()  # one grey line for each model
    marks: tuple[str, Mapping[int, float]] | None = None  # someone else's figures, under their name
    whole_scale: bool = True


@dataclass(frozen=True)
class Cells:
    """Shares by row and column, None where there is none."""

    rows: Sequence[str]
    columns: Sequence[str]
    values: Sequence[Sequence[float | None]]
    x_title: str = ""


def line_chart(caption: Caption, lines: Lines) -> Picture:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        legend: list[tuple[Artist, str]] = []
        grey = [
            axes.plot(each["x"], each["value"], ".-", color=GREY, lw=0.8, ms=2)[0] for each in lines.behind
        ]
        for (name, curve), colour, marker in zip(lines.named.items(), cycle(LINE_COLOURS), cycle(MARKERS)):
            legend.append((_curve(axes, curve, colour, marker, len(lines.named) <= MOST_BANDS), name))
        legend += [(line, "each model") for line in grey[:1]]
        if lines.marks:
            legend.append((_marks(axes, lines.marks[1]), lines.marks[0]))
        axes.set(xlabel=printable(lines.x_title), ylabel=printable(lines.y_title))
        _length_axis(axes, lines)
        axes.set_ylim((-0.02, 1.02) if lines.whole_scale else (0, min(1.02, axes.get_ylim()[1])))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y", color="#E4E8EC")
        axes.set_axisbelow(True)
        _legend(axes, legend)

    return _picture(caption, 3.7, draw)


def heat_map(caption: Caption, cells: Cells, whole_scale: bool = True) -> Picture:
    values = np.array(cells.values, dtype=float)
    top = 1.0 if whole_scale else max(float(np.nanmax(values)), 0.001)
    longest = min(LONGEST_LABEL, max(map(len, cells.columns)))
    upright = longest * len(cells.columns) > 70

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.pcolormesh(
            values, cmap="Blues" if whole_scale else "Oranges", vmin=0, vmax=top, ec="white", lw=0.5
        )
        size = 8 if len(cells.columns) <= 14 else 6
        for (row, column), value in np.ndenumerate(values):
            text = "-" if np.isnan(value) else f"{100 * value:.{0 if whole_scale else 1}f}"
            colour = "white" if value > 0.6 * top else "black"
            axes.text(
                column + 0.5, row + 0.5, text, ha="center", va="center", c=colour, size=size, in_layout=False
            )
        axes.set_xticks(np.arange(len(cells.columns)) + 0.5, map(_shortened, cells.columns), size=size)
        if upright:
            axes.tick_params(axis="x", labelrotation=90)
        axes.set_yticks(np.arange(len(cells.rows)) + 0.5, map(_shortened, cells.rows), size=8)
        axes.set_xlabel(printable(cells.x_title))
        axes.invert_yaxis()
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    label_height = 0.07 * longest if upright else 0
    return _picture(caption, 1.0 + label_height + 0.23 * len(cells.rows), draw)


def stacked_bars(caption: Caption, panels: Mapping[str, Cells], colours: Sequence[str]) -> Picture:
    """A bar for each column, made of the rows, which are the same in every panel."""
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down = ceil(len(panels) / across)

    def draw(figure: Figure) -> None:
        grid = figure.add_gridspec(down, across)
        for index, (title, cells) in enumerate(panels.items()):
            axes = figure.add_subplot(grid[index])
            legend = _stack(axes, cells, colours)
            every = ceil(len(cells.columns) * across / (2 * MOST_TICKS))
            axes.set_xticks(range(0, len(cells.columns), every), cells.columns[::every])
            axes.set(title=_shortened(title) if len(panels) > 1 else "", xlabel=printable(cells.x_title))
            axes.set_yticks([0, 0.25, 0.5, 0.75, 1] if index % across == 0 else [])
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.set_ylim(0, 1)
            if index == across - 1:
                _legend(axes, legend[::-1])

    return _picture(caption, 0.7 + 2.3 * down, draw)


def _stack(axes: Axes, cells: Cells, colours: Sequence[str]) -> list[tuple[Artist, str]]:
    """Each layer is one stepped shape, with a gap between columns: far quicker to draw than a bar each."""
    centres = np.arange(len(cells.columns))
    edges = np.column_stack([centres - 0.42, centres + 0.42]).ravel()
    bottom = np.zeros(len(edges) - 1)
    legend: list[tuple[Artist, str]] = []
    for name, values, colour in zip(cells.rows, cells.values, (*colours, GREY), strict=False):
        top = bottom.copy()
        top[::2] += np.nan_to_num(np.array(values, dtype=float))
        legend.append((axes.stairs(top, edges, baseline=bottom, fill=True, color=colour, lw=0), name))
        bottom = top
    return legend


def _curve(axes: Axes, curve: pl.DataFrame, colour: str, marker: str, banded: bool) -> Artist:
    x, value, low, high = (curve[name].to_numpy() for name in ("x", "value", "low", "high"))
    if banded and len(x) > 1:
        axes.fill_between(x, low, high, color=colour, alpha=0.15, lw=0)
    else:
        axes.vlines(x, low, high, color=colour, alpha=0.5)
    return axes.plot(x, value, color=colour, marker=marker, ms=4, lw=1.8, zorder=3)[0]


def _marks(axes: Axes, marks: Mapping[int, float]) -> Artist:
    for x, value in marks.items():
        box = {"fc": "white", "ec": "none", "alpha": 0.7, "pad": 0.5}
        axes.annotate(f"{value:.0%}", (x, value), (0, 9), textcoords="offset points", ha="center", bbox=box)
    return axes.plot(list(marks), list(marks.values()), "*", color="black", mfc="white", ms=11, zorder=4)[0]


def _length_axis(axes: Axes, lines: Lines) -> None:
    own = {x for curve in (*lines.named.values(), *lines.behind) for x in curve["x"]}
    ticks = sorted(own | set(lines.marks[1] if lines.marks else ()))
    # A short run would be squeezed into a corner by published figures for much longer ones.
    if own and ticks[0] > 0 and ticks[-1] > 3 * max(own):
        axes.set(xscale="log", xlabel=f"{axes.get_xlabel()} (log scale)")
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:g}")
    if len(ticks) <= MOST_TICKS and all(tick == int(tick) for tick in ticks):
        axes.set_xticks(ticks)
    elif axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _legend(axes: Axes, entries: Sequence[tuple[Artist, str]]) -> None:
    names = [textwrap.fill(printable(name), 32, max_lines=3, placeholder="...") for _, name in entries]
    axes.legend([artist for artist, _ in entries], names, loc="upper left", bbox_to_anchor=(1.01, 1))


def _shortened(label: str) -> str:
    """Names that are alike tend to differ at their ends, so it is the middle that goes."""
    text, half = printable(label), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def _picture(caption: Caption, height: float, draw: Callable[[Figure], None]) -> Picture:
    footnote = [line for note in caption.notes for line in textwrap.wrap(printable(note), 140)]
    png, pdf = BytesIO(), BytesIO()
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(WIDTH, height + 0.13 * len(footnote)), dpi=160)
        figure.suptitle(
            textwrap.fill(printable(caption.title), 85), x=0.01, ha="left", size=10.5, weight="bold"
        )
        if footnote:
            figure.supxlabel("\n".join(footnote), x=0.01, ha="left", size=7, color="#525B66")
        draw(figure)
        # Laid out once here, where each save would otherwise draw everything twice.
        ConstrainedLayoutEngine().execute(figure)
        figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Picture(caption.name, caption.title, png.getvalue(), pdf.getvalue())
