"""Reads the rows of Markdown tables, and tells which cell of a row holds its result."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_RULE = re.compile(r"[ |:]*+-[-| :+]*+\s*+")
_BAR = re.compile(r"(?<!\\)\|")
_VALUE_TITLE = re.compile(r"\|[ *]*+(?:value|result)[ *]*+\|", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d]\w*+")
# Titles of the column of results, the likeliest first.
_RESULT_TITLES = [
    re.compile(rf"\b(?:{words})\b", re.IGNORECASE)
    for words in ("after|new|final|rounded", "result|output|answer|outcome", "value|level", "amount|total")
]
_OTHER_TITLE = re.compile(
    r"\b(?:notes?|comments?|remarks?|why|reason(?:ing)?|explanation|check(?:ed)?|verified|ok|status|confidence"
    r"|units?|source|ref(?:erence)?|rule|page|digits|before|previous|prior|old|inputs?|operands?|left|right"
    r"|change|next|expected|alternative|rejected)\b",
    re.IGNORECASE,
)


class MarkdownRow(NamedTuple):
    cells: list[str]
    titles: Sequence[str] = ()  # the table's header, where it has one with as many cells
    result_column: int | None = None  # where a title says so
    other_columns: frozenset[int] = frozenset()  # those whose title says that they hold no result
    is_header: bool = False

    def result_place(self, is_value: Callable[[str], object], first: int = 0) -> int | None:
        """The column titled as the result or, failing that, the last from `first` on that holds a value."""
        if self.result_column is not None:
            cell = self.cells[self.result_column]
            if is_value(cell):
                return self.result_column
            if not _NAME.fullmatch(cell):  # under "Output" may stand the name of the output
                return None
        places = reversed(range(first, len(self.cells)))
        return next((at for at in places if at not in self.other_columns and is_value(self.cells[at])), None)


def rows(lines: Sequence[str]) -> Iterator[MarkdownRow | None]:
    """For each line, its row, or None where it is no row. The rule under a header has no cells."""
    table = MarkdownRow([])
    for at, line in enumerate(lines):
        if "|" not in line:
            table = MarkdownRow([]) if table.titles and line.strip() else table
            yield None
        elif _RULE.fullmatch(line):
            yield MarkdownRow([])
        elif _is_header(lines, at):
            cells = _cells(line)
            table = _titled(cells)
            yield MarkdownRow(cells, is_header=True)
        else:
            cells = _cells(line)
            yield table._replace(cells=cells) if len(cells) == len(table.titles) else MarkdownRow(cells)


def _is_header(lines: Sequence[str], at: int) -> bool:
    """It has a rule under it, or it opens the table with no digit and with a cell that is just "Value"."""
    if at + 1 < len(lines) and "|" in lines[at + 1] and _RULE.fullmatch(lines[at + 1]):
        return True
    opens = not at or "|" not in lines[at - 1]
    return opens and bool(_VALUE_TITLE.search(lines[at])) and not any(map(str.isdigit, lines[at]))


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in _BAR.split(line.strip().removeprefix("|").removesuffix("|"))]


def _titled(titles: list[str]) -> MarkdownRow:
    titles = [title.partition("(")[0] for title in titles]
    others = frozenset(at for at, title in enumerate(titles) if _OTHER_TITLE.search(title))
    for words in _RESULT_TITLES:
        if places := [at for at, title in enumerate(titles) if at not in others and words.search(title)]:
            return MarkdownRow([], titles, places[-1], others)
    return MarkdownRow([], titles, None, others)
