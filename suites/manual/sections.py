"""A manual: a tree of sections that refer to each other."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from suites.base import digest

# The most text that a tool returns of one section at a time.
PAGE_CHARACTERS = 6000
# Search scores pieces this short, which also fit the window of a small embedding model.
PASSAGE_CHARACTERS = 1500

_MARKER = re.compile(r"^(?:[§¶]+|sections? |sec\. )\s*")
_SUBDIVISIONS = re.compile(r"(?:\s?\(\w{1,4}\)){1,8}$")


class Section(NamedTuple):
    id: str
    title: str
    text: str  # its own, without that of its parts
    parent: str | None
    references: tuple[str, ...] = ()  # the ids of the sections that it refers to
    unresolved: tuple[str, ...] = ()  # what reads as a reference, but names no section

    @property
    def heading(self) -> str:
        return f"[{self.id}] {self.title}".rstrip()

    def pages(self) -> list[str]:
        return _split(self.text, PAGE_CHARACTERS)

    def passages(self) -> list[tuple[int, str]]:
        """Each with the number of its page, counted from 1."""
        pages = enumerate(self.pages(), 1)
        return [(number, passage) for number, page in pages for passage in _split(page, PASSAGE_CHARACTERS)]


class Manual:
    def __init__(self, sections: Iterable[Section], names: Mapping[str, str]) -> None:
        """`names` gives the id for each way of naming a section, as `name_key` writes it."""
        self.sections = {section.id: section for section in sections}  # in reading order
        self._names = names
        self._parts: dict[str | None, list[Section]] = defaultdict(list)
        for section in self.sections.values():
            self._parts[section.parent].append(section)

    def find(self, name: str) -> Section | None:
        found = look_up(self._names, name)
        return None if found is None else self.sections[found]

    def nearest(self, name: str) -> str:
        """A sentence that suggests ids close to an unknown name."""
        key = name_key(name[:200])
        near = [each for each in self.sections if each.casefold().endswith(f"/{key}")][:3]
        # Comparing with every id of a large manual would hold up the other requests.
        alike = list(islice((each for each in self._names if each[:2] == key[:2]), 2000))
        near = near or [self._names[each] for each in get_close_matches(key, alike, n=1)]
        if near:
            return f"Did you mean {' or '.join(near)}?"
        return f"Its ids are like {self.parts(None)[-1].id} and {next(reversed(self.sections))}."

    def parts(self, parent: str | None) -> Sequence[Section]:
        """The sections directly under this one, or at the top for None."""
        return self._parts.get(parent, ())

    def ancestors(self, section: Section) -> list[Section]:
        """From the top down."""
        found: list[Section] = []
        while section.parent is not None:
            section = self.sections[section.parent]
            found.insert(0, section)
        return found

    @cached_property
    def digest(self) -> str:
        """Covers only what a model can be shown, so another encoding of the file gives the same digest."""
        return digest(
            *(
                "\0".join((each.id, each.title, each.text, each.parent or "", *each.references))
                for each in self.sections.values()
            )
        )


def name_key(name: str) -> str:
    """Equal for the ways in which one id is written: §2B3.1, Section 2b3.1 and [2B3.1]."""
    return _MARKER.sub("", " ".join(name.casefold().split()).strip("[]")).rstrip(".-: ")


def look_up(names: Mapping[str, str], name: str) -> str | None:
    """A subdivision that is no section of its own, such as 2B3.1(b)(2), names the section that holds it."""
    key = name_key(name)
    return names.get(key) or names.get(_SUBDIVISIONS.sub("", key))


def _split(text: str, limit: int) -> list[str]:
    """At least one piece. They end at a line's end where there is one near, and else between words."""
    pieces, start = [], 0
    while len(text) - start > limit:
        window = (start + limit // 2, start + limit)
        end = next((at + 1 for gap in "\n " if (at := text.rfind(gap, *window)) >= 0), start + limit)
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]]
