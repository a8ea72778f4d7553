"""Reads a reply that gives its values as one JSON object, in time linear in its length."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from suites.grading.names import plain_key
from suites.grading.objects import is_envelope
from suites.workflow_language.procedure import Procedure, all_steps

# A step's values as text, by their place in the lists around them, counted from 1. None is JSON's null.
Given = dict[tuple[int, ...], str | None]

_NAME_KEYS, _VALUE_KEY = ("name", "step"), "value"
_MAX_DEPTH = 12
_UNIT_KEYS = ("unit", "units", "scale")


class StepFinder:
    """Finds the steps' values in an object. Where a name occurs at several depths, the outermost counts."""

    def __init__(self, procedure: Procedure, alias: Mapping[str, str]) -> None:
        """`alias` gives keys that also stand for a step, where no step has that name."""
        mapped = dict(procedure.json_keys)
        names = [step.name for step in all_steps(procedure.steps) if step.name not in mapped]
        self._exact = {name: name for name in names if name not in mapped.values()}
        self._paths: dict[tuple[str, ...], str] = {(plain_key(key),): name for key, name in alias.items()}
        self._paths |= {(plain_key(name),): name for name in names}
        self._paths |= {tuple(map(plain_key, path.split("."))): name for name, path in mapped.items()}

    def values(self, reply: dict[str, Any]) -> dict[str, Given]:
        return {name: given for name, (_, given) in self._found(reply, anywhere=True).items()}

    def answers(self, reply: dict[str, Any]) -> dict[str, tuple[bool, Given]]:
        """Only the values that stand where a caller would look, each after whether it is in an envelope."""
        return self._found(reply, anywhere=False)

    def _found(self, reply: dict[str, Any], anywhere: bool) -> dict[str, tuple[bool, Given]]:
        found: dict[str, tuple[bool, Given]] = {}
        homes: dict[str, tuple[str, ...]] = {}
        for path, key, places, value in _leaves(reply):
            name, around = self._name(path, key)
            if not name or not (anywhere or all(map(is_envelope, around))):
                continue
            if homes.setdefault(name, path) == path:
                _, given = found.setdefault(name, (bool(around), {}))
                # Two spellings of one key that disagree give no value.
                given[places] = value if given.get(places, value) == value else None
        return found

    def _name(self, path: tuple[str, ...], key: str) -> tuple[str | None, tuple[str, ...]]:
        """The step that a path gives, and the keys around the step's own."""
        # {"fee": {"value": 20, "why": "..."}} gives fee, as {"fee": 20} does.
        for keys in (path, path[:-1]) if path[-1] == _VALUE_KEY else (path,):
            for start in range(len(keys)):
                if name := self._paths.get(keys[start:]):
                    # Two steps may differ only in their underscores.
                    return self._exact.get(key, name) if start == len(path) - 1 else name, keys[:start]
        return None, ()


def _leaves(reply: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], str, tuple[int, ...], str | None]]:
    """Each plain value with its path, its own key and its places in lists, outermost keys first."""
    waiting: deque[tuple[tuple[str, ...], str, tuple[int, ...], Any]] = deque([((), "", (), reply)])
    while waiting:
        path, key, places, value = waiting.popleft()
        if len(path) + len(places) > _MAX_DEPTH:
            continue
        if isinstance(value, list) and (named := _named_values(value)):
            value = named
        if isinstance(value, dict):
            value = _with_unit(value)
            waiting += (((*path, plain_key(name)), name, places, each) for name, each in value.items())
        elif isinstance(value, list):
            inner = [(path, key, (*places, place), each) for place, each in enumerate(value, 1)]
            waiting.extendleft(reversed(inner))
        elif isinstance(value, bool):
            yield path, key, places, str(value).lower()
        else:
            yield path, key, places, value if value != "" else '""'


def _with_unit(record: dict[str, Any]) -> dict[str, Any]:
    """{"value": 12, "unit": "million"} with "12 million" as its value."""
    unit = next((record[key] for key in _UNIT_KEYS if isinstance(record.get(key), str)), None)
    value = record.get(_VALUE_KEY)
    is_number = isinstance(value, str) and value.lstrip("-").replace(".", "").isdigit()
    return record | {_VALUE_KEY: f"{value} {unit}"} if unit and is_number else record


def _named_values(records: list[Any]) -> dict[str, Any]:
    """[{"name": "fee", "value": 20}, ...] as {"fee": 20, ...}. A name that comes again gets a list."""
    found: dict[str, list[Any]] = {}
    for record in records:
        if not isinstance(record, dict) or _VALUE_KEY not in record:
            return {}
        name = next((record[key] for key in _NAME_KEYS if isinstance(record.get(key), str)), None)
        if name is None:
            return {}
        found.setdefault(name.partition("[")[0], []).append(_with_unit(record)[_VALUE_KEY])
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}
