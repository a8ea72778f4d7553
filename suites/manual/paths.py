"""Compares the sections that a case needs with those that the model was shown and those that it applied."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, Literal, NamedTuple

from suites.base import Generation, Item
from suites.grading.answers import without_reasoning
from suites.grading.numbers import plain
from suites.grading.qualifiers import is_hedged_remark
from suites.grading.tables import MarkdownRow, rows
from suites.manual.replies import ASIDE

MAX_STATED = 200

Shown = Literal["whole", "part", "no"]

_PATH_TAG = re.compile(r"<(/?)path>", re.IGNORECASE)
_SECTION = re.compile(r"(?<![\d.])\d{1,3}\.\d{1,4}(?!\d)")
_LEVEL = re.compile(r"(?<![\d.])-?\d{1,9}(?!\.?\d)")


class Stated(NamedTuple):
    section: str
    level: int


class Departure(NamedTuple):
    hop: int  # counted from 1
    kind: str


def shown(section: str, generation: Generation) -> Shown:
    notes = generation.notes or {}
    if section in notes.get("opened_in_part", ()):
        return "part"
    return "whole" if notes.get("whole_manual") or section in notes.get("opened", ()) else "no"


def stated_path(response: str) -> list[Stated]:
    """The lines between the last pair of path tags."""
    text, block, start = without_reasoning(response), "", None
    for tag in _PATH_TAG.finditer(text):
        if tag[1] and start is not None:
            block = text[start : tag.start()]
        start = None if tag[1] else tag.end()
    return list(islice(_stated(block), MAX_STATED))


def _stated(block: str) -> Iterator[Stated]:
    lines = [plain(line).replace("-0-", "0") for line in block.splitlines()]
    for line, row in zip(lines, rows(lines), strict=True):
        if section := _SECTION.search(line):
            level = _level_in_row(row) if row else _level(line[section.end() :])
            if level is not None:
                yield Stated(f"§{section[0]}", level)


def _level_in_row(row: MarkdownRow) -> int | None:
    at, section = next((at, found) for at, cell in enumerate(row.cells) if (found := _SECTION.search(cell)))
    row.cells[at] = row.cells[at][section.end() :]
    place = row.result_place(lambda cell: _level(cell) is not None, at)
    return None if place is None else _level(row.cells[place])


def _level(text: str) -> int | None:
    """The last whole number, as in "14 + 3 = 17 (reading 52), go to §5.2", unless it is hedged."""
    text = ASIDE.sub("", text)
    levels = list(_LEVEL.finditer(text))
    if not levels or any(is_hedged_remark(text[each.end() :].split(",")[0]) for each in levels[-2:]):
        return None
    return int(levels[-1][0])


def first_departure(item: Item, generation: Generation) -> Departure | None:
    """Where a wrong generation first left the path, if that can be told."""
    needed = item.data["sections"]
    unseen = next((hop for hop, name in enumerate(needed, 1) if shown(name, generation) == "no"), None)
    stated = stated_path(generation.response) if "path" in item.data else []
    wrong_hop = _first_wrong_hop(item.data, stated) if stated else None
    # After a wrong turn the later sections are never opened, so the turn is the error, and not the search.
    if wrong_hop and (unseen is None or wrong_hop.hop < unseen):
        return wrong_hop
    return None if unseen is None else Departure(unseen, "not_found")


def _first_wrong_hop(data: Mapping[str, Any], stated: list[Stated]) -> Departure | None:
    needed, path = data["sections"], data["path"]
    for at, (section, hop) in enumerate(zip(needed, path, strict=True)):
        if at == len(stated):
            return Departure(at + 1, "stopped_early")
        given = stated[at]
        if given.section == section:
            if given.level == hop["level"]:
                continue
            ignored = hop["overridden_by"] and given.level == path[at - 1]["level"] + hop["own_change"]
            return Departure(at + 1, "exception_ignored" if ignored else "wrong_level")
        if at and given.section in path[at - 1]["ways"]:
            return Departure(at, "wrong_turn")
        if given.section in hop["look_alikes"]:
            return Departure(at + 1, "look_alike")
        return Departure(at + 1, "skipped" if given.section in needed[at + 1 :] else "wrong_section")
    return Departure(len(needed), "wrong_turn") if len(stated) > len(needed) else None
