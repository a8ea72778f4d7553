"""Tables for a terminal or a pipe. A table that is too wide is continued below, so no number is ever cut."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from analysis.tables.display import Table
from suites.printing import printable

GAP = 2
LONGEST_HEADER_WORD = 34
SHORTEST_LABEL = 10


def say(console: Console, text: str, style: str = "") -> None:
    console.print(_text(console, text, style))


def fits(table: Table, console: Console) -> bool:
    return sum(_widths(table, console)) <= console.width + GAP


def print_table(table: Table, console: Console, table_notes: Sequence[str] | None = None) -> None:
    console.print()
    say(console, table.heading, "bold")
    widths = _widths(table, console)
    for index, columns in enumerate(table.split(widths, console.width + GAP)):
        if index:
            console.print()
        drawn = RichTable(box=None, padding=(0, GAP, 0, 0), pad_edge=False, header_style="underline")
        for column in columns:
            drawn.add_column(
                _text(console, table.header[column]),
                justify="left" if column < table.labels else "right",
                width=widths[column] - GAP,
                overflow="fold",
            )
        for row in table.rows:
            drawn.add_row(*(_text(console, row[column]) for column in columns))
        console.print(drawn)
    for note in table.notes if table_notes is None else table_notes:
        say(console, note, "dim")


def _widths(table: Table, console: Console) -> list[int]:
    """Each column's width with its gap. Headers wrap, and long labels fold to leave room for figures."""
    widths = []
    for title, *cells in zip(table.header, *table.rows, strict=True):
        longest_word = max((cell_len(word) for word in printable(title).split()), default=1)
        longest_cell = max((_text(console, cell).cell_len for cell in cells), default=1)
        widths.append(max(min(longest_word, LONGEST_HEADER_WORD), longest_cell) + GAP)
    labels, figures = widths[: table.labels], widths[table.labels :]
    room = min(console.width + GAP - max(figures), console.width * 6 // 10)
    while sum(labels) > room and max(labels) > SHORTEST_LABEL:
        labels[labels.index(max(labels))] -= 1
    return labels + figures


def _text(console: Console, text: str, style: str = "") -> Text:
    encodable = printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)
    return Text(encodable, style)
