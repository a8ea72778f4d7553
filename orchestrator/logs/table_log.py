"""A log that its suite reads as a table, with each row that does not fit in its place."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from orchestrator.logs import nested
from orchestrator.logs.paths import LogPaths
from orchestrator.logs.sample import Origin
from suites.arithmetic.importing import AUTHORS_FILE
from suites.base import Imported, digest
from suites.errors import InputError
from suites.files.records import MissingColumns, has_whole_records, is_parquet
from suites.importing import UnfitRows

_ADVICE = "Say where an input stands with log.inputs.NAME=PATH, or leave PATH empty if the log never has it."


class TableLog:
    def __init__(
        self,
        path: Path,
        read: Callable[[Path], Iterator[Imported]],
        paths: LogPaths,
        allow_unfit: bool,
        scratch: Path,
    ) -> None:
        self._path, self._read, self._allow_unfit = path, read, allow_unfit
        self._table = path
        # A flat log is copied too, where that lets its broken lines be passed over.
        may_be_broken = allow_unfit and path.name != AUTHORS_FILE
        if has_whole_records(path) and (paths or may_be_broken or nested.is_nested(path)):
            self._table = scratch / f"{digest(str(path))}.jsonl"
            nested.write_flat(path, paths, self._table)

    def read(self) -> Iterator[tuple[Imported, Origin]]:
        for imported in self._in_order():
            yield replace(imported, others={**imported.others, "model": imported.model}), Origin()

    def _in_order(self) -> Iterator[Imported]:
        """Rows that are to be stored must keep their places, or a log that has grown would not be known."""
        known, place = self._unfit if self._allow_unfit else {}, 0
        try:
            for row in self._fitting():
                while place in known:
                    yield known[place]
                    place += 1
                yield row
                place += 1
        except UnfitRows as unfit:
            yield from (row for at, row in unfit.rows.items() if at >= place or at not in known)

    @cached_property
    def _unfit(self) -> Mapping[int, Imported]:
        try:
            for _ in self._fitting():
                pass
        except UnfitRows as unfit:
            return unfit.rows
        return {}

    def _fitting(self) -> Iterator[Imported]:
        try:
            yield from self._read(self._table)
        except UnfitRows as unfit:
            rows = {at: replace(row, unfit=self._renamed(row.unfit or "")) for at, row in unfit.rows.items()}
            raise UnfitRows(rows) from None
        except InputError as error:
            if self._table == self._path:
                raise
            said = self._renamed(str(error))
            raise InputError(f"{said} {_ADVICE}" if isinstance(error, MissingColumns) else said) from None

    def _renamed(self, message: str) -> str:
        """Messages name the user's own file, and not its flat copy."""
        if self._table == self._path:
            return message
        place = f"{self._path}, {'row' if is_parquet(self._path) else 'line'}"
        return message.replace(f"{self._table}, line", place).replace(str(self._table), str(self._path))
