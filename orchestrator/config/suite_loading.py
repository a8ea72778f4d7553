"""Makes the suite that a config names."""

import importlib
import sys
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from orchestrator.config.convert import Tree, to_dataclass, to_tree
from suites.base import Embedder, Suite
from suites.errors import InputError, suggest
from suites.registry import INTERNAL, registered, registered_path
from suites.split import EVALUATION, SPLIT_KEY, TRAIN, for_training

# How a managed simulator learns which suite it is to play.
SUITE_VARIABLE = "STEPSWEEP_SUITE"


def load_suite(tree: Tree, embedder: Embedder | None = None) -> Suite[Any]:
    """It imports whatever `factory` names, so a tree from a stored run must pass `check_suite` first."""
    keys = dict(tree)
    kind = _suite_class(str(keys.pop("factory", "")))
    # A user's suite may have a `split` of its own.
    is_ours = all(field.name != "split" for field in fields(kind.settings_type))
    split = keys.pop("split", EVALUATION) if is_ours else EVALUATION
    if split not in (EVALUATION, TRAIN):
        raise InputError(f"{SPLIT_KEY} cannot be {split!r}. {suggest(split, (EVALUATION, TRAIN))}")
    suite = kind(to_dataclass(kind.settings_type, keys, "suite."), embedder)
    return for_training(suite) if split == TRAIN else suite


def suite_tree(suite: Suite[Any]) -> Tree:
    """What `load_suite` needs to make this suite again: its registered name, or else its class's path."""
    if suite.evaluation:
        return suite_tree(suite.evaluation) | {"split": TRAIN}
    kind = type(suite)
    names = (name for name, path in (INTERNAL | registered()).items() if _if_imported(path) is kind)
    return {"factory": next(names, f"{kind.__module__}:{kind.__name__}"), **to_tree(suite.settings)}


def _if_imported(path: str) -> object:
    module_name, _, class_name = path.partition(":")
    return getattr(sys.modules.get(module_name), class_name, None)


def _suite_class(factory: str) -> type[Suite[Any]]:
    module_name, _, class_name = (registered_path(factory) or factory).partition(":")
    if not module_name or not class_name:
        raise InputError(
            f"suite.factory must be a class, as in my_package.module:MySuite, or the name of an installed "
            f"suite, not {factory!r}. {suggest(factory, registered())}"
        )
    # The current folder goes last on the path, so that the user's own module is found and shadows nothing.
    here, package = str(Path.cwd()), module_name.partition(".")[0]
    if here not in sys.path and package not in sys.modules and not _is_installed(package):
        sys.path.append(here)
    try:
        kind = getattr(importlib.import_module(module_name), class_name)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise InputError(f"Cannot load suite.factory={factory}: {error}. Is its package installed?") from None
    if not (isinstance(kind, type) and issubclass(kind, Suite)):
        raise InputError(f"suite.factory={factory} is not a subclass of stepsweep.Suite.")
    if missing := sorted(kind.__abstractmethods__):
        raise InputError(f"suite.factory={factory} does not define {', '.join(missing)}.")
    return kind


def _is_installed(package: str) -> bool:
    spec = find_spec(package) if package.isidentifier() else None
    return bool(spec and spec.origin)
