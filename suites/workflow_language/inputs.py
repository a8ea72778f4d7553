"""A workflow's typed inputs: how they are declared, drawn at random, and read from a listed case."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import prod
from pathlib import Path
from typing import ClassVar

import msgspec

from suites.errors import suggest
from suites.files.records import MissingColumns
from suites.files.tables import Row
from suites.workflow_language import dates
from suites.workflow_language.document import Node
from suites.workflow_language.values import (
    ARITHMETIC,
    MAX_LIST,
    Simple,
    Value,
    ValueProblem,
    places,
    rounded,
    to_json,
)

MAX_DRAWN_VALUES = 10_000
_MAX_DECIMALS = 10
_LEFT_OUT = 1 / 3  # the share of draws that lack an optional input
_KEYS = {
    "integer": ("min", "max", "choices"),
    "number": ("min", "max", "decimals", "choices"),
    "text": ("choices",),
    "boolean": ("choices",),
    "date": ("min", "max", "order"),
    "list": ("of", "min_length", "max_length"),
    "record": ("fields",),
}
# The keys that drawing takes, where an input has no `choices`.
_NEEDED_TO_DRAW = {
    **dict.fromkeys(("integer", "number", "date"), ("min", "max")),
    "text": ("choices",),
    "list": ("max_length",),
}


@dataclass(frozen=True)
class SimpleInput:
    kind: str
    choices: tuple[Simple, ...] = ()
    least: Decimal | None = None
    most: Decimal | None = None
    decimals: int | None = None
    size: ClassVar[int] = 1

    @property
    def variety(self) -> int:
        """How many different values can be drawn."""
        if self.least is None or self.most is None:
            return len(set(self.choices))
        return int((self.most - self.least).scaleb(self.decimals_drawn(self.least, self.most))) + 1

    def draw(self, rng: random.Random) -> Value:
        if self.least is None or self.most is None:
            return rng.choice(self.choices)
        decimals = self.decimals_drawn(self.least, self.most)
        first, last = (int(bound.scaleb(decimals, ARITHMETIC)) for bound in (self.least, self.most))
        return Decimal(rng.randint(first, last)).scaleb(-decimals, ARITHMETIC)

    def decimals_drawn(self, least: Decimal, most: Decimal) -> int:
        if self.kind == "integer":
            return 0
        return max(2, places(least), places(most)) if self.decimals is None else self.decimals

    def read(self, node: Node, what: str) -> Simple:
        value = _simple(self.kind, node, what)
        if self.choices and value not in self.choices:
            raise node.error(
                f"{what} is {node.content}, not one of its choices. {suggest(value, self.choices)}"
            )
        if isinstance(value, Decimal):
            if self.least is not None and value < self.least:
                raise node.error(f"{what} is {value}, below its min of {self.least}.")
            if self.most is not None and value > self.most:
                raise node.error(f"{what} is {value}, above its max of {self.most}.")
            if self.decimals is not None and value != rounded(value, self.decimals):
                raise node.error(f"{what} is {value}, which has more than {self.decimals} decimals.")
        return value


@dataclass(frozen=True)
class DateInput:
    earliest: str | None = None
    latest: str | None = None
    order: str | None = None  # of day and month, in dates such as 01/02/2024
    size: ClassVar[int] = 1

    @property
    def variety(self) -> int:
        return (dates.as_date(self.latest) - dates.as_date(self.earliest)).days + 1

    def draw(self, rng: random.Random) -> Value:
        first, last = dates.as_date(self.earliest), dates.as_date(self.latest)
        return dates.add_days(first, rng.randint(0, (last - first).days))

    @property
    def _years(self) -> range:
        return range(int((self.earliest or "0001")[:4]), int((self.latest or "9999")[:4]) + 1)

    def read(self, node: Node, what: str) -> str:
        try:
            date = dates.read_date(node.text(what), self.order, self._years)
        except ValueProblem as problem:
            raise node.error(f"{what} is {problem}") from problem
        if self.earliest and date < self.earliest:
            raise node.error(f"{what} is {date}, before its min of {self.earliest}.")
        if self.latest and date > self.latest:
            raise node.error(f"{what} is {date}, after its max of {self.latest}.")
        return date


@dataclass(frozen=True)
class ListInput:
    element: "Input"
    shortest: int
    longest: int | None

    @property
    def size(self) -> int:
        return 1 + (self.longest or 0) * self.element.size

    @property
    def variety(self) -> int:
        """Counts the longest lists alone, up to a length that already passes any limit."""
        return int(min(self.element.variety, 2**64) ** min(self.longest or 0, 64))

    def draw(self, rng: random.Random) -> Value:
        return [self.element.draw(rng) for _ in range(rng.randint(self.shortest, self.longest or 0))]

    def read(self, node: Node, what: str) -> Value:
        elements, longest = node.elements(what), MAX_LIST if self.longest is None else self.longest
        if not self.shortest <= len(elements) <= longest:
            raise node.error(
                f"{what} has {len(elements)} entries, and must have {self.shortest} to {longest}."
            )
        return [self.element.read(element, what) for element in elements]


class RecordInput(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its JSON is part of a run's identity, so a new field needs a default, which is left out of it."""

    fields: Mapping[str, "Input"]
    optional: tuple[str, ...] = ()  # the fields that may be left out

    @property
    def required(self) -> list[str]:
        return [name for name in self.fields if name not in self.optional]

    @property
    def size(self) -> int:
        return 1 + sum(field.size for field in self.fields.values())

    @property
    def variety(self) -> int:
        return prod(field.variety + (name in self.optional) for name, field in self.fields.items())

    def draw(self, rng: random.Random) -> dict[str, Value]:
        return {
            name: field.draw(rng)
            for name, field in self.fields.items()
            if name not in self.optional or rng.random() >= _LEFT_OUT
        }

    def read(self, node: Node, what: str) -> dict[str, Value]:
        given = node.fields(what, self.required, self.optional)
        return {
            name: field.read(given[name], f"{what}: {name}")
            for name, field in self.fields.items()
            if name not in self.optional or (name in given and not given[name].is_null)
        }

    def require_columns(self, path: Path, rows: Iterable[Row]) -> None:
        """Refuses a table that lacks an optional column altogether, since its heading may be misspelt."""
        missing = list(self.optional)
        for row in rows:
            if not (missing := [name for name in missing if name not in row.cells]):
                return
        raise MissingColumns(f"{path}: no column is named {', '.join(missing)}. Add it, even if it is blank.")


