"""Describes every config key, from its typed field and the `#:` comment above or beside that field."""

import dataclasses
import inspect
import pkgutil
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, get_type_hints

import msgspec

from orchestrator.config.convert import choices_of
from orchestrator.config.schema import ModelConfig, RunConfig
from providers.simulator.behaviour import SERVER_KEYS, Behaviour
from suites.registry import registered
from suites.simulation.faults import Faults
from suites.split import EVALUATION, SPLIT_KEY, TRAIN

_FIELD = re.compile(r"^(?P<above>(?: {4}#: .*\n)*) {4}(?P<name>\w+): .*?(?P<beside> #: .*)?$", re.MULTILINE)


class ConfigKey(NamedTuple):
    name: str
    default: str  # as it would be typed in an override
    meaning: str


def sections() -> dict[str, list[ConfigKey]]:
    """The keys under each title, those of installed suites included."""
    simulator = list(keys_of(Behaviour))
    return {
        "Keys of a run": list(keys_of(RunConfig)),
        "Keys of a model, under models.NAME or model_defaults": list(keys_of(ModelConfig)),
        # `load_suite` takes this key before any suite's settings see it.
        "Keys of every suite": [
            ConfigKey(
                SPLIT_KEY,
                EVALUATION,
                f"With {TRAIN}, the items are for training, and none is an evaluation item.",
            )
        ],
        **{
            f"Keys of suite={name}": list(keys_of(pkgutil.resolve_name(path).settings_type, "suite."))
            for name, path in registered().items()
        },
        "Keys of the whole simulator, for stepsweep simulate": [
            key for key in simulator if key.name in SERVER_KEYS
        ],
        "Keys of a simulated model, for stepsweep simulate or under extra_body.simulate": [
            *(key for key in simulator if key.name not in SERVER_KEYS),
            *keys_of(Faults, "faults."),
        ],
    }


def keys_of(kind: type, prefix: str = "") -> Iterator[ConfigKey]:
    """Yields each key of a settings class. A group that has a comment of its own counts as one key."""
    hints, meanings = get_type_hints(kind), _comments(kind)
    for field in dataclasses.fields(kind):
        hint, meaning = hints[field.name], meanings.get(field.name, "")
        if not (isinstance(hint, type) and dataclasses.is_dataclass(hint)):
            if len(choices := list(choices_of(hint))) > 1:
                meaning += f" Choose from: {', '.join(map(str, choices))}."
            yield ConfigKey(prefix + field.name, _default(field), meaning.strip())
        elif meaning:
            yield ConfigKey(prefix + field.name, "{}", meaning)
        else:
            yield from keys_of(hint, f"{prefix}{field.name}.")


def _comments(kind: type) -> dict[str, str]:
    try:
        source = inspect.getsource(kind)
    except OSError:  # another package's suite may come without its source
        return {}
    return {
        found["name"]: " ".join((found["above"] + (found["beside"] or "")).replace("#:", "").split())
        for found in _FIELD.finditer(source)
    }


def _default(field: dataclasses.Field[Any]) -> str:
    value = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    if value is dataclasses.MISSING:
        return "???"
    return msgspec.json.encode(value, enc_hook=str).decode().replace('"', "")
