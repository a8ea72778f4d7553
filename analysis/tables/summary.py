"""The one screen that a sweep ends with."""

from collections.abc import Iterator
from math import ceil, floor

import polars as pl
from rich.console import Console

from analysis.results import Results
from analysis.statistics.metrics import FAILURE, STEPS_CORRECT, Metric, failures
from analysis.statistics.sample import HAS_LENGTH, SERIES, WEIGHT, Sample
from analysis.tables import display, notes
from analysis.tables.commonest import commonest, tally
from analysis.tables.display import NOTHING, Row, Table
from analysis.tables.run_tables import RunTables
from analysis.tables.terminal import fits, print_table, say

_HORIZON_LEVEL = 0.5
# Up to this many models and strategies, there is room for figures under the curves and a sentence on each.
_FEW = 3
# With more rows than this, only the baseline strategy has rows, and the others share a sentence.
_MOST_ROWS = 16
_MOST_POINTS, _FEWEST_POINTS = 10, 5
# What is left out, in this order, until the table fits the screen.
_DISPENSABLE = (
    "second curve",
    "n",
    "failure counts",
    "horizon intervals",
    "second interval",
    "second horizon",
)
_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.:-=+*#"

Series = tuple[str, str]  # a model and a strategy


def print_summary(results: Results, console: Console) -> None:
    sample = Sample(results.without_pilots())
    run_tables = RunTables(sample)
    console.print()
    say(console, f"{results.name}: {notes.size(sample)}", "bold")
    if not sample.count("ok"):
        say(console, notes.NOTHING_SCORED)
    elif sample.searches:
        print_table(run_tables.overview(), console)
        print_table(run_tables.grid("steps"), console)
    else:
        summary = _Summary(run_tables, _ASCII_BARS if console.options.ascii_only else _BARS)
        tables = (summary.scores(left_out) for left_out in range(len(_DISPENSABLE) + 1))
        print_table(next((each for each in tables if fits(each, console)), summary.scores(0)), console)
        if summary.is_small and len(summary.lengths) > 1:
            print_table(summary.by_length(console), console)
        for sentence in (*summary.first_errors(), *summary.gains()):
            say(console, sentence)
    for warning in (*run_tables.warnings, *_unfinished(run_tables)):
        say(console, warning, "yellow")


