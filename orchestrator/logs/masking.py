"""Masks the secrets in a log's errors. They are not ours, so only their look can tell them."""

import re

from providers.scrubbing import Scrubber
from providers.secret_finding import looks_random, secrets_in_text

_WORD = re.compile(r"[A-Za-z0-9_*-]{11,}")
_SHORTEST = 8


def scrubber_of(error: str) -> Scrubber:
    """An error loses little by it, so every word that could be a key is taken for one."""
    # Within JSON or a repr, a key may follow an escape such as \\n, or stand between escaped quotes.
    text = re.sub(r"\\+[nrt]", " ", error).replace("\\", "")
    words = (word for word in _WORD.findall(text) if word.startswith("sk-") or looks_random(word))
    return Scrubber({*secrets_in_text(text), *words}, min_length=_SHORTEST)


def masked_line(error: str) -> str:
    return scrubber_of(error).error_line(error)
