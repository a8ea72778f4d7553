"""Reads an answer as a number, a label or codes. Equal answers have equal values."""

import re
from itertools import takewhile

from suites.base import Generation
from suites.grading.answers import find_answers, without_reasoning
from suites.grading.names import without_latex
from suites.grading.numbers import canonical, read_number
from suites.grading.qualifiers import is_hedged_label
from suites.manual.settings import AnswerType

# One entry for a number or a label. Codes keep their order, since the first is the primary one.
Value = tuple[str, ...]

_MAX_CHARACTERS = 20_000
_LEVEL = re.compile(r"^[\s*]*(?:(?:total|final|offen[cs]e) ){0,3}level(?: is\b)?[\s:=*]*", re.IGNORECASE)
_WRAPPING = " \"'`*_.“”‘’"
_BETWEEN_CODES = re.compile(r"[,;|]")
_LEAD_IN = re.compile(r"^\s*(?:[-•]\s|\d{1,2}[.)]\s)?(?:[A-Za-z ]{1,40}:)?")
# "Or" before a code, or a doubt straight after one. A code's description may hold "or" too.
_HEDGE = re.compile(
    r"\b(?:or|vs\.?|versus|maybe|perhaps|possibly|alternatively),? \W{0,3}(?:[A-Z]\d\d|\d{3})"
    r"|\d[A-Z]?[ ,(]{1,3}(?:or|maybe|perhaps|rejected|ruled out)\b|\d[A-Z]? ?\?",
    re.IGNORECASE,
)
ASIDE = re.compile(r"\([^()]*\)")


def stated_answer(generation: Generation, kind: AnswerType) -> Value | None:
    """The last readable answer outside the model's reasoning."""
    answers = find_answers(without_reasoning(generation.response), lambda text: read_value(text, kind))
    return answers[-1].value if answers else None


def read_value(text: str, kind: AnswerType) -> Value | None:
    if len(text) > _MAX_CHARACTERS:
        return None
    if kind == "number":
        number = read_number(_LEVEL.sub("", text, count=1))
        return None if number is None else (canonical(number),)
    if kind == "label":
        # Items store their labels in this form, so it cannot be made any plainer.
        label = " ".join(without_latex(text).casefold().split()).strip(_WRAPPING)
        return (re.sub(r"^(-?\d+)\.00?$", r"\1", label),) if label else None
    return None if _HEDGE.search(text) else _codes(text) or None


def _codes(text: str) -> Value:
    """Leaves out list markers, and the descriptions that follow codes."""
    codes: list[str] = []
    for line in without_latex(text).replace("*", "").splitlines():
        if (lead_in := _LEAD_IN.match(line)) and is_hedged_label(lead_in[0]):
            continue
        described = False
        for entry in _BETWEEN_CODES.split(ASIDE.sub(" ", line)):
            words = [word for word in _LEAD_IN.sub("", entry).split() if word != "and"]
            if leading := list(takewhile(has_digit, words)):
                codes += leading
                described = len(leading) < len(words)
            elif len(words) == 1 and not described:
                codes += words
    return tuple(dict.fromkeys(filter(None, map(code_of, codes))))


def has_digit(word: str) -> bool:
    return any(map(str.isdigit, word))


def code_of(text: str) -> str:
    """As TAM compares codes: in upper case, and letters and digits only."""
    return "".join(filter(str.isalnum, text.upper()))


def written(value: Value) -> str:
    return ", ".join(value)