class _Summary:
    def __init__(self, tables: RunTables, bars: str) -> None:
        self._tables, self._sample, self._bars = tables, tables.sample, bars
        totals = tables.by_model([tables.headline])
        if len(totals) > _MOST_ROWS:
            totals = totals.filter(pl.col("strategy") == totals["strategy"].min())
        self._counts: dict[Series, int] = {_series(row): row["n"] for row in totals.to_dicts()}
        self._keys = SERIES if totals["strategy"].n_unique() > 1 else SERIES[:1]
        self.is_small = len(totals) <= _FEW
        lengths = self._sample.ok.filter(HAS_LENGTH).select("steps").unique().collect()["steps"]
        self.lengths = _spread(sorted(lengths), _MOST_POINTS)

    def scores(self, left_out: int) -> Table:
        """Without the first few of _DISPENSABLE."""
        shown, counts = set(_DISPENSABLE[left_out:]), set(self._counts.values())
        columns = [("n", [f"{n:,}" for n in self._counts.values()])] * ("n" in shown or len(counts) > 1)
        has_curves = len(self.lengths) > 1 and not self.is_small
        for metric in self._tables.main:
            is_first = metric is self._tables.headline
            totals = {_series(row): row for row in self._tables.by_model([metric]).to_dicts()}
            rates = [_rate(totals.get(each), is_first or "second interval" in shown) for each in self._counts]
            columns.append((self._name(metric), rates))
            if self.lengths and (is_first or "second horizon" in shown):
                halves = self._tables.horizons_of(metric).filter(level=_HORIZON_LEVEL)
                found = {_series(row): row for row in halves.to_dicts()}
                brief = "horizon intervals" not in shown
                cells = [display.horizon(found.get(each), brief) for each in self._counts]
                columns.append(("horizon", cells))
            if has_curves and (is_first or "second curve" in shown):
                curves = self._curves(metric, self.lengths).values()
                columns.append(("curve", ["".join(map(self._bar, each)) for each in curves]))
        worst = commonest(failures(self._sample), FAILURE)
        cells = [_failure(worst.get(each), "failure counts" in shown) for each in self._counts]
        columns.append(("commonest failure", cells))
        rows = [
            [*series[: len(self._keys)], *(cells[place] for _, cells in columns)]
            for place, series in enumerate(self._counts)
        ]
        title = "Results" if len(self._keys) > 1 else f"Results under {next(iter(self._counts))[1]}"
        title += f", n={min(counts):,} for each" * (columns[0][0] != "n")
        header, said = [name for name, _ in columns], [self._key(has_curves)]
        return self._tables.table("summary", title, self._keys, header, rows, pl.DataFrame(), said)

    def by_length(self, console: Console) -> Table:
        """With as many lengths as fit on a line, since a curve that is continued below has no shape."""
        tables = (
            self._at_lengths(_spread(self.lengths, most))
            for most in range(_MOST_POINTS, _FEWEST_POINTS - 1, -1)
        )
        return next((each for each in tables if fits(each, console)), self._at_lengths(self.lengths))

    def _at_lengths(self, lengths: list[int]) -> Table:
        rows = []
        keys = list(self._keys) if len(self._counts) > 1 else []
        curves = {self._name(metric): self._curves(metric, lengths) for metric in self._tables.main}
        for series in self._counts:
            for name, points in curves.items():
                cells = [
                    f"{self._bar(row)} {display.percent(row['value'], 0)}" if row else NOTHING
                    for row in points[series]
                ]
                rows.append([*series[: len(keys)], name, *cells])
        sizes = [row["n"] for points in curves["accuracy"].values() for row in points if row]
        title = f"By {self._sample.measures.length_title}, n={display.span(min(sizes), max(sizes))} at each"
        header = list(map(str, lengths))
        return self._tables.table("summary", title, [*keys, ""], header, rows, pl.DataFrame(), [])

    def first_errors(self) -> Iterator[str]:
        """For each model where there are few, and otherwise for all together."""
        shown = pl.col("strategy").cast(pl.String).is_in([strategy for _, strategy in self._counts])
        wrong = self._sample.ok.filter(shown, pl.col("first_error_step").is_not_null())
        if not self.is_small:
            wrong = wrong.with_columns(
                model=pl.lit("All models"), strategy=pl.lit(self._sample.strategies[0])
            )
        kinds = commonest(wrong, "first_error_type")
        weight = pl.col(WEIGHT)
        middle = pl.col("first_error_step").filter(weight.cum_sum() >= weight.sum() / 2 - 1e-9).first()
        medians = wrong.sort("first_error_step").group_by(SERIES).agg(middle).sort(SERIES)
        for model, strategy, step in medians.collect().iter_rows():
            name = f"{model}, {strategy}" if self.is_small and len(self._keys) > 1 else model
            kind = kinds.get((model, strategy))
            yield f"{name}: median first wrong step {step}" + (
                f", most often {tally(kind)}." if kind else "."
            )

    def gains(self) -> Iterator[str]:
        for metric in self._tables.gain_metrics:
            rows, title = self._tables.overall_gains(metric), display.inline(metric.title)
            if listed := [f"{row['strategy']} {display.change(row)}" for row in rows.to_dicts()]:
                yield f"Gain over {self._sample.strategies[0]} in {title}, in points: {'; '.join(listed)}."

    def _curves(self, metric: Metric, lengths: list[int]) -> dict[Series, list[Row | None]]:
        points = {
            (_series(row), row["steps"]): row for row in self._tables.by_model([metric], "steps").to_dicts()
        }
        return {series: [points.get((series, each)) for each in lengths] for series in self._counts}

    def _bar(self, row: Row | None) -> str:
        return " " if row is None else self._bars[round(row["value"] * (len(self._bars) - 1))]

    def _name(self, metric: Metric) -> str:
        return "accuracy" if metric is self._tables.headline else STEPS_CORRECT

    def _key(self, has_curves: bool) -> str:
        unit = self._sample.measures.length_title
        said = f"Percentages, with 95% intervals. Accuracy: {display.inline(self._tables.headline.title)}."
        if self.lengths:
            said += f" A horizon is the length at which the score beside it falls to {_HORIZON_LEVEL:.0%}."
        if has_curves:
            said += f" Curve: from {self.lengths[0]} to {self.lengths[-1]} {unit}."
        return said


def _series(row: Row) -> Series:
    return row["model"], row["strategy"]


def _spread(lengths: list[int], most: int) -> list[int]:
    """Evenly chosen, with the shortest and the longest."""
    if len(lengths) <= most:
        return lengths
    return [lengths[round(index * (len(lengths) - 1) / (most - 1))] for index in range(most)]


def _rate(row: Row | None, with_interval: bool) -> str:
    """The interval is rounded outwards, so that it is short and claims nothing more."""
    if row is None or row["low"] is None:
        return display.estimate(row)
    if not with_interval:
        return display.percent(row["value"])
    low, high = floor(round(100 * row["low"], 6)), ceil(round(100 * row["high"], 6))
    return f"{display.percent(row['value'])} ({low}-{high})"


def _failure(row: Row | None, with_count: bool) -> str:
    if row is None:
        return "none"
    if len(row["names"]) == 1:
        return tally(row) if with_count else row["names"][0]
    return f"{len(row['names'])} tied"


def _unfinished(run_tables: RunTables) -> Iterator[str]:
    """The rows that finish first are not a fair sample, so the models furthest from done get their bounds."""
    sample = run_tables.sample
    rows = run_tables.least_certain() if sample.count("ok") else []
    listed = [
        f"{run_tables.series_name(row)} "
        f"{display.percent(row['counted_wrong'])} or {display.percent(row['counted_right'])}"
        for row in rows[:_FEW]
    ]
    if listed:
        more = f"; {len(rows) - _FEW} more are closer" if len(rows) > _FEW else ""
        yield f"Accuracy with {notes.unsettled(sample)} counted wrong or right: {'; '.join(listed)}{more}."
