"""Sections as a reader finds them, before they have unique ids and resolved references."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from suites.manual.citations import DIVISION, NUMBER, division_name

_NUMBERED = re.compile(
    rf"(?:(?P<division>{DIVISION})|(?P<sign>§ ?)?(?i:section |sec\. )?(?P<number>(?!\d{{4}}\s){NUMBER}))"
    r"(?:[.:)]?(?:\s+|$)|(?=[—–]))[-—–―:\s]*(?P<title>.*)",
    re.DOTALL,
)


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
