"""A user's labelled cases, as items."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from suites.base import Item, digest
from suites.errors import InputError
from suites.files.records import MissingColumns
from suites.files.tables import Row, has_columns, read_table
from suites.manual import prompts
from suites.manual.replies import Value, code_of, has_digit, read_value
from suites.manual.sections import Manual
from suites.manual.settings import AnswerType, CaseColumns, ManualSettings

DATASET = "cases"
MAX_CASES = 100_000
MAX_CASE_CHARACTERS = 1_000_000

_PLACES = 2  # an answer such as 1,200 more likely has thousands than three decimals
_BETWEEN_ENTRIES = re.compile(r"""[,;|\n]|(?<=['"])\s+(?=['"])""")
_PLAIN_INTEGER = re.compile(r"[-+−]?(?:0|[1-9]\d*)")
_GROUPED_INTEGER = re.compile(r"[-+−]?[1-9]\d{0,2}(?:[,'’\u00a0\u202f\u2009]\d{3})+")


class _Layout(NamedTuple):
    id: str
    input: str
    answer: str
    sections: str = "sections"
    answer_type: AnswerType | None = None
    question: str = prompts.QUESTION


_LAYOUTS = (
    _Layout("docket_id", "input", "output", answer_type="number", question=prompts.SENTENCING_QUESTION),
    _Layout(
        "hadm_id", "input_text", "output_icd_codes", answer_type="codes", question=prompts.CODING_QUESTION
    ),
)
_PLAIN = _Layout("id", "input", "answer")


def read_cases(path: Path, manual: Manual, settings: ManualSettings) -> list[Item]:
    files = _parts(path) or [path]
    layout = _layout(files[0], settings.columns)
    rows = _rows(files, layout, settings.columns)
    kind = settings.answer_type or layout.answer_type or _answer_type(rows, layout.answer)
    question = settings.question or layout.question
    items: dict[str, Item] = {}
    earlier: dict[str, list[str]] = defaultdict(list)
    lengths: Counter[int] = Counter()
    for row in rows:
        case = _case(row, layout.input)
        # A docket may hold several defendants, so an id may come again with other facts.
        name = row.label(layout.id) or digest(case)
        item_id = f"{name}~{len(earlier[name]) + 1}" if earlier[name] else name
        if item_id in items or case in earlier[name]:
            raise row.error(f"this case repeats {name}, an earlier one. Remove it, or give it its own id.")
        earlier[name].append(case)
        needed = _needed(row, layout.sections, manual)
        data = {
            "question": question,
            "case": case,
            "answer_type": kind,
            "answer": list(_answer(row, layout.answer, kind)),
            "sections": needed,
        }
        items[item_id] = Item(DATASET, item_id, len(needed), lengths[len(needed)], {}, data)
        lengths[len(needed)] += 1
    return list(items.values())


def _parts(path: Path) -> list[Path]:
    """Spark, with which TAM builds its coding cases, writes Parquet as a folder. Some parts may be empty."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    parts = sorted(path.glob("[!._]*.parquet"))
    try:
        return [part for part in parts if pq.read_metadata(part).num_rows]
    except (pa.ArrowException, OSError):
        return parts  # reading them names the damaged one


def _layout(path: Path, columns: CaseColumns) -> _Layout:
    named = {role: name for role, name in vars(columns).items() if name}
    for layout in _LAYOUTS:
        if has_columns(path, (layout.id, columns.answer or layout.answer)):
            # With another column for the answer, the task is no longer TAM's.
            is_tams = columns.answer in (None, layout.answer)
            return (layout if is_tams else _Layout(layout.id, layout.input, layout.answer))._replace(**named)
    return _PLAIN._replace(**named)


def _rows(files: Sequence[Path], layout: _Layout, columns: CaseColumns) -> list[Row]:
    required = [layout.input, layout.answer, *filter(None, (columns.id, columns.sections))]
    optional = [name for name in (layout.id, layout.sections) if name not in required]
    tables = (read_table(file, required, optional, numbers=[layout.answer]) for file in files)
    try:
        rows = list(islice(chain.from_iterable(tables), MAX_CASES + 1))
    except MissingColumns as error:
        raise InputError(f"{error} Name yours with suite.columns.input and suite.columns.answer.") from error
    if len(rows) > MAX_CASES:
        raise rows[-1].error(f"the limit is {MAX_CASES:,} cases. Give fewer.")
    return rows


def _case(row: Row, column: str) -> str:
    case = row.text(column).replace("\r\n", "\n").replace("\u00a0", " ").strip()
    if not case:
        raise row.error(f"{column} is empty. Give the facts of the case, or remove the row.")
    if len(case) > MAX_CASE_CHARACTERS:
        raise row.error(f"{column} has {len(case):,} characters, and the limit is {MAX_CASE_CHARACTERS:,}.")
    return case


def _answer_type(rows: Sequence[Row], column: str) -> AnswerType:
    if all(isinstance(row.cells.get(column), list) for row in rows):
        return "codes"
    for row in rows:
        text = "[...]" if isinstance(row.cells.get(column), list) else row.label(column)
        if text and not _is_integer(row, column, text):
            raise row.error(
                f"{column} is {text[:40]!r}. Say how to compare the answers: "
                "suite.answer_type=number, label or codes."
            )
    return "number"


def _is_integer(row: Row, column: str, text: str) -> bool:
    if _GROUPED_INTEGER.fullmatch(text):
        return row.number(column, places=_PLACES) == int(re.sub(r"[^-\d]", "", text.replace("−", "-")))
    return bool(_PLAIN_INTEGER.fullmatch(text))


def _answer(row: Row, column: str, kind: AnswerType) -> Value:
    if kind == "codes":
        value = tuple(dict.fromkeys(_codes(row, column))) or None
    elif kind == "number":
        number = row.number(column, places=_PLACES)
        value = None if number is None else read_value(str(number), kind)
    else:
        # None and N/A are fair labels, so only an empty cell is missing.
        value = read_value(row.label(column) or row.text(column), kind)
    if value is None:
        raise row.error(f"{column} has no answer. Give one, or remove the row.")
    return value


def _codes(row: Row, column: str) -> Iterator[str]:
    for entry in _entries(row, column):
        words = entry.split()
        if len(words) > 1 and not all(map(has_digit, words)):
            raise row.error(f"{column} has {entry[:40]!r}. Give the codes alone, with commas between them.")
        yield from filter(None, map(code_of, words))


def _entries(row: Row, column: str) -> Iterator[str]:
    """A list, or one as a spreadsheet or a data frame writes it: a; b, ["a", "b"] or ['a' 'b']."""
    cell = row.cells.get(column)
    for entry in cell if isinstance(cell, list) else [cell]:
        # As a number, section 4.10 is 4.1 and code 250.00 is 250.
        if isinstance(entry, list | dict) or (isinstance(entry, float) and not math.isnan(entry)):
            raise row.error(f"{column} holds {str(entry)[:40]}, which is not text. Store the column as text.")
    if isinstance(cell, list):
        yield from (str(entry).strip() for entry in cell if entry is not None)
    elif row.label(column):
        for entry in _BETWEEN_ENTRIES.split(row.text(column)):
            if entry := entry.strip(" \t\r\u00a0[]\"'“”‘’"):
                yield entry


def _needed(row: Row, column: str, manual: Manual) -> list[str]:
    cell = row.cells.get(column)
    if isinstance(cell, str) and (whole := manual.find(cell)):
        return [whole.id]
    needed = []
    for name in _entries(row, column):
        if (section := manual.find(name)) is None:
            raise row.error(f"the manual has no section {name[:80]!r}. {manual.nearest(name)}")
        needed.append(section.id)
    return list(dict.fromkeys(needed))