Input = SimpleInput | DateInput | ListInput | RecordInput


def read_inputs(node: Node, drawn: bool) -> RecordInput:
    """Where the inputs are not drawn but listed as cases, they need no ranges."""
    inputs = _record(node, "input ", drawn, takes_defaults=True)
    if drawn and inputs.size > MAX_DRAWN_VALUES:
        raise node.error(f"one item's inputs may hold {MAX_DRAWN_VALUES:,} values. Lower a max_length.")
    return inputs


def read_columns(node: Node, what: str) -> RecordInput:
    """A table's columns are declared as inputs are, and hold one plain value each."""
    columns = _record(node, f"{what}, column ", drawn=False)
    if not columns.fields:
        raise node.error(f"{what} has no columns.")
    for name, declared in columns.fields.items():
        entry = node.entries(what)[name]
        if isinstance(declared, ListInput | RecordInput):
            raise entry.error(f"{what}, column {name} cannot be a list or a record.")
        if "description" in _long_form(entry).entries(what):
            raise entry.error(f"{what}, column {name}: describe it in the table's own `description`.")
    return columns


def defaults_of(node: Node, inputs: RecordInput) -> dict[str, Value]:
    defaults = {}
    for name, entry in node.entries("`inputs`").items():
        if default := _long_form(entry).entries(name).get("default"):
            defaults[name] = _default(inputs.fields[name], default, f"input {name}: default")
    return defaults


def notes_on(node: Node, inputs: RecordInput, prefix: str = "") -> Iterator[tuple[str, str]]:
    """What the model is told of each input, and of each field inside one, by a path such as `lines.price`."""
    defaults = defaults_of(node, inputs)
    for name, entry in node.entries("`inputs`").items():
        given, declared = _long_form(entry).entries(name), inputs.fields[name]
        layers = [given]
        while isinstance(declared, ListInput):
            given, declared = _long_form(given["of"]).entries(name), declared.element
            layers.append(given)
        words = [
            each["description"].words(f"{name}: description") for each in layers if "description" in each
        ]
        words = [each if each.endswith((".", "?", "!")) else f"{each}." for each in words if each]
        if name in defaults:
            words.append(f"Where it is left out, take {to_json(defaults[name])}.")
        elif name in inputs.optional:
            words.append("It may be left out.")
        if words:
            yield prefix + name, " ".join(words)
        if isinstance(declared, RecordInput):
            yield from notes_on(given["fields"], declared, f"{prefix}{name}.")


def _default(declared: Input, node: Node, what: str) -> Value:
    """It need not lie in the range that is drawn from."""
    if isinstance(declared, SimpleInput):
        return _simple(declared.kind, node, what)
    if isinstance(declared, DateInput):
        return DateInput(order=declared.order).read(node, what)
    if isinstance(declared, ListInput):
        return [_default(declared.element, each, what) for each in node.elements(what)]
    raise node.error(f"{what} cannot be a record. Make the input `optional`, and test it with given().")


