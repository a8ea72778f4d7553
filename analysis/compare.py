"""A paired test of two models, strategies or runs on their shared items, and the ratio of two horizons."""

from dataclasses import dataclass, replace
from itertools import accumulate

import polars as pl
from rich.console import Console

from analysis import compare_horizons, pages
from analysis.answers import Horizon
from analysis.results import IS_UNFIT, Results
from analysis.statistics import horizons, metrics, paired
from analysis.statistics.horizon_ratio import Ratio
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import IS_OK, IS_UNFINISHED, ITEM, Sample
from analysis.tables import display, notes
from analysis.tables.display import Row, Table
from analysis.tables.terminal import print_table, say
from suites.errors import InputError
from suites.importing import IMPORTED
from suites.measures import is_simulated

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Side:
    results: Results
    model: str | None = None  # may be left out where the run has only one
    strategy: str | None = None


@dataclass(frozen=True)
class Series:
    """One model under one strategy in one run."""

    sample: Sample
    model: str
    strategy: str

    @property
    def rows(self) -> pl.LazyFrame:
        return self.sample.rows.lazy().filter(model=self.model, strategy=self.strategy)

    @property
    def unfinished(self) -> int:
        return int(self.rows.select(IS_UNFINISHED.sum()).collect().item())

    @property
    def unfit(self) -> pl.DataFrame:
        """The logged rows that did not fit, and that are this model's or name none."""
        models = [self.model, IMPORTED] if self.is_imported else []
        return self.sample.rows.filter(IS_UNFIT, pl.col("model").cast(pl.String).is_in(models))

    @property
    def rows_by_content(self) -> pl.LazyFrame:
        """The same rows, ready to be paired with those of another run."""
        return self.sample.by_content.lazy().filter(model=self.model, strategy=self.strategy)

    @property
    def is_imported(self) -> bool:
        return self.model in self.sample.results.imported

    @property
    def search(self) -> Horizon | None:
        return self.sample.searches.get((self.model, self.strategy))

    def horizons(self, metric: Metric) -> str:
        """Where a yes-or-no score falls to each level, in words. Empty for other scores, or one length."""
        if not metric.is_binary:
            return ""
        own = metrics.find(self.sample, metric.name)
        found = horizons.horizons(self.sample, own).filter(model=self.model, strategy=self.strategy)
        several = found if self.search else found.filter(pl.col("shortest") < pl.col("longest"))
        said = [f"{display.level(row['level'])} horizon {display.horizon(row)}" for row in several.to_dicts()]
        return f"{', '.join(said)} {self.sample.measures.length_title}" if said else ""

    def __str__(self) -> str:
        name = f"{self.model} / {self.strategy} in {self.sample.results.name}"
        return display.marked(name, is_simulated(self.model))


@dataclass(frozen=True)
class Comparison:
    """Each frame has the means `first` and `second`, and their difference: `value`, `low`, `high`, `p`."""

    first: Series
    second: Series
    metric: Metric
    overall: pl.DataFrame  # it has no row where a search chose the lengths
    by_length: pl.DataFrame  # its p-values are Holm-adjusted for the number of lengths
    on_steps: "Comparison | None" = None  # the same for `steps_correct`, unless a metric was named
    ratio: Ratio | None = None  # B's horizon over A's, where both are comparable searches of the metric

    @property
    def sides(self) -> dict[str, Series]:
        return {"A": self.first, "B": self.second}

    @property
    def parts(self) -> "list[Comparison]":
        return [self, self.on_steps] if self.on_steps else [self]

    @property
    def table(self) -> pl.DataFrame:
        """A row for each length, and one for all of them, whose `steps` is null."""
        return pl.concat([self.by_length, self.overall], how="diagonal")

    @property
    def horizons(self) -> list[str]:
        found = {letter: side.horizons(self.metric) for letter, side in self.sides.items()}
        said = [f"{letter}, on all its items: {reached}" for letter, reached in found.items() if reached]
        for letter, side in self.sides.items() if self.ratio else ():
            said += compare_horizons.without_lean(side, letter)
        return said

    @property
    def warnings(self) -> list[str]:
        said = []
        for letter, side in self.sides.items():
            if count := side.unfinished:
                said.append(f"{letter} is partial: {count:,} failed or missing, and not compared.")
            rows = side.rows.collect()
            own = [*notes.unfit(side.unfit), *notes.doubts(rows), *notes.snapshots(rows)]
            own += notes.unscored(side.sample, rows, [part.metric.name for part in self.parts])
            said += [f"{letter}: {note}" for note in own]
            said += compare_horizons.caveats(side, letter) if self.ratio else []
        return said

    @property
    def conclusion(self) -> str:
        if self.ratio:
            return compare_horizons.conclusion(self.ratio)
        if self.overall.is_empty():
            title = display.inline(self.metric.title)
            return (
                "A search chose its own lengths, so nothing is pooled over them. "
                f"A ratio of horizons needs two comparable searches of {title}."
            )
        return _conclusion(self.overall.row(0, named=True), self.metric)

    def __repr__(self) -> str:
        return f"Comparison(A: {self.first}. B: {self.second}. {self.conclusion})"

    def _repr_html_(self) -> str:
        sides = pages.Block(f"A: {self.first}. B: {self.second}.", lines=self.warnings)
        return pages.for_notebook(
            [sides, *(pages.Block(part.conclusion, _table(part), part.horizons) for part in self.parts)]
        )


