"""Checks the user's --config-dir for the mistakes that Hydra passes over in silence."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from orchestrator.config.overrides import DEEPEST, GROUPS
from suites.errors import InputError
from suites.files.text import read_text

_HEADER = re.compile(r"^\s*#\s*@package\s+(\S+).*$", re.MULTILINE)
_MOST_VALUES = 20_000


@contextmanager
def staged_config_dir(config_dir: Path | None, shipped: Path) -> Iterator[Path | None]:
    """A checked copy in plain UTF-8 with each header first: behind a BOM or a comment, Hydra may miss it."""
    if config_dir is None or config_dir.resolve() == shipped:
        yield None
        return
    if not any((config_dir / group).is_dir() for group in GROUPS):
        raise InputError(
            f"--config-dir {config_dir} must be a folder that holds models/, suite/ or experiment/."
        )
    with TemporaryDirectory(prefix="stepsweep-conf-") as staged:
        for group in GROUPS:
            Path(staged, group).mkdir()
            for path in sorted((config_dir / group).glob("[!.]*.y*ml")):
                Path(staged, group, path.name).write_text(_checked(path, group, shipped), encoding="utf-8")
        yield Path(staged)


def _checked(path: Path, group: str, shipped: Path) -> str:
    if path.suffix != ".yaml":
        raise InputError(f"Hydra reads only .yaml files. Rename {path} to {path.stem}.yaml.")
    if (shipped / group / path.name).exists():
        raise InputError(
            f"{path} has the name of a file that ships with stepsweep, which would win. Rename it."
        )
    text = read_text(path)
    try:
        _check_size(text)
        yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    expected = {"models": f"models.{path.stem}", "experiment": "_global_", "suite": "suite"}[group]
    if group == "models" and not re.fullmatch(r"[\w-]+", path.stem):
        raise InputError(f"{path}: a model's name is part of its keys, so use only letters, digits, _ and -.")
    header = _HEADER.search(text)
    if header and header[1] != expected:
        raise InputError(f"{path} has the header '# @package {header[1]}'. Make it '# @package {expected}'.")
    return f"# @package {expected}\n{_HEADER.sub('', text)}"


def _check_size(text: str) -> None:
    """Reads only the parser's events, since a file that is too deep or holds itself cannot be built."""
    anchors: dict[str | None, tuple[int, int]] = {}  # how many values each holds, and how deep they go
    opened: list[
        tuple[str | None, int, int]
    ] = []  # anchor, values before it, and the deepest level before it
    values = deepest = 0
    for event in yaml.parse(text):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, deepest))
            values, deepest = values + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, deepest_before = opened.pop()
            anchors[anchor] = values - before, deepest - len(opened)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == anchor for anchor, _, _ in opened):
                raise _problem(f"the anchor {event.anchor} holds itself", event)
            size, depth = anchors.get(event.anchor, (1, 0))
            values, deepest = values + size, max(deepest, len(opened) + depth)
        else:
            values += 1
        if deepest > DEEPEST:
            raise _problem(f"it is nested more than {DEEPEST} deep", event)
        if values > _MOST_VALUES:
            raise _problem(f"it has more than {_MOST_VALUES:,} values, with its anchors filled in", event)


def _problem(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
