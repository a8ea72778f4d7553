"""Tells whether a file is a log that was imported before, where its rows carry no identity of their own.

Rows are never compared one by one, since a model often gives the same reply twice. Only a whole log can be
known again: by holding the same rows, and by where it stands.
"""

import calendar
import re
from collections.abc import Collection
from pathlib import Path

from orchestrator.runs.imports.records import Entry, Record

# A column in which lm-eval or OpenAI names the run or the call, so that equal rows are surely the same.
_OWN_IDS = {"lmevalrun", "batchrequest"}
_DATES = (*calendar.day_name, *calendar.day_abbr, *calendar.month_name[1:], *calendar.month_abbr[1:])
_COUNTER = re.compile(rf"\d+|(?<![a-z])(?:{'|'.join(_DATES)})(?![a-z])", re.IGNORECASE)


def shared_rows(old: Record, new: Record) -> dict[int, Entry]:
    """The old entry for each new row, if one log holds all of the other: sorted anew, or grown at one end."""
    count = min(len(old.entries), len(new.entries))
    if not count:
        return {}
    places = [(old.columns.index(name), at) for at, name in enumerate(new.columns) if name in old.columns]

    def row(entry: Entry, side: int) -> tuple[str, ...]:
        cells = (entry.cells[pair[side]] if pair[side] < len(entry.cells) else "" for pair in places)
        return entry.content, *cells

    for start in dict.fromkeys((0, len(new.entries) - count)):
        if all(row(old.entries[at], 0) == row(new.entries[start + at], 1) for at in range(count)):
            return dict(enumerate(old.entries[:count], start))
    if (old.checksum, len(old.entries)) != (new.checksum, len(new.entries)):
        return {}
    before = sorted(old.entries, key=lambda entry: row(entry, 0))
    after = sorted(range(count), key=lambda at: row(new.entries[at], 1))
    pairs = dict(zip(after, before, strict=True))
    return pairs if all(row(new.entries[at], 1) == row(entry, 0) for at, entry in pairs.items()) else {}


def has_own_ids(old: Record, new: Record) -> bool:
    """Whether both logs carry their tool's own ids, so that shared rows are the same without a guess."""
    return bool(_OWN_IDS & {*old.columns} & {*new.columns})


def is_same_log(old: Record, new: Record, given: Collection[str]) -> bool:
    """Whether two logs that share their rows are one. `given` holds the paths that are being imported."""
    was, now = Path(old.path), Path(new.path)
    is_whole, are_both_given = len(old.entries) == len(new.entries), old.path in given
    if was == now:
        return True
    if has_own_ids(old, new):
        # lm-eval's rows name no model, so their folders may be all that tells two models apart.
        return not are_both_given or _model(old) == _model(new)
    if _COUNTER.sub("#", old.path) == _COUNTER.sub("#", new.path):
        # Numbered or dated files are a series, unless this very file was renamed.
        has_moved = not was.exists() or was.stat().st_mtime_ns != old.modified_ns
        return is_whole and has_moved and new.modified_ns == old.modified_ns
    if _is_named_as_copy(was, now) and (was.parent == now.parent or not are_both_given):
        return True
    return not are_both_given and (is_whole or not was.exists())


def _model(record: Record) -> str | None:
    key = record.entries[0].key
    return key and key.model


def _is_named_as_copy(first: Path, second: Path) -> bool:
    """As log.csv and log.xlsx, `log (1).csv` or log.csv.1."""
    one, other = (set(re.findall(r"[^\W_]+", path.stem.casefold())) for path in (first, second))
    return one <= other or other <= one
