"""Stores generations that were made elsewhere."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import asdict

from orchestrator.config.suite_loading import suite_tree
from orchestrator.logs.reader import LogReader
from orchestrator.store import shards
from orchestrator.store.expected import record_imported
from orchestrator.store.folder import Folder
from orchestrator.store.identity import restate_identity
from orchestrator.store.index import KEY
from orchestrator.store.items import item_key, items_table, write_items
from orchestrator.store.labels import plain_label, spelled_as_in
from orchestrator.store.lease import hold_lease
from orchestrator.store.manifest import Manifest, ModelEntry, refuse_change, refuse_foreign_folder
from orchestrator.store.merge import consolidate
from orchestrator.store.rows import OtherCause, Row, generation_id, rows_to_table
from orchestrator.store.run import StoredRun
from orchestrator.store.unfair import why_row_is_unfair
from providers.scrubbing import Scrubber
from suites.base import Imported, Suite, digest
from suites.errors import InputError

_BATCH = 200


def import_generations(
    folder: Folder, suite: Suite[Any], identity: Mapping[str, Any] | None, paths: Sequence[Path]
) -> tuple[int, int]:
    """Returns how many were added, and how many were there already. No `identity` means the run's own."""
    refuse_foreign_folder(folder)
    # Every file is read through once first, so that a fault in the last leaves the run as it was.
    items, total = {}, 0
    models: dict[str, None] = {}
    reader = LogReader(suite, paths)
    read = partial(_read, reader, Manifest.load(folder) or Manifest())
    for path in reader.files:
        for imported in read(path):
            items[item_key(imported.item)], models[imported.model] = imported.item, None
            total += 1
    if not total:
        raise InputError(f"{paths[0]} holds no generations.")
    with hold_lease(folder):
        manifest = Manifest.load(folder) or Manifest(suite=suite_tree(suite), identity=dict(identity or {}))
        if identity:
            restate_identity(StoredRun(folder, manifest), suite)
            refuse_change(manifest.identity, identity)
        for model in models.keys() & {each.model for each in manifest.planned}:
            raise InputError(
                f"This run sweeps a model called {model}. Import it into another run, or rename it."
            )
        write_items(folder, f"{digest(*items)}.parquet", items_table(items.values(), suite.measures))
        manifest.models |= {label: ModelEntry(imported=True) for label in models}
        manifest.save(folder)
        run = StoredRun(folder, manifest)
        before = len(run.stored())
        rows = _new_rows(run, suite, map(read, reader.files))
        batches = iter(lambda: list(islice(rows, _BATCH)), [])
        shards.write(folder, shards.WORKING, map(rows_to_table, batches))
        consolidate(folder)
        stored = run.stored()
        keys = stored.filter(pl.col("model").is_in(manifest.imported)).select(KEY)
        record_imported(folder, keys)
        added = len(stored) - before
    return added, total - added


def _read(reader: LogReader, manifest: Manifest, path: Path) -> Iterator[Imported]:
    known = [*manifest.imported, *(each.model for each in manifest.planned)]
    model_of, strategy_of = cache(partial(spelled_as_in, known=known)), cache(plain_label)
    for imported in reader.read(path):
        yield replace(imported, model=model_of(imported.model), strategy=strategy_of(imported.strategy))


def _new_rows(run: StoredRun, suite: Suite[Any], files: Iterable[Iterator[Imported]]) -> Iterator[Row]:
    """Several generations of one item are its repeats. A file that is imported again adds nothing."""
    stored = run.stored(["fingerprint"]).select("model", "strategy", "item_key", "fingerprint", "repeat")
    copies = Counter(row[:4] for row in stored.iter_rows())
    taken = {(*row[:3], row[4]) for row in stored.iter_rows()}
    repeats: Counter[tuple[str, ...]] = Counter()
    for file in files:
        in_file: Counter[tuple[str, ...]] = Counter()
        for imported in file:
            cell = (imported.model, imported.strategy, item_key(imported.item))
            text = (*cell, _fingerprint(imported))
            in_file[text] += 1
            if in_file[text] > copies[text]:
                copies[text] += 1
                # The lowest free number, so that a lost row gets its place back.
                while (*cell, repeats[cell]) in taken:
                    repeats[cell] += 1
                repeats[cell] += 1
                yield _row(imported, suite.name, cell[2], repeats[cell] - 1, text[3])


def _fingerprint(imported: Imported) -> str:
    generation = imported.generation
    return digest(generation.response, generation.reasoning or "", *filter(None, [imported.error]))


def _row(imported: Imported, suite: str, key: str, repeat: int, fingerprint: str) -> Row:
    item, model, strategy = imported.item, imported.model, imported.strategy
    identity = generation_id(model, key, strategy, repeat)
    row = Row(identity, model, suite, item.dataset, item.item_id, key, item.steps, strategy, repeat)
    row.input_tokens, row.output_tokens, row.fingerprint = (
        imported.input_tokens,
        imported.output_tokens,
        fingerprint,
    )
    row.finish(imported.generation)
    if imported.error:
        row.fail(OtherCause.LOGGED, Scrubber().error_line(imported.error))
    elif unfair := why_row_is_unfair(asdict(row)):
        row.fail(unfair.cause, unfair.detail)
    # A log may hold only a part of what was sent, so the fair-try rules do not judge by its prompt.
    row.prompt = imported.prompt
    return row
