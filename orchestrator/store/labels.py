"""Labels that look the same are one label."""

import unicodedata
from collections.abc import Iterable


def plain_label(label: str) -> str:
    """With accents composed, invisible characters dropped, and every kind of space a single plain one."""
    visible = "".join(char for char in label if unicodedata.category(char) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def spelled_as_in(label: str, known: Iterable[str]) -> str:
    """The spelling that a run already has for this label, or else the plain one."""
    plain = plain_label(label)
    return next((each for each in known if plain_label(each) == plain), plain)
