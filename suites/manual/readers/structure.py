"""Says when the sections that were guessed for a manual look wrong."""

import re
from collections.abc import Iterator

from suites.manual.readers.plain import numbered_headings
from suites.manual.sections import PAGE_CHARACTERS, Manual, Section

_FEW = 3  # fewer cases than this show nothing
_LONG_HEADING_CHARACTERS = 200
_LONG_SECTION_PAGES = 5


def doubts(manual: Manual) -> Iterator[str]:
    sections = list(manual.sections.values())
    leaves = [each for each in sections if not manual.parts(each.id)]
    characters = sum(len(each.text) for each in sections)

    largest = max(sections, key=lambda each: len(each.text))
    pages = 1 if len(sections) < _FEW else _LONG_SECTION_PAGES
    if len(largest.text) > max(pages * PAGE_CHARACTERS, characters / 2):
        yield (
            f"the section {largest.id} holds {len(largest.text) / characters:.0%} of the text, "
            "so headings may have been missed."
        )

    empty = [each for each in leaves if not each.text]
    if len(empty) >= max(_FEW, len(leaves) / 5):
        yield f"{_some(empty, sections)} have no text, so other lines may have been taken for headings."

    wordy = [each for each in sections if len(each.heading) > _LONG_HEADING_CHARACTERS]
    if len(wordy) >= max(_FEW, len(sections) / 10):
        yield f"{_some(wordy, sections)} have a paragraph for a heading."

    again = [each for each in sections if re.search(r"\d(?:\.\w+)?~\d+$|/§?\d\w*\.\d+$", each.id)]
    if len(again) >= max(_FEW, len(sections) / 10):
        yield f"{_some(again, sections)} have the number of another, so citations may lead to the wrong one."

    inner = [
        name
        for each in sections
        for heading in numbered_headings(each.text.split("\n"))
        if "." in (name := heading.text.split()[0].rstrip(".")) and not manual.find(name)
    ]
    if len(inner) >= max(_FEW, len(sections)):
        yield f"{len(inner):,} numbered lines, such as {inner[0]}, are not sections of their own."

    resolved = sum(len(each.references) for each in sections)
    lost = [name for each in sections for name in each.unresolved]
    if len(lost) >= max(_FEW, resolved / 2):
        yield f"{len(lost):,} of {len(lost) + resolved:,} references, such as {lost[0]}, name no section."


def _some(found: list[Section], sections: list[Section]) -> str:
    return f"{len(found):,} of {len(sections):,} sections, such as {found[0].id},"
