"""How a model is chosen: as FILE or FILE/MODEL, and under a key of the user's own as KEY:FILE/MODEL."""

import copy
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from orchestrator.config.convert import Tree, overlay
from orchestrator.config.model_series import members, stands_for
from suites.errors import InputError

# In a model file, the keys that change when it is given a model in this way. A null removes one.
BY_NAME = "by_name"
# In a file that names a model of its own, these are true of that one alone.
_OF_ONE_MODEL: Tree = dict.fromkeys(("label", "revision", "aliases", "price")) | {
    "serve": {"download_gb": None}
}
_ITS_MODEL = "${.model}"


@dataclass(frozen=True)
class Choice:
    file: str
    model: str | None = None
    own_key: str | None = None

    @classmethod
    def of(cls, text: str) -> "Choice":
        """A colon after the first slash is the model's, as in ollama/qwen3:8b."""
        head, slash, model = text.partition("/")
        key, colon, file = head.rpartition(":")
        return cls(file, model.rstrip("/") if slash else None, key if colon else None)

    @property
    def name(self) -> str:
        return self.file if self.model is None else f"{self.file}/{self.model}"

    @property
    def key(self) -> str:
        """Its key under `models`."""
        return self.own_key or self.name

    def covers(self, other: "Choice") -> bool:
        """Whether the other was named from this file, or is of this series."""
        if self.file != other.file:
            return False
        return self.model is None or stands_for(self.model, other.model or "")

    def __str__(self) -> str:
        return f"{self.own_key}:{self.name}" if self.own_key else self.name


def read_choices(texts: Iterable[str]) -> list[Choice]:
    """Checks each, and puts the models of a series in its place."""
    choices = [each for text in texts for each in _series(Choice.of(text))]
    for choice in choices:
        _check(choice)
    for key, count in Counter(each.key for each in choices).items():
        if count > 1:
            name = next(each.name for each in choices if each.key == key)
            raise InputError(
                f"models has {key} twice. To use one file for two models, name each: "
                f"'models=[a:{name},b:{name}]', and then set models.a.* and models.b.*."
            )
    return choices


def chosen_models(choices: list[Choice], files: Tree) -> Tree:
    """The keys of each model. `files` has those of each file, and any that an experiment sets."""
    models = {each.key: _keys(each, copy.deepcopy(files[each.file])) for each in choices}
    for key in (models.keys() & files.keys()) - {each.file for each in choices}:
        models[key] = overlay(models[key], files[key])
    unlabelled = [each for each in choices if each.model and models[each.key]["label"] == _ITS_MODEL]
    counts = Counter(each.model for each in unlabelled)
    for each in unlabelled:
        if counts[each.model] > 1:
            models[each.key]["label"] = each.key
    return models


def _keys(choice: Choice, keys: Tree) -> Tree:
    by_name = keys.pop(BY_NAME, None) or {}
    if choice.model is None:
        return keys
    if not isinstance(by_name, dict):
        raise InputError(f"{BY_NAME} in {choice.file}.yaml is a group of keys, and cannot be {by_name!r}.")
    if keys.get("model") not in (None, "???", choice.model):
        keys = _changed(keys, _OF_ONE_MODEL)
    return overlay({"label": _ITS_MODEL}, _changed(keys, by_name)) | {"model": choice.model}


def _changed(keys: Tree, changes: Tree) -> Tree:
    changed = dict(keys)
    for name, value in changes.items():
        if value is None:
            changed.pop(name, None)
        elif isinstance(value, dict):
            below = keys.get(name)
            changed[name] = _changed(below if isinstance(below, dict) else {}, value)
        else:
            changed[name] = value
    return changed


def _series(choice: Choice) -> list[Choice]:
    if not choice.model:
        return [choice]
    models = members(choice.model)
    if choice.own_key and models != [choice.model]:
        raise InputError(f"{choice.name} stands for several models, so it cannot be called {choice.own_key}.")
    return [replace(choice, model=model) for model in models]


def _check(choice: Choice) -> None:
    if choice.own_key is not None and not re.fullmatch(r"[\w-]+", choice.own_key):
        raise InputError(
            f"A model's name is part of its keys, so use only letters, digits, _ and -: {choice.own_key}"
        )
    if choice.model == "":
        raise InputError(f"{choice.name} names no model. Write it as {choice.file}/NAME.")
    # A server would take the first for a flag, and the config the second for an interpolation.
    if choice.model and (choice.model[0] == "-" or "${" in choice.model or not choice.model.isprintable()):
        raise InputError(
            f"A model's name cannot start with -, or hold ${{ or a control character: {choice.model!r}"
        )
