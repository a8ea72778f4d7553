"""Keeps users' and models' text from steering a terminal."""

import re

# Control codes, direction overrides, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """One line, with anything that could steer a terminal written out as an escape."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def readable(text: str) -> str:
    """As `printable`, but lines and tabs are kept."""
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in "\r\n\t" else printable(match[0]), text)


def printable_lines(text: str) -> str:
    """As `printable`, for a message of several lines."""
    return "\n".join(map(printable, text.split("\n")))