def _record(node: Node, prefix: str, drawn: bool, takes_defaults: bool = False) -> RecordInput:
    fields, optional = {}, []
    for name, entry in node.entries("`inputs`, `fields` or `columns`").items():
        what = prefix + name
        fields[name] = _declared(entry, what, drawn, ["optional", "default"])
        given = _long_form(entry).entries(what)
        is_optional = given["optional"].truth(f"{what}: optional") if "optional" in given else None
        if "default" in given and not takes_defaults:
            raise given["default"].error(
                f"{what} cannot have `default`, which is for whole inputs. Make it `optional`, and test it "
                "with given()."
            )
        if "default" in given and is_optional is False:
            raise given["default"].error(f"{what} has a `default`, and so is optional. Remove one.")
        if is_optional or "default" in given:
            optional.append(name)
    return RecordInput(fields, tuple(optional))


def _long_form(node: Node) -> Node:
    """`urgent: boolean` is short for `urgent: {type: boolean}`."""
    return Node(node.path, node.line, {"type": node}) if isinstance(node.content, str) else node


def _declared(node: Node, what: str, drawn: bool, other_keys: Sequence[str] = ()) -> Input:
    node = _long_form(node)
    if "type" not in node.entries(what):
        raise node.error(f"{what} needs `type`. {suggest('', _KEYS)}")
    kind = node.entries(what)["type"].text(f"the type of {what}").lower()
    if kind not in _KEYS:
        raise node.error(f"{what} has the unknown type {kind[:40]}. {suggest(kind, _KEYS)}")
    required = {"list": ["of"], "record": ["fields"]}.get(kind, [])
    own = [key for key in _KEYS[kind] if key not in required]
    given = node.fields(what, ["type", *required], [*own, "description", *other_keys])
    declared: Input
    if kind == "record":
        declared = _record(given["fields"], f"{what}.", drawn)
    elif kind == "list":
        declared = _list(given, what, drawn)
    elif kind == "date":
        declared = _date_input(given, what)
    else:
        declared = _simple_input(kind, given, what)
    needed = _NEEDED_TO_DRAW.get(kind, ())
    if drawn and "choices" not in given and not given.keys() >= set(needed):
        keys = " and ".join(f"`{key}`" for key in needed)
        instead = ", or `choices`" if kind in ("integer", "number") else ""
        raise node.error(f"{what} needs {keys}{instead}, unless the file lists `cases`.")
    return declared


def _list(given: Mapping[str, Node], what: str, drawn: bool) -> ListInput:
    shortest, longest = (1 if drawn else 0), None
    if "min_length" in given:
        shortest = given["min_length"].whole(f"{what}: min_length", 0, MAX_LIST)
    if "max_length" in given:
        longest = given["max_length"].whole(f"{what}: max_length", shortest, MAX_LIST)
    return ListInput(_declared(given["of"], what, drawn), shortest, longest)


def _date_input(given: Mapping[str, Node], what: str) -> DateInput:
    order = given["order"].text(f"{what}: order") if "order" in given else None
    if order is not None and order not in dates.ORDERS:
        raise given["order"].error(
            f"{what} has the unknown order {order[:40]}. {suggest(order, dates.ORDERS)}"
        )
    earliest, latest = (
        DateInput(order=order).read(given[key], f"{what}: {key}") if key in given else None
        for key in ("min", "max")
    )
    if earliest and latest and earliest > latest:
        raise given["min"].error(f"{what} has a min of {earliest}, after its max of {latest}.")
    return DateInput(earliest, latest, order)


def _simple_input(kind: str, given: Mapping[str, Node], what: str) -> SimpleInput:
    if "choices" in given:
        if others := given.keys() & {"min", "max", "decimals"}:
            raise given["choices"].error(f"{what} has both `choices` and `{min(others)}`. Keep one.")
        if not (elements := given["choices"].elements(f"{what}: choices")):
            raise given["choices"].error(f"{what} has no choices.")
        return SimpleInput(kind, tuple(_simple(kind, element, f"a choice of {what}") for element in elements))
    if kind == "boolean":
        return SimpleInput(kind, (False, True))
    decimals = given["decimals"].whole(f"{what}: decimals", 0, _MAX_DECIMALS) if "decimals" in given else None
    unbounded = SimpleInput(kind, decimals=decimals)
    least, most = (
        Decimal(unbounded.read(given[key], f"{what}: {key}")) if key in given else None
        for key in ("min", "max")
    )
    if least is not None and most is not None and least > most:
        raise given["min"].error(f"{what} has a min of {least}, above its max of {most}.")
    return SimpleInput(kind, (), least, most, decimals)


def _simple(kind: str, node: Node, what: str) -> Simple:
    if kind == "text":
        return node.short_text(what)
    if kind == "boolean":
        return node.truth(what)
    number = node.number(what)
    if kind == "integer" and number != int(number):
        raise node.error(f"{what} is {number}, which is not a whole number.")
    return number
