"""Puts names in the order in which people expect them."""

import re
from collections.abc import Sequence

_NUMBER = re.compile(r"\d+")


def natural(name: str) -> str:
    """A key that sorts names by the numbers in them, with 2 before 10."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), name)


def with_numbered_together(names: Sequence[str]) -> list[str]:
    """Keeps the order, but sorts names that differ only in their numbers, where the first of them stood."""
    families: dict[str, list[str]] = {}
    for name in names:
        families.setdefault(_NUMBER.sub("0", name), []).append(name)
    return [name for family in families.values() for name in sorted(family, key=natural)]
