"""A workflow's typed inputs: how they are declared, drawn at random, and read from a listed case."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from math import prod

from suites.errors import suggest
from suites.workflow_language import dates
from suites.workflow_language.document import Node
from suites.workflow_language.values import ARITHMETIC, MAX_LIST, Simple, Value, ValueProblem, places, rounded

MAX_DRAWN_VALUES = 10_000
_MAX_DECIMALS = 10
_KEYS = {
    "integer": ("min", "max", "choices"),
    "number": ("min", "max", "decimals", "choices"),
    "text": ("choices",),
    "boolean": ("choices",),
    "date": ("min", "max", "order"),
    "list": ("of", "min_length", "max_length"),
    "record": ("fields",),
}


@dataclass(frozen=True)
class SimpleInput:
    kind: str
    choices: tuple[Simple, ...] = ()
    least: Decimal | None = None
    most: Decimal | None = None
    decimals: int | None = None

    @property
    def drawable(self) -> bool:
        return bool(self.choices) or (self.least is not None and self.most is not None)

    @property
    def size(self) -> int:
        return 1

    @property
    def variety(self) -> int:
        """How many different values can be drawn."""
        if self.least is None or self.most is None:
            return len(set(self.choices))
        return int((self.most - self.least).scaleb(self._decimals_drawn(self.least, self.most))) + 1

    def draw(self, rng: random.Random) -> Value:
        if self.least is None or self.most is None:
            return rng.choice(self.choices)
        decimals = self._decimals_drawn(self.least, self.most)
        first, last = (int(bound.scaleb(decimals, ARITHMETIC)) for bound in (self.least, self.most))
        return Decimal(rng.randint(first, last)).scaleb(-decimals, ARITHMETIC)

    def _decimals_drawn(self, least: Decimal, most: Decimal) -> int:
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

    @property
    def drawable(self) -> bool:
        return bool(self.earliest and self.latest)

    @property
    def size(self) -> int:
        return 1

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
    def drawable(self) -> bool:
        return self.longest is not None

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


@dataclass(frozen=True)
class RecordInput:
    fields: Mapping[str, "Input"]

    @property
    def drawable(self) -> bool:
        return True

    @property
    def size(self) -> int:
        return 1 + sum(field.size for field in self.fields.values())

    @property
    def variety(self) -> int:
        return prod(field.variety for field in self.fields.values())

    def draw(self, rng: random.Random) -> dict[str, Value]:
        return {name: field.draw(rng) for name, field in self.fields.items()}

    def read(self, node: Node, what: str) -> dict[str, Value]:
        given = node.fields(what, list(self.fields))
        return {name: field.read(given[name], f"{what}: {name}") for name, field in self.fields.items()}


Input = SimpleInput | DateInput | ListInput | RecordInput


def read_inputs(node: Node, drawn: bool) -> RecordInput:
    """Where the inputs are not drawn but listed as cases, they need no ranges."""
    inputs = _record(node, "input ", drawn)
    if drawn and inputs.size > MAX_DRAWN_VALUES:
        raise node.error(f"one item's inputs may hold {MAX_DRAWN_VALUES:,} values. Lower a max_length.")
    return inputs


def _record(node: Node, prefix: str, drawn: bool) -> RecordInput:
    entries = node.entries("`inputs` or `fields`")
    return RecordInput({name: _declared(entry, prefix + name, drawn) for name, entry in entries.items()})


def _declared(node: Node, what: str, drawn: bool) -> Input:
    # `urgent: boolean` is short for `urgent: {type: boolean}`.
    if isinstance(node.content, str):
        node = Node(node.path, node.line, {"type": node})
    if "type" not in node.entries(what):
        raise node.error(f"{what} needs `type`. {suggest('', _KEYS)}")
    kind = node.entries(what)["type"].text(f"the type of {what}").lower()
    if kind not in _KEYS:
        raise node.error(f"{what} has the unknown type {kind[:40]}. {suggest(kind, _KEYS)}")
    required = {"list": ["of"], "record": ["fields"]}.get(kind, [])
    given = node.fields(what, ["type", *required], [key for key in _KEYS[kind] if key not in required])
    declared: Input
    if kind == "record":
        declared = _record(given["fields"], f"{what}.", drawn)
    elif kind == "list":
        declared = _list(given, what, drawn)
    elif kind == "date":
        declared = _date_input(given, what)
    else:
        declared = _simple_input(kind, given, what)
    if drawn and not declared.drawable:
        by_kind = {"list": "`max_length`", "text": "`choices`", "date": "`min` and `max`"}
        needs = by_kind.get(kind, "`min` and `max`, or `choices`")
        raise node.error(f"{what} needs {needs}, unless the file lists `cases`.")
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
        if others := given.keys() - {"type", "choices"}:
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
