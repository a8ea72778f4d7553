"""Reads the values that a reply gives to a workflow's steps, in time linear in its length."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal

from suites.custom import dates
from suites.custom.procedure import Key, Step
from suites.custom.values import ARITHMETIC, MAX_NUMBER, MAX_TEXT, Simple, places, settled
from suites.grading.numbers import plain, read_number

# A reference with more decimals than this comes from a division that does not come out.
EXACT_PLACES = 6
RELATIVE_TOLERANCE = Decimal("1e-4")

_ASSIGNMENT = re.compile(
    r"""(?<![\w\\])(?P<name>[^\W\d_](?:\w|\\_)*+)[*`"'}\]]{0,3}+"""
    r"(?P<passes>(?:\[\d{1,4}(?:, ?\d{1,4})*+\])*+)"
    r"""[*`"' &]{0,12}+(?P<sign>=(?!=)|≈|:|\||(?<= )is\b)"""
)
# A colon or "is" may be mere prose, so it counts only where the step has no line with a stronger sign.
_SIGN_STRENGTH = {"=": 2, "≈": 2, ":": 1, "|": 1, "is": 0}
_OPERAND_BEFORE = re.compile(r"[\w)\]][*`]* *[-+*/×÷−] +[*`]*\Z")
_LIST_BEFORE = re.compile(r"""[,;.] +[*`"]*\Z""")
_LOOK_BEHIND = 12
_CONTINUED = re.compile(r"\s*+&?[=≈]")
_LINK = re.compile(r"(?<![<>=!])=(?!=)|[≈→⇒]|->|=>|\\approx")
_ANSWER_TAG = re.compile(r"</?answer>", re.IGNORECASE)
# A bracket that ends the line and follows a value, or a comment. Either may hold a chain of its own.
_ASIDE = re.compile(r"""(?<=[\w*`"'%]) ++(?:\((?:[^()]|\([^()]*+\))*+\)[*. \r]*+$|(?:#|//) [A-Za-z].*)""")
_REMARK = re.compile(r"[,;.] (?=[A-Za-z])| [–—] (?=[A-Za-z])| (?:because|since) ")
_ROUNDED_TO = re.compile(r"\bround(?:s|ed)\b.{0,40}? (?=[-$€£*]{0,4}+[\d.,]++[* \r]*+$)")
_UNITS = re.compile(
    r"[€£¥₹%]|^[A-Z]{3} ?(?=[-\d])|(?<=\d)(?: (?!thousand|[mb]illion|cents?\b)[A-Za-z]{2,20}+){1,3}+\.?$"
)
_DECORATION = " \t\r\n*`\"'“”‘’.,;"
_TEXT_COMMAND = re.compile(r"\\text[a-z]{0,4}\{([^{}]*+)\}")
_TYPOGRAPHY = str.maketrans("‘’“”‑–−", "''\"\"---")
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


def assignments(text: str, names: Collection[str]) -> list[Written]:
    known = {name.lower(): name for name in names}
    found: list[Written] = []
    offset, open_chain = 0, False
    for line in text.split("\n"):
        if open_chain and _CONTINUED.match(line) and len(found[-1].text) + len(line) < _MAX_LINE:
            last = found[-1]
            found[-1] = Written(last.key, last.text + line.lstrip("& "), last.offset, "=")
        elif line.strip():
            on_line = list(_on_line(line, offset, known))
            found += on_line
            open_chain = bool(on_line)
        offset += len(line) + 1
    strongest = {
        each.key: _SIGN_STRENGTH[each.sign]
        for each in sorted(found, key=lambda each: _SIGN_STRENGTH[each.sign])
    }
    return [each for each in found if _SIGN_STRENGTH[each.sign] == strongest[each.key]]


def _on_line(line: str, offset: int, known: dict[str, str]) -> Iterator[Written]:
    starts: list[tuple[re.Match[str], str]] = []
    for match in _ASSIGNMENT.finditer(line):
        if (name := known.get(match["name"].replace("\\", "").lower())) is None:
            continue
        before = line[max(0, match.start() - _LOOK_BEHIND) : match.start()]
        # In `total = net + tax = 12`, nothing is said of tax.
        if _OPERAND_BEFORE.search(before):
            continue
        if (
            not starts
            or _LIST_BEFORE.search(before)
            or _SIGN_STRENGTH[starts[-1][0]["sign"]] < _SIGN_STRENGTH[match["sign"]]
        ):
            starts.append((match, name))
    ends = [match.start() for match, _ in starts[1:]] + [len(line)]
    for (match, name), end in zip(starts, ends, strict=False):
        rest = line[match.end() : end]
        if (before_tag := rest.partition("<answer>")[0]).strip() and not before_tag.rstrip().endswith("="):
            rest = before_tag
        if match["sign"] == "|":
            rest = rest.rstrip("| \r").rpartition("|")[2]
        passes = tuple(int(number) for number in re.findall(r"\d+", match["passes"]))
        yield Written((name, passes if any(passes) else ()), rest, offset + match.start(), match["sign"])


def read_answer(text: str, like: Simple) -> Simple | None:
    """A value of the same type as `like`, alone or at the end of a chain such as `total = 3 * 4 = 12`."""
    if len(text) > _MAX_LINE or not text.strip():
        return None
    last = _LINK.split(text)[-1]
    if dates.is_date(like) and len(found := set(dates.readings(_bare(last)).values())) == 1:
        return found.pop()
    if isinstance(like, str):
        # Text may hold `=` itself.
        return _bare(text if _LINK.search(like) or not last.strip() else last)
    if isinstance(like, bool):
        return _TRUTHS.get(plain(last).strip(_DECORATION).lower())
    number = read_number(_UNITS.sub("", plain(last).replace("\\", "").strip()))
    if number is None:
        return None
    # Nothing beyond the limits can be right, and within them every later operation is quick.
    return ARITHMETIC.plus(max(-MAX_NUMBER, min(MAX_NUMBER, number)))


def read_value(text: str, like: Simple) -> Simple | None:
    """The same for a step's line, where a remark may follow: `12 (in stock)`, `12.345, rounded to 12.35`."""
    if len(text) > _MAX_LINE:
        return None
    text = _ANSWER_TAG.sub("", text)
    if isinstance(like, str):
        # What looks like a remark may be part of the text.
        whole = read_answer(text, like)
        if whole is None or str(whole).casefold() == _bare(like).casefold():
            return whole
    last = _LINK.split(_ASIDE.sub("", text))[-1]
    if isinstance(like, Decimal):
        last = _ROUNDED_TO.split(last)[-1]
    return read_answer(_REMARK.split(last)[0], like)


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)
    words = " ".join(_TEXT_COMMAND.sub(r"\1", text).replace("\\_", "_").split())
    return words.strip(_DECORATION) or words.strip("\"'`")


def agrees(step: Step, expected: Simple, given: Simple) -> bool:
    if isinstance(expected, Decimal) and isinstance(given, Decimal):
        expected = settled(expected)
        allowed = step.tolerance
        if allowed is None:
            inexact = places(expected.normalize(ARITHMETIC)) > EXACT_PLACES
            allowed = abs(expected) * RELATIVE_TOLERANCE * inexact
        return abs(ARITHMETIC.subtract(given, expected)) <= allowed
    if isinstance(expected, str) and isinstance(given, str):
        return _bare(expected) == given if step.match_case else _bare(expected).casefold() == given.casefold()
    return expected is given
