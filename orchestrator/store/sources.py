"""Parts of the unresolved config that a run keeps for each model."""

from collections.abc import Iterable

from orchestrator.config.convert import Tree

# These choose what is asked. The other keys say whom to ask, and how.
_GRID_KEYS = ("suite", "strategies", "repeats", "variants", "stepwise", "savers")


def grid_of(source: Tree) -> Tree:
    return {key: source[key] for key in _GRID_KEYS if key in source}


def with_models(source: Tree, names: Iterable[str]) -> Tree:
    return source | {"models": {name: source["models"][name] for name in names}}
