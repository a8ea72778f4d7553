"""Text with no markup, divided at its numbered lines."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from suites.manual.readers.drafts import Draft, Heading, divide, nest, numbered

# A line of a table of contents ends with dots and a page number.
CONTENTS_ENTRY = re.compile(r"(?:\. ?){4}\s*\d+$")

_MAX_TITLE_CHARACTERS = 100
_SHORT_LINE_CHARACTERS = 60  # a line that was wrapped is longer
_MAX_TITLE_WORDS_BEFORE_A_STOP = 6
_MAX_CONTENTS_GAP = 6  # lines between two entries of a table of contents, which may wrap
_RULED = re.compile(r"[-=~*^_#+\s]*")  # a blank line, or one that underlines a heading
_STOP = re.compile(r"""[.:;?!]["'”’)]*$""")
_BEFORE_A_CITATION = re.compile(r"(?i)(?:\b(?:sections?|see|in|of|under|by)|§)$")
_BELOW_DIVISIONS = 20  # the level of section 1, deeper than any chapter or part


class _Numbered(NamedTuple):
    at: int
    id: str
    title: str
    set_apart: bool  # by a blank line above it

    @property
    def is_division(self) -> bool:
        return " " in self.id

    @property
    def order(self) -> tuple[str, ...]:
        return tuple(
            each.zfill(4) if each.isdigit() else each for each in re.findall(r"\d+|[A-Za-z]", self.id)
        )


def read_lines(lines: Sequence[str]) -> list[Draft]:
    return nest(divide(lines, numbered_headings(lines)))


def numbered_headings(lines: Sequence[str]) -> list[Heading]:
    """The lines that start with a section's number, and not with a list's, a quantity or a citation."""
    found = _chosen(lines)
    if len(found) < 2:
        return []
    kinds = list(dict.fromkeys(each.id.split()[0] for each in found if each.is_division))
    levels = [_level(each, kinds) for each in found]
    headings = []
    for place, each in enumerate(found):
        last = place + 1 == len(found)
        below = lines[each.at + 1 : len(lines) if last else found[place + 1].at]
        underlined = _is_underlined(lines, each.at)
        if underlined or _is_title(
            each.title, below, has_parts=not last and levels[place + 1] > levels[place]
        ):
            headings.append(Heading(each.at, each.at + 1 + underlined, levels[place], lines[each.at]))
        else:
            # A numbered paragraph: its first line is text, and the number alone heads it.
            headings.append(Heading(each.at, each.at, levels[place], each.id))
    return headings


def _chosen(lines: Sequence[str]) -> list[_Numbered]:
    candidates = _without_contents(list(_candidates(lines)), lines)
    chosen = {each for each in candidates if each.is_division or _is_underlined(lines, each.at)}
    # Numbering may start again in each chapter or part.
    groups = [
        list(group) for between, group in groupby(candidates, lambda each: each.is_division) if not between
    ]
    dotted = [_longest_rising([each for each in group if len(each.order) > 1]) for group in groups]
    in_chapters = any(each.id.startswith("Chapter") for each in chosen)
    for group, sequence in zip(groups, dotted, strict=True):
        if sum(map(len, dotted)) < 2:
            chosen.update(_longest_rising(group))
        else:
            chosen.update(sequence if in_chapters else _with_plain_numbers(group, sequence))
    return sorted(chosen)


def _level(line: _Numbered, kinds: list[str]) -> int:
    """Of chapters and parts, the kind that comes first holds the other."""
    if not line.is_division:
        return _BELOW_DIVISIONS + len(line.order)
    return 0 if line.id.startswith(("Appendix", "Annex")) else kinds.index(line.id.split()[0])


def _is_underlined(lines: Sequence[str], at: int) -> bool:
    below = lines[at + 1].strip() if at + 1 < len(lines) else ""
    return bool(_RULED.fullmatch(below)) and len(below) > 2 and abs(len(below) - len(lines[at].strip())) < 5


