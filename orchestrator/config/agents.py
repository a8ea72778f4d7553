"""A team's own agent, as its `agent` key names it: a Python callable, a command or an HTTP endpoint.

Its code and prompts are found without running it, so that a change to them is noticed.
"""

import ast
import ipaddress
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from orchestrator.config.price import Price
from orchestrator.config.schema import DecodingConfig, ModelConfig, RunConfig, Serve
from suites.acting import ActedOut
from suites.base import Suite, digest
from suites.errors import InputError

FILE_KEY = "file "  # in an agent's identity, before the name of each of its files
_CALLABLE = re.compile(r"(?P<module>[\w.]+|[^:]+\.py):(?P<name>[\w.]+)")
_CODE = re.compile(r".*\.(py|[mc]?[jt]s|sh|rb|go|jar)")
# Other data files are left out, since the agent may well write to them.
_PROMPTS = re.compile(
    r".*\.(md|ya?ml|toml|j2|jinja2?|prompt)|.*(prompt|instruction|system|config|polic).*\.(txt|json)",
    re.IGNORECASE,
)


class Kind(Enum):
    CALLABLE = auto()
    COMMAND = auto()
    ENDPOINT = auto()


@dataclass(frozen=True)
class Agent:
    kind: Kind
    target: str  # as it was typed
    folder: Path  # where it is started
    files: Mapping[str, str] = field(default_factory=dict)  # a digest of each file of its code and prompts

    def changed_file(self) -> str | None:
        """One of its files that is no longer as it was when the config was read."""
        now = _file_digests((self.folder / name for name in self.files), self.folder)
        return next((name for name, digest in self.files.items() if now.get(name) != digest), None)


def read_agent(target: str, key: str) -> Agent:
    """Finds the agent's files, and runs none of them."""
    folder = Path.cwd()
    if target.startswith(("http://", "https://")):
        if not _is_on_loopback(target):
            raise InputError(
                f"{key} must be on this machine, like http://127.0.0.1:8000/run, since the agent reaches "
                "its tools on loopback."
            )
        return Agent(Kind.ENDPOINT, target, folder)
    try:
        words = shlex.split(target)
    except ValueError as error:
        raise InputError(f"Cannot read {key}: {error}.") from None
    if not words:
        raise InputError(f"{key} is blank. Give FILE.py:FUNCTION, a command or an address.")
    named = _CALLABLE.fullmatch(target)
    if named and (len(words) == 1 or (folder / named["module"]).is_file()):
        files = _files_of_callable(named["module"], folder)
        return Agent(Kind.CALLABLE, target, folder, _file_digests(files, folder))
    return Agent(Kind.COMMAND, target, folder, _file_digests(_files_of_command(words, folder), folder))


def agent_config(config: ModelConfig, label: str) -> ModelConfig:
    """The config without the keys that only a model has, which `model_defaults` may have set for others."""
    return replace(
        config,
        model=label,
        label=label,
        provider=ModelConfig.provider,
        base_url=None,
        batch=False,
        context=None,
        extra_body={},
        decoding=DecodingConfig(temperature=None),
        price=Price(),
        serve=Serve(),
    )


def check_grid(label: str, run: RunConfig, suite: Suite[Any]) -> None:
    """Refuses what cannot be asked of an agent, which makes its own calls to its model."""
    if not isinstance(suite, ActedOut):
        raise InputError(f"{label} is an agent, and the {suite.name} suite has no tools. Add suite=runbook.")
    asked = [f"the strategy {name}" for name in run.strategies or () if name not in suite.default_strategies]
    asked += [f"variants.{key}" for key in ("temperature", "reasoning_effort") if getattr(run.variants, key)]
    if asked:
        raise InputError(f"{label} is an agent, which calls its model itself, so it cannot take {asked[0]}.")


def _is_on_loopback(address: str) -> bool:
    try:
        parts = urlsplit(address)
        host = parts.hostname or ""
        return parts.port != 0 and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
    except ValueError:
        return False


def _files_of_callable(module: str, folder: Path) -> set[Path]:
    """`module` is a file or a dotted name."""
    if module.endswith(".py"):
        return _with_what_they_use([folder / module], folder)
    if own := list(_module_files(module, folder)):
        return _with_what_they_use(own, folder)
    return _installed_files(module.partition(".")[0])


def _files_of_command(words: Sequence[str], folder: Path) -> set[Path]:
    named = [folder / word.rpartition("=")[2] for word in words]
    files = [each for each in named if _CODE.fullmatch(each.name) or _PROMPTS.fullmatch(each.name)]
    # A program of the team's own, as in ./agent. An interpreter is told by its name.
    if "/" in words[0] and not re.match(r"python|node|(ba)?sh$|uvx?$|env$", named[0].name):
        files.append(named[0])
    found = _with_what_they_use(files, folder)
    for module in (word for flag, word in pairwise(words) if flag == "-m"):
        found |= _files_of_callable(f"{module}.__main__", folder)
    return found


def _file_digests(files: Iterable[Path], folder: Path) -> dict[str, str]:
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
        if file not in found and os.path.isfile(file):  # noqa: PTH113, as a name may be too long for Path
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
        yield from filter(os.path.isfile, (root / f"{part}.py", root / part / "__init__.py"))
        root = root / part


def _installed_files(package: str) -> set[Path]:
    spec = find_spec(package) if package.isidentifier() and package != "__main__" else None
    if spec and spec.submodule_search_locations:
        files = (file for place in spec.submodule_search_locations for file in Path(place).rglob("*"))
        return {file for file in files if file.suffix == ".py" or _may_be_prompt(file.name)}
    return {Path(spec.origin)} if spec and spec.origin else set()


def _may_be_prompt(name: str) -> bool:
    return len(name) < 200 and bool(_PROMPTS.fullmatch(name))
