"""Reads one written value as a workflow's type, and says whether two values agree."""

import re
from decimal import Decimal

from suites.grading.names import DECORATION, read_text
from suites.grading.numbers import is_rounding, plain, read_number
from suites.grading.qualifiers import is_hedged_label, is_hedged_remark
from suites.workflow_language import dates
from suites.workflow_language.procedure import Step
from suites.workflow_language.values import ARITHMETIC, MAX_NUMBER, MAX_TEXT, Simple, places, settled

# A reference with more decimals than this comes from a division that does not come out.
EXACT_PLACES = 6
_COARSEST_ROUNDING = Decimal("1e-4")  # as a share of the reference: 0.67 will not do for 2/3
# The prompt allows work to 10 significant digits, so the last of them may drift. It never excuses a cent.
_TENTH_DIGIT = Decimal("5e-10")
_DRIFT = Decimal("5e-9")
_CENT_PLACES = 2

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
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
MAX_LINE = 4 * MAX_TEXT


def read_answer(text: str, like: Simple, step: Step | None = None) -> Simple | None:
    """A value of the same type as `like`, alone or at the end of a chain such as `total = 3 * 4 = 12`."""
    if len(text) > MAX_LINE or not text.strip():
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
    if len(text) > MAX_LINE:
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


def may_be_rounded(expected: Decimal) -> bool:
    """Whether the number has so many decimals that a rounding of it is right too."""
    return places(settled(expected).normalize(ARITHMETIC)) > EXACT_PLACES


def agrees(step: Step, expected: Simple, given: Simple) -> bool:
    if isinstance(expected, Decimal) and isinstance(given, Decimal):
        expected = settled(expected)
        gap = abs(ARITHMETIC.subtract(given, expected))
        if step.tolerance is not None:
            return gap <= step.tolerance
        if not gap or not may_be_rounded(expected):
            return not gap
        if gap <= abs(expected) * (_DRIFT if places(given) > _CENT_PLACES else _TENTH_DIGIT):
            return True
        return gap <= abs(expected) * _COARSEST_ROUNDING and is_rounding(given, expected)
    if isinstance(expected, str) and isinstance(given, str):
        due = read_text(expected)
        return due == given if step.match_case else due.casefold() == given.casefold()
    return expected is given
