"""The grammar of a trace: step labels, and chains such as `S3 = S1 + S2 = 4 + 1 = 5`.

Its patterns read lower-case `plain` text. Every repeat is possessive or bounded, and an expression that
starts is always consumed, so a scan is linear in the text.
"""

import re
from decimal import Decimal

from msgspec import Struct

from suites.grading.numbers import NUMBER, as_one_fraction, plain_value

# An answer's tags are replaced by these characters before the text is read.
ANSWER_START = "\x01"
ANSWER_END = "\x02"

_VARIABLE = r"s[0-9]{1,6}+(?!\w)"
# A number with nothing to it but thousands commas.
PLAIN_NUMBER = (
    r"-?(?:[0-9]{1,400}+(?!,[0-9]{3}(?![0-9]))|[1-9][0-9]{0,2}+(?:,[0-9]{3}(?![0-9])){1,130}+)"
    r"(?:\.[0-9]{1,400}+)?+(?:e[-+]?[0-9]{1,6}+)?+"
)
_MIXED_NUMBER = r"[0-9]{1,30}+(?: [0-9]{1,2}+/[0-9]{1,30}+| ?\([0-9]{1,30}+\)/\([0-9]{1,30}+\))"
_ATOM = (
    rf"(?:{_VARIABLE}|{_MIXED_NUMBER}|{NUMBER}(?:[a-z]\w*+(?:\.[0-9]++)?)?+"
    r"|(?:[xy]|undefined|nan|inf|infinity)(?![\w']))(?: ?[)\]])*+"
)
_OPERATOR = (
    r" {0,8}+(?:[-+*/^]|(?:x|plus|minus|times|over|divided by|multiplied (?:by|with)|added to"
    r"|subtracted from|lots of|(?:raised )?to the power of)(?= ))"
)
# An aside belongs to the chain only where the chain goes on after it: `S3 (4) + S2 (1) = 5`.
_ASIDE = r" ?\([^()\n]{0,80}+\)"
_OPERAND = rf"{_ATOM}(?:{_ASIDE}(?={_OPERATOR}| ?[=~:→]| is\b))?+"
_TERM = rf"[-+(\[ {ANSWER_START}]{{0,16}}+{_OPERAND}"
_MORE_TERMS = rf"(?:{_OPERATOR}{_TERM})*+"

# What joins the links of a chain: a sign, which may start a new line, or words.
_SIGN = r"\s{0,120}+(?:(?<=\s)[-*] )?(?:[=~]{1,2}+(?!>)|:=|<-|←)"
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
_THEN_RESULT = r"[,.]? ?(?:so|total|in total|altogether)(?= ~?-?[0-9][0-9.,]{0,60}+(?:(?<=[.,])\s| *+\n))"
_WORDS = (
    rf" {{0,8}}+(?:[,;.]? ?{_PRONOUN}|,? ?(?:{_VERB}|(?:or )?(?:{_ROUGHLY}))"
    rf"|:(?!=)|→|--?>|=>|# (?:--?>|=>|→)?|{_THEN_RESULT})"
)
_FILLER = (
    r"(?: {0,8}+(?:(?:now|then|also|still|just|actually|indeed|therefore|simply|exactly|equal to|set to|us"
    rf"|{_ROUGHLY})(?!\w)|[:~])){{0,4}}+"
)
_NO_NEW_CHAIN = rf"(?![( {ANSWER_START}]{{0,16}}+{_VARIABLE}\)?(?:{_SIGN}|{_WORDS}))"
_NEXT_LINE = rf"\n\s{{0,120}}+(?:[-*] )?+(?![0-9]{{1,3}}+[.)] ){_NO_NEW_CHAIN}"
# Before these words, a number counts something or is only part of the value.
_COUNTED = (
    r" (?:steps|step(?! ?[0-9])|digits?|decimals?|significant|more|less|lines?|places?|orders?"
    r"|squared|cubed|times|plus|minus|multiplied|divided|added|subtracted|thousand|[mb]illion|trillion)\b"
)
_LINK = re.compile(
    rf"(?P<joint>(?:(?P<sign>{_SIGN})|{_WORDS}|(?<!\w)(?:i meant?|make that|to(?= )))"
    rf"{_FILLER}) {{0,120}}+(?P<below>{_NEXT_LINE})?+(?(sign)|{_NO_NEW_CHAIN})"
    rf"(?P<text>{_TERM}{_MORE_TERMS})(?!{_COUNTED})"
    rf"(?(below)(?={_SIGN}|\.? {{0,8}}+(?:\n|{ANSWER_END}|\Z)))"
)

