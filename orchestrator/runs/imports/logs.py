"""Stores the generations of logs, all of them or none."""

import json
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import IO, Any

from orchestrator.config.suite_loading import suite_tree
from orchestrator.logs.masking import masked_line, scrubber_of
from orchestrator.logs.reader import Log, Logged, LogReader
from orchestrator.logs.tracing import trace_in
from orchestrator.runs.imports.records import Entry, Record, content_of
from orchestrator.runs.imports.result import ImportResult
from orchestrator.runs.imports.stored_ledger import open_ledger, save_ledger
from orchestrator.runs.run import StoredRun
from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.items import item_key, items_table, write_items
from orchestrator.store.manifest import Manifest, ModelEntry, plain_label, refuse_change, spelled_as_in
from orchestrator.store.merge import adding_to
from orchestrator.store.rows import Key, OtherCause, Row, generation_id
from orchestrator.store.verdicts import judge_row
from providers.finishes import SYNONYMS
from suites.base import Imported, Item, Suite, digest
from suites.errors import InputError, short_list
from suites.importing import listed_unfit


def import_logs(
    folder: Folder, suite: Suite[Any], identity: Mapping[str, Any], reader: LogReader, spool: IO[bytes]
) -> ImportResult:
    """Reads every log through before the run is touched. Their rows wait in `spool`, an empty file."""
    survey = _Survey(Manifest.load(folder) or Manifest(), suite.name, spool)
    records = [survey.record(log) for log in reader.logs]
    requests = survey.requests(reader.requests())
    if not any(record.entries for record in records):
        raise InputError(f"{reader.logs[0].path} holds no generations.")
    reader.paths.refuse_unused()
    _refuse_unfit(survey.unfit, sum(len(record.entries) for record in records), reader.allow_unfit)
    with adding_to(folder) as change:
        manifest = Manifest.load(folder) or Manifest(suite=suite_tree(suite), identity=dict(identity))
        run = StoredRun(folder, manifest)
        if identity != manifest.identity:
            run.restate_identity(suite)
            refuse_change(manifest.identity, identity)
        for model in survey.models:
            if not manifest.models.get(model, ModelEntry(imported=True)).imported:
                raise InputError(
                    f"This run sweeps a model called {model}. Import it into another run, or rename it."
                )
        ledger, row_ids = open_ledger(run, {record.path for record in records})
        ledger.add_logs(records, requests)
        expected = ledger.expected()
        models = {key.model for key in expected}
        shown = tuple(label for label in survey.models if label in models)
        manifest.models |= {label: ModelEntry(imported=True) for label in shown}
        needed = {key.item_key for key in expected}
        items = {key: item for key, item in survey.items.items() if key in needed}
        write_items(change.folder, f"{digest(*items)}.parquet", items_table(items.values(), suite.measures))
        shards.write_rows(change.folder, survey.rows(ledger.writes, row_ids))
        save_ledger(ledger, change.folder)
        manifest.save(change.folder)
    fresh = ledger.writes.keys() - row_ids
    added = len(fresh) - sum(key.item_key in survey.unfit_items for key in fresh)
    replaced = len((ledger.writes.keys() & row_ids) - ledger.restated)
    warnings = [*listed_unfit(survey.unfit), *survey.warnings, *ledger.warnings]
    warnings += [f"{path} was skipped: it is no log that a folder stands for." for path in reader.skipped]
    missing = len(expected - row_ids.keys() - ledger.writes.keys())
    known = len({entry.key for record in records for entry in record.entries} & row_ids.keys()) - replaced
    return ImportResult(
        folder.address, added, known, replaced, missing, shown, tuple(warnings), tuple(survey.unfit)
    )


def _refuse_unfit(unfit: Sequence[str], rows: int, is_allowed: bool) -> None:
    if len(unfit) == rows:
        raise InputError("\n".join([*listed_unfit(unfit), "No row fits, so nothing was imported."]))
    if unfit and not is_allowed:
        count = f"{len(unfit):,} of {rows:,} rows do not fit, so nothing was imported."
        raise InputError(
            "\n".join([*listed_unfit(unfit), f"{count} To bring in the rest, add --allow-unfit."])
        )


