"""Whether two names that a server gave are one model."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

# What hosts add to a model's name: a revision, a date, a serial number, a tier, a precision or a file type.
_DECORATION = re.compile(
    r"@.*|\.gguf$"
    r"|[-_:.](?:20\d\d-?\d\d-?\d\d|\d\d-20\d\d|\d\d-\d\d"
    r"|(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])|2[3-9](?:0[1-9]|1[0-2])|0\d\d|v\d:\d)(?![a-z\d])"
    r"|[-_:](?:latest|preview|exp|free|nitro|floor|exacto|fp4|fp8|fp16|bf16|hf)(?![a-z\d])"
)


def is_same_model(first: str, other: str, aliases: Sequence[str] = ()) -> bool:
    """`aliases` are further names for the model, in which * stands for any text."""
    if first == other or _family(first) == _family(other):
        return True
    return any(
        _family(alias) == _family(other) or fnmatchcase(other.lower(), alias.lower()) for alias in aliases
    )


@lru_cache(maxsize=1024)
def _family(name: str) -> str:
    last = re.split(r"[/\\]", name.lower().rstrip("/"))[-1]
    bare = re.sub(r"(?<=\d)p(?=\d)", ".", _DECORATION.sub("", last))  # Fireworks writes 3.1 as v3p1
    return "-".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<![a-z])v(?=\d)", "", bare)))
