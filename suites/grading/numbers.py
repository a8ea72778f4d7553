"""Reads numbers as models write them. Text is only ever matched, never evaluated."""

import re
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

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

_READING = Context(prec=5_000, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
_DIVIDING = Context(prec=60, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])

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
_WRAPPER = re.compile(
    r"\\(?:text[a-z]{0,4}|math[a-z]{2,3}|boxed|fbox|bm|boldsymbol|underline) ?\{([^{}]*+)\}"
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
    raised = not "₀" <= match[0][0] <= "₉"
    return "^" * raised + match[0].translate(_SCRIPT_DIGITS)


def _without_braces(text: str) -> str:
    text = _ENVIRONMENT.sub("", text)
    text = _REPEATING.sub(lambda match: match[1] * (1 + 15 // len(match[1])) + "...", text)
    for _ in range(_NESTING):
        text = _FRACTION.sub(_fraction, _WRAPPER.sub(r"\1", text))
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


def read_number(text: str) -> Decimal | None:
    """The one number that a short text states, such as `**1,200**`, `≈ 1.2 × 10^3` or `S7 = 86/157`.

    A list, an expression that is not worked out, or a sentence gives None.
    """
    *earlier, last = _LINK.split(plain(text).strip().strip("\"'"))
    if not all(_EXPRESSION.fullmatch(link.strip()) for link in earlier):
        return None
    return plain_value(_ROUNDING_NOTE.sub("", last.rstrip(".,; ")))


def canonical(value: Decimal) -> str:
    """Equal numbers have equal text: 5, 5.0 and 0.5e1 are all "5"."""
    value = _READING.normalize(value) if value else Decimal(0)
    return f"{value:f}" if abs(value.adjusted()) < 21 else f"{value:e}"
