"""Decides which generation each logged row is, from where it stood in its source."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

from orchestrator.runs.imports.older_rows import OlderRows
from orchestrator.runs.imports.records import REQUESTS, Entry, Record
from orchestrator.runs.imports.same_log import has_own_ids, is_same_log, shared_rows
from orchestrator.store.rows import Key

Cell = tuple[str, str, str]


class Ledger:
    """A run's records while logs are added to them.

    A new log comes as a record whose keys all have repeat 0. Each gets its true key here.
    """

    def __init__(
        self,
        records: dict[str, Record],
        stored: Collection[Key],
        listed: Collection[Key],
        given: Collection[str],
    ) -> None:
        self.records, self._stored, self._given = records, stored, given
        self.changed: set[str] = set()
        self.listed = set(listed)  # what earlier imports brought or planned
        self.writes: dict[Key, tuple[Record, int]] = {}  # the log and the row from which each is to be stored
        self.restated: set[Key] = set()  # the writes that only bring an older import up to date
        self.warnings: list[str] = []
        self.taken = set(stored)
        self._next_repeat: Counter[Cell] = Counter()
        self.older = OlderRows(self.warnings.append)
        self._matched: set[str] = set()
        self._by_call: dict[str, Entry] = {}
        self._by_request: dict[tuple[str, Cell], list[Entry]] = defaultdict(list)
        self._answered: set[tuple[str, Cell]] = set()
        for record in records.values():
            for entry in chain(record.entries, record.absent):
                if entry.key and entry.key not in stored and entry.key not in listed:
                    entry.key = None
                    self.changed.add(record.name)
                if entry.key:
                    self.taken.add(entry.key)
                    if entry.call:
                        self._by_call[entry.call] = entry
                    if entry.is_older:
                        self.older.add_claimed(entry.key, entry.content)
                    if entry.place:
                        self._by_request[entry.place, _cell(entry)].append(entry)

    def expected(self) -> set[Key]:
        """Every generation that an import has brought or planned."""
        return self.listed | self.taken

    def unrecorded(self) -> set[Key]:
        """The stored generations that no record names."""
        recorded = (entry.key for record in self.records.values() for entry in record.entries)
        return set(self._stored).difference(recorded)

    def add_logs(self, logs: Sequence[Record], requests: Sequence[Entry]) -> None:
        """`requests` are those of the batches among the logs."""
        # A batch's failures go first, so that the output of a batch that retried them finds them.
        for log in sorted(logs, key=lambda log: not (log.is_batch and all(e.error for e in log.entries))):
            if log.is_task:
                self._add_tries(log)
            else:
                self._add_rows(log)
        if any(log.is_batch for log in logs):
            self._add_requests(requests)

    def new_key(self, key: Key) -> Key:
        """The lowest free repeat of this key's item, which is then taken."""
        cell = key.model, key.strategy, key.item_key
        while (key := key._replace(repeat=self._next_repeat[cell])) in self.taken:
            self._next_repeat[cell] += 1
        self.taken.add(key)
        return key

    def _add_tries(self, new: Record) -> None:
        """Adds a log whose rows each name their place. It may retry an earlier log, or be a later copy."""
        record = self.records.setdefault(new.name, Record(new.name, is_task=True))
        placed = {entry.place: entry for entry in record.entries if entry.key}
        planned = {entry.place: entry for entry in record.absent if entry.key and entry.place}
        unnamed = [entry for entry in record.absent if entry.key and not entry.place]
        older = self.older.keys_of(new, sorted(range(len(new.entries)), key=lambda at: new.entries[at].time))
        for at, entry in enumerate(new.entries):
            before = self._by_call.get(entry.call or "") or placed.get(entry.place)
            if before and _cell(before) != _cell(entry):
                before = None
            self._release(planned.pop(entry.place or "", None))
            if at in older and not (before and before.is_older and before.content == entry.content):
                self._take_older(entry, older[at], new, at)
            elif before is None:
                self._add(entry, new, at)
            elif self._outranks(entry, before) or self._is_lost(before):
                before.content, before.time, before.error = entry.content, entry.time, entry.error
                before.call = entry.call
                entry.key = self._write(before, new, at).key
            else:
                entry.key = before.key
            placed[entry.place] = before if before and before.key == entry.key else entry
            if entry.call:
                self._by_call[entry.call] = placed[entry.place]
        for entry in new.absent:
            if entry.place and entry.place not in placed and entry.place not in planned:
                planned[entry.place] = self._plan(entry)
        total = max(len(new.entries) + len(new.absent), len(record.entries) + len(record.absent))
        unnamed = self._replan(unnamed, new.absent, total - len(placed) - len(planned))
        record.entries, record.absent = list(placed.values()), [*planned.values(), *unnamed]
        self.changed.add(new.name)

    def _add_rows(self, new: Record) -> None:
        """Adds a log whose rows are known only by their order."""
        old, shared = self._earlier(new)
        older = {} if old else self.older.keys_of(new, range(len(new.entries)))
        fresh = [entry for at, entry in enumerate(new.entries) if at not in shared and at not in older]
        # A batch that repeats a request which has succeeded is another round, and no retry of failures.
        is_retry = new.is_batch and not any(self._has_succeeded(entry) for entry in fresh)
        for at, entry in enumerate(new.entries):
            request = entry.place or "", _cell(entry)
            if at in older:
                self._take_older(entry, older[at], new, at)
            elif (before := shared.get(at)) and before.key:
                entry.key, entry.is_older = before.key, before.is_older
                if self._is_lost(entry):
                    self._write(entry, new, at)
            elif not (new.is_batch and self._fill_request(entry, is_retry, new, at)):
                self._add(entry, new, at)
                if before:
                    before.key = entry.key
            # A line that was imported without its request may stand under the server's name for the model.
            if new.is_batch and (at not in shared or request[1] != _cell(entry)):
                self._by_request[request].append(entry)
                if not entry.error and at not in shared:
                    self._answered.add(request)
        if old is None:
            new.absent = [self._plan(entry) for entry in new.absent]
            if new.name in self.records:
                new.name = Record().name  # it came with another run, in which it has since changed
            kept = new
        elif len(new.entries) > len(old.entries):
            total = max(len(each.entries) + len(each.absent) for each in (old, new))
            new.name, new.absent = old.name, self._replan(old.absent, new.absent, total - len(new.entries))
            kept = new
        else:
            kept = old
            if old.path == new.path or not Path(old.path).exists():
                old.path, old.modified_ns = new.path, new.modified_ns
        self.records[kept.name] = kept
        self.changed.add(kept.name)
        self._matched.add(kept.name)

    def _add_requests(self, requests: Sequence[Entry]) -> None:
        """Plans each of a batch's requests as often as any of them has just been answered."""
        record = self.records.setdefault(REQUESTS, Record(REQUESTS))
        names = [(entry.place or "", _cell(entry)) for entry in requests]
        rounds = max((self._rounds(name) for name in names if name in self._answered), default=1)
        for name, request in zip(names, requests, strict=True):
            for _ in range(self._rounds(name), rounds):
                record.absent.append(self._plan(Entry(request.key, place=request.place)))
        record.absent = [entry for entry in record.absent if entry.key and entry.key not in self.writes]
        self.changed.add(REQUESTS)

    def _rounds(self, request: tuple[str, Cell]) -> int:
        """How many batches the request was part of. The choices of one reply share a call."""
        latest = {entry.key: entry for entry in self._by_request[request]}
        return len({entry.call or entry.key for entry in latest.values()})

    def _has_succeeded(self, entry: Entry) -> bool:
        return any(
            each.content and not each.error for each in self._by_request[entry.place or "", _cell(entry)]
        )

    def _fill_request(self, entry: Entry, is_retry: bool, log: Record, at: int) -> bool:
        """Gives a batch's line the key of its request, if that has no reply yet, or only a failure."""
        latest = {each.key: each for each in self._by_request[entry.place or "", _cell(entry)]}
        for key, before in latest.items():
            is_unanswered = not before.content and self._is_lost(before)
            if is_unanswered or (is_retry and before.error and not entry.error):
                entry.key = key
                self._write(entry, log, at)
                return True
        return False

    def _earlier(self, new: Record) -> tuple[Record | None, dict[int, Entry]]:
        """The record of this log, if it was imported before. Whatever is a guess gets a warning."""
        records = [each for each in self.records.values() if each.path and any(e.key for e in each.entries)]
        records.sort(key=lambda each: (each.name in self._matched, -len(each.entries)))
        records.sort(key=lambda each: (each.name != new.name, each.path != new.path))
        alike = None
        for old in records:
            if not (shared := shared_rows(old, new)):
                continue
            given = {*self._given, old.path} if old.name in self._matched else self._given
            if old.name == new.name:
                return old, shared
            if is_same_log(old, new, given):
                is_rewritten = old.modified_ns != new.modified_ns and len(shared) == len(new.entries)
                if not has_own_ids(old, new) and (old.path != new.path or is_rewritten):
                    self.warnings.append(
                        f"{new.path} has the same {len(shared):,} rows as {old.path} had, so it is taken for "
                        "that log and they are not added again. If it logs other calls, give both files a "
                        "column that tells them apart, such as the time, and import them into a new run."
                    )
                return old, shared
            alike = alike or (old, len(shared))
        if alike:
            self.warnings.append(
                f"{new.path} has the same {alike[1]:,} rows as {alike[0].path}. Its name suggests another "
                "log, so all its rows are added. If it is a copy, they now count twice."
            )
        elif records and records[0].path == new.path:
            self.warnings.append(
                f"{new.path} no longer holds the rows that were imported from it, so it is taken for a new "
                "log and all its rows are added. If it was only edited, import it into a new run."
            )
        return None, {}

    def _take_older(self, entry: Entry, key: Key, log: Record, at: int) -> None:
        self.older.claim(key, entry.content)
        entry.key, entry.is_older = key, True
        self.restated.add(key)
        self._write(entry, log, at)

    def _outranks(self, entry: Entry, before: Entry) -> bool:
        if entry.time != before.time or (entry.content, entry.error) == (before.content, before.error):
            return entry.time > before.time
        # One try, withdrawn or restored since. Of two copies that are given together, the withdrawn counts.
        return bool(entry.error) or before.key not in self.writes

    def _is_lost(self, entry: Entry) -> bool:
        return entry.key not in self._stored and entry.key not in self.writes

    def _write(self, entry: Entry, log: Record, at: int) -> Entry:
        if entry.key:
            self.writes[entry.key] = log, at
        return entry

    def _add(self, entry: Entry, log: Record, at: int) -> None:
        self._write(self._plan(entry), log, at)

    def _plan(self, entry: Entry) -> Entry:
        entry.key = entry.key and self.new_key(entry.key)
        return entry

    def _release(self, entry: Entry | None) -> None:
        if entry and entry.key:
            self.taken.discard(entry.key)
            self.listed.discard(entry.key)
            self._next_repeat[_cell(entry)] = 0

    def _replan(self, planned: list[Entry], absent: Sequence[Entry], count: int) -> list[Entry]:
        """Keeps `count` entries for the samples that a log plans and does not name."""
        count = max(count, 0)
        for entry in planned[count:]:
            self._release(entry)
        more = [entry for entry in absent if not entry.place][: max(count - len(planned), 0)]
        return [*planned[:count], *map(self._plan, more)]


def _cell(entry: Entry) -> Cell:
    return (entry.key.model, entry.key.strategy, entry.key.item_key) if entry.key else ("", "", "")
