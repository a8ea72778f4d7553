"""Between plain config trees and frozen dataclasses, with errors that name the key."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from suites.errors import InputError, suggest

T = TypeVar("T")
Tree = dict[str, Any]


def to_dataclass(kind: type[T], tree: object, prefix: str = "") -> T:
    """`prefix` is the tree's own key and a dot."""
    if not isinstance(tree, Mapping):
        raise InputError(f"{prefix.rstrip('.')} is a group of keys, and cannot be set to {tree!r}.")
    hints = get_type_hints(kind, include_extras=True)
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    values = {}
    for name, value in tree.items():
        if name not in names:
            nearest = suggest(name, names).replace("Did you mean ", f"Did you mean {prefix}")
            raise InputError(f"Unknown key {prefix}{name}. {nearest}")
        values[name] = _to_value(hints[name], value, f"{prefix}{name}")
    try:
        return kind(**values)
    except TypeError as error:
        raise InputError(f"{prefix.rstrip('.')} lacks a key: {error}.") from None


def to_tree(settings: object) -> Tree:
    tree: Tree = msgspec.json.decode(msgspec.json.encode(settings, enc_hook=str))
    return tree


def overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> Tree:
    merged = dict(base)
    for key, value in top.items():
        below = merged.get(key)
        both_groups = isinstance(below, Mapping) and isinstance(value, Mapping)
        merged[key] = overlay(merged[key], value) if both_groups else value
    return merged


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _to_value(hint: Any, value: object, key: str) -> Any:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return to_dataclass(hint, value, f"{key}.")
    problem = None
    for reading in _readings(value):
        try:
            return msgspec.convert(reading, hint, dec_hook=_to_path)
        except msgspec.ValidationError as error:
            problem = problem or error
    choices = list(_choices(hint))
    for each in value if isinstance(value, list) else [value]:
        if choices and each not in choices:
            raise InputError(f"{key} cannot be {each!r}. {suggest(each, choices)}")
    raise InputError(f"{key} cannot be {value!r}: {str(problem).replace('`', '').lower()}.")


def _readings(value: object) -> Iterator[object]:
    """The value as typed, then as it may have been meant: a list of one, 1e3 as a count, 7 as a name."""
    yield value
    if isinstance(value, float) and value.is_integer():
        yield int(value)
    if isinstance(value, Mapping):
        yield {name: _as_text(each) for name, each in value.items()}
    elif isinstance(value, list):
        yield [_as_text(each) for each in value]
    elif value is not None:
        yield from (_as_text(value), [value], [_as_text(value)])


def _as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _to_path(kind: type, value: object) -> Path:
    if kind is not Path or not isinstance(value, str):
        raise TypeError("expected a path")
    return Path(value).expanduser().absolute()


def _choices(hint: Any) -> Iterator[object]:
    if get_origin(hint) is Literal:
        yield from get_args(hint)
    else:
        for inner in get_args(hint):
            yield from _choices(inner)
