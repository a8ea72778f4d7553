"""A PDF, divided at its bookmarks, or else at the lines that are set as headings."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from suites.manual.citations import citations
from suites.manual.drafts import Draft, nest, numbered
from suites.manual.readers.pdf_layout import Bookmark, Spot, TextLine, read_layout

_MARGIN = 0.09  # the share of a page's height, at each end, in which running heads are looked for
_LEAD = 0.12  # the share by which a link may land above the heading that it means
_LARGER = 1.12  # than the body's type, to be a heading
_MAX_HEADING_CHARACTERS = 200
_MAX_HEADING_LINES = 8
_CONTENTS_ENTRY = re.compile(r"(?:\. ?){4}\s*\d+$")


class _Heading(NamedTuple):
    start: int  # the lines that it takes
    end: int
    level: int
    text: str


def read_pdf(path: Path) -> list[Draft]:
    lines, bookmarks, links = read_layout(path)
    lines = _without_running_heads(lines)
    headings = _bookmarked(lines, bookmarks)
    # A few bookmarks, for the cover and the chapters perhaps, say less than the type does.
    if 3 * len(headings) < len(styled := _styled(lines)):
        headings = styled
    headings = headings or [
        _Heading(at, at, 1, f"Page {line.spot.page + 1}")
        for at, line in enumerate(lines)
        if at == 0 or line.spot.page != lines[at - 1].spot.page
    ]
    if headings[0].start:
        headings.insert(0, _Heading(0, 0, max(each.level for each in headings), "Preface"))
    drafts: list[Draft] = []
    for heading, end in zip(headings, [*(each.start for each in headings[1:]), len(lines)], strict=True):
        draft = Draft.headed(heading.text)
        draft.text = "\n".join(line.text for line in lines[heading.end : end])
        draft.anchors = [f"at-{len(drafts)}"]
        drafts.append(draft)
    starts = [heading.start for heading in headings]
    # Where a link's words name the section they are surer than the place at which it lands.
    for link in (each for each in links if not any(citations(each.text))):
        source = drafts[bisect_right(starts, _line_at(lines, link.source)) - 1]
        source.links.append(f"#at-{_target(lines, starts, link.target)}")
    return nest(zip((heading.level for heading in headings), drafts, strict=True))


def _target(lines: Sequence[TextLine], starts: Sequence[int], spot: Spot) -> int:
    """Which section a link leads to, given the line at which each starts."""
    at = _line_at(lines, spot)
    following = bisect_left(starts, at)
    if following < len(starts) and starts[following] < _line_at(lines, Spot(spot.page, spot.height - _LEAD)):
        return following
    return bisect_right(starts, at) - 1


def _line_at(lines: Sequence[TextLine], spot: Spot) -> int:
    """The first line at or below the spot."""
    at = bisect_left(lines, spot.page, key=lambda line: line.spot.page)
    while (
        at < len(lines) and lines[at].spot.page == spot.page and lines[at].spot.height > spot.height + 0.002
    ):
        at += 1
    return at


def _without_running_heads(lines: list[TextLine]) -> list[TextLine]:
    """Drops small type in the margin that comes again in the same place, whatever its numbers."""

    def place(line: TextLine) -> tuple[str, int]:
        return re.sub(r"\d+", "9", line.text), round(line.spot.height * 200)

    largest = _body_size(lines) * _LARGER
    marginal = {
        line for line in lines if not _MARGIN < line.spot.height < 1 - _MARGIN and line.size < largest
    }
    pages = defaultdict(set)
    for line in marginal:
        pages[place(line)].add(line.spot.page)
    return [line for line in lines if line not in marginal or len(pages[place(line)]) < 3] or lines


def _body_size(lines: Sequence[TextLine]) -> float:
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    return sizes.most_common(1)[0][0]


def _bookmarked(lines: Sequence[TextLine], bookmarks: Sequence[Bookmark]) -> list[_Heading]:
    on_page = defaultdict(list)
    for at, line in enumerate(lines):
        on_page[line.spot.page].append(at)
    headings: list[_Heading] = []
    for mark in sorted(bookmarks, key=lambda each: each.spot.page):
        taken = headings[-1].end if headings else 0
        free = [at for at in on_page[mark.spot.page] if at >= taken]
        below = [at for at in free if lines[at].spot.height <= mark.spot.height + 0.03]
        spelt = (found for at in (*below, *free) if (found := _spelt(lines, at, mark)))
        start = below[0] if below else taken
        headings.append(next(spelt, _Heading(start, start, mark.level, mark.title)))
    return headings


def _spelt(lines: Sequence[TextLine], start: int, mark: Bookmark) -> _Heading | None:
    """The bookmark's heading, if it starts at this line. The page may have a number that it lacks."""
    wanted = _letters(mark.title)
    for end in range(start + 1, min(start + _MAX_HEADING_LINES, len(lines)) + 1):
        text = " ".join(line.text for line in lines[start:end])
        if _letters(text) == wanted:
            return _Heading(start, end, mark.level, mark.title)
        if (parts := numbered(text)) and _letters(parts[1]) == wanted:
            return _Heading(start, end, mark.level, f"{parts[0]} {mark.title}")
    return None


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def _styled(lines: Sequence[TextLine]) -> list[_Heading]:
    """Lines in larger type, and bold ones that start with a section's number."""
    body = _body_size(lines)
    runs: list[list[int]] = []
    for at, line in enumerate(lines):
        if len(line.text) > _MAX_HEADING_CHARACTERS or _CONTENTS_ENTRY.search(line.text):
            continue
        parts = numbered(line.text)
        last = lines[at - 1]
        wraps = runs and runs[-1][-1] == at - 1 and len(runs[-1]) < _MAX_HEADING_LINES and not parts
        if wraps and (last.size, last.bold) == (line.size, line.bold):
            runs[-1].append(at)
        elif line.size >= body * _LARGER or (line.bold and parts and not parts[0].isdigit()):
            runs.append([at])
    sizes = sorted({lines[run[0]].size for run in runs}, reverse=True)
    headings = []
    for run in runs:
        text = " ".join(lines[at].text for at in run)
        # Among headings of one size, 2.1.1 is deeper than 2.1.
        points = parts[0].count(".") if (parts := numbered(text)) else 0
        headings.append(_Heading(run[0], run[-1] + 1, 10 * sizes.index(lines[run[0]].size) + points, text))
    return headings
