"""Hydra's override grammar, applied to a new config and to a stored one alike."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import fields
from difflib import get_close_matches
from itertools import accumulate, product
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from orchestrator.config.convert import Tree, overlay
from orchestrator.config.model_names import Choice
from orchestrator.config.schema import ModelConfig
from orchestrator.config.secrets import refuse_typed_secrets
from suites.errors import InputError, suggest

GROUPS = ("experiment", "models", "suite")
DEEPEST = 24  # levels of a config; Hydra's parser and OmegaConf recurse, and fail not far beyond
# Names that Hydra would read as numbers where they look like them, as the commit 12e3456 does.
_TEXT_KEYS = ("out", "model", "label", "revision", "api-version")
# FILE/MODEL may hold dots, so it ends where a model's key begins, or else at the last dot.
_FIELDS = "|".join(each.name for each in fields(ModelConfig))
_NAMED_MODELS = (
    re.compile(rf"([+~]*models\.)([\w-]+/.*?)(\.(?:{_FIELDS})(?:\.[\w-]+)*)(?==|$)"),
    re.compile(r"([+~]*models\.)([\w-]+/[^=]*)(\.[\w-]+)(?==|$)"),
)


def parse(lines: Sequence[str]) -> list[Override]:
    parser = OverridesParser.create()
    parsed = []
    for line in lines:
        if _depth(line) > DEEPEST:
            raise InputError(f"The override {line[:40]}... is nested more than {DEEPEST} deep.")
        try:
            parsed.append(_parse_line(parser, line))
        except HydraException:
            key, _, value = line.partition("=")
            refuse_typed_secrets({key: value}, {})
            hint = f"Quote the value twice: '{key}=\"{value}\"'" if value else "Write it as KEY=VALUE."
            if key == "models":
                hint = "Quote a name that holds other signs: 'models=[\"vllm/./runs/lr=3/last\"]'"
            raise InputError(f"Cannot read the override {line}. {hint}") from None
    return parsed


def _parse_line(parser: OverridesParser, line: str) -> Override:
    """Hydra's grammar has no slash in a key, so it reads the line with the model's name left out."""
    if not (named := _named_model(line)):
        return parser.parse_overrides([line])[0]
    override = parser.parse_overrides([f"{named[1]}_{line[named.end(2) :]}"])[0]
    override.key_or_group, override.input_line = named[0].lstrip("+~"), line
    return override


def _named_model(line: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.match(line) for pattern in _NAMED_MODELS)), None)


def path_of(override: Override) -> list[str]:
    """The parts of its key. A model's FILE/MODEL is one part."""
    if named := _named_model(override.key_or_group):
        return ["models", named[2].rstrip("/"), *named[3][1:].split(".")]
    return override.key_or_group.split(".")


def selecting(models: Iterable[object]) -> str:
    """The override that chooses these models."""
    return f"models=[{','.join(QuotedString(str(each), Quote.single).with_quotes() for each in models)}]"


def models_reached(typed: str, keys: Iterable[str]) -> list[str]:
    """The models that an override of models.TYPED changes. A file or a series stands for all of its own."""
    reached = [key for key in keys if typed == key or Choice.of(typed).covers(Choice.of(key))]
    return [typed] if typed in reached else reached


def _depth(line: str) -> int:
    levels = accumulate((char in "[{(") - (char in "]})") for char in line)
    return line.partition("=")[0].count(".") + max(levels, default=0)


def expand_multirun(lines: Sequence[str]) -> list[list[str]]:
    """One list of overrides for each combination of the values that are swept."""
    choices: dict[str, list[str]] = {}
    for override in parse(lines):
        key = override.get_key_element()
        if not override.is_sweep_override():
            choices[key] = [str(override.input_line)]
        elif override.is_discrete_sweep():
            choices[key] = [f"{key}={value}" for value in override.sweep_string_iterator()]
        else:
            raise InputError(f"Cannot expand the multirun: list the values of {key}, as in {key}=1,2,3.")
    return [list(job) for job in product(*choices.values())]


def refuse_sweeps(overrides: Sequence[Override]) -> None:
    for override in overrides:
        if override.is_sweep_override():
            key, _, value = str(override.input_line).partition("=")
            refuse_typed_secrets({key: value}, {})
            raise InputError(
                f"{key} has several values. For a list write '{key}=[{value}]', for text with a comma "
                f"'{key}=\"{value}\"', and for one run each add --multirun."
            )


def apply(tree: Tree, override: Override) -> None:
    """Sets or deletes one value. Misspelt keys are found later, against the schema."""
    path = path_of(override)
    if path[0] != "models":
        _apply_at(tree, path, override)
        return
    reached = models_reached(path[1], tree["models"])
    if not reached and not (override.is_add() or override.is_force_add()):
        raise InputError(_not_selected(path[1], list(tree["models"])))
    for key in reached or [path[1]]:
        _apply_at(tree, ["models", key, *path[2:]], override)


def _apply_at(tree: Tree, path: list[str], override: Override) -> None:
    *parents, last = path
    node = tree
    for depth, name in enumerate(parents):
        if node.get(name) is None:
            node[name] = {}
        node = node[name]
        if not isinstance(node, dict):
            raise InputError(f"{'.'.join(parents[: depth + 1])} has no keys under it, so no {last}.")
    if override.is_delete():
        if last not in node:
            raise InputError(f"Cannot delete {override.key_or_group}: it is not set. {suggest(last, node)}")
        del node[last]
        return
    value = _value(override, last)
    both_groups = isinstance(value, dict) and isinstance(node.get(last), dict)
    node[last] = overlay(node[last], value) if both_groups else value


def _value(override: Override, name: str) -> Any:
    value = override.value()
    if name in _TEXT_KEYS and isinstance(value, int | float):
        return str(override.input_line).rpartition("=")[2]
    return value


def _not_selected(name: str, selected: list[str]) -> str:
    near = get_close_matches(name, selected, n=1)
    fix = f"Did you mean models.{near[0]}?" if near else f"Select it with 'models=[{name}]'."
    return f"models.{name} is not among this sweep's models ({', '.join(selected)}). {fix}"
