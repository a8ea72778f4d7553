"""A table as people read it, whether it ends in a terminal, a page or a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Decimal
from functools import cached_property
from math import ceil, floor, inf, log10
from typing import TYPE_CHECKING, Any

from suites.measures import is_simulated

if TYPE_CHECKING:
    import polars as pl

Row = Mapping[str, Any]
NOTHING = "-"
_ROUNDING = {"low": ROUND_FLOOR, "value": ROUND_HALF_UP, "high": ROUND_CEILING}


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    data: "pl.DataFrame"  # the same figures, unrounded
    labels: int = 1  # how many leading columns name the row
    notes: Sequence[str] = ()
    simulated: bool = False
    partial: bool = False
    shades: Sequence[Sequence[float | None]] = ()  # for each cell past the labels, a share to tint it by

    @property
    def heading(self) -> str:
        return marked(self.title, self.simulated, self.partial)

    @cached_property
    def label_widths(self) -> list[int]:
        return [max(len(row[column]) for row in (self.header, *self.rows)) for column in range(self.labels)]

    def split(self, widths: Sequence[int], room: int) -> list[list[int]]:
        """Groups of columns that each fit in `room`, given every column's width. Each repeats the labels."""
        room -= sum(widths[: self.labels])
        groups: list[list[int]] = [[]]
        for column in range(self.labels, len(widths)):
            if groups[-1] and sum(widths[each] for each in groups[-1]) + widths[column] > room:
                groups.append([])
            groups[-1].append(column)
        return [[*range(self.labels), *group] for group in groups]


def marked(title: str, simulated: bool, partial: bool = False) -> str:
    marks = [mark for mark, applies in (("simulated", simulated), ("partial run", partial)) if applies]
    return f"{title} ({', '.join(marks)})" if marks else title


def name_of(model: str) -> str:
    return marked(model, is_simulated(model))


def percent(share: float | None, places: int = 1) -> str:
    """Halves go up. The noise of summing is dropped first, so that 63 of 80 is 78.8 however it was added."""
    if share is None:
        return NOTHING
    return str(Decimal(f"{100 * share:.9f}").quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP))


def number(value: float | None) -> str:
    """Three significant digits, but never fewer than the whole part has."""
    if value is None:
        return NOTHING
    places = 0 if value == 0 else min(8, max(0, 2 - floor(log10(abs(value)))))
    return f"{value:,.{places}f}"


def estimate(row: Row | None, is_share: bool = True, places: int = 1) -> str:
    """A value and its interval, such as `61.0 (58.2-63.7)`."""
    if row is None or row["value"] is None:
        return NOTHING
    value, low, high = (
        percent(row[key], places) if is_share else number(row[key]) for key in ("value", "low", "high")
    )
    if row["low"] is None:
        return value
    return f"{value} ({low} to {high})" if row["low"] < 0 else f"{value} ({low}-{high})"


def change(row: Row, is_share: bool = True) -> str:
    """A signed difference and its interval, such as `+3.2 (-1.0 to +7.4)`."""

    def signed(key: str) -> str:
        value = round(row[key], 12)
        return ("-" if value < 0 else "+") + (percent(abs(value)) if is_share else number(abs(value)))

    return (
        signed("value") if row["low"] is None else f"{signed('value')} ({signed('low')} to {signed('high')})"
    )


def level(share: float) -> str:
    return f"{100 * share:g}%"


def horizon(row: Row | None, brief: bool = False) -> str:
    """A length and its interval. Outside the lengths measured, only the bound that is known, as `>95`."""
    if row is None:
        return NOTHING
    if row["value"] is None:
        return f"unmeasured ({horizon_interval(row)})"
    if (row["low"], row["high"]) == (-inf, inf):
        return "unknown"
    if row["value"] == inf:
        return f">{floor(min(row['low'], row['longest']))}"
    if row["value"] == -inf:
        return f"<{ceil(max(row['high'], row['shortest']))}"
    value = horizon_figure(row["value"])
    return value if brief or row["low"] == row["high"] else f"{value} ({horizon_interval(row)})"


def horizon_interval(row: Row) -> str:
    bounds = {-inf: f"<{row['shortest']}", inf: f">{row['longest']}"}
    return " to ".join(bounds.get(row[end]) or horizon_figure(row[end], end) for end in ("low", "high"))


def horizon_figure(steps: float, part: str = "value") -> str:
    """A horizon or, rounded outwards, the `low` or `high` end of its interval. Below 20, it has tenths."""
    return f"{Decimal(f'{steps:.9f}').quantize(Decimal('1' if steps >= 20 else '0.1'), _ROUNDING[part]):,}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def label(column: str, value: object) -> str:
    if column == "steps" and value == 0:
        return "unknown"
    return "none" if value is None else str(value)


def length(steps: int, unit: str) -> str:
    return counted(steps, unit.removesuffix("s")) if steps else "unknown length"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def inline(title: str) -> str:
    """A title as it reads inside a sentence. An acronym keeps its capitals."""
    return title if title[1:2].isupper() else title[:1].lower() + title[1:]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(counts: Mapping[str, int]) -> str:
    """Such as `3 filtered, 1 missing`."""
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${number(amount)}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.{int(size > 60)}f} {unit}"
    return f"{seconds:.0f} s"
