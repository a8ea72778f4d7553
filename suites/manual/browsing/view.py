"""Shows a manual to a model, and keeps count of what it has been shown."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from suites.base import Generation
from suites.manual.sections import Manual, Section

if TYPE_CHECKING:
    from suites.manual.browsing.search import Hit

# Part of a strategy's identity. Change it with the layout of the text below, since that changes the prompts.
LAYOUT = "sections-1"
LISTED_PER_PAGE = 50

_MAX_RELATED = 25
_MAX_HEADING_CHARACTERS = 300
_HEADING = re.compile(r"^## \[(.+?)\](.*?)(?: \((?:page \d+ of|an extract from page) \d+\))?$", re.MULTILINE)


class BadCall(Exception):
    """A tool was called wrongly. The message goes back to the model."""


class ManualView:
    """One generation's view of the manual."""

    def __init__(self, manual: Manual) -> None:
        self.manual = manual
        self._seen: dict[str, set[int]] = {}  # the pages shown whole, by section, in the order first shown

    def notes(self) -> dict[str, Any]:
        sections = self.manual.sections
        in_part = [name for name, pages in self._seen.items() if len(pages) < len(sections[name].pages())]
        return {"opened": list(self._seen), "opened_in_part": in_part}

    def excerpt(self, section: Section, page: int) -> str:
        """One page, under the section's heading and ancestors."""
        pages = section.pages()
        _check(page, len(pages), section.id)
        self._seen.setdefault(section.id, set()).add(page)
        return self._framed(section, pages[page - 1], f"page {page} of {len(pages)}" if pages[1:] else "")

    def whole(self, section: Section) -> str:
        self._seen[section.id] = set(range(1, len(section.pages()) + 1))
        return self._framed(section, section.text, "")

    def found(self, hit: "Hit") -> str:
        if hit.passage == hit.section.pages()[hit.page - 1]:
            return self.excerpt(hit.section, hit.page)
        self._seen.setdefault(hit.section.id, set())
        return self._framed(hit.section, hit.passage, f"an extract from page {hit.page}")

    def opened(self, section: Section, page: int) -> str:
        """One page, followed by the section's parts and references."""
        references = [self.manual.sections[name] for name in section.references]
        related = (("Contains", self.manual.parts(section.id)), ("Refers to", references))
        return "\n".join([self.excerpt(section, page), *(_related(*each) for each in related if each[1])])

    def listing(self, parent: Section | None, page: int) -> str:
        parts = self.manual.parts(parent.id if parent else None)
        name = parent.id if parent else "the manual"
        if not parts:
            return f"{name} has no parts. Open it to read it."
        pages = -(-len(parts) // LISTED_PER_PAGE)
        _check(page, pages, f"The list of {name}")
        lines = [f"Parts of {name} (page {page} of {pages}):"]
        for part in parts[(page - 1) * LISTED_PER_PAGE : page * LISTED_PER_PAGE]:
            count = len(self.manual.parts(part.id))
            lines.append(_heading(part) + (f" ({count} parts)" if count else ""))
        return "\n".join(lines)

    def _framed(self, section: Section, text: str, extent: str) -> str:
        lines = [f"## {section.heading}" + (f" ({extent})" if extent else "")]
        if above := self.manual.ancestors(section):
            lines.append(f"In: {' > '.join(each.id for each in above)}")
        return "\n".join([*lines, text]).rstrip()


def with_titles(generation: Generation, prompt: str | None) -> Mapping[str, Any] | None:
    """The notes, with each section that was opened under its heading.

    The headings are taken from what the model was sent, since the manual may be gone.
    """
    notes = dict(generation.notes or {})
    if "opened" not in notes:
        return generation.notes
    sent = [prompt or "", *(message.content for turn in generation.turns for message in turn.sent)]
    titles = dict(found for text in sent for found in _HEADING.findall(text))
    opened, in_part = notes.pop("opened"), notes.pop("opened_in_part", ())
    headings = [f"[{name}]{titles.get(name, '')}{' (in part)' if name in in_part else ''}" for name in opened]
    return {"sections opened": headings, **notes}


def _check(page: int, pages: int, name: str) -> None:
    if not 1 <= page <= pages:
        raise BadCall(f"{name} has {'only page 1' if pages == 1 else f'pages 1 to {pages}'}.")


def _heading(section: Section) -> str:
    """For lists. The section itself shows its heading whole."""
    heading = section.heading
    return heading if len(heading) <= _MAX_HEADING_CHARACTERS else f"{heading[:_MAX_HEADING_CHARACTERS]}..."


def _related(title: str, sections: Sequence[Section]) -> str:
    more = f"; and {len(sections) - _MAX_RELATED} more" if len(sections) > _MAX_RELATED else ""
    return f"{title}: {'; '.join(map(_heading, sections[:_MAX_RELATED]))}{more}"
