"""Tables for a terminal or a pipe. A table that is too wide is continued below, so no number is ever cut."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from analysis.escaping import printable
from analysis.questions.wording import paragraphs
from analysis.results import Results
from analysis.statistics.sample import Sample
from analysis.statistics.series import curves_of
from analysis.tables import answers, notes
from analysis.tables.display import Table
from analysis.tables.run_tables import RunTables
from analysis.tables.series import position_table

GAP = 2
LONGEST_HEADER_WORD = 34
SHORTEST_LABEL = 10


def print_tables(results: Results, console: Console) -> None:
    """The details come first, so that the headline and the warnings are what stays on the screen."""
    sample = Sample(results.without_pilots())
    console.print()
    say(console, f"{results.name}: {notes.size(sample)}", "bold")
    say(console, notes.KEY if sample.count("ok") else "Nothing has been scored yet, so there are no rates.")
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
        yield answers.by_kind_of_step(run_tables)
    elif sample.count("ok") and not sample.results.has_only_pilots:
        yield from run_tables.summary_tables()
        yield run_tables.errors_by_name()
        if len(sample.models) > 1 and sample.has_lengths:
            yield run_tables.grid("steps")
            yield from (run_tables.grid("steps", metric) for metric in run_tables.main[1:])
        if sample.repeats > 1:
            yield run_tables.with_repeats()
        if sample.results.axis.series and (curves := curves_of(sample.results)):
            yield position_table(curves)
    if sample.count("ok") and not study:
        yield run_tables.overview()
        if len(sample.strategies) > 1:
            yield run_tables.gains()
            yield from map(run_tables.gains, run_tables.second_scoring)
    yield from answers.answer_tables(run_tables)
    yield run_tables.unfinished()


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
