"""A table as CSV, Markdown and LaTeX, and the LaTeX that places a figure."""

import textwrap
from collections.abc import Iterable, Sequence
from itertools import product

import polars as pl

from analysis import escaping
from analysis.report.charts import Picture
from analysis.tables.display import Table
from analysis.tables.run_tables import AVERAGE
from suites.measures import is_simulated

# About how many characters of \footnotesize fit across a two-column page, and across one of its columns.
LATEX_LINE, LATEX_COLUMN = 92, 46
LATEX_ROWS = 45
LATEX_GAP = 3


def csv(table: Table) -> str:
    """The unrounded figures, one estimate a row, with rates as shares of 1."""
    data, simulated = table.data, pl.lit(table.simulated)
    if "model" in data.columns:
        names = [model for model in data["model"].unique() if is_simulated(model)]
        simulated &= pl.col("model").cast(pl.String).is_in([*names, AVERAGE])
    marked = data.with_columns(simulated=simulated, partial_run=table.partial)
    return marked.with_columns(escaping.csv_safe_columns()).write_csv()


def markdown(table: Table, notes: Sequence[str]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = line("---" if column < table.labels else "---:" for column in range(len(table.header)))
    header, *rows = (line(map(escaping.markdown, row)) for row in (table.header, *table.rows))
    parts = [f"**{escaping.markdown(table.heading)}**", "\n".join([header, rule, *rows])]
    return "\n\n".join([*parts, *map(escaping.markdown, notes)]) + "\n"


def latex(table: Table, notes: Sequence[str], label: str) -> str:
    """As many floats as it takes for each to fit. One that is too wide for a column spans the page."""
    widths = [_latex_width(table, column) + LATEX_GAP for column in range(len(table.header))]
    groups, starts = table.split(widths, LATEX_LINE), range(0, len(table.rows), LATEX_ROWS)
    floats = []
    for number, (columns, start) in enumerate(product(groups, starts), 1):
        rows, heading = table.rows[start : start + LATEX_ROWS], table.heading
        held = []
        if len(groups) > 1:
            first, last = table.header[columns[table.labels]], table.header[columns[-1]]
            held.append(f"column {first}" if first == last else f"columns {first} to {last}")
        if len(starts) > 1:
            held.append(f"rows {start + 1} to {start + len(rows)} of {len(table.rows)}")
        if held:
            heading += f", part {number} of {len(groups) * len(starts)}: {'; '.join(held)}"
        kind = "table*" if sum(widths[each] for each in columns) > LATEX_COLUMN else "table"
        own_label = f"tab:{label}-{number}" if number > 1 else f"tab:{label}"
        floats.append(
            _float(kind, _caption([f"{heading}.", *notes], own_label), _tabular(table, columns, rows))
        )
    return "\n".join(["% Needs \\usepackage{booktabs}.", *floats]) + "\n"


def latex_figure(picture: Picture, label: str) -> str:
    caption = picture.caption
    image = rf"\includegraphics[width=\linewidth]{{figures/{label}.pdf}}"
    text = _caption([f"{caption.heading}.", *caption.caveats, *caption.notes], f"fig:{label}")
    return f"% Needs \\usepackage{{graphicx}}.\n{_float('figure' + '*' * picture.is_wide, image, text)}\n"


def _float(kind: str, *parts: str) -> str:
    return "\n".join([rf"\begin{{{kind}}}[tp]\centering", *parts, rf"\end{{{kind}}}"])


def _caption(sentences: Sequence[str], label: str) -> str:
    return rf"\caption{{{escaping.latex(' '.join(sentences))}}}\label{{{label}}}"


def _latex_width(table: Table, column: int) -> int:
    return max(1, *map(len, table.header[column].split()), *(len(row[column]) for row in table.rows))


def _latex_heading(table: Table, column: int) -> str:
    lines = textwrap.wrap(table.header[column], _latex_width(table, column), break_on_hyphens=False)
    stacked = r"\\".join(map(escaping.latex, lines))
    return (
        rf"\shortstack[{'l' if column < table.labels else 'r'}]{{{stacked}}}" if len(lines) > 1 else stacked
    )


def _tabular(table: Table, columns: list[int], rows: Sequence[Sequence[str]]) -> str:
    def line(row: Sequence[str]) -> str:
        return " & ".join(escaping.latex(row[column]) for column in columns) + r" \\"

    alignment = "".join("l" if column < table.labels else "r" for column in columns)
    return "\n".join(
        [
            rf"\footnotesize\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            " & ".join(_latex_heading(table, column) for column in columns) + r" \\",
            r"\midrule",
            *map(line, rows),
            r"\bottomrule",
            r"\end{tabular}",
        ]
    )
