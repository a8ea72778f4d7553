"""Reads names and short texts as people and models write them."""

import re
import unicodedata
from collections.abc import Iterable

from suites.grading.numbers import WRAPPER

_NOT_IN_KEY = re.compile(r"[\W_]+")
_PART = re.compile(r"\d+|[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_BETWEEN_PARTS = r"(?:\}?\\?_\{?|[- #]){0,2}+"
_SUBSCRIPTS = "₀₁₂₃₄₅₆₇₈₉"
_FROM_SUBSCRIPTS = str.maketrans(_SUBSCRIPTS, "0123456789")

DECORATION = " \t\r\n*`\"'“”‘’.,;"
_MATH_MARKS = re.compile(r"\A[\s*]*+(?:\$++|\\[(\[])|(?:\$\$?|\\[)\]])[.,;*\s]{0,8}+\Z")
_TYPOGRAPHY = str.maketrans("‘’“”‑–−", "''\"\"---")
_NESTING = 3


def plain_key(key: str) -> str:
    """The same for `net_total`, `netTotal` and `Net total`."""
    return _NOT_IN_KEY.sub("", key.casefold())


class Names:
    """Known names, in any spelling: `line1` is also `Line 1`, `line_1` and `line_{1}`."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = {name.lower(): name for name in names}
        self._by_key: dict[str, str | None] = {}
        for name in self._exact.values():
            # Where two names differ only in their underscores, another spelling could mean either.
            self._by_key[plain_key(name)] = None if plain_key(name) in self._by_key else name
        longest_first = sorted(self._exact.values(), key=len, reverse=True)
        # To be compiled with re.IGNORECASE.
        self.pattern = "|".join(map(_spellings, longest_first)) or "(?!)"

    def find(self, written: str) -> str | None:
        exact = self._exact.get(written.replace("\\", "").lower())
        return exact or self._by_key.get(plain_key(written.translate(_FROM_SUBSCRIPTS)))


def _spellings(name: str) -> str:
    parts = _BETWEEN_PARTS.join(map(_part_pattern, _PART.findall(name)))
    return f"{parts}|{re.escape(name)}" if name.strip("_") != name else parts


def _part_pattern(part: str) -> str:
    return "".join(f"[{digit}{_SUBSCRIPTS[int(digit)]}]" for digit in part) if part.isdecimal() else part


def without_latex(text: str) -> str:
    r"""A short text less wrappers such as `$\text{...}$`."""
    if "\\" not in text:
        return text
    text = _MATH_MARKS.sub("", text)
    for _ in range(_NESTING):
        text = WRAPPER.sub(r"\1", text)
    return text.replace("\\_", "_")


def read_text(text: str) -> str:
    """A short text less the quotes, markup and punctuation around it."""
    words = " ".join(without_latex(unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)).split())
    return words.strip(DECORATION) or words.strip("\"'`")
