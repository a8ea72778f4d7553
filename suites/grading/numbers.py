"""Reads numbers as models write them. Text is only ever matched, never evaluated."""

import html
import re
import unicodedata
from decimal import MAX_EMAX, MIN_EMIN, ROUND_DOWN, Context, Decimal

from suites.grading.qualifiers import is_hedged_label, is_hedged_remark, without_units

# Possessive quantifiers keep every pattern here linear, whatever the text.
_GROUPED = r"[1-9][0-9]{0,2}+(?:(?:,[0-9]{3}(?![0-9]))++|(?: [0-9]{3}(?![0-9]))++)"
_DECIMALS = r"\.(?:(?:[0-9]{3} (?=[0-9]))++[0-9]{1,3}+(?![0-9]|\.[0-9])|[0-9]++)"
_POWER = r"10 ?\^ ?(?:[-+]?[0-9]++|\([-+]?[0-9]++\))"
_MANTISSA = rf"(?:(?:{_GROUPED}|[0-9]++)(?:{_DECIMALS})?+|{_DECIMALS})"
# The pattern of an unsigned number in `plain` text. Dots after it say that its digits go on.
NUMBER = rf"(?>{_POWER}|{_MANTISSA}(?:\.\.\.)?+(?: ?[eE][-+]?[0-9]++| ?[*x] ?{_POWER})?+)"

_SIGNED = rf"(?:[-+] ?)?{NUMBER}"
_VALUE = re.compile(rf"[( ]*+([-+]?)[( ]*+({_SIGNED})[) ]*+(?:/[( ]*+({_SIGNED})[) ]*+)?")
_INTEGER = re.compile(r"[-+]?[0-9, ]++")
_TERM = rf"[-+( ]*+(?:{NUMBER}|[A-Za-z]\w*+)[) ]*+"
_EXPRESSION = re.compile(rf"(?:{_TERM}(?:[-+*/^]{_TERM})*+)?")
_LINK = re.compile(r"[=~:]|\b(?:is|approximately|approx\b\.?|about)(?!\w)", re.IGNORECASE)
_ROUNDING_NOTE = re.compile(r"\((?:approx|rounded|exact|to [0-9])[^()]{0,40}\)$", re.IGNORECASE)

_SIMPLE = re.compile(r"\s*+(-?[0-9]{1,400}+(?:\.[0-9]{1,400}+)?+)\s*+")
_LEAD_IN = re.compile(r"(?:(?:the|my|final|total|answer|result|value)\b ?)++", re.IGNORECASE)
_EMPHASIS = re.compile(
    r"</?(?:b|i|em|strong|code|u)>|<\|(?:begin|end)_of_box\|>|\\(?:text)?color\{\w{1,20}\}|\\(?:[Ll]arge|bf|rm)\b"
)
_SIGN_COMMANDS = {"\\%": "%", "\\euro": "€", "\\pounds": "£", "^\\circ": "°", "^{\\circ}": "°", "\\$": ""}
_BRACED = re.compile(r"\{([^{}]*+)\}")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_MIXED = re.compile(r"(-?)([0-9]{1,30}+)(?: (?=[0-9]{1,2}\)?/)| ?\()([0-9]{1,30}+)\)?/\(?([0-9]{1,30}+)\)?")
# Groupings of other countries that have only one reading: 1'200.50, 1_200, 1,20,000 and 1.200,50.
_OTHER_GROUPING = re.compile(
    r"-?[1-9][0-9]{0,2}+(?:['’_][0-9]{3})++(?:\.[0-9]++)?|-?[1-9][0-9]?(?:,[0-9]{2}(?=,))++,[0-9]{3}(?:\.[0-9]++)?"
)
_DECIMAL_COMMA = re.compile(r"-?[1-9][0-9]{0,2}+(?:[. ][0-9]{3})++,[0-9]{1,2}")
# An accountant means a negative amount by it, and anyone else a positive one.
_BRACKETED_AMOUNT = re.compile(r"\((?:[0-9]++(?:,[0-9]{3})++(?:\.[0-9]++)?|[0-9]++\.[0-9]{2})\)")
ONES = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split()
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_IN_WORDS = {word: value for value, word in enumerate(ONES)} | {"nil": 0, "-0-": 0}
_IN_WORDS |= {
    f"{tens}{joint}{ones}" if unit else tens: 10 * place + unit
    for place, tens in enumerate(_TENS.split(), 2)
    for unit, ones in enumerate(ONES[:10])
    for joint in "- "
}
_CUT_DECIMALS = 5  # with this many, as in 0.66666..., the digits may simply stop
OPERATOR_WORDS = {"x": "*", "times": "*", "multiplied by": "*", "divided by": "/", "plus": "+", "minus": "-"}