# In "the product of S3 and S2 is 30", S2 is an operand. In "we have 10 and S4 = 30", S4 is not.
_IN_WORDS = rf"(?: (?:by|to|from|(?P<and>and|with)) {_TERM}(?(and)(?!{_SIGN})))?+"
_SPACED_OPERAND = r"[-+s0-9.,e()]++"
_TIGHT_OPERAND = r"[-(]*+[s0-9][0-9.,]*+\)?"
_SHORT_OPERATION = rf"{_SPACED_OPERAND} [-+*/] {_SPACED_OPERAND}|{_TIGHT_OPERAND}[-+*/]{_TIGHT_OPERAND}"
# The links between a chain's first sign and its number, where each is one operation.
SHORT_WORKING = rf"(?:(?:{_SHORT_OPERATION}) [=~] ){{0,3}}+"

# Most traces are made of whole lines like `Step 1: S3 = S1 + S2 = 4 + 1 = 5`, which need no further parsing.
LINE = re.compile(
    r"\n\s{0,16}+(?:[-*] )?+(?:step ?(?P<line_label>[0-9]{1,6}+): ++)?+s(?P<line_variable>[0-9]{1,6}+) "
    rf"(?P<line_working>[=~] {SHORT_WORKING})"
    rf"(?P<line>{PLAIN_NUMBER})(?=\n\n?+[a-z]|(?!{_SIGN})\.?+ {{0,8}}+\n)"
)
# A head is the text that starts a chain. The name of the last group that matched gives its kind.
HEAD = re.compile(
    rf"{LINE.pattern}"
    r"|\n\s{0,16}+step ?(?P<restated_label>[0-9]{1,6}+): ++s(?P<restated_variable>[0-9]{1,6}+) = "
    r"(?P<restated>s[0-9]{1,6}+ [-+*/] s[0-9]{1,6}+)(?=\.\s| *+\n| [=~])"
    r"|\n {0,8}+(?P<item>[0-9]{1,4}+)[.)] "
    rf"|(?P<mark>[{ANSWER_START}{ANSWER_END}])"
    r"|(?<![\w'])(?=[\w.])(?:"
    r"step(?: ?#?| ?: (?= ?[0-9]{1,6}+ ?,) ?)(?P<label>[0-9]{1,6}+)(?!\w|\.[0-9])"
    rf"|(?=[0-9.xyuni]|s[0-9])(?P<expression>{_OPERAND}{_MORE_TERMS}{_IN_WORDS})"
    r"|(?P<final>final step|return(?= ))"
    rf"|set (?P<setting>{_VARIABLE}) (?=to )"
    r"|(?P<correction>(?:(?:wait|no|actually|sorry|oops)[,.!]? ){1,3}+(?=(?:it|that|this)\b)"
    r"|(?=(?:it|that|this) (?:should be|is actually)|i mean|make that)|correction)"
    r"|(?P<by_zero>divi(?:sion|de|ded|ding) by (?:zero|0(?!\.?[0-9]))|zerodivisionerror)"
    rf"|(?P<result>(?:result|value|sum|difference|product|quotient|total)(?= ?:| is\b)"
    rf"|(?={_PRONOUN}|{_RESULT_VERB}|{_THEN_RESULT}))"
    r")|(?P<bare>(?=[=~→])(?<![!<>])(?<!answer ))"
)

# Most links are a number or one operation, which this reads sooner than _LINK. A division may be a fraction.
_SIMPLE_LINK = re.compile(
    rf" ?([=~]) ?(?:({PLAIN_NUMBER})"
    rf"|({_SPACED_OPERAND}(?<![,e]) [-+*] (?!10 ?\^){_SPACED_OPERAND})(?= [=~] ))"
    r"(?= [=~] |(\.\s(?!(?:that|this|it|which|so|total|in|altogether)\b)|\n\n?[a-z0-9]))"
)

_SPECIAL = {"undefined": "NaN", "nan": "NaN", "inf": "Inf", "infinity": "Inf"}
_QUANTITY = rf"(?:{NUMBER}|[xy])"
_LONE_VARIABLE = re.compile(rf"[(\[ ]*+s([0-9]{{1,6}}+)[)\] ]*+(?:{_ASIDE})?")
_IS_PLAIN_NUMBER = re.compile(PLAIN_NUMBER)
_IS_ROUGH = re.compile(rf"~|{_ROUGHLY}|rounds")
_AWAITS_RESULT = re.compile(rf"{_SIGN}(?! ?[a-z]{{2}})")
_WORKING = re.compile(r"[\w)](?: {0,8}+[-+*/^(]| [a-z])")
_DANGLING_OPERATOR = re.compile(r" {0,8}+(?:[+*/^]|-(?: *+\n| *+\Z))")
_TRAILING_ASIDE = re.compile(r" \((?<=[0-9.a-z] \()[^()]{0,80}+\)$")
_IS_ARITHMETIC = re.compile(rf"[-+(\[ ]*+{_QUANTITY}(?:[-+*/^()\[\]{{}} ]*+{_QUANTITY})++[)\]}} ]*+")
_BRACKET = re.compile(r"[()]")


