"""Lets a run go on as it began when a shipped model file has since gained settings that shape replies."""

import copy
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import yaml

from orchestrator.config.compose import SHIPPED
from orchestrator.config.convert import Tree
from orchestrator.config.resolve import Config, resolve

_SHAPING = ("provider", "system", "extra_body", "hosted")
# With one, a schema binds only after the model has thought.
_REASONING_PARSER = re.compile(r" --reasoning-parser \S+")


def as_begun(config: Config, stored: Tree, with_results: Collection[str]) -> tuple[Config, list[str]]:
    """The config without those settings, and their keys. What the user typed is never left out.

    `stored` is the run's unresolved config, and `with_results` the labels that it holds generations of.
    """
    source = copy.deepcopy(config.source)
    left_out: list[str] = []
    for model in config.models:
        path, begun = SHIPPED / "models" / f"{model.name}.yaml", stored.get("models", {}).get(model.name)
        if model.label not in with_results or not isinstance(begun, dict) or not path.is_file():
            continue
        shipped, now = yaml.safe_load(path.read_text()), source["models"][model.name]
        gained = _drop_gained(now, begun, {key: shipped[key] for key in _SHAPING if key in shipped})
        command = _command(now)
        is_as_shipped = model.config.managed and command == _command(shipped)
        if is_as_shipped and _REASONING_PARSER.search(command) and "reasoning-parser" not in _command(begun):
            now["serve"]["command"] = _REASONING_PARSER.sub("", command)
            gained.append("serve.command's --reasoning-parser")
        left_out += map(model.key, gained)
    if not left_out:
        return config, []
    return replace(config, models=resolve(source, stored).models, source=source), left_out


def _drop_gained(now: Tree, begun: Mapping[str, Any], shipped: Mapping[str, Any]) -> list[str]:
    dropped = []
    for key, value in shipped.items():
        below = begun.get(key, {})
        if isinstance(value, dict) and isinstance(now.get(key), dict) and isinstance(below, dict):
            dropped += [f"{key}.{inner}" for inner in _drop_gained(now[key], below, value)]
            if not now[key] and key not in begun:
                del now[key]
        elif key not in begun and key in now and now[key] == value:
            del now[key]
            dropped.append(key)
    return dropped


def _command(keys: Mapping[str, Any]) -> str:
    return str((keys.get("serve") or {}).get("command") or "")
