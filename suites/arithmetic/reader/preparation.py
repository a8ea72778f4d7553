"""Makes a reply ready for the reader, and finds the stretches of it that are about other inputs."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from suites.arithmetic.procedure import Value, as_float
from suites.arithmetic.reader.notation import ANSWER_END, ANSWER_START
from suites.arithmetic.reader.tables import without_tables
from suites.grading.answers import BOX, Answer
from suites.grading.looping import with_loop_shortened
from suites.grading.numbers import plain

_TAGS = re.compile(rf"\A(?:<[^>]*+>|{BOX.pattern})|(?:<[^<]*+|\}})\Z")
_SPACED_NAME = re.compile(r"(?<![\w'’])s(?: ([0-9]{1,6}+)|\(([0-9]{1,6}+)\))")
_SPACED_FIRST_RESULT = re.compile(r"s(?: 3|\(3\)) ?[=~:|]")
_QUOTE = re.compile(r"'(?:(?<!\w')|(?!\w))")

_INPUT = r" ?(?:=|is) ?(?:[xy] ?= ?)?(-?[0-9]{1,30}+(?:\.[0-9]{1,30}+)?+)"
# Two patterns, since one that starts with fixed text is found far sooner.
_INPUTS = [
    re.compile(rf"{first}(?<!\w{first}){_INPUT}[-*,;. \n]{{1,12}}+(?:and )?{second}{_INPUT}(?! ?[*/^])")
    for first, second in (("x", "y"), ("s1", "s2"))
]
_TRYING = re.compile(
    r"\b(?:suppos|assum|imagin|pretend|test|try|trial|example|instance|sanity|simple|small|eas[yi]|"
    r"(?:if|say|toy|e\.g|instead|other|different)\b)"
)
_TRIAL_ENDS = (
    rf"{ANSWER_START}|</think>|\bback to\b|"
    r"\b(?:original|actual|real|given|our) (?:inputs?|values|numbers|problem|case|ones?)\b"
)
_CUE_REACH = 160
_ROUNDED_INPUT = 0.01


def prepared(text: str, answers: Sequence[Answer[Decimal]], cut_off: bool) -> str:
    """Lower-case `plain` text, with answers marked, tables spelled out and a closing loop shortened."""
    text = _with_answers_marked(text, answers)
    text = plain(with_loop_shortened(text) if cut_off else text).lower().replace("negative ", "-")
    text = text.replace(" -0-", " 0")
    if "s3 =" not in text and _SPACED_FIRST_RESULT.search(text):
        text = _SPACED_NAME.sub(r"s\1\2", text)
    text = without_tables("\n" + _QUOTE.sub(" ", text).replace('"', " "))
    return text if cut_off else text + "\n"


def _with_answers_marked(text: str, answers: Sequence[Answer[Decimal]]) -> str:
    text = text.replace(ANSWER_START, " ").replace(ANSWER_END, " ")
    parts: list[str] = []
    position = 0
    for start, end, _ in answers:
        parts += text[position:start], ANSWER_START, _TAGS.sub("", text[start:end]).strip(), ANSWER_END
        position = end
    return "".join((*parts, text[position:]))


def trial_bounds(text: str, x: Value, y: Value) -> Iterator[int]:
    """Where each trial run starts, and then where it ends, as in `Suppose x = 1 and y = 2. Then S3 = 3`.

    A model that opens with other inputs and does not say that it is trying them has misread the item's.
    """
    stated = sorted((pair for each in _INPUTS for pair in each.finditer(text)), key=re.Match.start)
    end, seen_real = 0, False
    for pair in stated:
        if _is_same(pair[1], x) and _is_same(pair[2], y):
            seen_real = True
        elif (start := pair.start()) >= end and (
            seen_real or _TRYING.search(text, max(start - _CUE_REACH, 0), start)
        ):
            real = r"[\s\S]{1,20}?".join(rf"(?<![\w.]){re.escape(str(each))}(?![0-9])" for each in (x, y))
            ending = re.compile(f"{_TRIAL_ENDS}|{real}").search(text, pair.end())
            end = ending.start() if ending else len(text)
            yield from (start, end)


def _is_same(written: str, given: Value) -> bool:
    return abs(float(written) - as_float(given)) <= abs(as_float(given)) * _ROUNDED_INPUT
