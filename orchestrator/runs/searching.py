"""Finds the generations whose pages in the viewer show some text."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from suites.turns import turns_of

_TEXTS, _AS_JSON = ("response", "reasoning", "error"), ("turns", "notes")
_IDS = {"row_id": pl.Int64, "generation_id": pl.String}
_MOST_THREADS = 8  # each holds one row group in memory
_WORD = re.compile(r"\w+")


class _Part(NamedTuple):
    """One row group."""

    every: pl.Series  # the generation id of each row
    found: pl.DataFrame  # the ids of those that hold the text


def search(address: str, text: str, in_prompts: bool) -> pl.Series:
    """The ids of the generations that hold the text, in any letter case.

    Prompts are searched apart from the rest, since every one holds the words that a reply is asked for.
    """
    run, finder = StoredRun.open(address), _Finder(text, in_prompts)
    names = [entry.name for entry in shards.listed(run.folder, shards.GENERATION_FOLDERS)]

    def read_ahead(name: str) -> list[_Part]:
        return list(shards.read_checked(run.folder, name, finder.rows))

    with ThreadPoolExecutor(min(pa.cpu_count(), _MOST_THREADS)) as threads:
        ahead = {name: threads.submit(read_ahead, name) for name in names}

    def read(name: str, file: pq.ParquetFile) -> Iterator[_Part]:
        is_read = name in ahead and not ahead[name].exception()
        return iter(ahead[name].result()) if is_read else finder.rows(name, file)

    # The scan follows the rows that a sweep moved meanwhile, and deals with files that could not be read.
    parts = list(shards.scan(run.folder, shards.GENERATION_FOLDERS, read))
    none = pl.DataFrame(schema=_IDS)
    found = pl.concat([none, *(part.found for part in parts)])
    every = pl.concat([none["generation_id"], *(part.every for part in parts)])
    if len(found) < every.is_in(found["generation_id"].implode()).sum():
        # Some of these generations have another row, which may be the one that counts.
        found = found.join(run.stored().select("row_id"), on="row_id", how="semi")
    return found["generation_id"]


class _Finder:
    def __init__(self, text: str, in_prompts: bool) -> None:
        self._text, self._words = text.lower(), _words(text)
        self._texts: tuple[str, ...] = ("prompt",) if in_prompts else _TEXTS
        self._as_json: tuple[str, ...] = () if in_prompts else _AS_JSON
        self._holds = _contains(self._texts, text)
        # What has no letter case, such as a number, is found several times faster, and rules out most rows.
        caseless = max(re.findall(r"[ -@]*", text), key=len)
        self._may_hold = pl.any_horizontal(pl.col(self._texts).str.contains(caseless, literal=True))
        # JSON escapes neither letters nor digits, so only rows with the longest run of them need decoding.
        self._may_be_inside = _contains(_AS_JSON, max(re.findall("[A-Za-z0-9]*", text), key=len))

    def rows(self, _name: str, file: pq.ParquetFile) -> Iterator[_Part]:
        columns = [*_IDS, *self._texts, *self._as_json]
        for group in range(file.num_row_groups):
            rows = pl.DataFrame(file.read_row_group(group, columns, use_threads=False))
            found = rows.filter(self._may_hold).filter(self._holds)[[*_IDS]]
            if any(rows[name].count() for name in self._as_json):
                others = rows.filter(self._may_be_inside).join(found, on="row_id", how="anti")
                inside = [self._is_inside(*each) for each in others[[*_AS_JSON]].iter_rows()]
                found = found.vstack(others.filter(pl.Series(inside, dtype=pl.Boolean))[[*_IDS]])
            yield _Part(rows["generation_id"], found)

    def _is_inside(self, turns: str | None, notes: str | None) -> bool:
        """A page writes a call both as `tool {"a": 1}` and as `tool(a=1)`, so calls are matched by words."""
        texts: list[str] = []
        calls: list[str] = []
        for turn in turns_of(turns):
            texts += [turn.response, turn.reasoning or "", *(each.content for each in turn.sent)]
            made = [*turn.tool_calls, *(call for each in turn.sent for call in each.tool_calls)]
            calls += [f"{call.name} {call.arguments}" for call in made]
        # The calls of a team's own agent, and of an imported conversation, stand only in the notes.
        calls.append(" ".join(_texts_in(msgspec.json.decode(notes or "{}"))))
        if any(self._text in each.lower() for each in (*texts, *calls)):
            return True
        return bool(self._words) and any(self._words in _words(each) for each in calls)


def _contains(columns: tuple[str, ...], text: str) -> pl.Expr:
    return pl.any_horizontal(pl.col(columns).str.contains(f"(?i){pl.escape_regex(text)}")).fill_null(False)


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text.lower()))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)
