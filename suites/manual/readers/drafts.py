"""Sections as a reader finds them, before they have unique ids and resolved references."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from suites.manual.readers.citations import DIVISION, NUMBER, division_name

_NUMBERED = re.compile(
    rf"(?:(?P<division>{DIVISION})|(?P<sign>§ ?)?(?i:section |sec\. )?(?P<number>(?!\d{{4}}\s){NUMBER}))"
    r"(?:[.:)]?(?:\s+|$)|(?=[—–]))[-—–―:\s]*(?P<title>.*)",
    re.DOTALL,
)
_ROMAN = ((50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"))


@dataclass
class Draft:
    id: str  # as the file gives it, so perhaps not unique
    title: str = ""
    text: str = ""
    parts: list["Draft"] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # other names by which it is cited
    anchors: list[str] = field(default_factory=list)  # the link targets in it
    links: list[str] = field(default_factory=list)  # the addresses that it links to
    cites: list[str] | None = None  # where the format says so; otherwise they are found in the text

    @classmethod
    def headed(cls, heading: str) -> "Draft":
        """Its id is the heading's number, or else the heading itself."""
        heading = " ".join(heading.split())
        return cls(*numbered(heading) or (heading,))


class Document(NamedTuple):
    """One file as read. Whatever text it has is in a draft or in `left_out`, or is named by a warning."""

    roots: list[Draft]
    left_out: Sequence[str] = ()  # running heads, menus and the like
    warnings: Sequence[str] = ()
    guessed: bool = True  # False where the file states its sections


class Heading(NamedTuple):
    start: int  # the lines that it takes, which may be none
    end: int
    level: int
    text: str


def divide(lines: Sequence[str], headings: Sequence[Heading]) -> list[tuple[int, Draft]]:
    """A level and a draft for each heading. Every line lands in one, whichever are taken for headings."""
    if not headings or any(line.strip() for line in lines[: headings[0].start]):
        headings = [Heading(0, 0, max((each.level for each in headings), default=0), "Preface"), *headings]
    drafts = []
    for heading, end in zip(headings, [*(each.start for each in headings[1:]), len(lines)], strict=True):
        draft = Draft.headed(heading.text)
        draft.text = "\n".join(line.rstrip() for line in lines[heading.end : end]).strip("\n")
        drafts.append((heading.level, draft))
    return drafts


def counted(number: int, style: str) -> str:
    """A list item's number in the style of 1, a, A, i or I."""
    text = str(number)
    if style in ("a", "A") and 1 <= number <= 26:
        text = chr(ord("a") + number - 1)
    elif style in ("i", "I") and 1 <= number < 90:
        text = ""
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            text += letters * count
    return text.upper() if style.isupper() else text


def numbered(heading: str) -> tuple[str, str] | None:
    """The id and title in a heading such as "2.1 Scope", "§2B3.1. Robbery" or "Chapter Two: Conduct"."""
    if not (match := _NUMBERED.fullmatch(heading)):
        return None
    if match["division"]:
        return division_name(match["division"]), match["title"]
    return ("§" if match["sign"] else "") + match["number"], match["title"]


def nest(drafts: Iterable[tuple[int, Draft]]) -> list[Draft]:
    """A tree, from drafts in reading order with their levels. A higher level is deeper."""
    roots: list[Draft] = []
    above: list[tuple[int, Draft]] = []
    for level, draft in drafts:
        while above and above[-1][0] >= level:
            above.pop()
        (above[-1][1].parts if above else roots).append(draft)
        above.append((level, draft))
    return roots


def walk(drafts: Sequence[Draft]) -> Iterator[Draft]:
    for draft in drafts:
        yield draft
        yield from walk(draft.parts)
