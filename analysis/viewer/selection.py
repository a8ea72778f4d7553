"""Filters, searches, sorts and counts a run's stored rows, as an address asks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from analysis.results import CAUSE, Results, failures_by_cause
from analysis.statistics import metrics, rates
from analysis.statistics.sample import IS_OK, Sample
from analysis.tables.display import inline, percent
from suites.errors import suggest
from suites.ordering import natural
from suites.printing import printable

_MOST_LISTED = 300  # a filter with more values is typed, not chosen
_MOST_COUNTED = 1000
IN_PROMPTS = "prompts"
_FAILED, _NOT_CORRECT = "request failed", "not correct"
_MAIN = ("model", "strategy", "steps", "outcome", "first_error_type", "first_error_name")
_ALSO_SORTED = ("output_tokens", "input_tokens", "latency_s", "cost_usd", "finished_at")
# These say where the reader is, and are not carried from link to link.
_PLACE_KEYS = ("page", "id", "turn", "key", "models", "strategies")


@dataclass(frozen=True)
class Filter:
    title: str
    column: pl.Series  # a value for each stored row
    is_main: bool
    further: Mapping[str, pl.Series] = field(default_factory=dict)  # choices that are no value of the column

    @cached_property
    def values(self) -> dict[str, Any]:
        """Named as the page shows them, since that is what the form sends back."""
        values = self.column.drop_nulls().unique().sort().to_list()
        if self.column.dtype in (pl.String, pl.Categorical):
            values.sort(key=natural)
        return {printable(str(value)): value for value in values}

    @property
    def order(self) -> pl.Series:
        """The column, as a type that sorts in the order of `values`."""
        if self.column.dtype not in (pl.String, pl.Categorical):
            return self.column
        return self.column.cast(pl.String).cast(pl.Enum(self.values.values()))

    @property
    def listed(self) -> list[str] | None:
        return [*self.values, *self.further] if len(self.values) <= _MOST_LISTED else None

    def passes(self, choice: str) -> pl.Series | None:
        if choice in self.further:
            return self.further[choice]
        return self.column == self.values[choice] if choice in self.values else None


@dataclass(frozen=True)
class Counts:
    listed: list[tuple[str, int]]
    unlisted: int  # further values
    without: int  # rows that have no value


@dataclass(frozen=True)
class Query:
    given: Mapping[str, str]
    problems: list[str]
    matches: pl.Series  # positions among the stored rows, in order


class Selector:
    def __init__(self, results: Results, search: Callable[[str, bool], pl.Series]) -> None:
        self.sample = Sample(results)
        self.rows = self.sample.rows.filter(IS_OK | (pl.col("status") == "failed"))
        self.filters = _filters(self.sample, self.rows)
        self._search = lru_cache(maxsize=4)(search)
        self._query = lru_cache(maxsize=8)(self._answer)

    def query(self, address: Mapping[str, str]) -> Query:
        return self._query(
            tuple((key, value) for key, value in address.items() if value and key not in _PLACE_KEYS)
        )

    @property
    def countable(self) -> dict[str, str]:
        """Titles, by name."""
        return {name: each.title for name, each in self.filters.items() if name != "flag"}

    def orders(self, query: Query) -> dict[str, str]:
        """Titles for the orders on offer: by time, and any that a heading has chosen."""
        orders = {"-finished_at": "newest first", "finished_at": "oldest first"}
        if (chosen := query.given.get("sort")) and chosen not in orders:
            name = chosen.removeprefix("-")
            title = self.countable.get(name, name.replace("_", " "))
            orders[chosen] = f"{title}, {'rising' if name == chosen else 'falling'}"
        return orders

    def counts(self, name: str, matches: pl.Series) -> Counts:
        """The commonest first, or numbers in their own order."""
        column = self.filters[name].order.gather(matches).alias("value")
        counts = column.drop_nulls().value_counts().sort("value")
        if not column.dtype.is_numeric():
            counts = counts.sort("count", descending=True, maintain_order=True)
        listed = [(printable(str(value)), count) for value, count in counts.head(_MOST_COUNTED).iter_rows()]
        return Counts(listed, len(counts) - len(listed), column.null_count())

    @cached_property
    def progress(self) -> list[dict[str, Any]]:
        status, failed = pl.col("status"), self.rows.filter(status="failed")
        counts = self.sample.rows.group_by("model").agg(
            done=IS_OK.sum(),
            left=(status == "missing").sum(),
            planned=(status != "skipped").sum(),
        )
        scores = rates.by_model(self.sample, [metrics.headline(self.sample)]).filter(~self.sample.is_pilot)
        return [
            row
            | {
                "shown": printable(row["model"]),
                "accuracy": self._accuracies(scores.filter(model=row["model"])),
                "causes": failures_by_cause(failed.filter(model=row["model"])),
            }
            for row in sorted(counts.to_dicts(), key=lambda row: natural(row["model"]))
        ]

    def _accuracies(self, scores: pl.DataFrame) -> list[str]:
        """Of one model, under each strategy."""
        under = " under {strategy}" if len(self.sample.strategies) > 1 else ""
        return [f"{percent(row['value'])}% of {row['n']:,}{under.format(**row)}" for row in scores.to_dicts()]

    def _answer(self, asked: tuple[tuple[str, str], ...]) -> Query:
        given, problems = {}, []
        passing, order = pl.repeat(True, len(self.rows), eager=True), None
        sortable = [*self.countable, *_ALSO_SORTED]
        for key, value in asked:
            if key == "search":
                found = self._search(value, ("within", IN_PROMPTS) in asked)
                passing &= self.rows["generation_id"].cast(pl.String).is_in(found.implode())
            elif key == "sort" and (name := value.removeprefix("-")) in sortable:
                order = self.filters[name].order if name in self.filters else self.rows[name]
            elif key == "sort" or (key == "count" and value not in self.countable):
                problems.append(f"The list cannot {key} by {value}. {suggest(value, sortable)}")
                continue
            elif key in self.filters:
                if (passes := self.filters[key].passes(value)) is None:
                    known = self.filters[key].listed
                    problems.append(
                        f"No generation has the {key} {value}. {suggest(value, known) if known else ''}"
                    )
                passing &= False if passes is None else passes.fill_null(False)
            elif key != "count" and (key, value) != ("within", IN_PROMPTS):
                problems.append(f"There is no filter {key}, so it was not used. {suggest(key, self.filters)}")
                continue
            given[key] = value
        matches = passing.arg_true()
        if order is not None:
            places = pl.DataFrame({"key": order.gather(matches), "place": matches})
            backwards = given["sort"].startswith("-")
            matches = places.sort("key", descending=backwards, nulls_last=True, maintain_order=True)["place"]
        return Query(given, problems, matches)


def _filters(sample: Sample, rows: pl.DataFrame) -> dict[str, Filter]:
    measures = sample.measures
    titles = {"model": "model", "strategy": "strategy", "steps": measures.length_title, "outcome": "outcome"}
    for name in ("first_error_type", "first_error_name", "first_error_step"):
        if name in measures.scores:
            titles[name] = inline(measures.scores[name].title)
    titles |= {"dataset": "dataset", "item": "item", "cause": "cause of a failed request"}
    titles |= {name: inline(axis.title) for name, axis in measures.axes.items() if name not in titles}
    derived = rows.select(
        item="item_id",
        outcome=pl.when(IS_OK).then(pl.col("outcome").cast(pl.String)).otherwise(pl.lit(_FAILED)),
        cause=pl.when(~IS_OK).then(CAUSE),
    )
    further = {"outcome": {_NOT_CORRECT: rows["outcome"] != "correct"}}
    filters = {
        name: Filter(
            title, (derived if name in derived else rows)[name], name in _MAIN, further.get(name, {})
        )
        for name, title in titles.items()
    }
    if measures.flags:
        filters["flag"] = Filter(
            "flag", pl.Series(dtype=pl.String), False, {f: rows[f] for f in measures.flags}
        )
    return filters
