"""The ways in which one set of inputs can be changed, each as a line of whole numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from suites.base import seeded
from suites.workflow_language import dates
from suites.workflow_language.inputs import DateInput, Input, ListInput, RecordInput, SimpleInput
from suites.workflow_language.values import ARITHMETIC, Inputs, Value

Path = tuple[str | int, ...]
_LEFT_OUT = None


@dataclass(frozen=True)
class InputAxis:
    """One number, date or choice, the length of a list, or whether an optional input is given."""

    path: Path
    here: int
    last: int  # positions run from 0
    value_at: Callable[[int], Value | None]
    is_ordered: bool = True

    def moved(self, inputs: Inputs, position: int, declared: RecordInput) -> Inputs:
        moved: Inputs = _with(inputs, self.path, self.value_at(position), declared)
        return moved


def axes_of(declared: Input, value: Any, path: Path = ()) -> Iterator[InputAxis]:
    if isinstance(declared, RecordInput):
        for name, field in declared.fields.items():
            if name in value:
                yield from axes_of(field, value[name], (*path, name))
            if name in declared.optional:
                yield _presence(field, value.get(name), (*path, name))
    elif isinstance(declared, ListInput):
        yield _length(declared, value, path)
        for place, element in enumerate(value):
            yield from axes_of(declared.element, element, (*path, place))
    elif isinstance(declared, DateInput):
        first = dates.as_date(declared.earliest)
        here = (dates.as_date(value) - first).days
        yield InputAxis(path, here, declared.variety - 1, lambda days: dates.add_days(first, days))
    else:
        yield _simple(declared, value, path)


def _simple(declared: SimpleInput, value: Any, path: Path) -> InputAxis:
    if declared.least is None or declared.most is None:
        choices = sorted(set(declared.choices))
        is_ordered = isinstance(value, Decimal)
        return InputAxis(path, choices.index(value), len(choices) - 1, choices.__getitem__, is_ordered)
    decimals = declared.decimals_drawn(declared.least, declared.most)
    first, here, last = (
        int(each.scaleb(decimals, ARITHMETIC)) for each in (declared.least, value, declared.most)
    )
    return InputAxis(
        path, here - first, last - first, lambda at: Decimal(first + at).scaleb(-decimals, ARITHMETIC)
    )


def _presence(declared: Input, value: Value | None, path: Path) -> InputAxis:
    def other(position: int) -> Value | None:
        if position == 0:
            return value
        return declared.draw(seeded(*path)) if value is _LEFT_OUT else _LEFT_OUT

    return InputAxis(path, 0, 1, other, is_ordered=False)


def _length(declared: ListInput, values: list[Value], path: Path) -> InputAxis:
    def resized(position: int) -> Value:
        length = declared.shortest + position
        added = (declared.element.draw(seeded(*path, place)) for place in range(len(values), length))
        return [*values[:length], *added]

    return InputAxis(
        path, len(values) - declared.shortest, (declared.longest or 0) - declared.shortest, resized
    )


def _with(container: Any, path: Path, value: Value | None, declared: Any) -> Any:
    """A copy with that value at the path. A record keeps the order of its fields, as a drawn one has."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        return [*container[:key], _with(container[key], rest, value, declared.element), *container[key + 1 :]]
    changed = {**container, key: _with(container.get(key), rest, value, declared.fields[key])}
    return {name: changed[name] for name in declared.fields if changed.get(name) is not _LEFT_OUT}
