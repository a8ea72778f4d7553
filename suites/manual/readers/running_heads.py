"""Finds the lines that a PDF repeats at the top and the foot of its pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from suites.manual.readers.citations import NUMBER
from suites.manual.readers.drafts import numbered
from suites.manual.readers.pdf_layout import TextLine

_MARGIN = 0.09  # the share of a page's height, at each end, in which small running heads are looked for
_WIDE_MARGIN = 0.15  # and those that are set like headings
_MIN_PAGES = 3
_MIN_SHARE_OF_PAGES = 0.4  # a head may stand on odd or even pages alone
_MIN_PROSE_CHARACTERS = 40
_LINE_SPACING = 1.6 / 792  # the most between two lines of a paragraph, in page heights for a point of type


def small_heads(lines: Sequence[TextLine], below: float) -> set[TextLine]:
    """Type under that size which comes again in the same place in the margin, whatever its numbers."""
    marginal = [line for line in lines if _from_edge(line) <= _MARGIN and line.size < below]
    repeated = _repeated(marginal, _pattern)
    top, foot = _text_area([line for line in lines if line not in repeated])
    heads = {line for line in repeated if not foot <= line.spot.height <= top}
    # Where every page starts a new rule, "Rule 1" and "Rule 2" are its only headings.
    named = {_name(line) for line in lines if line not in heads}
    uses = Counter(map(_name, heads))
    only = {name for name, count in uses.items() if name and count == 1 and not name.isdigit()} - named
    return {line for line in heads if not (line.bold and _name(line) in only)}


def heading_like_heads(lines: Sequence[TextLine], is_heading: Callable[[TextLine], bool]) -> set[TextLine]:
    """Rows of the margin, set like headings, that mostly repeat themselves or name the current section."""
    pages = len({line.spot.page for line in lines})
    rows = defaultdict(list)
    for line in lines:
        if _from_edge(line) <= _WIDE_MARGIN and is_heading(line):
            rows[_row(line), line.size].append(line)
    heads: set[TextLine] = set()
    # A head and the heading below it may name each other. The one nearer the page's edge is the head.
    for row in sorted(rows.values(), key=lambda each: _from_edge(each[0])):
        if len({line.spot.page for line in row}) < max(2, _MIN_SHARE_OF_PAGES * pages):
            continue
        members = set(row) | heads
        headings = [line for line in lines if line not in members and is_heading(line)]
        current = _current(headings, lines)
        echoes = {line for line in row if _names(line) & current[line.spot.page]}
        paged = _starting_with_the_page(row)
        echoes |= paged | _repeated(
            row, lambda line: line.text if _name(line) else _pattern(line), min(pages, _MIN_PAGES)
        )
        if 2 * len(echoes) < len(row):
            continue
        known = set().union(*current.values())
        said = {word for line in headings for word in _words(line)}
        times = Counter(map(_words, row))
        for line in row:
            # A head that is the only place where its section is named stays, once, as its heading.
            if (name := _name(line)) and line not in paged and name not in known:
                known.add(name)
            elif times[_words(line)] > 1 or said.issuperset(_words(line)) or (name and _names(line) <= known):
                heads.add(line)
    return heads


def _starting_with_the_page(row: Sequence[TextLine]) -> set[TextLine]:
    """Lines such as "12 Fees" whose number is the page's. The same words come with another number."""
    numbers = defaultdict(set)
    for line in row:
        if (name := _name(line)) and name.isdigit():
            numbers[_words(line)].add(name)
    return {line for line in row if (_name(line) or "").isdigit() and len(numbers[_words(line)]) > 1}


def _words(line: TextLine) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W\d]{2,}", line.text.casefold()))


def _current(headings: Sequence[TextLine], lines: Sequence[TextLine]) -> dict[int, set[str]]:
    """For each page, the names of the sections that start on it, and of those that may run on to it."""
    on_page = defaultdict(list)
    for line in headings:
        on_page[line.spot.page].append(line)
    current = {}
    latest: dict[tuple[float, bool], set[str]] = {}  # for each kind of heading
    for page in range(lines[-1].spot.page + 1):
        current[page] = set().union(*latest.values(), *map(_names, on_page[page]))
        latest |= {(line.size, bool(_name(line))): _names(line) for line in on_page[page]}
    return current


def _name(line: TextLine) -> str | None:
    return parts[0].lstrip("§") if (parts := numbered(line.text)) else None


def _names(line: TextLine) -> set[str]:
    """Its number, any section numbers in it, and its title."""
    parts = numbered(line.text)
    title = re.sub(r"[\W\d]", "", (parts[1] if parts else line.text).casefold())
    dotted = (each for each in re.findall(NUMBER, line.text) if "." in each)
    return set(filter(None, (_name(line), title, *dotted)))


def _from_edge(line: TextLine) -> float:
    return min(line.spot.height, 1 - line.spot.height)


def _row(line: TextLine) -> int:
    return round(line.spot.height * 200)


def _pattern(line: TextLine) -> str:
    return re.sub(r"\d+", "9", line.text)


def _repeated(
    lines: Sequence[TextLine], key: Callable[[TextLine], str], least: int = _MIN_PAGES
) -> set[TextLine]:
    pages = defaultdict(set)
    for line in lines:
        pages[key(line), _row(line)].add(line.spot.page)
    return {line for line in lines if len(pages[key(line), _row(line)]) >= least}


def _text_area(lines: Sequence[TextLine]) -> tuple[float, float]:
    """How high and how low paragraphs reach. A line between the two is text, however often it recurs."""
    tops: dict[int, float] = {}
    feet: dict[int, float] = {}
    for upper, lower in pairwise(lines):
        page, gap = upper.spot.page, upper.spot.height - lower.spot.height
        wraps = (
            page == lower.spot.page and upper.size == lower.size and len(upper.text) > _MIN_PROSE_CHARACTERS
        )
        if wraps and 0 < gap < upper.size * _LINE_SPACING:
            tops[page] = max(tops.get(page, 0), upper.spot.height)
            feet[page] = min(feet.get(page, 1), lower.spot.height)
    if not tops:
        return 0, 1
    # A few pages may hold a figure or a long table that overruns.
    spare = len(tops) // 10
    return sorted(tops.values())[-1 - spare] + 0.003, sorted(feet.values())[spare] - 0.003