class _Survey:
    """What logs hold. Their text is kept in the spool, and not in memory."""

    def __init__(self, manifest: Manifest, suite: str, spool: IO[bytes]) -> None:
        self._suite, self._spool = suite, spool
        self._offsets: dict[Record, list[int]] = defaultdict(list)  # of each entry's row in the spool
        self.items: dict[str, Item] = {}
        self.models: dict[str, None] = {}
        self.warnings: list[str] = []
        self.unfit: list[str] = []
        self.unfit_items: set[str] = set()
        self._model = cache(partial(spelled_as_in, known=manifest.models))
        self._key: Callable[[str, str, str], Key] = cache(self._first_key)

    def requests(self, requests: Iterable[Logged]) -> list[Entry]:
        return [Entry(self._key_of(imported), place=origin.place) for imported, origin in requests]

    def record(self, log: Log) -> Record:
        path, warned = log.path, defaultdict(list)
        record = Record(is_task=bool(log.task), is_batch=log.is_batch, path=str(path.resolve()))
        record.name = log.task or record.name
        for imported, origin in log.read():
            key = self._key_of(imported)
            if origin.absent:
                record.absent.append(Entry(key, place=origin.place))
                continue
            # Reasoning is not content, since the last release stored some of it as ciphertext.
            others = {**imported.others, "reasoning": imported.generation.reasoning}
            if others.get("model"):
                others["model"] = digest(plain_label(others["model"]))
            content = content_of(key.strategy, key.item_key, imported.generation.response)
            cells, error = record.cells_of(others), digest(imported.error) if imported.error else ""
            record.entries.append(Entry(key, content, cells, origin.place, origin.call, origin.time, error))
            self._offsets[record].append(self._spool.tell())
            pickle.dump(judged_row(imported, self._suite, key), self._spool)
            if imported.unfit:
                self.unfit.append(masked_line(imported.unfit))
                self.unfit_items.add(key.item_key)
            if imported.warning:
                warned[imported.warning].append(len(record.entries))
        for warning, numbers in warned.items():
            self.warnings.append(f"{path}, {len(numbers):,} of its rows ({short_list(numbers)}): {warning}")
        record.checksum = sum(int(entry.content, 16) for entry in record.entries) % 2**63
        record.modified_ns = path.stat().st_mtime_ns
        return record

    def rows(self, writes: Mapping[Key, tuple[Record, int]], row_ids: Mapping[Key, int]) -> Iterator[Row]:
        """The rows that a ledger has chosen, each under the key that it gave and in place of any before."""
        for key, (record, at) in writes.items():
            self._spool.seek(self._offsets[record][at])
            row: Row = pickle.load(self._spool)
            row.model, row.repeat, row.supersedes = key.model, key.repeat, row_ids.get(key)
            row.generation_id = generation_id(key.model, key.item_key, key.strategy, key.repeat)
            yield row

    def _key_of(self, imported: Imported) -> Key:
        key = self._key(imported.model, imported.strategy, item_key(imported.item))
        self.items[key.item_key] = imported.item
        return key

    def _first_key(self, model: str, strategy: str, key: str) -> Key:
        self.models[self._model(model)] = None
        return Key(self._model(model), plain_label(strategy), 0, key)


def judged_row(imported: Imported, suite: str, key: Key) -> Row:
    """The row to store, with the verdict that a sweep would give it and no secret in its error."""
    row = Row.empty(suite, imported.item, key)
    row.input_tokens, row.output_tokens = imported.input_tokens, imported.output_tokens
    row.prompt, row.served_model = imported.prompt, imported.served_model
    row.finish(imported.generation)
    row.finish_reason = row.finish_reason and SYNONYMS.get(row.finish_reason, row.finish_reason)
    row.trace_id, row.logged_at, row.release = trace_in(imported.others)
    if imported.unfit:
        row.fail(OtherCause.UNFIT, masked_line(imported.unfit))
        return row
    if imported.error:
        row.fail(OtherCause.LOGGED, imported.error)
    judge_row(row)
    if row.cause is OtherCause.LOGGED and imported.error:
        row.fail(OtherCause.LOGGED, masked_line(_message(imported.error)))
        # Some programs write the error where the reply would be.
        row.response = row.response and scrubber_of(f"{imported.error} {row.response}")(row.response)
    return row


def _message(error: str) -> str:
    """The words of an error that was logged as JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(error), dict) and parsed.get("message"):
            return str(parsed["message"])
    return error
