"""The grammar of a trace: step labels, and chains such as `S3 = S1 + S2 = 4 + 1 = 5`.

Its patterns read lower-case `plain` text. Every repeat is possessive or bounded, and an expression that starts
is always consumed, so a scan is linear in the text.
"""

import re
from decimal import Decimal
from typing import NamedTuple

from suites.numbers import NUMBER, plain_value

# These stand in the text where an answer's tags did.
ANSWER_START = "\x01"
ANSWER_END = "\x02"

_VARIABLE = r"s[0-9]{1,6}+(?!\w)"
_SPECIAL = {
    "undefined": "NaN",
    "nan": "NaN",
    "inf": "Inf",
    "infinity": "Inf",
    "-inf": "-Inf",
    "-infinity": "-Inf",
}
_ATOM = (
    rf"(?:{_VARIABLE}|{NUMBER}(?:[a-z]\w*+(?:\.[0-9]++)?)?+|(?:[xy]|undefined|nan|inf|infinity)(?![\w']))"
    r"(?: ?[)\]])*+"
)
_OPERATOR = r" {0,8}+(?:[-+*/^]|(?:x|plus|minus|times|over|(?:divided|multiplied) by|to the power of)(?= ))"

_ROUGHLY = r"approximately|approx\.?|about|roughly|around"
_RESULT_VERB = (
    r"equals|gives|giving|yields|yielding|makes|leaves|leaving|results in|resulting in|(?:to|we|i|you) get"
    r"|(?:comes(?: out)?|evaluates|simplifies|works out|rounds) to"
)
_VERB = (
    rf"(?:{_RESULT_VERB}|is|was|becomes|holds|remains|(?:would|will|should|must) be"
    r"|has (?:the |a )?value(?: of)?)(?!\w)"
)
_PRONOUN = rf"(?:which|that|this|it)(?:['’]s| {_VERB})"
_FILLER = (
    r"(?: {0,8}+(?:(?:now|then|also|still|just|actually|indeed|therefore|simply|exactly|equal to|set to|us"
    rf"|{_ROUGHLY})(?!\w)|[:~])){{0,4}}+"
)
_SIGN = r"(?:\s{0,120}+(?:(?<=\s)[-*] )?(?:[=~]{1,2}+(?!>)|:=|<-|←))"
_WORDS = rf"(?: {{0,8}}+(?:[,;.]? ?{_PRONOUN}|,? ?(?:{_VERB}|(?:or )?(?:{_ROUGHLY}))|:(?!=)|→|--?>|=>))"
_JOINT = rf"(?:{_SIGN}|{_WORDS})"

# An aside belongs to the chain only where the chain goes on after it: `S3 (4) + S2 (1) = 5`.
_ASIDE = r" ?\([^()\n]{0,80}+\)"
_OPERAND = rf"{_ATOM}(?:{_ASIDE}(?={_OPERATOR}|{_JOINT}))?+"
_TERM = rf"[-+(\[ {ANSWER_START}]{{0,16}}+{_OPERAND}"
_MORE_TERMS = rf"(?:{_OPERATOR}{_TERM})*+"
_COUNTED = r" (?:steps|step(?! ?[0-9])|digits?|decimals?|significant|more|less|lines?|places?|orders?)\b"
_EXPRESSION = rf"{_TERM}{_MORE_TERMS}(?!{_COUNTED})"
_NO_NEW_CHAIN = rf"(?![( {ANSWER_START}]{{0,16}}+{_VARIABLE}\)?{_JOINT})"
_ON_NEXT_LINE = (
    rf" {{0,8}}+\n\s{{0,120}}+(?:[-*] )?+{_NO_NEW_CHAIN}{_EXPRESSION}"
    rf"(?={_SIGN}|\.? {{0,8}}+(?:\n|{ANSWER_END}|\Z))"
)
_LINK = (
    rf"(?:{_SIGN}{_FILLER}(?: {{0,120}}+{_EXPRESSION}|{_ON_NEXT_LINE})"
    rf"|{_WORDS}{_FILLER}(?: {{0,120}}+{_NO_NEW_CHAIN}{_EXPRESSION}|{_ON_NEXT_LINE}))"
)
# In "the product of S3 and S2 is 30", S2 is an operand.
_IN_WORDS = rf"(?: (?:and|by|to|from|with) (?:(?<=[0-9] and ){_TERM}(?!{_SIGN})|(?<! and ){_TERM}))?+"
_RESULT_NOUN = r"(?:result|value|sum|difference|product|quotient|total)(?= ?:| is\b)"
_CORRECTION = (
    r"(?:(?:wait|no|actually|sorry|oops)[,.!]? ){1,3}+(?:it|that|this)(?:['’]s| is| should be)"
    r"|(?:it|that|this) (?:should be|is actually)|i meant?|make that|correction:"
)
_SHORT_OPERAND = r"[-+s0-9.e()]++"

