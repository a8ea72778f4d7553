"""Rewrites the rows of a table, in lower-case `plain` text, as the assignments that they stand for."""

import re
from itertools import pairwise

from suites.arithmetic.procedure import FIRST_RESULT
from suites.arithmetic.reader.notation import ANSWER_END, lone_variable, written_value
from suites.grading.numbers import NUMBER
from suites.grading.tables import MarkdownRow, rows

_ALIGNMENT = re.compile(r"&(?= ?[=~→])|(?<=[=~]) ?&")
_SPACED_ROW = re.compile(rf"\n *+(?:[0-9]++[ ,]++)?(s[0-9]{{1,6}}+)[ ,]++(-?{NUMBER}) *+(?=\n|\Z)")
_ASSIGNMENT = re.compile(r"(?:step ?[0-9]++: ?)?s([0-9]{1,6}+) ?(?:[=~:←]|<-)")
_STEP_NUMBER = re.compile(r"(?:step ?)?([0-9]{1,6}+)[.:]?")
_LAST_LINK = re.compile(r"(?:^|[=~→])([^=~→]*+)$")


def without_tables(text: str) -> str:
    """Markdown and LaTeX tables, with a variable to a row or to a column, and rows like `S3   5`."""
    if "&" in text:
        text = _ALIGNMENT.sub("", text).replace("&", "|")
    text = _SPACED_ROW.sub(r"\n\1 = \2", text)
    if "|" not in text:
        return text
    lines = []
    columns: dict[int, int] = {}
    written = text.split("\n")
    for line, row in zip(written, rows(written), strict=True):
        if row is None:
            columns = {} if line.strip() else columns
            lines.append(line)
            continue
        cells = row.cells or ["-"]
        if header := _variable_columns(cells):
            columns = header
        elif columns:
            lines.append(
                "; ".join(f"s{columns[at]} = {cell}" for at, cell in enumerate(cells) if at in columns)
            )
        else:
            lines.append(_row(row) or "-")
    return "\n".join(lines)


def _variable_columns(cells: list[str]) -> dict[int, int]:
    """The variable of each column, where the cells are a header that names consecutive ones."""
    columns = {at: variable for at, cell in enumerate(cells) if (variable := lone_variable(cell))}
    consecutive = all(later == earlier + 1 for earlier, later in pairwise(columns.values()))
    return columns if len(columns) > 1 and consecutive and not any(map(_is_result, cells)) else {}


def _row(row: MarkdownRow) -> str:
    """A row is about the latest variable that it names or, failing that, its numbered step."""
    cells = list(row.cells)
    label = _STEP_NUMBER.fullmatch(cells[0]) if cells and row.result_column != 0 else None
    first = 1 if label else 0
    places = range(first, len(cells))
    named = [(variable, -at) for at in places if (variable := _named(cells[at]))]
    variable, at = max(named, default=(0, 0))
    result = row.result_place(_is_result, first)
    if result is not None and variable >= FIRST_RESULT and (result > -at or lone_variable(cells[-at])):
        cells[result] = f"s{variable} = {cells[result]}"
    elif result is not None and label and not named:
        return f"step {label[1]}: {cells[result]}"
    # Where the result has its own column, a note or a check after it must not revise it.
    last = max(result, -at) + 1 if result is not None and row.titles else len(cells)
    return "; ".join(cells[first:last])


def _named(cell: str) -> int | None:
    assignment = _ASSIGNMENT.match(cell)
    return int(assignment[1]) if assignment else lone_variable(cell)


def _is_result(cell: str) -> bool:
    """Whether the cell is a value, or a calculation that ends in one, and names no variable for it."""
    last = _LAST_LINK.search(cell)
    return (
        not _named(cell)
        and last is not None
        and written_value(last[1].replace(ANSWER_END, "").strip()) is not None
    )
