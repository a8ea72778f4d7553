"""Finds an agent's own code and prompts without running it, so that a change to them is noticed."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from suites.base import digest

_CODE = re.compile(r".*\.(py|[mc]?[jt]s|sh|rb|go|jar)")
# Other data files are left out, since the agent may well write to them.
_PROMPTS = re.compile(
    r".*\.(md|ya?ml|toml|j2|jinja2?|prompt)|.*(prompt|instruction|system|config|polic).*\.(txt|json)",
    re.IGNORECASE,
)


def files_of_callable(module: str, folder: Path) -> set[Path]:
    """`module` is a file or a dotted name."""
    if module.endswith(".py"):
        return _with_what_they_use([folder / module], folder)
    if own := list(_module_files(module, folder)):
        return _with_what_they_use(own, folder)
    return _installed_files(module.partition(".")[0])


def files_of_command(words: Sequence[str], folder: Path) -> set[Path]:
    named = [folder / word.rpartition("=")[2] for word in words]
    files = [each for each in named if _CODE.fullmatch(each.name) or _PROMPTS.fullmatch(each.name)]
    # A program of the team's own, as in ./agent. An interpreter is told by its name.
    if "/" in words[0] and not re.match(r"python|node|(ba)?sh$|uvx?$|env$", named[0].name):
        files.append(named[0])
    found = _with_what_they_use(files, folder)
    for module in (word for flag, word in pairwise(words) if flag == "-m"):
        found |= files_of_callable(f"{module}.__main__", folder)
    return found


def file_digests(files: Iterable[Path], folder: Path) -> dict[str, str]:
    """By each file's path from the folder. One that cannot be read is left out."""
    digests = {}
    for file in sorted(files):
        with suppress(OSError):
            name = file.relative_to(folder) if file.is_relative_to(folder) else file
            digests[str(name)] = digest(file.read_bytes())
    return digests


def _with_what_they_use(files: Iterable[Path], folder: Path) -> set[Path]:
    found: set[Path] = set()
    waiting = list(files)
    while waiting:
        file = Path(os.path.normpath(waiting.pop()))
        if file not in found and _is_file(file):
            found.add(file)
            waiting += _used_by(file, folder) if file.suffix == ".py" else ()
    return found


def _used_by(file: Path, folder: Path) -> Iterator[Path]:
    """The modules that a Python file imports from beside it or from the folder, and the prompts it names."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return
    for node in nodes:
        roots, modules = [file.parent, folder], []
        if isinstance(node, ast.Import):
            modules = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module or ''}.{each.name}".lstrip(".") for each in node.names]
            roots = list(file.parents[node.level - 1 : node.level]) if node.level else roots
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _may_be_prompt(node.value):
            yield from (root / place / node.value for root in roots for place in ("", "prompts"))
        yield from (each for root in roots for module in modules for each in _module_files(module, root))


def _module_files(module: str, root: Path) -> Iterator[Path]:
    """Those under `root` that importing the dotted name would run."""
    for part in module.split("."):
        yield from filter(_is_file, (root / f"{part}.py", root / part / "__init__.py"))
        root = root / part


def _installed_files(package: str) -> set[Path]:
    spec = find_spec(package) if package.isidentifier() and package != "__main__" else None
    if spec and spec.submodule_search_locations:
        files = (file for place in spec.submodule_search_locations for file in Path(place).rglob("*"))
        return {file for file in files if file.suffix == ".py" or _may_be_prompt(file.name)}
    return {Path(spec.origin)} if spec and spec.origin else set()


def _may_be_prompt(name: str) -> bool:
    return len(name) < 200 and bool(_PROMPTS.fullmatch(name))


def _is_file(path: Path) -> bool:
    with suppress(OSError):  # no file has so long a name
        return path.is_file()
    return False
