"""Composes the config tree from conf/, the user's --config-dir and the overrides.

The user's files are first checked for the mistakes that Hydra passes over in silence.
"""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import jmespath
import yaml
from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from orchestrator import INSTALL_ROOT
from orchestrator.config import overrides as grammar
from orchestrator.config.convert import Tree, overlay, to_tree
from orchestrator.config.model_names import Choice, chosen_models, read_choices
from orchestrator.config.schema import ModelConfig, RunConfig
from suites.errors import InputError, suggest
from suites.files.text import read_text
from suites.files.yaml_size import check_size
from suites.registry import registered

SHIPPED = INSTALL_ROOT / "conf"
# We never change folder or write Hydra's own output, so its other keys would be ignored in silence.
_HARMLESS_HYDRA_KEYS = ("hydra.job.chdir",)
_HEADER = re.compile(r"^\s*#\s*@package\s+(\S+).*$", re.MULTILINE)
_MOST_VALUES = 20_000


def compose_tree(lines: Sequence[str], config_dir: Path | None = None, stored: Tree | None = None) -> Tree:
    """The config with its interpolations unresolved. With `stored`, the overrides change that one."""
    parsed = grammar.parse(lines)
    grammar.refuse_sweeps(parsed)
    selections = [each for each in parsed if each.key_or_group in grammar.GROUPS]
    if stored is None:
        tree = _select({each.key_or_group: _names(each) for each in selections}, config_dir)
    else:
        tree = _reselect(copy.deepcopy(stored), selections, config_dir)
    for override in parsed:
        key = override.key_or_group
        if key in grammar.GROUPS or key in _HARMLESS_HYDRA_KEYS:
            continue
        if re.match(r"hydra[./]", key):
            raise InputError(f"stepsweep does not use {key}. Set the run's folder with out=PATH.")
        grammar.apply(tree, override)
    return tree


def choices(group: str, config_dir: Path | None = None) -> list[str]:
    return sorted(_files(group, config_dir).union(registered() if group == "suite" else ()))


def file_of(group: str, name: str, config_dir: Path | None = None) -> Path | None:
    files = (folder / group / f"{name}.yaml" for folder in (SHIPPED, config_dir) if folder)
    return next((file for file in files if file.is_file()), None)


def _files(group: str, config_dir: Path | None) -> set[str]:
    folders = [SHIPPED, config_dir] if config_dir else [SHIPPED]
    return {path.stem for folder in folders for path in (folder / group).glob("*.yaml")}


def _names(selection: Override) -> list[str]:
    value = selection.value()
    if selection.is_delete() or selection.is_add() or isinstance(value, dict) or not value:
        example = "'models=[a,b]'" if selection.key_or_group == "models" else f"{selection.key_or_group}=NAME"
        raise InputError(f"Cannot use {selection.input_line}. Name the whole choice, as in {example}.")
    names = list(map(str, value)) if isinstance(value, list) else [str(value)]
    if selection.key_or_group == "models":
        return list(map(str, read_choices(names)))
    return list(dict.fromkeys(names))


def _reselect(tree: Tree, selections: Sequence[Override], config_dir: Path | None) -> Tree:
    for selection in selections:
        names = _names(selection)
        if selection.key_or_group != "models":
            raise InputError(
                f"A stored run keeps its {selection.key_or_group}. Override single keys instead."
            )
        keys = {name: Choice.of(name).key for name in names}
        new = [name for name in names if keys[name] not in tree["models"]]
        known = tree["models"] | (_select({"models": new}, config_dir)["models"] if new else {})
        tree["models"] = {key: known[key] for key in keys.values()}
    return tree


