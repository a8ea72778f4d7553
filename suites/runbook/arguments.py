"""Reads a call's arguments by the tool's schema, and compares them with those that a step expects."""

import json
from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from suites.grading.names import read_text
from suites.runbook.runbook import ToolSpec
from suites.workflow_language.operations import PLAIN_NUMBER
from suites.workflow_language.procedure import Step
from suites.workflow_language.values import ARITHMETIC, MAX_NUMBER, Value, from_json, settled, shown, to_json
from suites.workflow_language.written_values import agrees, may_be_rounded

Arguments = Mapping[str, Value]

_ANY_STEP = Step("", "", "")
_MAX_NESTING = 30
_TRUTHS = {"true": True, "false": False}


class Malformed(Exception):
    """The arguments do not fit the tool. The message is for the agent."""


def parsed(text: str) -> Value | None:
    """The value in a JSON text, less its nulls, or None if it is no JSON."""
    try:
        value: Value | None = _cleaned(from_json(text), 0)
    except (ValueError, RecursionError, ArithmeticError):
        return None
    return value


def _cleaned(value: Any, depth: int) -> Any:
    if depth > _MAX_NESTING or isinstance(value, float):
        raise ValueError("It nests too deeply, or is not a finite number.")
    if isinstance(value, dict):
        return {key: _cleaned(each, depth + 1) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_cleaned(each, depth + 1) for each in value if each is not None]
    if isinstance(value, Decimal) and abs(value.adjusted()) >= MAX_NUMBER.adjusted():
        return str(value)  # too long to compute with, as a long account number is
    return value


def read_arguments(text: str, schema: Mapping[str, Any]) -> Arguments:
    """Each as its declared type, so that "12.50" is a number where one is due."""
    given = parsed(text.strip() or "{}")
    if not isinstance(given, Mapping):
        raise Malformed("The arguments must be a JSON object.")
    return _record(given, schema, "")


def well_formed(tool: ToolSpec | None, text: str) -> Arguments | None:
    """The arguments of a call, or None where there is no such tool or they do not fit it."""
    try:
        return read_arguments(text, tool.parameters) if tool else None
    except Malformed:
        return None


def _record(given: Arguments, schema: Mapping[str, Any], prefix: str) -> Arguments:
    declared = schema.get("properties", {})
    for name in schema.get("required", ()):
        if name not in given and not _may_be_null(declared.get(name)):
            raise Malformed(f"Give the argument `{prefix}{name}`.")
    if schema.get("additionalProperties") is False and (unknown := given.keys() - declared.keys()):
        raise Malformed(f"This tool takes no argument `{prefix}{min(unknown)[:40]}`.")
    return {name: typed(value, declared.get(name), prefix + name) for name, value in given.items()}


def _may_be_null(schema: Any) -> bool:
    if not isinstance(schema, Mapping):
        return False
    return "null" in str(schema.get("type")) or any(map(_may_be_null, schema.get("anyOf", ())))


def typed(value: Value, schema: Any, name: str) -> Value:
    """The value as the schema's type. Under a schema that names no single type, it stays as it is."""
    if not isinstance(schema, Mapping):
        return value
    kind = schema.get("type")
    if kind in ("number", "integer"):
        if isinstance(value, str) and len(value) < MAX_NUMBER.adjusted() and PLAIN_NUMBER.fullmatch(value):
            value = Decimal(value)
        fits = isinstance(value, Decimal) and (kind == "number" or settled(value) % 1 == 0)
    elif kind == "boolean":
        value = _TRUTHS.get(value.lower(), value) if isinstance(value, str) else value
        fits = isinstance(value, bool)
    elif kind == "string":
        value = shown(value) if isinstance(value, Decimal) else value
        fits = isinstance(value, str)
    elif kind == "array" and isinstance(value, list | tuple):
        return [typed(each, schema.get("items"), name) for each in value]
    elif kind == "object" and isinstance(value, Mapping):
        return _record(value, schema, f"{name}.")
    else:
        fits = kind not in ("array", "object")
    if not fits:
        raise Malformed(f"{name} must be of type {kind}.")
    if "enum" not in schema:
        return value
    for choice in from_json(json.dumps(schema["enum"])):
        if choice is not None and agree(choice, value):
            return choice  # type: ignore[no-any-return]
    raise Malformed(f"{name} must be one of {json.dumps(schema['enum'], ensure_ascii=False)}.")


def agree(expected: Value, given: Value | None) -> bool:
    """Whether the values agree as a workflow's do. A record may have more fields than are expected."""
    if isinstance(expected, Mapping):
        return isinstance(given, Mapping) and all(agree(due, given.get(key)) for key, due in expected.items())
    if not isinstance(expected, Decimal | str | bool):
        return (
            isinstance(given, list | tuple)
            and len(given) == len(expected)
            and all(map(agree, expected, given))
        )
    if isinstance(expected, Decimal) and isinstance(given, str) and PLAIN_NUMBER.fullmatch(given):
        given = Decimal(given)
    elif isinstance(expected, str) and isinstance(given, Decimal):
        given = shown(given)
    if not isinstance(given, type(expected)):
        return False
    return expected == given or agrees(
        _ANY_STEP, expected, read_text(given) if isinstance(given, str) else given
    )


def exact_names(expected: Arguments) -> tuple[str, ...]:
    """The arguments by which a call can be looked up: not a number that it may give rounded."""
    return tuple(
        name for name, value in expected.items() if not (isinstance(value, Decimal) and may_be_rounded(value))
    )


def lookup_key(arguments: Arguments | None, names: Iterable[str]) -> Hashable:
    """The same for any two calls that agree on some `exact_names`, and for few others."""
    return tuple(_rough((arguments or {}).get(name)) for name in names)


def _rough(value: Value | None) -> Hashable:
    if isinstance(value, str):
        return _text_key(value)
    return round(value) if isinstance(value, Decimal) else None


@lru_cache(maxsize=4096)
def _text_key(value: str) -> Hashable:
    text = read_text(value).casefold()
    return (
        round(Decimal(text)) if len(text) < MAX_NUMBER.adjusted() and PLAIN_NUMBER.fullmatch(text) else text
    )


def canonical(value: Value) -> str:
    """The same text for equal values, whatever the order of their keys or the zeros after their numbers."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{to_json(key)}:{canonical(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(canonical, value)) + "]"
    return to_json(settled(value).normalize(ARITHMETIC) if isinstance(value, Decimal) else value)


def call_text(tool: str, arguments: Arguments) -> str:
    """A call as people read it: refund(order=1234, amount=12.50)."""
    return f"{tool}({', '.join(f'{name}={to_json(value)}' for name, value in arguments.items())})"
