"""Brings the identity that an earlier release stored up to date, so that its run can go on."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from orchestrator.runs.run import StoredRun
from orchestrator.store.folder import Folder
from orchestrator.store.items import item_files, items_of, read_items
from suites.base import Item, Suite
from suites.errors import InputError
from suites.importing import is_known


def restate_identity(run: StoredRun, suite: Suite[Any]) -> None:
    manifest = run.manifest
    if manifest.identity.get("suite") == suite.name:
        restated = suite.restated_identity(manifest.identity, manifest.suite, stored_grids(run.folder))
        manifest.identity = dict(restated)


def stored_grids(folder: Folder) -> Iterator[list[Item]]:
    """The items of each of the run's files. A damaged one is passed over, since a sweep writes it again."""
    for name in item_files(folder):
        with suppress(InputError):
            yield list(filter(is_known, items_of(read_items(folder, name))))