def _select(selected: dict[str, list[str]], config_dir: Path | None) -> Tree:
    with _staged(config_dir) as staged:
        chosen = [Choice.of(name) for name in selected.get("models", ())]
        if not chosen and "experiment" in selected:
            chosen = _chosen_by(selected["experiment"][0], staged)
        files = {"models": list(dict.fromkeys(each.file for each in chosen))} if chosen else {}
        lines = _selections(selected | files, config_dir)
        # An installed suite needs no file.
        for name in registered().keys() - _files("suite", config_dir):
            ConfigStore.instance().store(name, {"factory": name}, group="suite")
        if staged:
            lines.append(f"hydra.searchpath=['file://{staged}']")
        try:
            with initialize_config_dir(str(SHIPPED), version_base="1.3"):
                composed = compose("config", lines, return_hydra_config=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
            cause = " ".join(str(error).split("\n\n")[0].split())
            raise InputError(f"Cannot compose the config: {cause}") from None
    tree: Tree = OmegaConf.to_container(composed)  # type: ignore[assignment]
    tree["experiment"] = tree.pop("hydra")["runtime"]["choices"]["experiment"]
    models = tree.get("models") or {}
    # An experiment may set keys of further models, beside those that were chosen.
    if not chosen or all(each.key == each.file for each in chosen):
        chosen = [Choice(name) for name in models]
    if isinstance(models, dict) and all(isinstance(keys, dict) for keys in models.values()):
        tree["models"] = chosen_models(chosen, models)
    return overlay(_defaults(), tree)


def _chosen_by(experiment: str, staged: Path | None) -> list[Choice]:
    """The models that an experiment's file selects. Hydra would take FILE/MODEL for a path."""
    file = file_of("experiment", experiment, staged)
    names = file and jmespath.search('defaults[]."override /models"[]', yaml.safe_load(file.read_bytes()))
    return read_choices(map(str, names or ()))


def _selections(selected: dict[str, list[str]], config_dir: Path | None) -> list[str]:
    lines = []
    for group, names in selected.items():
        valid = choices(group, config_dir)
        for name in names:
            if name not in valid:
                hint = " For any other model, put a file first: vllm/ORG/NAME." if group == "models" else ""
                raise InputError(
                    f"There is no {name} in {group}. {suggest(name, valid)} See stepsweep list.{hint}"
                )
        if group != "models" and len(names) > 1:
            raise InputError(f"A sweep has one {group}. For one run each, use --multirun {group}=a,b.")
        lines.append(f"models=[{','.join(names)}]" if group == "models" else f"{group}={names[0]}")
    return lines


def _defaults() -> Tree:
    model_defaults = to_tree(ModelConfig())
    # A model's decoding falls back on the run's, and its name and position are its own.
    for key in ("decoding", "model", "label", "position"):
        del model_defaults[key]
    return to_tree(RunConfig()) | {"model_defaults": model_defaults, "models": {}}


@contextmanager
def _staged(config_dir: Path | None) -> Iterator[Path | None]:
    """A checked copy in plain UTF-8 with each header first: behind a BOM or a comment, Hydra may miss it."""
    if config_dir is None or config_dir.resolve() == SHIPPED:
        yield None
        return
    if not any((config_dir / group).is_dir() for group in grammar.GROUPS):
        raise InputError(
            f"--config-dir {config_dir} must be a folder that holds models/, suite/ or experiment/."
        )
    with TemporaryDirectory(prefix="stepsweep-conf-") as staged:
        for group in grammar.GROUPS:
            Path(staged, group).mkdir()
            for path in sorted((config_dir / group).glob("[!.]*.y*ml")):
                Path(staged, group, path.name).write_text(_checked(path, group), encoding="utf-8")
        yield Path(staged)


def _checked(path: Path, group: str) -> str:
    if path.suffix != ".yaml":
        raise InputError(f"Hydra reads only .yaml files. Rename {path} to {path.stem}.yaml.")
    if (SHIPPED / group / path.name).exists():
        raise InputError(
            f"{path} has the name of a file that ships with stepsweep, which would win. Rename it."
        )
    text = read_text(path)
    try:
        check_size(text, _MOST_VALUES, grammar.DEEPEST)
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
