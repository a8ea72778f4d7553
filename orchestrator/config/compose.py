"""Composes the config tree from conf/, the user's --config-dir and the overrides."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path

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
from orchestrator.config.user_files import staged_config_dir
from suites.errors import InputError, suggest
from suites.registry import registered

SHIPPED = INSTALL_ROOT / "conf"
# We never change folder or write Hydra's own output, so its other keys would be ignored in silence.
_HARMLESS_HYDRA_KEYS = ("hydra.job.chdir",)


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
    chosen = [Choice.of(name) for name in selected.get("models", ())]
    files = {"models": list(dict.fromkeys(each.file for each in chosen))} if chosen else {}
    with staged_config_dir(config_dir, SHIPPED) as staged:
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
