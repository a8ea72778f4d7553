"""Checks the user's --config-dir for the mistakes that Hydra passes over in silence."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from orchestrator.config.overrides import DEEPEST, GROUPS
from suites.errors import InputError
from suites.files.text import read_text
from suites.files.yaml_size import check_size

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
        check_size(text, _MOST_VALUES, DEEPEST)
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