_SYMBOLS = {
    "-": "−–‑‒﹣－",
    "*": "×✕✖·⋅∙∗",
    "/": "÷⁄∕",
    "~": "≈≃≅∼",
    "=": "＝",
    ":": "：",
    " ": "\u00a0\u2007\u2009\u200a\u202f",
    "": "\u200b\u2060\ufeff",
    "...": "…⋯",
    "inf": "∞",
    "→": "⇒⟶⟹➔➜",
}
_RAISED = "⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
# It starts with one class of characters, which makes the search quick.
_SCRIPTS = re.compile(f"[{_RAISED}₀-₉](?:(?<=[₀-₉])[₀-₉]*+|[{_RAISED}]*+)")
_SCRIPT_DIGITS = str.maketrans("⁺⁻⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉", "+-01234567890123456789")
_COMMANDS = {
    "*": "* times cdot ast",
    "/": "div",
    "~": "approx simeq sim",
    "...": "ldots dots cdots",
    "→": "to rightarrow Rightarrow longrightarrow implies",
    "=": "leftarrow gets coloneqq",
    "inf": "infty",
    "\n": "\\ newline",
    " ": ", ; : quad qquad",
    "": "( ) [ ] ! left right big Big bigl bigr displaystyle hline",
    "_": "_",
}
_COMMAND_TEXT = {name: text for text, names in _COMMANDS.items() for name in names.split()} | {" ": " "}
_COMMAND = re.compile(r"\\([A-Za-z]++|.)")
WRAPPER = re.compile(
    r"\\(?:text[a-z]{0,4}|math[a-z]{2,3}|boxed|[fm]box|framebox|bm|boldsymbol|underline) ?\{([^{}]*+)\}"
)
_FRACTION = re.compile(r"\\[dtc]?frac ?(?:\{([^{}]*+)\} ?\{([^{}]*+)\}|([0-9])([0-9]))")
_REPEATING = re.compile(r"\\(?:overline|bar|dot)\{([0-9]{1,60})\}")
_ENVIRONMENT = re.compile(r"\\(?:begin|end)\{[a-z*]{1,20}\}")
# Left as a blank line, it would split a paragraph.
_FENCE_LINE = re.compile(r"\n *+(?:\\[\[\]]|\$\$|```[a-z]*+|\\(?:begin|end)\{[a-z*]++\})[ \r]*+(?=\n)")
_BRACED_EXPONENT = re.compile(r"\^\{ ?([-+]?[0-9]++) ?\}")
_SUBSCRIPT = re.compile(r"_(?<=[A-Za-z]_)(?:\{([0-9]++)\}|(?=[0-9]))")
_STARRED_POWER = re.compile(r"\*\*(?:(?<=[0-9)]\*\*)(?=-?[0-9(])|(?<=[0-9)] \*\*)(?= -?[0-9(]))")
_ITALIC = re.compile(r"\*(?<![\w)*]\*)([-\w][^*\n]{0,60}+)(?<! )\*(?![\w(])")
_HTML = re.compile(r"<(/?su[bp]|br) ?/?>")
_HTML_TEXT = {"sup": "^", "br": "\n"}
_INDEX = re.compile(r"\[(?<=\b[Ss]\[)([0-9]++)\]")
_NESTING = 4


def decimal_context(digits: int) -> Context:
    """Half-even rounding with an unbounded exponent. Nothing raises: bad operations give NaN or infinity."""
    return Context(prec=digits, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])


_READING, _DIVIDING = decimal_context(5_000), decimal_context(60)


def plain(text: str) -> str:
    """Text less its markup, with `+ - * / ^` for the operators and `~` for "approximately"."""
    if "<su" in text or "<br" in text:
        text = _HTML.sub(lambda tag: _HTML_TEXT.get(tag[1], ""), text)
    if "[" in text:
        text = _INDEX.sub(r"\1", text)
    if "*" in text:
        if "**" in text:
            text = _STARRED_POWER.sub("^", text).replace("**", "")
        text = _ITALIC.sub(r"\1", text)
    if not text.isascii():
        for symbol, variants in _SYMBOLS.items():
            for variant in variants:
                text = text.replace(variant, symbol)
        text = _SCRIPTS.sub(_script, text)
    if "\\" in text or "$" in text or "`" in text:
        text = _FENCE_LINE.sub("", text)
    if "{" in text:
        text = _BRACED_EXPONENT.sub(r"^\1", text.replace("{,}", ","))
    if "\\" in text:
        text = _COMMAND.sub(lambda match: _COMMAND_TEXT.get(match[1], match[0]), text)
    if "_" in text:
        text = _SUBSCRIPT.sub(r"\1", text.replace("__", ""))
    if "\\" in text:
        text = _without_braces(text)
    return text.replace("$", "").replace("`", "").replace("\r", "").replace("\t", " ")


def _script(match: re.Match[str]) -> str:
    digits = match[0].translate(_SCRIPT_DIGITS)
    return f"^{digits}" if match[0][0] in _RAISED else digits


