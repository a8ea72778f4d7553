"""A PDF, divided at its bookmarks, or else at the lines that are set as headings."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby
from pathlib import Path

from suites.errors import InputError
from suites.manual.readers.citations import citations
from suites.manual.readers.drafts import Document, Heading, divide, nest, numbered
from suites.manual.readers.pdf_layout import Bookmark, Layout, Spot, TextLine, joined, read_layout, with_text
from suites.manual.readers.plain import CONTENTS_ENTRY, numbered_headings
from suites.manual.readers.running_heads import heading_like_heads, small_heads
from suites.ordering import natural

_LEAD = 0.12  # the share by which a link may land above the heading that it means
_LARGER = 1.12  # than the body's type, to be a heading
_MAX_HEADING_CHARACTERS = 200
_MAX_HEADING_LINES = 8
_SENTENCE = re.compile(r"(?:\S+ ){4}\S*[\w)][.;:](?: |$)")


def read_pdf(path: Path) -> Document:
    return _document(with_text(read_layout(path), str(path)))


def read_split_pdf(paths: Sequence[Path]) -> Document | None:
    """The files as one document, if they are the pages or the pieces of one, in this order."""
    pieces = [read_layout(path) for path in paths]
    single_pages = all(piece.pages == 1 for piece in pieces)
    is_series = len({re.sub(r"\d+", "", path.stem) for path in paths}) == 1
    whole = joined(pieces)
    if not whole.lines or not (single_pages or is_series):
        return None
    lines, echoes = _without_running_heads(whole.lines)
    headings = _headings(lines, echoes, whole.bookmarks)
    numbers = [parts[0] for each in headings if (parts := numbered(each.text))]
    if numbers and numbers.count(numbers[0]) > len(pieces) / 2:
        return None  # each file has its own section 1
    first_pages = accumulate(piece.pages for piece in pieces[:-1])
    openings = {_line_at(lines, Spot(page, math.inf)) for page in first_pages} - {len(lines)}
    runs_on = bool(headings and openings - {heading.start for heading in headings})
    if is_series:
        is_one = single_pages or runs_on
    else:
        is_one = runs_on and len(numbers) > 1
        if is_one and numbers != sorted(numbers, key=natural):
            raise InputError(
                f"{paths[0].parent} seems to hold the pages of one PDF, but their names do not give their "
                "order. Join them, or name them page-1.pdf, page-2.pdf and so on."
            )
    return _document(with_text(whole, str(paths[0].parent))) if is_one else None


def _document(layout: Layout) -> Document:
    every_line, bookmarks, links, picture_pages, _ = layout
    lines, echoes = _without_running_heads(every_line)
    warnings = []
    if picture_pages:
        pages = ", ".join(str(page + 1) for page in picture_pages[:20]) + (
            ", ..." if picture_pages[20:] else ""
        )
        warnings.append(
            f"pages with a picture and no text are not read: {pages}. If they are scans, run OCR."
        )
    if not (headings := _headings(lines, echoes, bookmarks)):
        warnings.append("no headings were found, so each page is a section.")
        headings = [
            Heading(at, at, 1, f"Page {line.spot.page + 1}")
            for at, line in enumerate(lines)
            if at == 0 or line.spot.page != lines[at - 1].spot.page
        ]
    drafts = divide([line.text for line in lines], headings)
    starts = [0] * (len(drafts) - len(headings)) + [heading.start for heading in headings]
    for place, (_, draft) in enumerate(drafts):
        draft.anchors = [f"at-{place}"]
    # Where a link's words name the section they are surer than the place at which it lands.
    for link in (each for each in links if not any(citations(each.text))):
        _, source = drafts[bisect_right(starts, _line_at(lines, link.source)) - 1]
        source.links.append(f"#at-{_target(lines, starts, link.target)}")
    kept = set(lines)
    return Document(nest(drafts), [line.text for line in every_line if line not in kept], warnings)


def _headings(
    lines: Sequence[TextLine], echoes: set[TextLine], bookmarks: Sequence[Bookmark]
) -> list[Heading]:
    marked, styled = _bookmarked(lines, bookmarks), _styled(lines, echoes)
    # A few bookmarks, for the cover and the chapters perhaps, say less than the type does.
    return styled if 3 * len(marked) < len(styled) else marked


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


def _without_running_heads(lines: list[TextLine]) -> tuple[list[TextLine], set[TextLine]]:
    """The lines that stay, and the small bold heads that recur too seldom to go. Those head nothing."""
    large = _body_size(lines) * _LARGER
    prose = _prose_sizes(lines)

    def is_heading(line: TextLine) -> bool:
        return (line.size >= large and line.size not in prose) or (line.bold and bool(numbered(line.text)))

    doubtful = heading_like_heads(lines, is_heading)
    heads = small_heads(lines, max([large, *(size + 0.1 for size in prose)]))
    heads |= {line for line in doubtful if line.size >= large}
    return [line for line in lines if line not in heads] or lines, doubtful


def _prose_sizes(lines: Sequence[TextLine]) -> set[float]:
    """The sizes in which sentences are set. Rules may be in larger type than their longer commentary."""
    characters: Counter[float] = Counter()
    in_sentences: Counter[float] = Counter()
    for (size, bold), run in groupby(lines, key=lambda line: (line.size, line.bold)):
        text = " ".join(line.text for line in run)
        characters[size] += len(text)
        in_sentences[size] += len(text) if not bold and _SENTENCE.search(text) else 0
    least = characters.total() / 50
    return {size for size, count in in_sentences.items() if count > max(characters[size] / 2, least)}


def _body_size(lines: Sequence[TextLine]) -> float:
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    return sizes.most_common(1)[0][0]


def _bookmarked(lines: Sequence[TextLine], bookmarks: Sequence[Bookmark]) -> list[Heading]:
    on_page = defaultdict(list)
    for at, line in enumerate(lines):
        on_page[line.spot.page].append(at)
    headings: list[Heading] = []
    for mark in sorted(bookmarks, key=lambda each: each.spot.page):
        taken = headings[-1].end if headings else 0
        free = [at for at in on_page[mark.spot.page] if at >= taken]
        below = [at for at in free if lines[at].spot.height <= mark.spot.height + 0.03]
        spelt = (found for at in (*below, *free) if (found := _spelt(lines, at, mark)))
        start = below[0] if below else taken
        headings.append(next(spelt, Heading(start, start, mark.level, mark.title)))
    return headings


def _spelt(lines: Sequence[TextLine], start: int, mark: Bookmark) -> Heading | None:
    """The bookmark's heading, if it starts at this line. The page may have a number that it lacks."""
    wanted = _letters(mark.title)
    for end in range(start + 1, min(start + _MAX_HEADING_LINES, len(lines)) + 1):
        text = " ".join(line.text for line in lines[start:end])
        if _letters(text) == wanted:
            return Heading(start, end, mark.level, mark.title)
        if (parts := numbered(text)) and _letters(parts[1]) == wanted:
            return Heading(start, end, mark.level, f"{parts[0]} {mark.title}")
    return None


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def _styled(lines: Sequence[TextLine], echoes: set[TextLine]) -> list[Heading]:
    """Lines in larger type than any paragraph's, and bold ones that start with a section's number."""
    large = _body_size(lines) * _LARGER
    large_prose = {size for size in _prose_sizes(lines) if size >= large}
    counting = _counting(lines, echoes, large)
    runs: list[list[int]] = []
    for at, line in enumerate(lines):
        if len(line.text) > _MAX_HEADING_CHARACTERS or CONTENTS_ENTRY.search(line.text) or line in echoes:
            continue
        parts = numbered(line.text)
        last = lines[at - 1]
        wraps = runs and runs[-1][-1] == at - 1 and len(runs[-1]) < _MAX_HEADING_LINES and not parts
        if wraps and (last.size, last.bold) == (line.size, line.bold):
            runs[-1].append(at)
        elif (line.size >= large and (line.bold or line.size not in large_prose)) or (
            line.bold and parts and (not parts[0].isdigit() or at in counting)
        ):
            runs.append([at])
    named = [run for run in runs if numbered(lines[run[0]].text)]
    if large_prose and named:
        # Among the rules, a bold line with no number is a word of emphasis or a table's head.
        runs = [run for run in runs if lines[run[0]].size not in large_prose or numbered(lines[run[0]].text)]
    elif large_prose and (
        found := numbered_headings([each.text if each.size >= large else "." for each in lines])
    ):
        return found
    sizes = sorted({lines[run[0]].size for run in runs}, reverse=True)
    headings = []
    for run in runs:
        text = " ".join(lines[at].text for at in run)
        # Among headings of one size, 2.1.1 is deeper than 2.1.
        points = parts[0].count(".") if (parts := numbered(text)) else 0
        headings.append(Heading(run[0], run[-1] + 1, 10 * sizes.index(lines[run[0]].size) + points, text))
    return headings


def _counting(lines: Sequence[TextLine], echoes: set[TextLine], large: float) -> set[int]:
    """The bold lines whose plain numbers, 1, 2 and 3, count the sections. Those of lists start again."""
    texts = [line.text if (line.bold or line.size >= large) and line not in echoes else "." for line in lines]
    plain = {
        at
        for at, text in enumerate(texts)
        # An entry of the table of contents ends with its page.
        if lines[at].size < large
        and (parts := numbered(text))
        and parts[0].isdigit()
        and not text[-1].isdigit()
    }
    in_sequence = {heading.start for heading in numbered_headings(texts) if lines[heading.start].size < large}
    return in_sequence if 3 * len(in_sequence & plain) > 2 * len(plain) else set()