class Written(Struct, frozen=True, gc=False):
    """A value as the model wrote it. "Undefined" is NaN."""

    text: str
    value: Decimal
    approximate: bool = False  # it follows ≈, or a word to that effect


class Link(Struct, gc=False):
    text: str
    by_sign: bool = False  # it follows a sign such as =, and not words such as "is"
    written: Written | None = None

    @property
    def is_number(self) -> bool:
        """A fraction does not count, since it may be a division that is yet to be done."""
        return self.written is not None and "/" not in self.written.text

    @property
    def is_working(self) -> bool:
        return not self.is_number and bool(_WORKING.search(self.text))


class Chain(Struct, gc=False):
    """The expressions after a head: in `S3 = S1 + S2 = 5`, the links `S1 + S2` and `5`."""

    links: list[Link]
    end: int
    finished: bool = True  # it does not end in an operator or a sign

    @property
    def value(self) -> Written | None:
        if not self.links or not self.finished:
            return None
        first, last = self.links[0], self.links[-1]
        # `S3 = 5 = 4 + 1` gives the value first and its reason after.
        return last.written or (first.written if len(self.links) == 2 and first.is_number else None)

    @property
    def has_working(self) -> bool:
        return any(link.is_working for link in self.links)

    @property
    def working(self) -> str:
        return " = ".join([link.text for link in self.links])

    def within_brackets(self) -> "Chain":
        """In `(S3 = 10) * (S2 = 3) = 30`, the chain of S3 ends at its bracket."""
        depth = 0
        for place, link in enumerate(self.links):
            if ")" not in link.text:
                depth += link.text.count("(")
                continue
            last_term = len(link.text.rstrip(") "))
            for bracket in _BRACKET.finditer(link.text):
                depth += 1 if bracket[0] == "(" else -1
                if depth < 0 and bracket.start() < last_term:
                    inside = link.text[: bracket.start()]
                    return Chain(
                        [*self.links[:place], Link(inside, link.by_sign, written_value(inside))], self.end
                    )
        return self


def read_chain(text: str, position: int, first: str | None = None) -> Chain:
    """`first` is a link that the caller has read already."""
    links = [Link(first, by_sign=True)] if first else []
    while True:
        if simple := _SIMPLE_LINK.match(text, position):
            joint, number, operation, stop = simple.groups()
            written = plain_written(number, joint == "~") if number else None
            links.append(Link(number or operation, True, written))
            position = simple.end()
            if number and stop:
                return Chain(links, position)
            continue
        if not (match := _LINK.match(text, position)):
            break
        joint, sign, expression = match.group("joint", "sign", "text")
        rough = joint != " =" and bool(_IS_ROUGH.search(joint))
        if links and sign is None and not rough and links[-1].is_number:
            break  # `S2 = 3, giving 30` goes on to something else
        links.append(Link(expression, sign is not None, written_value(expression, rough)))
        position = match.end()
    if not links:
        return Chain(links, position)
    # In `29 / 16 = ?` the division has no result yet, so it must not be read as a fraction.
    # In `17/7 = can it be reduced?` the fraction stands, until a result replaces it.
    waiting = _DANGLING_OPERATOR.match(text, position) or (
        not links[-1].is_number and _AWAITS_RESULT.match(text, position)
    )
    return Chain(links, position, not waiting)


def written_value(expression: str, approximate: bool = False) -> Written | None:
    """Its value, where it is a number, a fraction of integers or "undefined"."""
    if expression.endswith(")"):
        expression = _TRAILING_ASIDE.sub("", expression)
    if "s" in expression:
        return None
    if _IS_PLAIN_NUMBER.fullmatch(expression):
        return plain_written(expression, approximate)
    if "^" not in expression and ("*" in expression or " + " in expression):
        return None
    text = as_one_fraction(expression.replace(ANSWER_START, "").strip("[] "))
    sign = "-" if text.startswith("-") else ""
    special = _SPECIAL.get(text.strip("-() "))
    value = Decimal(sign + special) if special else plain_value(text)
    return None if value is None else Written(text.replace("(", "").replace(")", ""), value, approximate)


def plain_written(number: str, approximate: bool) -> Written:
    """Of text that PLAIN_NUMBER matches."""
    return Written(number, Decimal(number.replace(",", "")), approximate)


def is_exact_expression(text: str) -> bool:
    """Whether it is arithmetic on numbers or the inputs that is not worked out, such as `96*39^94`."""
    is_arithmetic = "s" not in text and _IS_ARITHMETIC.fullmatch(text) and _WORKING.search(text)
    return bool(is_arithmetic) and written_value(text) is None


def lone_variable(text: str) -> int | None:
    match = _LONE_VARIABLE.fullmatch(text) if "s" in text else None
    return int(match[1]) if match else None
