"""Makes the suite that a config names."""

import importlib
import sys
from pathlib import Path
from typing import Any

from orchestrator.config.convert import Tree, to_dataclass, to_tree
from suites.base import Embedder, Suite
from suites.errors import InputError

# How a managed simulator learns which suite it is to play.
SUITE_VARIABLE = "STEPSWEEP_SUITE"


def load_suite(tree: Tree, embedder: Embedder | None = None) -> Suite[Any]:
    keys = dict(tree)
    kind = _suite_class(str(keys.pop("factory", "")))
    return kind(to_dataclass(kind.settings_type, keys, "suite."), embedder)


def suite_tree(suite: Suite[Any]) -> Tree:
    """What `load_suite` needs to make this suite again, from any folder."""
    return {"factory": f"{type(suite).__module__}:{type(suite).__name__}", **to_tree(suite.settings)}


def _suite_class(factory: str) -> type[Suite[Any]]:
    module_name, _, class_name = factory.partition(":")
    if not module_name or not class_name:
        raise InputError(
            f"suite.factory must name a class, as in my_package.module:MySuite, not {factory!r}."
        )
    # Last on the path, so that the user's own module is found and shadows nothing.
    if (here := str(Path.cwd())) not in sys.path:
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
