"""A runbook as every item carries it: its tools, its steps and what the agent reports."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from suites.workflow_language.lookups import Lookup
from suites.workflow_language.procedure import Branch, ElseIf, ForEach, Helper, Stop, While

MAX_CALLS = 1_000  # that one item may require


class PlantedFailure(msgspec.Struct, frozen=True, omit_defaults=True):
    """A planted failure of a tool. It strikes the first `times` calls that have the same arguments."""

    error: str
    condition: str = "true"
    times: int = 1
    after_effect: bool = False


class ToolSpec(msgspec.Struct, frozen=True, omit_defaults=True):
    parameters: Mapping[str, Any]  # a JSON Schema
    writes: bool = False
    description: str = ""
    found: str | None = None  # an expression: whether the arguments name a record that exists
    keys: tuple[str, ...] = ()  # the arguments that find nothing unless they equal the input of their name
    returns: Mapping[str, str] = {}  # an expression for each field of the result
    tokens: Mapping[str, str] = {}  # the fields that hold an unguessable code, each with its prefix
    sets: tuple[tuple[str, str | None, str], ...] = ()  # a name, any key within it, and the new value
    fails: tuple[PlantedFailure, ...] = ()
    affects: tuple[str, ...] = ()  # the reading tools whose answers `sets` can change


class CallStep(msgspec.Struct, frozen=True, omit_defaults=True, tag="call"):
    tool: str
    instruction: str
    arguments: tuple[tuple[str, str], ...] = ()  # an expression for each argument that is checked
    result: str | None = None  # the name by which later steps know its result
    retries: int = 0
    on_failure: "tuple[Part, ...]" = ()


class Group(msgspec.Struct, frozen=True, omit_defaults=True, tag="group"):
    steps: "tuple[Part, ...]"
    instruction: str = ""


class AnyOrder(Group, frozen=True, tag="any_order"):
    pass


class OneOf(Group, frozen=True, tag="one_of"):
    pass


class Optional(Group, frozen=True, tag="optional"):
    pass


class ForEachInAnyOrder(ForEach, frozen=True, tag="for_any_order"):
    steps: "tuple[Part, ...]"  # type: ignore[assignment]


# A workflow's groups, as they are decoded with a runbook's steps inside them.
class _Branch(Branch, frozen=True, tag="if"):
    steps: "tuple[Part, ...]"  # type: ignore[assignment]
    otherwise: "tuple[Part, ...]"  # type: ignore[assignment]


class _ElseIf(ElseIf, frozen=True, tag="elif"):
    steps: "tuple[Part, ...]"  # type: ignore[assignment]
    otherwise: "tuple[Part, ...]"  # type: ignore[assignment]


class _ForEach(ForEach, frozen=True, tag="for"):
    steps: "tuple[Part, ...]"  # type: ignore[assignment]


class _While(While, frozen=True, tag="while"):
    steps: "tuple[Part, ...]"  # type: ignore[assignment]


_Shared = Helper | Stop | _Branch | _ElseIf | _ForEach | _While
Part = CallStep | Group | AnyOrder | OneOf | Optional | ForEachInAnyOrder | _Shared


class Runbook(msgspec.Struct, frozen=True, omit_defaults=True):
    """It is part of each item's key, so a new field needs a default, which is left out of the key."""

    tools: Mapping[str, ToolSpec]
    steps: tuple[Part, ...]
    description: str = ""
    shown: tuple[str, ...] = ()  # the inputs that the agent is told
    tables: str = "{}"  # JSON text, which keeps the digits of numbers
    state: str = "{}"  # the same for the hidden values that a world starts with
    report: tuple[tuple[str, str], ...] = ()  # an expression for each value of the final message
    input_notes: tuple[tuple[str, str], ...] = ()  # what the agent is told of a shown input, by its path
    lookups: tuple[Lookup, ...] = ()  # in an item, only the rows that it needs, among some others
    hidden_tables: tuple[str, ...] = ()  # those that only tools use

    @property
    def shown_lookups(self) -> list[Lookup]:
        return [each for each in self.lookups if each.name not in self.hidden_tables]

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()


@lru_cache(maxsize=64)
def decoded(encoded: str) -> Runbook:
    return msgspec.json.decode(encoded, type=Runbook)


def all_parts(parts: tuple[Part, ...]) -> Iterator[Part]:
    """Each part as the file has them, with a group before its own."""
    for part in parts:
        yield part
        for inner in ("steps", "otherwise", "on_failure"):
            yield from all_parts(getattr(part, inner, ()))


def all_calls(parts: tuple[Part, ...]) -> Iterator[CallStep]:
    return (part for part in all_parts(parts) if isinstance(part, CallStep))