def _without_braces(text: str) -> str:
    text = _ENVIRONMENT.sub("", text)
    text = _REPEATING.sub(lambda match: match[1] * (1 + 15 // len(match[1])) + "...", text)
    for _ in range(_NESTING):
        text = _FRACTION.sub(_fraction, WRAPPER.sub(r"\1", text))
    return _SUBSCRIPT.sub(r"\1", text)  # a name such as \text{S}_3 has only now come together


def _fraction(match: re.Match[str]) -> str:
    return f"({match[1] or match[3] or ''})/({match[2] or match[4] or ''})"


def to_decimal(number: str) -> Decimal:
    """The value of text that NUMBER matches, perhaps after a sign. It keeps the digits that were written."""
    number = number.replace(",", "").replace(" ", "").replace("...", "")
    if "^" in number:
        mantissa, exponent = number.split("10^")
        mantissa = mantissa[:-1] if mantissa.endswith(("*", "x")) else mantissa + "1"
        number = f"{mantissa}e{exponent.strip('()')}"
    return _READING.create_decimal(number)


def plain_value(text: str) -> Decimal | None:
    """The value of `plain` text that is one number, or one fraction of integers, and nothing else."""
    match = _VALUE.fullmatch(text.strip())
    if not match:
        return None
    sign, first, second = match.groups()
    value = to_decimal(first)
    if second:
        if not (_INTEGER.fullmatch(first) and _INTEGER.fullmatch(second)):
            return None
        value = _DIVIDING.divide(value, to_decimal(second))
    if not value.is_finite():
        return None
    return value.copy_negate() if sign == "-" else value


def read_number(text: str, question: str = "") -> Decimal | None:
    """The one number that a short text states, such as `**$1,200**`, `≈ 1.2 × 10^3` or `S7 = 86/157`.

    A list, a range, a hedge, a scale such as `bn`, an expression that is not worked out, or a sentence gives
    None. `%` and `cents` are units only where the `question` is put in them.
    """
    if simple := _SIMPLE.fullmatch(text):
        return Decimal(simple[1])
    text = _plain_statement(text).strip().strip("\"'“”").rstrip(".,; ")
    if note := _ROUNDING_NOTE.search(text):
        if is_hedged_remark(note[0].partition(",")[2]) or " or " in note[0]:
            return None
        text = text[: note.start()].rstrip(".,; ")
    *earlier, last = (link.strip() for link in _LINK.split(without_units(text, question)))
    value = _stated_value(last)
    if value is None or not all(_leads_to(link, value) for link in earlier):
        return None
    return value


def _plain_statement(text: str) -> str:
    """As `plain`, with the rarer markup that is worth looking for only in a short text."""
    text = _EMPHASIS.sub("", html.unescape(text) if "&" in text and ";" in text else text)
    for command, sign in _SIGN_COMMANDS.items():
        text = text.replace(command, sign)
    if not text.isascii():
        text = _VULGAR_FRACTION.sub(lambda match: " " + unicodedata.normalize("NFKC", match[0]), text)
        text = _OTHER_DIGIT.sub(lambda match: str(int(match[0])), text).replace("，", ",").replace("．", ".")
    text = plain(text).strip()
    return braced[1] if (braced := _BRACED.fullmatch(text)) else text


def _stated_value(text: str) -> Decimal | None:
    if (in_words := _IN_WORDS.get(text.lower())) is not None:
        return Decimal(in_words)
    if _BRACKETED_AMOUNT.fullmatch(text):
        return None
    if _OTHER_GROUPING.fullmatch(text):
        text = re.sub("['’_,]", "", text)
    elif _DECIMAL_COMMA.fullmatch(text):
        text = re.sub("[. ]", "", text).replace(",", ".")
    return plain_value(as_one_fraction(text).removesuffix(".-").removesuffix(",-"))


def as_one_fraction(text: str) -> str:
    """A mixed number such as `2 1/3` as `7/3`, and any other text as it is."""
    if not (mixed := _MIXED.fullmatch(text)):
        return text
    whole, part, parts = map(int, mixed.groups()[1:])
    return f"{mixed[1]}{whole * parts + part}/{parts}"


def _leads_to(link: str, value: Decimal) -> bool:
    """Whether an earlier link of a chain is a name, working or the same number. In `5 ~ 6` it is none."""
    if (number := plain_value(link)) is not None:
        return is_rounding(value, number) or is_rounding(number, value) or _is_cut(value, number)
    return bool(_LEAD_IN.fullmatch(link) or _EXPRESSION.fullmatch(link)) and not is_hedged_label(link)


def last_unit(number: Decimal) -> Decimal:
    """One unit of the last digit that was written: 0.01 for 12.50."""
    return Decimal((0, (1,), int(number.as_tuple().exponent)))


def is_rounding(given: Decimal, reference: Decimal) -> bool:
    """Whether `given` is the reference to as many digits as it shows. Both are finite."""
    gap = _DIVIDING.subtract(given, reference).copy_abs()
    if _DIVIDING.multiply(gap, 2) <= last_unit(given):
        return True
    return int(given.as_tuple().exponent) <= -_CUT_DECIMALS and _is_cut(given, reference)


def _is_cut(given: Decimal, reference: Decimal) -> bool:
    return reference.quantize(last_unit(given), ROUND_DOWN, _READING) == given


def canonical(value: Decimal) -> str:
    """Equal numbers have equal text: 5, 5.0 and 0.5e1 are all "5"."""
    value = _READING.normalize(value) if value else Decimal(0)
    return f"{value:f}" if abs(value.adjusted()) < 21 else f"{value:e}"
