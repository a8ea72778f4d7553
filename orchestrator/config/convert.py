"""Between plain config trees and frozen dataclasses, with errors that name the key."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import inspect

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


def grid_of(source: Tree) -> Tree:
    """The keys that choose what is asked. The others say whom to ask, and how."""
    keys = ("suite", "strategies", "repeats", "variants", "stepwise", "savers")
    return {key: source[key] for key in keys if key in source}


def with_models(source: Tree, names: Iterable[str]) -> Tree:
    return source | {"models": {name: source["models"][name] for name in names}}


def _to_value(hint: Any, value: object, key: str) -> Any:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return to_dataclass(hint, value, f"{key}.")
    try:
        return msgspec.convert(_as_declared(inspect.type_info(hint), value), hint, dec_hook=_to_path)
    except msgspec.ValidationError as error:
        choices = list(choices_of(hint))
        for each in value if isinstance(value, list) else [value]:
            if choices and each not in choices:
                raise InputError(f"{key} cannot be {each!r}. {suggest(each, choices)}") from None
        raise InputError(f"{key} cannot be {value!r}: {str(error).replace('`', '').lower()}.") from None


def _as_declared(kind: inspect.Type, value: object) -> object:
    """The command line's shorthands: `steps=5` for a list of one, `1e3` for a count, and `7` for a name."""
    match kind, value:
        case inspect.UnionType(types), _:
            kinds = [each for each in types if not isinstance(each, inspect.NoneType)]
            return _as_declared(kinds[0], value) if len(kinds) == 1 and value is not None else value
        case inspect.CollectionType(item_type=item), _ if value is not None:
            return [_as_declared(item, each) for each in (value if isinstance(value, list) else [value])]
        case inspect.DictType(value_type=item), dict(keys):
            return {name: _as_declared(item, each) for name, each in keys.items()}
        case inspect.IntType(), float(number) if number.is_integer():
            return int(number)
        case inspect.StrType() | inspect.CustomType(), int() if not isinstance(value, bool):
            return str(value)
    return value


def _to_path(kind: type, value: object) -> Path:
    if kind is not Path or not isinstance(value, str):
        raise TypeError("expected a path")
    return Path(value).expanduser().absolute()


def choices_of(hint: Any) -> Iterator[object]:
    if get_origin(hint) is Literal:
        yield from get_args(hint)
    else:
        for inner in get_args(hint):
            yield from choices_of(inner)