STATEMENT = re.compile(
    # Most traces are made of whole lines like this, which need no further parsing.
    rf"\n(?:step (?P<line_label>[0-9]{{1,6}}+): )?+s(?P<line_variable>[0-9]{{1,6}}+) = "
    rf"(?P<line_working>(?:{_SHORT_OPERAND} [-+*/] {_SHORT_OPERAND} [=~] ){{0,2}}+)"
    rf"(?P<line>-?[0-9]{{1,400}}+(?:\.[0-9]{{1,400}}+)?+(?:e[-+]?[0-9]{{1,6}}+)?+)(?!{_SIGN})\s{{0,8}}(?=\n)"
    rf"|\n {{0,8}}+(?P<item>[0-9]{{1,4}}+)[.)] "
    rf"|(?P<mark>[{ANSWER_START}{ANSWER_END}])"
    r"|(?<![\w'])(?=[\w.])(?:"
    r"(?P<final>final step|return(?= ))"
    rf"|step(?: ?#?| ?: (?= ?[0-9]{{1,6}}+ ?,) ?)(?P<number>[0-9]{{1,6}}+)(?!\w|\.[0-9])(?P<label>{_LINK}*+)"
    rf"|set (?P<set_variable>{_VARIABLE}) to(?P<setting>{_EXPRESSION}{_LINK}*+)"
    rf"|(?P<first>{_OPERAND}{_MORE_TERMS}{_IN_WORDS})(?P<chain>{_LINK}*+)"
    rf"|(?:{_CORRECTION})(?P<correction>{_FILLER}{_EXPRESSION}{_LINK}*+)"
    r"|(?P<by_zero>divi(?:sion|de|ded|ding) by (?:zero|0(?!\.?[0-9]))|zerodivisionerror)"
    rf"|(?:{_RESULT_NOUN}|(?={_PRONOUN}|{_RESULT_VERB}))(?P<result>{_LINK}++)"
    rf")|(?=[=~→])(?<![!<>])(?P<bare>{_LINK}++)"
)

_NEXT_LINK = re.compile(rf"({_JOINT}{_FILLER})?+\s*+(?:(?<=\n)[-*] |(?<=  )[-*] )?+({_TERM}{_MORE_TERMS})")
_LONE_VARIABLE = re.compile(rf"[(\[ ]*+s([0-9]{{1,6}}+)[)\] ]*+(?:{_ASIDE})?")
_WORKING = re.compile(r"[\w)] *+(?:[-+*/^(]|[a-z][a-z ]*+)[-( ]*+[\w.]")
_IS_ROUGH = re.compile(rf"~|{_ROUGHLY}|rounds")
_IS_SIGN = re.compile(_SIGN)
_DANGLING_OPERATOR = re.compile(r" {0,8}+(?:[+*/^]|-(?: *+\n| *+\Z))")
_BRACKET = re.compile(r"[()]")


class Written(NamedTuple):
    """A value as the model wrote it. "Undefined" is NaN."""

    text: str
    value: Decimal
    approximate: bool = False  # it follows ≈, or a word to that effect


class Link(NamedTuple):
    joint: str  # the sign or the words before it
    text: str

    @property
    def by_sign(self) -> bool:
        return bool(_IS_SIGN.match(self.joint))

    def written(self) -> Written | None:
        """Its value, where it is a number, a fraction of integers or "undefined"."""
        text = self.text.replace(ANSWER_START, "").strip("[] ")
        special = _SPECIAL.get(text.strip("() "))
        value = Decimal(special) if special else plain_value(text)
        if value is None:
            return None
        return Written(text.replace("(", "").replace(")", ""), value, bool(_IS_ROUGH.search(self.joint)))


def lone_variable(text: str) -> int | None:
    match = _LONE_VARIABLE.fullmatch(text)
    return int(match[1]) if match else None


def is_working(link: Link) -> bool:
    """It has two operands."""
    return bool(_WORKING.search(link.text)) and not _is_number(link.written())


def links_of(chain: str) -> list[Link]:
    """Prose that goes on after a number, as in `S3 = 5, which is 2 + 3`, is no part of the chain."""
    links: list[Link] = []
    for joint, text in _NEXT_LINK.findall(chain):
        link = Link(joint, text)
        if links and not link.by_sign and not _IS_ROUGH.search(joint) and _is_number(links[-1].written()):
            break
        links.append(link)
    return links


def within_brackets(links: list[Link]) -> list[Link]:
    """In `(S3 = 10) * (S2 = 3) = 30`, the chain of S3 ends at its bracket."""
    depth = 0
    for place, link in enumerate(links):
        for bracket in _BRACKET.finditer(link.text):
            depth += 1 if bracket[0] == "(" else -1
            if depth < 0 and link.text[bracket.end() :].strip(") "):
                return [*links[:place], Link(link.joint, link.text[: bracket.start()])]
    return links


def chain_value(links: list[Link], text: str, end: int) -> Written | None:
    """The value of a chain that ends at `end` in the text: its last link, if that is finished."""
    if not links or _DANGLING_OPERATOR.match(text, end):
        return None
    last = links[-1].written()
    if last and (_is_number(last) or not _IS_SIGN.match(text, end)):  # `29 / 16 = ?` is no fraction
        return last
    # `S3 = 5 = 4 + 1` gives the value first and its reason after.
    first = links[0].written()
    return first if len(links) == 2 and _is_number(first) else None


def _is_number(written: Written | None) -> bool:
    return written is not None and "/" not in written.text
