"""A run is data: opening one must not run code that came with it."""

import ast
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from orchestrator.config.approvals import importing
from orchestrator.config.convert import Tree
from orchestrator.store.folder import Folder
from suites.errors import InputError
from suites.registry import registered_path


def check_suite(tree: Tree, folder: Folder) -> None:
    """Refuses a stored `suite.factory` unless it is registered, or is a class in the user's own code."""
    factory = str(tree.get("factory", ""))
    module_name, _, class_name = factory.partition(":")
    if isinstance(probed := tree.get("probed_suite"), dict):
        check_suite(probed, folder)
    if registered_path(factory) or module_name in sys.modules:
        return
    if not class_name:
        raise InputError(
            f"{folder.address} needs the suite {factory!r}. Install the package that provides it."
        )
    files = list(_files_run_by_import(module_name))
    for file in files:
        if _is_inside(file, folder) and not importing(file).approved:
            raise InputError(
                f"This run's suite, {factory!r}, is code inside the run's own folder ({file}), so it was not "
                "run. If you have read it and trust it, move it out of the run or install it."
            )
    if not files or not _defines_subclass(files[-1], class_name):
        raise InputError(
            f"Cannot load suite.factory={factory!r}: no such class is installed or in the current folder. "
            "Is its package installed?"
        )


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
