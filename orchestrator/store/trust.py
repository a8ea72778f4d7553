"""A run is data: opening one must not run code that came with it."""

import ast
import os
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from orchestrator.config.approvals import importing
from orchestrator.config.convert import Tree
from orchestrator.store import shards
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest
from suites.errors import InputError
from suites.registry import registered_path

_BEFORE_APPROVALS = ["0.1.0"]
# Allows for a slow write, and for a file server's clock.
_WRITTEN_WITHIN_S = 60


def check_suite(tree: Tree, folder: Folder, manifest: Manifest) -> None:
    """Refuses a stored `suite.factory` unless it is registered, or is a class in the user's own code."""
    factory = str(tree.get("factory", ""))
    module_name, _, class_name = factory.partition(":")
    if isinstance(probed := tree.get("probed_suite"), dict):
        check_suite(probed, folder, manifest)
    if registered_path(factory) or module_name in sys.modules:
        return
    if not class_name:
        raise InputError(
            f"{folder.address} needs the suite {factory!r}. Install the package that provides it."
        )
    files = list(_files_run_by_import(module_name))
    for file in files:
        if (
            _is_inside(file, folder)
            and not importing(file).approved
            and not predates_approvals(folder, manifest)
        ):
            raise InputError(
                f"This run's suite, {factory!r}, is code inside the run's own folder ({file}), so it was not "
                "run. If you have read it and trust it, move it out of the run or install it."
            )
    if not files or not _defines_subclass(files[-1], class_name):
        raise InputError(
            f"Cannot load suite.factory={factory!r}: no such class is installed or in the current folder. "
            "Is its package installed?"
        )


def predates_approvals(folder: Folder, manifest: Manifest) -> bool:
    """Whether this user made the run, where it stands, with the version that kept no record of approvals.

    A shard's name says when it was written. Copying or unpacking a file cannot backdate the time at which
    its inode changed, or at which S3 received it.
    """
    entries = shards.listed(folder, shards.GENERATION_FOLDERS)
    # Rescuing a damaged file writes a new one here, whoever made the run.
    if manifest.versions != _BEFORE_APPROVALS or not entries or folder.entries(shards.DAMAGED):
        return False
    newest = max(entries, key=lambda entry: Path(entry.name).name)
    arrived = newest.modified_ns / 1e9
    if folder.local_path:
        status = (folder.local_path / newest.name).lstat()
        if status.st_uid != os.getuid():
            return False
        arrived = status.st_ctime
    try:
        named = datetime.strptime(Path(newest.name).name.partition("-")[0], shards.NAME_TIME)
    except ValueError:
        return False
    return abs(arrived - named.replace(tzinfo=UTC).timestamp()) < _WRITTEN_WITHIN_S


def _files_run_by_import(module_name: str) -> Iterator[Path]:
    """Each parent package's file and then the module's own, found without running any of them."""
    package, *parts = module_name.split(".")
    if not all(map(str.isidentifier, [package, *parts])):
        return
    spec = find_spec(package)
    if not (spec and spec.origin):
        spec = PathFinder.find_spec(package, [*sys.path, str(Path.cwd())])
    while spec:
        if spec.origin:
            yield Path(spec.origin)
        folders = list(spec.submodule_search_locations or ())
        spec = PathFinder.find_spec(parts.pop(0), folders) if parts else None
        # A folder with no __init__.py would otherwise be looked for on sys.path again.
        if spec and not spec.origin:
            spec.submodule_search_locations = [str(Path(each, spec.name)) for each in folders]


def _is_inside(file: Path, folder: Folder) -> bool:
    # A link in the run may lead out of it, and one outside may lead in.
    places = {each.resolve() for each in file.absolute().parents} | set(file.resolve().parents)
    return folder.local_path in places


def _defines_subclass(file: Path, name: str) -> bool:
    """Keeps a run from naming some script of the user's, which would act as it was imported."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return False
    return any(isinstance(node, ast.ClassDef) and node.name == name and node.bases for node in nodes)
