"""Reads the values that a reply gives to a workflow's steps, in time linear in its length."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from suites.custom import dates
from suites.custom.procedure import Key, Step
from suites.custom.values import ARITHMETIC, MAX_NUMBER, MAX_TEXT, Simple, places, settled
from suites.grading.names import DECORATION, Names, read_text
from suites.grading.numbers import is_rounding, plain, read_number
from suites.grading.qualifiers import is_hedged_label, is_hedged_remark
from suites.grading.tables import Row, rows

# A reference with more decimals than this comes from a division that does not come out.
EXACT_PLACES = 6
_COARSEST_ROUNDING = Decimal("1e-4")  # as a share of the reference: 0.67 will not do for 2/3
# The prompt allows work to 10 significant digits, so the last of them may drift. It never excuses a cent.
_TENTH_DIGIT = Decimal("5e-10")
_DRIFT = Decimal("5e-9")
_CENT_PLACES = 2

_AFTER_NAME = (
    r"""(?!\w)[*`"'}\]]{0,3}+(?P<passes>(?:\[\d{1,4}(?:, ?\d{1,4})*+\])*+)"""
    r"""(?: \((?:pass (?P<pass>\d{1,4})|[^\W\d_][^()=\n]{0,60}+)\))?+"""
)
_SIGN = r"""[*`"' &$]{0,12}+(?P<sign>:?=(?!=)|≈|:|(?<= )is\b)"""
# A colon or "is" may be mere prose, so it counts only where the step has no line with a stronger sign.
_SIGN_STRENGTH = {"=": 2, ":=": 2, "≈": 2, ":": 1, "|": 1, "is": 0}
_OPERAND_BEFORE = re.compile(r"[\w)\]][*`]* *[-+*/×÷−] +[*`]*\Z")
_OPERAND_IN_WORDS = re.compile(r"\b(?:from|by|plus|minus|times|of|to|\w++(?<=\d) and) +[*`]*\Z")
_LIST_BEFORE = re.compile(r"""[,;.] +[*`"]*\Z""")
_BOX_OPENINGS = tuple(f"\\{box}{{{text}" for box in ("boxed", "fbox") for text in ("", "\\text{"))
_LOOK_BEHIND = 12
_CONTINUED = re.compile(r"\s*+&?[=≈]")
_LINK = re.compile(r"(?<![<>=!])=(?!=)|[≈→⇒]|->|=>|\\approx")
# Working may name an `old_balance` or hold an `or`, and so is not searched for hedges.
_IS_WORKING = re.compile(r"[\w)] [-+*/×÷<>]=? [\w(]|\w\(")
_ARROW = re.compile(r"[→⇒]|[-=]>")
_ANSWER_TAG = re.compile(r"</?answer>", re.IGNORECASE)
# A bracket that ends the line and follows a value, or a comment. Either may hold a chain of its own.
_ASIDE = re.compile(r"""(?<=[\w*`"'%]) ++(?:\((?:[^()]|\([^()]*+\))*+\)[*. \r]*+$|(?:#|//) [A-Za-z].*)""")
_REMARK = re.compile(r"[,;.] (?=[A-Za-z])| [–—] (?=[A-Za-z])| (?:because|since) ")
_ROUNDED_TO = re.compile(r"\bround(?:s|ed)\b.{0,40}? (?=[-$€£*]{0,4}+[\d.,]++[* \r]*+$)")
_ANY_UNIT = "in percent"  # the question, where the step is not known
_CELL_MARKUP = re.compile(r"^(?:step )?\d{1,4}[.:)] |\\text[a-z]{0,4}\{|\\[()]|[*`$\"]", re.IGNORECASE)
_TICK = re.compile(r"\W*+(?:ok|done|checked)?\W*+", re.IGNORECASE)
_LONGEST_LABEL = 3  # words
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_MAX_LINE = 4 * MAX_TEXT


@dataclass(frozen=True, slots=True)
class Written:
    """Text that follows a step's name. Whether it is a value depends on the step's type."""

    key: Key
    text: str
    offset: int
    sign: str

    @property
    def has_equals_sign(self) -> bool:
        return _SIGN_STRENGTH[self.sign] == _SIGN_STRENGTH["="]


class _Steps:
    """Finds the steps' names in a reply."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = Names(names)
        name = rf"(?<![\w\\])(?=[^\W\d])(?P<name>{self.names.pattern}){_AFTER_NAME}"
        self.assignment = re.compile(name + _SIGN, re.IGNORECASE)
        self._alone = re.compile(rf"\[?{name}:?", re.IGNORECASE)

    def key(self, match: re.Match[str]) -> Key | None:
        name = self.names.find(match["name"])
        passes = tuple(int(number) for number in re.findall(r"\d+", match["pass"] or match["passes"]))
        return None if name is None else (name, passes if any(passes) else ())

    def in_cell(self, cell: str) -> Key | None:
        match = self._alone.fullmatch(_CELL_MARKUP.sub("", cell).strip())
        return self.key(match) if match else None


_steps_named = lru_cache(maxsize=32)(_Steps)


def assignments(text: str, names: Collection[str]) -> list[Written]:
    steps, lines = _steps_named(frozenset(names)), text.split("\n")
    found: list[Written] = []
    columns: dict[int, Key] = {}  # of a table with a step to a column
    offset, open_chain = 0, False
    for line, row in zip(lines, rows(lines), strict=True):
        if open_chain and _CONTINUED.match(line) and len(found[-1].text) + len(line) < _MAX_LINE:
            last = found[-1]
            found[-1] = Written(last.key, last.text + line.lstrip("& "), last.offset, "=")
        elif row is not None and (row.is_header or row.titles or line.lstrip().startswith("|")):
            if row.is_header:
                columns = {at: key for at, cell in enumerate(row.cells) if (key := steps.in_cell(cell))}
            if not (row.is_header and len(columns) > 1):
                found += _in_row(row, offset, steps, columns if row.titles else {})
            open_chain = False
        elif line.strip():
            on_line = list(_in_row(row, offset, steps, {}) if row else _on_line(line, offset, steps))
            found += on_line
            open_chain = bool(on_line)
        offset += len(line) + 1
    strongest = {
        each.key: _SIGN_STRENGTH[each.sign]
        for each in sorted(found, key=lambda each: _SIGN_STRENGTH[each.sign])
    }
    return [each for each in found if _SIGN_STRENGTH[each.sign] == strongest[each.key]]


def _in_row(row: Row, offset: int, steps: _Steps, columns: dict[int, Key]) -> Iterator[Written]:
    """A row gives the step that it names, or the steps that its columns name, or has lines in its cells."""
    cells = row.cells
    named = next(((at, key) for at, cell in enumerate(cells) if (key := steps.in_cell(cell))), None)
    if named and row.is_header and not any(map(_is_number_or_truth, cells)):
        return
    if named:
        at, key = named
        if (place := _result_place(row, at + 1)) is not None:
            yield Written(key, cells[place], offset, "|")
    elif len(columns) > 1:
        yield from (Written(key, cells[at], offset + at, "|") for at, key in columns.items() if cells[at])
    else:
        for at, cell in enumerate(cells):
            on_line = list(_on_line(cell, offset, steps))
            # As in `| tax = price / 10 | 100.03 |`.
            is_unfinished = len(on_line) == 1 and not _is_number_or_truth(on_line[0].text)
            if is_unfinished and (place := row.result_place(_is_number_or_truth, at + 1)) is not None:
                yield Written(on_line[0].key, cells[place], on_line[0].offset, on_line[0].sign)
                return
            yield from on_line
            if is_unfinished:
                return
            offset += len(cell) + 1


def _result_place(row: Row, first: int) -> int | None:
    """The step's type is not known here, so a number or a truth is preferred, and then a short text."""
    if row.result_column == first - 1:  # the title is that of the names
        row = row._replace(result_column=None)
    if row.result_column is not None:
        return row.result_column
    for is_value in (_is_number_or_truth, _is_label, bool):
        if (place := row.result_place(is_value, first)) is not None:
            return place
    return None


def _is_label(cell: str) -> bool:
    return len(cell.split()) <= _LONGEST_LABEL and not _TICK.fullmatch(cell)


def _is_number_or_truth(text: str) -> bool:
    return read_value(text, Decimal(0)) is not None or read_value(text, True) is not None


def _on_line(line: str, offset: int, steps: _Steps) -> Iterator[Written]:
    starts: list[tuple[re.Match[str], Key]] = []
    for match in steps.assignment.finditer(line):
        if (key := steps.key(match)) is None:
            continue
        before = line[max(0, match.start() - _LOOK_BEHIND) : match.start()]
        in_working = starts and _strength(starts[-1][0]) > _SIGN_STRENGTH["is"]
        # In `total = net + tax = 12`, nothing is said of tax.
        if _OPERAND_BEFORE.search(before) or (in_working and _OPERAND_IN_WORDS.search(before)):
            continue
        if not starts or _LIST_BEFORE.search(before) or _strength(starts[-1][0]) < _strength(match):
            starts.append((match, key))
    ends = [match.start() for match, _ in starts[1:]] + [len(line)]
    for (match, key), end in zip(starts, ends, strict=False):
        rest = line[match.end() : end]
        if (before_tag := rest.partition("<answer>")[0]).strip() and not before_tag.rstrip().endswith("="):
            rest = before_tag
        if line.endswith(_BOX_OPENINGS, 0, match.start()):  # the whole line is in the box
            rest = rest.rpartition("}")[0]
        yield Written(key, rest, offset + match.start(), match["sign"].lower().replace(":=", "="))


def _strength(match: re.Match[str]) -> int:
    return _SIGN_STRENGTH[match["sign"].lower()]


def read_answer(text: str, like: Simple, step: Step | None = None) -> Simple | None:
    """A value of the same type as `like`, alone or at the end of a chain such as `total = 3 * 4 = 12`."""
    if len(text) > _MAX_LINE or not text.strip():
        return None
    *earlier, last = _LINK.split(text)
    if isinstance(like, str) and (_LINK.search(like) or not last.strip()):
        return read_text(text)  # text may hold `=` itself
    if earlier and _offers_another(text, earlier, like, step):
        return read_text(text) if isinstance(like, str) else None
    if (
        dates.is_date(like)
        and len(found := set(dates.readings(read_text(last), str(like)[:2]).values())) == 1
    ):
        return None if is_hedged_label(last) else found.pop()
    if isinstance(like, str):
        return read_text(last)
    if isinstance(like, bool):
        return _TRUTHS.get(plain(last).strip(DECORATION).lower())
    number = read_number(last, f"{step.name} {step.instruction}" if step else _ANY_UNIT)
    if number is None:
        return None
    # Nothing beyond the limits can be right, and within them every later operation is quick.
    return ARITHMETIC.plus(max(-MAX_NUMBER, min(MAX_NUMBER, number)))


def _offers_another(text: str, earlier: list[str], like: Simple, step: Step | None) -> bool:
    """Whether the links before a chain's last hedge, or give another value, as in `700 ≈ 750`."""
    # A step's own name is no hedge, even if it is `old_balance`.
    links = [link.replace(step.variable, "") if step else link for link in earlier]
    lead = " ".join(links)
    if is_hedged_label(lead.replace("<", "").replace(">", "")) and not _IS_WORKING.search(lead):
        return True
    if isinstance(like, Decimal):
        last = _LINK.split(text)[-1]
        numbers = (link for link in links if read_number(link) is not None)
        return " or " in lead or any(read_number(f"{each}={last}", _ANY_UNIT) is None for each in numbers)
    return bool(_ARROW.search(text)) and any(read_text(link).isalpha() for link in links)


def read_value(text: str, like: Simple, step: Step | None = None) -> Simple | None:
    """The same for a step's line, where a remark may follow: `12 (in stock)`, `12.345, rounded to 12.35`."""
    if len(text) > _MAX_LINE:
        return None
    text = _ANSWER_TAG.sub("", text)
    if isinstance(like, str):
        # What looks like a remark may be part of the text.
        whole = read_answer(text, like, step)
        if whole is None or str(whole).casefold() == read_text(like).casefold():
            return whole
    aside = _ASIDE.search(text)
    last = _LINK.split(_ASIDE.sub("", text) if aside else text)[-1]
    if isinstance(like, Decimal):
        last = _ROUNDED_TO.split(last)[-1]
    value, *remarks = _REMARK.split(last, maxsplit=1)
    is_same_sentence = not last.startswith(".", len(value)) or last.startswith(". Or ", len(value))
    if (aside and is_hedged_remark(aside[0])) or (
        remarks and is_same_sentence and is_hedged_remark(remarks[0])
    ):
        return read_text(text) if isinstance(like, str) else None
    return read_answer(value, like, step)


def agrees(step: Step, expected: Simple, given: Simple) -> bool:
    if isinstance(expected, Decimal) and isinstance(given, Decimal):
        expected = settled(expected)
        gap = abs(ARITHMETIC.subtract(given, expected))
        if step.tolerance is not None:
            return gap <= step.tolerance
        if not gap or places(expected.normalize(ARITHMETIC)) <= EXACT_PLACES:
            return not gap
        if gap <= abs(expected) * (_DRIFT if places(given) > _CENT_PLACES else _TENTH_DIGIT):
            return True
        return gap <= abs(expected) * _COARSEST_ROUNDING and is_rounding(given, expected)
    if isinstance(expected, str) and isinstance(given, str):
        due = read_text(expected)
        return due == given if step.match_case else due.casefold() == given.casefold()
    return expected is given
