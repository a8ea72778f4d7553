"""Stores generations that were made elsewhere."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from orchestrator import __version__
from orchestrator.config.suite_loading import suite_tree
from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.items import item_key, items_table, write_items
from orchestrator.store.lease import hold_lease
from orchestrator.store.manifest import Manifest, refuse_change, refuse_foreign_folder
from orchestrator.store.merge import consolidate
from orchestrator.store.rows import Row, generation_id, rows_to_table
from orchestrator.store.run import StoredRun
from orchestrator.store.unfair import why_row_is_unfair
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
    for path in paths:
        for imported in suite.read_generations(path):
            items[item_key(imported.item)], models[imported.model] = imported.item, None
            total += 1
    if not total:
        raise InputError(f"{paths[0]} holds no generations.")
    with hold_lease(folder):
        manifest = Manifest.load(folder) or Manifest(suite=suite_tree(suite), identity=dict(identity or {}))
        refuse_change(manifest.identity, identity or manifest.identity)
        for model in models.keys() & {each.model for each in manifest.planned}:
            raise InputError(
                f"This run sweeps a model called {model}. Import it into another run, or rename it."
            )
        write_items(folder, f"{digest(*items)}.parquet", items_table(items.values(), suite.measures))
        manifest.imported = list(dict.fromkeys([*manifest.imported, *models]))
        manifest.versions = list(dict.fromkeys([*manifest.versions, __version__]))
        manifest.save(folder)
        run = StoredRun(folder, manifest)
        before = len(run.stored())
        rows = _new_rows(run, suite, paths)
        batches = iter(lambda: list(islice(rows, _BATCH)), [])
        shards.write(folder, shards.WORKING, map(rows_to_table, batches))
        consolidate(folder)
        added = len(run.stored()) - before
    return added, total - added


def _new_rows(run: StoredRun, suite: Suite[Any], paths: Sequence[Path]) -> Iterator[Row]:
    """Several generations of one item are its repeats. A file that is imported again adds nothing."""
    stored = run.stored(["fingerprint"]).select("model", "strategy", "item_key", "fingerprint", "repeat")
    copies = Counter(row[:4] for row in stored.iter_rows())
    repeats: Counter[tuple[str, ...]] = Counter()
    for row in stored.iter_rows():
        repeats[row[:3]] = max(repeats[row[:3]], row[4] + 1)
    for path in paths:
        in_file: Counter[tuple[str, ...]] = Counter()
        for imported in suite.read_generations(path):
            generation, cell = (
                imported.generation,
                (imported.model, imported.strategy, item_key(imported.item)),
            )
            text = (*cell, digest(generation.response, generation.reasoning or ""))
            in_file[text] += 1
            if in_file[text] > copies[text]:
                copies[text] += 1
                repeats[cell] += 1
                yield _row(imported, suite.name, cell[2], repeats[cell] - 1, text[3])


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
    if unfair := why_row_is_unfair(asdict(row)):
        row.fail(str(unfair))
    return row
