"""Finds a row of totals in a sheet, which would otherwise pass for one more case."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from suites.files.numbers import readings
from suites.files.records import Record

_WORD = (
    r"(?:(?:grand|sub|overall)[ -]?)?(?:totals?|totale|totaal|totalt)|sum|average|mean"
    r"|(?:gesamt|zwischen)?summe|gesamt(?:ergebnis)?|somme|suma|summa|razem|итого|всего|合計|合计|総計|总计"
)
_LABEL = re.compile(rf"(?i)\W*(?:{_WORD})(?:\s*\(.{{0,30}}\))?\W*")
# Such as "North Total" or "Total for March". It may as well be a case's own text, so its sums must show it.
_WORDY_LABEL = re.compile(rf"(?i)\b(?:{_WORD})\b")
_MAX_LABEL_CHARACTERS = 40
_ROUNDING = 0.0051

Sums = dict[tuple[int, str], float]  # by column and decimal mark


def is_labelled(cells: Sequence[Any]) -> bool:
    """Whether the row's first text speaks of a total."""
    label = _label(cells)
    return len(label) <= _MAX_LABEL_CHARACTERS and bool(_WORDY_LABEL.search(label))


def is_mostly_numbers(cells: Sequence[Any]) -> bool:
    filled = [cell for cell in cells if str(cell).strip()]
    return sum(not _values(cell) for cell in filled) <= 1 and any(map(_values, filled))


def find_total(records: Iterable[Record]) -> Record | None:
    """The first row that sums the rows above it, or else a first or last row that is a total."""
    sums: Sums = defaultdict(float)
    labels: set[str] = set()
    first = last = None
    count, label_is_new = 0, False
    for count, record in enumerate(records, 1):
        cells = record.sheet_row
        if is_labelled(cells):
            label_is_new = _label(cells).casefold() not in labels
            if count > 2 and label_is_new and _sums_up(cells, sums, least=1):
                return record
            labels.add(_label(cells).casefold())
        for place, cell in enumerate(cells):
            for mark, value in _values(cell).items():
                sums[place, mark] += value
        first, last = first or record, record
    if first is None or last is None or count < 2:
        return None
    if _LABEL.fullmatch(_label(last.sheet_row)) and label_is_new:
        return last
    # A row that sums all the others holds half of each column's sum.
    halves = {key: value / 2 for key, value in sums.items()}
    if count > 2 and is_labelled(first.sheet_row) and _sums_up(first.sheet_row, halves, least=1):
        return first
    # With no label to go by, a chance sum must be unlikely: the ids 0, 1, 2 and 3 have one.
    pairs = zip(first.sheet_row, last.sheet_row, strict=False)
    has_gap = count > 4 and any(str(above).strip() and not str(cell).strip() for above, cell in pairs)
    unlabelled = count > 3 and is_mostly_numbers(last.sheet_row)
    return last if unlabelled and _sums_up(last.sheet_row, halves, least=1 if has_gap else 2) else None


def _sums_up(cells: Sequence[Any], sums: Sums, least: int) -> bool:
    """Whether at least so many of the row's numbers, and half of them, are the sums of their columns."""
    numbers = [(place, values) for place, cell in enumerate(cells) if any((values := _values(cell)).values())]
    matching = sum(
        any(
            math.isclose(value, sums.get((place, mark), 0), abs_tol=_ROUNDING)
            for mark, value in values.items()
        )
        for place, values in numbers
    )
    return matching >= max(least, len(numbers) / 2)


def _label(cells: Sequence[Any]) -> str:
    texts = (cell.strip() for cell in cells if isinstance(cell, str))
    return next((text for text in texts if text and not text.isdigit()), "")


def _values(cell: Any) -> dict[str, float]:
    if isinstance(cell, bool):
        return {}
    if isinstance(cell, int | float):
        return dict.fromkeys(".,", cell)
    text = str(cell).strip()
    return {mark: float(value) for mark, value in readings(text).items()} if len(text) < 40 else {}
