"""Derives a scorer's version from its code, so that no change to grading can leave stale scores cached."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from suites.base import digest

_ROOT = Path(__file__).parents[2]
_PACKAGE = "suites"


@cache
def code_version(module: str, root: Path = _ROOT) -> str:
    """A digest of the module and of all that it imports from this package, directly or not.

    Comments, docstrings and formatting make no difference to it.
    """
    return digest(*(code for _, code in sorted(imported_code(module, root).items())))


def imported_code(module: str, root: Path = _ROOT) -> dict[Path, str]:
    """The code that `code_version` covers, by file."""
    found: dict[Path, str] = {}
    waiting = [module]
    while waiting:
        stem = root.joinpath(*waiting.pop().split("."))
        file = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if file not in found and file.is_file():
            found[file], imports = _parsed(file)
            waiting += imports
    return found


@cache
def _parsed(file: Path) -> tuple[str, list[str]]:
    tree = ast.parse(file.read_bytes())
    imports: list[str] = []
    for node in _statements(tree):
        imports += (name for name in _imported_names(node) if name.startswith(f"{_PACKAGE}."))
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = node.body[ast.get_docstring(node) is not None :]
    return ast.dump(tree), imports


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but much quicker, since it does not enter expressions."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def _imported_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module:
        yield node.module
        yield from (f"{node.module}.{each.name}" for each in node.names)  # each may be a module itself
