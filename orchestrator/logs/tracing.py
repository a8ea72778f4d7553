"""Finds a call's trace id, time and release among the other things that its log says of it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from suites.files.records import column_key

# The names that each goes by, the surest first.
_TRACE_IDS = ("traceid", "requestid", "conversationid", "recordid")
_TIMES = ("time", "timestamp", "starttime", "createdat", "created")
_RELEASES = ("release", "appversion")
# Seconds since 1970, or thousandths, millionths or billionths of them, between the years 2001 and 2286.
_SINCE_1970 = re.compile(r"([1-9]\d{9})(?:\.(\d+)|((?:\d{3}){0,3})(?:\.0)?)")
_key = lru_cache(maxsize=1024)(column_key)


def trace_in(cells: Mapping[str, Any]) -> tuple[str | None, str | None, str | None]:
    if isinstance(metadata := cells.get("metadata"), dict):
        cells = {**metadata, **cells}
    plain = {_key(name): cell for name, cell in cells.items() if not isinstance(cell, dict | list | None)}

    def first(names: tuple[str, ...]) -> str | None:
        return next(filter(None, (str(plain.get(name, "")).strip() for name in names)), None)

    time = first(_TIMES)
    return first(_TRACE_IDS), time and _in_iso_form(time), first(_RELEASES)


def _in_iso_form(time: str) -> str:
    """In UTC where the zone is known. A time that could be read in two ways stays as it was written."""
    if parts := _SINCE_1970.fullmatch(time):
        return datetime.fromtimestamp(float(f"{parts[1]}.{parts[2] or parts[3] or 0}"), UTC).isoformat()
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(time)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
    return time
