"""Rewrites the rows of a table, in lower-case `plain` text, as the assignments that they stand for."""

import re
from itertools import pairwise

from suites.arithmetic.notation import lone_variable, written_value
from suites.arithmetic.procedure import FIRST_RESULT
from suites.grading.numbers import NUMBER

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
    for line in text.split("\n"):
        if "|" not in line:
            columns = {} if line.strip() else columns
            lines.append(line)
            continue
        cells = [cell.strip() for cell in line.strip().removeprefix("|").removesuffix("|").split("|")]
        if header := _variable_columns(cells):
            columns = header
        elif columns:
            lines.append(
                "; ".join(f"s{columns[at]} = {cell}" for at, cell in enumerate(cells) if at in columns)
            )
        else:
            lines.append(_row(cells))
    return "\n".join(lines)


def _variable_columns(cells: list[str]) -> dict[int, int]:
    """The variable of each column, where the cells are a header that names consecutive ones."""
    columns = {at: variable for at, cell in enumerate(cells) if (variable := lone_variable(cell))}
    consecutive = all(later == earlier + 1 for earlier, later in pairwise(columns.values()))
    return columns if len(columns) > 1 and consecutive and not any(map(_is_result, cells)) else {}


def _row(cells: list[str]) -> str:
    """A row is about the latest variable that it names or, failing that, its numbered step."""
    label = _STEP_NUMBER.fullmatch(cells[0])
    cells = cells[1:] if label else cells
    named = [(variable, -at) for at, cell in enumerate(cells) if (variable := _named(cell))]
    variable, at = max(named, default=(0, 0))
    results = [place for place, cell in enumerate(cells) if _is_result(cell)]
    if results and variable >= FIRST_RESULT and (results[-1] > -at or lone_variable(cells[-at])):
        cells[results[-1]] = f"s{variable} = {cells[results[-1]]}"
    elif results and label and not named:
        return f"step {label[1]}: {cells[results[-1]]}"
    return "; ".join(cells)


def _named(cell: str) -> int | None:
    assignment = _ASSIGNMENT.match(cell)
    return int(assignment[1]) if assignment else lone_variable(cell)


def _is_result(cell: str) -> bool:
    """Whether the cell is a value, or a calculation that ends in one, and names no variable for it."""
    last = _LAST_LINK.search(cell)
    return not _named(cell) and last is not None and written_value(last[1].strip()) is not None