def compare(first: Side, second: Side, metric: str | None = None) -> Comparison:
    if first.results.suite != second.results.suite:
        raise InputError(
            f"{first.results.name} is a run of {first.results.suite} and {second.results.name} of "
            f"{second.results.suite}, so they share no items. Compare runs of one suite."
        )
    sample = Sample(first.results)
    one = _resolve(first, sample)
    other = _resolve(second, sample if second.results is first.results else Sample(second.results))
    if one == other:
        raise InputError(f"Both sides are {one}. Give a second run, --models A B or --strategies A B.")
    searched = [side for side in (one, other) if side.search]
    difference = compare_horizons.why_incomparable(one, other) if len(searched) == 2 else None
    if difference and metric is None:
        raise InputError(f"{difference} To compare a score at the lengths that they share, give --metric.")
    if searched and metric is None:
        metric = searched[0].sample.searched_score
    measured = metric_of(one, other, metric)
    pairs = shared_items(one, other, measured)
    if pairs.is_empty() and not searched:
        raise InputError(
            f"{one} and {other} share no items that have {measured.name}. "
            "Run both with the same suite settings and seed."
        )
    comparison = _compared(one, other, measured, pairs)
    if len(searched) == 2 and not difference and metric == one.sample.searched_score:
        return replace(comparison, ratio=compare_horizons.ratio_of(one, other))
    for steps in metrics.on_steps(one.sample) if metric is None else ():
        if not (pairs := shared_items(one, other, steps)).is_empty():
            return replace(comparison, on_steps=_compared(one, other, steps, pairs))
    return comparison


def _compared(first: Series, second: Series, metric: Metric, pairs: pl.DataFrame) -> Comparison:
    by_length = paired.differences(pairs.lazy(), ["steps"], metric)
    by_length = by_length.with_columns(p=pl.Series(_holm(by_length["p"].to_list()), dtype=pl.Float64))
    pooled = pairs.clear() if first.search or second.search else pairs
    return Comparison(first, second, metric, _overall(pooled, metric), by_length)


def metric_of(first: Series, second: Series, name: str | None) -> Metric:
    """The named metric, taken as a share only where it is one in both runs."""
    found = (metrics.find(series.sample, name) for series in (first, second))
    return min(found, key=lambda metric: metric.is_share)


def shared_items(first: Series, second: Series, metric: Metric) -> pl.DataFrame:
    one, other = (
        side.rows if first.sample is second.sample else side.rows_by_content for side in (first, second)
    )
    before = paired.item_means(one.filter(IS_OK), metrics.find(first.sample, metric.name))
    after = paired.item_means(other.filter(IS_OK), metrics.find(second.sample, metric.name))
    pairs = paired.pair(before, after)
    if first.sample.stopped_early or second.sample.stopped_early:
        pairs = paired.weigh_by_plan(pairs, one.join(other, on=ITEM, how="semi"))
    return pairs.collect()


def _overall(pairs: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    return paired.differences(pairs.lazy().with_columns(_all=True), ["_all"], metric).drop("_all")


def print_comparison(comparison: Comparison, console: Console) -> None:
    for letter, side in comparison.sides.items():
        say(console, f"{letter}: {side}")
    for part in comparison.parts:
        if (table := _table(part)).rows:
            print_table(table, console)
        for line in part.horizons:
            say(console, line, "dim")
    console.print()
    for warning in comparison.warnings:
        say(console, warning, "yellow")
    for part in comparison.parts:
        say(console, part.conclusion, "bold")


def _resolve(side: Side, sample: Sample) -> Series:
    rows, chosen = sample.rows, []
    for column, name, option in (
        ("model", side.model, "--models"),
        ("strategy", side.strategy, "--strategies"),
    ):
        present = rows[column].unique().sort().to_list()
        if name is None and len(present) != 1:
            raise InputError(
                f"{sample.results.name} does not have just one {column}. Choose with {option} A B, from: "
                f"{', '.join(present) or 'none'}."
            )
        chosen.append(present[0] if name is None else name)
        sample.check_name(column, chosen[-1])
        rows = rows.select("model", "strategy").filter(pl.col(column) == chosen[-1])
    return Series(sample, *chosen)


def _holm(p_values: list[float]) -> list[float]:
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    scaled = (min(1.0, p_values[index] * (len(order) - rank)) for rank, index in enumerate(order))
    adjusted = dict(zip(order, accumulate(scaled, max), strict=True))
    return [adjusted[index] for index in range(len(order))]


def _table(comparison: Comparison) -> Table:
    metric = comparison.metric
    data = comparison.table
    mean = display.percent if metric.is_share else display.number
    rows = [
        [
            "all" if row["steps"] is None else display.label("steps", row["steps"]),
            f"{row['items']:,}",
            mean(row["first"]),
            mean(row["second"]),
            display.change(row, metric.is_share),
            f"{row['better']:,}",
            f"{row['worse']:,}",
            display.p_value(row["p"]),
        ]
        for row in data.iter_rows(named=True)
    ]
    length = comparison.first.sample.measures.length_title
    unit = ", in percent" if metric.is_share else ""
    return Table(
        "comparison",
        f"{display.capital(metric.title)} on the same items{unit}",
        [length, "items", "A", "B", "B - A (95% interval)", "B higher", "A higher", "p"],
        rows,
        data,
        notes=["The p-value of each length is adjusted for the number of lengths; its interval is not."],
        simulated=is_simulated(comparison.first.model) or is_simulated(comparison.second.model),
    )


def _conclusion(row: Row, metric: Metric) -> str:
    size = f"{display.change(row, metric.is_share)}{' points' if metric.is_share else ''}"
    evidence = f"{size} on {display.counted(row['items'], 'item')}, p {display.p_value(row['p'])}."
    title = display.inline(metric.title)
    if row["p"] >= SIGNIFICANCE or row["low"] <= 0 <= row["high"]:
        return f"No clear difference in {title}: {evidence}"
    return f"B is {'higher' if row['value'] > 0 else 'lower'} than A in {title}: {evidence}"
