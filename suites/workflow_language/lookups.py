"""A table from a file, whose rows are found by key and by range, and the part of it that an item shows."""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import Any

import msgspec

from suites.base import seeded
from suites.workflow_language.dates import is_date
from suites.workflow_language.values import (
    Simple,
    Value,
    ValueProblem,
    described,
    from_json,
    settled,
    to_json,
)

Cells = Sequence[Any]  # one row: a value for each column, or None for a blank
_FEWEST_PAGES = 5
_ROWS_WITH_EVERY_EDGE, _FEW_EDGES = 50, 5


class RangeEnd(msgspec.Struct, frozen=True):
    """One end of each row's range. A blank cell sets no limit."""

    column: int
    included: bool


class Lookup(msgspec.Struct, frozen=True, dict=True):
    """The first `keys` columns are matched exactly. Rows stand in order of key, and then of range."""

    name: str
    description: str
    columns: tuple[str, ...]
    keys: int
    bounds: tuple[RangeEnd, RangeEnd] | None
    encoded_rows: str  # JSON text, which keeps the digits of numbers
    rows_in_file: int
    shown_rows: int

    @property
    def is_shown_whole(self) -> bool:
        return self.rows_in_file <= self.shown_rows

    @cached_property
    def rows(self) -> list[Cells]:
        return list(from_json(self.encoded_rows))

    @cached_property
    def groups(self) -> dict[tuple[Simple, ...], range]:
        """The places of the rows that have each key."""
        groups = {}
        for key, members in groupby(range(len(self.rows)), lambda place: self.rows[place][: self.keys]):
            places = list(members)
            groups[tuple(key)] = range(places[0], places[-1] + 1)
        return groups

    @cached_property
    def edges(self) -> dict[tuple[Simple, ...], list[tuple[Simple, bool]]]:
        """By key, values at which one row gives way to the next, and whether the later row includes them.

        Of a long table, it gives a few that are evenly spaced.
        """
        if self.bounds is None:
            return {}
        low, edges = self.bounds[0], dict[tuple[Simple, ...], list[tuple[Simple, bool]]]()
        every = [(key, place) for key, group in self.groups.items() for place in group[1:]]
        count = len(every) if len(self.rows) <= _ROWS_WITH_EVERY_EDGE else min(len(every), _FEW_EDGES)
        for number in range(count):
            key, place = every[(2 * number + 1) * len(every) // (2 * count)]
            edges.setdefault(key, []).append((self.rows[place][low.column], low.included))
        return edges

    def record(self, place: int) -> dict[str, Value]:
        cells = zip(self.columns, self.rows[place], strict=True)
        return {name: cell for name, cell in cells if cell is not None}

    def records(self) -> list[Value]:
        if not self.is_shown_whole:
            raise ValueProblem(
                f"the model sees only part of {self.name}, so it cannot go through every row. Look rows up, "
                "or raise the table's `shown_rows`."
            )
        return [self.record(place) for place in range(len(self.rows))]

    def wanted(self, given: object) -> list[Any]:
        """The values in a look-up's brackets, once they are sure to suit the table."""
        values = list(given) if isinstance(given, list | tuple) else [given]
        needs = [*self.columns[: self.keys], *(["a value in the range"] if self.bounds else [])]
        if not needs:
            raise ValueProblem(f"nothing can be looked up in {self.name}. Give it a `key` or a range.")
        if len(values) != len(needs):
            raise ValueProblem(f"a row of {self.name} is found by {self.name}[{', '.join(needs)}].")
        for value, like in zip(values, self._examples, strict=False):
            if type(value) is not type(like) or (is_date(like) and not is_date(value)):
                raise ValueProblem(f"{self.name} has values such as {to_json(like)}, not {described(value)}.")
        return [settled(value) if isinstance(value, Decimal) else value for value in values]

    def find(self, wanted: Sequence[Any]) -> int | None:
        """The place of the row, if there is one."""
        if (group := self.groups.get(tuple(wanted[: self.keys]))) is None:
            return None
        if self.bounds is None:
            return group[0]
        (low, high), value = self.bounds, wanted[-1]
        bisect = bisect_right if low.included else bisect_left
        first = group.start + (self.rows[group.start][low.column] is None)
        place = bisect(self.rows, value, first, group.stop, key=lambda row: row[low.column]) - 1
        if place < group.start:
            return None
        limit = self.rows[place][high.column]
        return place if limit is None or value < limit or (high.included and value == limit) else None

    def excerpt(self, needed: Collection[int], rng: random.Random) -> "Lookup":
        """The pages that hold the rows at those places, among other pages drawn at random.

        Pages start at fixed places, so that a row's position on its page does not give it away.
        """
        if self.is_shown_whole:
            return self
        count = max(_FEWEST_PAGES, 2 * len(needed))
        size = max(1, self.shown_rows // count)
        pages, every = {place // size for place in needed}, range(-(-len(self.rows) // size))
        others = [page for page in rng.sample(every, min(count, len(every))) if page not in pages]
        pages.update(others[: count - len(pages)])
        rows = [row for page in sorted(pages) for row in self.rows[page * size : (page + 1) * size]]
        return msgspec.structs.replace(self, encoded_rows=to_json(rows))

    def laid_out(self) -> str:
        """As a prompt shows it."""
        heading = " ".join([f"Table {self.name}.", *filter(None, self._explanation())])
        lines = (" | ".join("" if cell is None else to_json(cell) for cell in row) for row in self.rows)
        return "\n".join([heading, " | ".join(self.columns), *(line.rstrip() for line in lines)])

    def _explanation(self) -> Iterator[str]:
        yield self.description
        if self.keys:
            yield f"Rows are found by {' and '.join(self.columns[: self.keys])}."
        if self.bounds:
            low, high = (self.columns[bound.column] for bound in self.bounds)
            first, second = ("<=" if bound.included else "<" for bound in self.bounds)
            yield f"A row applies to a value where {low} {first} value {second} {high}. A blank is no limit."
        if not self.is_shown_whole:
            yield f"These are some of its {self.rows_in_file:,} rows. Any row that you need is among them."

    @cached_property
    def _examples(self) -> list[Any]:
        """A value of each key, and of the range."""
        limits = (row[bound.column] for row in self.rows for bound in self.bounds or ())
        limit = next((each for each in limits if each is not None), None)
        return [*self.rows[0][: self.keys], *([] if limit is None else [limit])]


def excerpts(
    lookups: Iterable[Lookup], needed: Mapping[str, Collection[int]], seed: str
) -> tuple[Lookup, ...]:
    """What one item shows of each table, given the places of the rows that it reads."""
    return tuple(each.excerpt(needed.get(each.name, ()), seeded(each.name, seed)) for each in lookups)