def _is_title(words: str, below: Sequence[str], has_parts: bool) -> bool:
    if not has_parts and all(map(_RULED.fullmatch, below)):
        return False
    if words.endswith((".", ",", ";")) and len(words.split()) > _MAX_TITLE_WORDS_BEFORE_A_STOP:
        return False
    if not below or _RULED.fullmatch(below[0]):
        return len(words) <= _MAX_TITLE_CHARACTERS
    return len(words) <= _SHORT_LINE_CHARACTERS and not below[0].lstrip()[0].islower()


def _candidates(lines: Sequence[str]) -> Iterator[_Numbered]:
    may_start = True
    for at, line in enumerate(lines):
        text = " ".join(line.split())
        parts = numbered(text) if may_start and not CONTENTS_ENTRY.search(text) else None
        if parts and _starts_a_section(text, parts[1]):
            yield _Numbered(at, *parts, set_apart=at == 0 or not lines[at - 1].strip())
        ended = parts or len(text) <= _SHORT_LINE_CHARACTERS or _RULED.fullmatch(text) or _STOP.search(text)
        may_start = bool(ended) and not _BEFORE_A_CITATION.search(text)


def _starts_a_section(line: str, title: str) -> bool:
    if re.match(r"\d+(?:\s|$)", line):
        return title[:1].isupper()  # and so not a page's number, a quantity or a row of figures
    # "2.1. debian/rules" is a heading, and "2.1 tonnes" is not.
    if title[:1].islower():
        return bool(re.match(r"\S+\.\d+\. ", line))
    return not title.startswith((",", ";", "|"))


def _without_contents(found: list[_Numbered], lines: Sequence[str]) -> list[_Numbered]:
    """A table of contents is a run of numbered lines, close together, that come again later."""
    names = [(each.id.split()[-1], re.sub(r"[\W\d]", "", each.title.casefold())[:8]) for each in found]
    last = dict(zip(names, found, strict=True))
    runs: list[list[int]] = []
    for name, each in zip(names, found, strict=True):
        if last[name] is not each and name[1]:
            if not runs or each.at - runs[-1][-1] > _MAX_CONTENTS_GAP:
                runs.append([])
            runs[-1].append(each.at)
    spans = (range(run[0], run[-1] + 1) for run in runs if len(run) > 1)
    # Most of its lines are entries, where most of a manual's own are text.
    starts = {each.at for each in found}
    contents = {
        at
        for span in spans
        if 3 * sum(at in starts for at in span) > 2 * sum(bool(lines[at].strip()) for at in span)
        for at in span
    }
    return [each for each in found if each.at not in contents]


def _with_plain_numbers(found: list[_Numbered], dotted: list[_Numbered]) -> list[_Numbered]:
    """Numbers such as 2.1 set the sequence. A plain 3 joins it only where it fits and continues no list."""
    kept: list[_Numbered] = []
    following = listed = 0
    for place, each in enumerate(found):
        if following < len(dotted) and each is dotted[following]:
            before = found[place - 1]
            if place and before.order == each.order[:1] and (not kept or kept[-1].order <= before.order):
                kept[-1:] = [*(one for one in kept[-1:] if one.order != before.order), before]
            kept.append(each)
            following, listed = following + 1, 0
        elif len(each.order) == 1 and each.order[0].isdigit():
            number = int(each.order[0])
            if kept and number in (1, listed + 1):
                listed = number
            elif (not kept or kept[-1].order < each.order) and (
                following == len(dotted) or each.order < dotted[following].order[:1]
            ):
                kept.append(each)
    return kept


def _longest_rising(found: list[_Numbered]) -> list[_Numbered]:
    ends: list[int] = []  # for each length, the place of the lowest number that ends a sequence so long
    orders = [each.order for each in found]
    before: dict[int, int | None] = {}
    for place, order in enumerate(orders):
        length = bisect_left(ends, order, key=orders.__getitem__)
        before[place] = ends[length - 1] if length else None
        # Of two lines with one number, the heading is the one that is set apart, or else the first.
        rival = found[ends[length]] if length < len(ends) else None
        if rival is None or rival.order != order or found[place].set_apart > rival.set_apart:
            ends[length : length + 1] = [place]
    chain, at = [], ends[-1] if ends else None
    while at is not None:
        chain.append(found[at])
        at = before[at]
    return chain[::-1]
