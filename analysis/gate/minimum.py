"""Checks that a score reaches `--min` at every length, and is plainly short of it on no path."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc

from analysis.compare import Series
from analysis.gate import evidence
from analysis.gate.evidence import UNLIKELY
from analysis.gate.verdicts import Check, Rule, first_few, too_few
from analysis.statistics import intervals, rates
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import ITEM
from analysis.tables import display
from suites.errors import short_list

_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Figure:
    """The score of some items. `judged` is below `value` only where a log had stood lower before its end."""

    items: int
    n: int
    value: float
    judged: float
    low: float | None

    @property
    def hits(self) -> float:
        return self.judged * self.items


def by_search(series: Series, metric: Metric, rule: Rule) -> Check | None:
    """The check on a search's own horizon, where that answers what the rule asks."""
    asked = series.sample.searched_for
    if not (series.search and asked and rule.up_to) or asked.score != metric.name:
        return None
    if rule.least > asked.level and (rule.minimum is not None or rule.baseline is None):
        return None
    passed, unit = series.search.own.low >= rule.up_to, series.sample.measures.length_title
    reaches = f"{'reaches' if passed else 'does not reach'} {rule.up_to} {unit}"
    low = display.horizon_figure(series.search.own.low, "low")
    own = f", which is {low} without its lean towards its neighbours,"
    lower_end = f"its lower end{own if series.search.before_leaning else ''}"
    return Check(passed, f"The search's {series.horizons(metric)}: {lower_end} {reaches}.")


def checks(series: Series, rows: pl.DataFrame, metric: Metric, rule: Rule) -> Iterator[Check]:
    return _Minimum(series, rows, metric, rule).checks()


class _Minimum:
    def __init__(self, series: Series, rows: pl.DataFrame, metric: Metric, rule: Rule) -> None:
        self._series, self._metric, self._rule = series, metric, rule
        self._unit = series.sample.measures.length_title
        self._lengths: list[int] = sorted(rows["steps"].unique())
        self._stopped_early = set(rows.filter(status="skipped")["steps"])
        scored = evidence.judgeable(rows, metric, unknown_as=0)
        places = evidence.places(series, scored)
        self._items = places.join(evidence.item_scores(series, scored, places), on=ITEM).sort("steps", ITEM)

    def checks(self) -> Iterator[Check]:
        """Each length passes alone, or else is rare and passes with the rest."""
        by_length = self._items.partition_by("steps", as_dict=True)
        figures = {length: self._figure(items) for (length,), items in by_length.items()}
        sequential, rare = self._sequential_bounds(), []
        for length in self._lengths:
            where, figure = display.length(length, self._unit), figures.get(length)
            if figure is None:
                yield too_few(where, 0, self._rule)
                continue
            alone = self._bound(where, figure, sequential.get(length))
            found = f"{where}: {self._stated(figure)} on {display.counted(figure.items, 'item')}"
            if alone.passed or not self._may_be_pooled(length):
                yield alone
            elif self._is_good_though_rare(figure):
                rare.append(length)
                yield Check(True, f"{found}, too few to judge alone.")
            elif figure.items < self._rule.min_samples:
                yield Check(False, f"{found}, too low to be judged with other lengths.")
            else:
                yield alone
        if rare:
            listed = short_list(display.label("steps", length) for length in figures)
            yield self._bound(f"{listed} {self._unit}, judged together", self._figure(self._items))
            yield from self._worst_stretch(figures)
        yield from self._bad_branches()

    def _figure(self, items: pl.DataFrame) -> _Figure:
        """Repeats of an item narrow no interval, since they may be copies of one reply."""
        n, value, judged, steady = items.select(
            pl.col("n").sum(), pl.col("mean", "score", "steady").mean()
        ).row(0)
        low: float | None
        if self._metric.is_share:
            low = intervals.lower_limit(judged, len(items))
        else:
            low = intervals.for_means(intervals.mean_of(items, pl.col("steady")))["low"].item()
            low = None if low is None else low + judged - steady
        return _Figure(len(items), n, value, judged, low)

    def _sequential_bounds(self) -> dict[int, float]:
        """For each length that stopped early, the bound that allows for that."""
        if not self._stopped_early:
            return {}
        series = self._series
        found = rates.by_model(series.sample, [self._metric], ["steps"])
        own = found.filter(
            pl.col("steps").is_in(self._stopped_early), model=series.model, strategy=series.strategy
        )
        return dict(own.select("steps", "low").iter_rows())

    def _bound(self, where: str, figure: _Figure, other_bound: float | None = None) -> Check:
        if figure.low is None or figure.items < self._rule.min_samples:
            return too_few(where, figure.items, self._rule)
        low = figure.low if other_bound is None else min(figure.low, other_bound)
        passed = low >= self._rule.least
        count = f"n={figure.n:,}" if figure.n == figure.items else f"n={figure.n:,} on {figure.items:,} items"
        against = f"{self._amount(low)} {'>=' if passed else '<'} {self._amount(self._rule.least)}"
        return Check(passed, f"{where}: {self._stated(figure)}, lower bound {against}, {count}")

    def _may_be_pooled(self, length: int) -> bool:
        return len(self._lengths) > 1 and not self._series.search and length not in self._stopped_early

    def _is_good_though_rare(self, figure: _Figure) -> bool:
        """It has no more wrong items than the smallest length that passes alone may have, or else just one.

        A length that fails alone thus still fails when some of its right items are lost.
        """
        least, size = self._rule.least, self._rule.min_samples
        if not self._metric.is_share:
            return figure.items < size and figure.judged >= least
        allowed = max(1, size * (1 - least) - intervals.Z * sqrt(size * least * (1 - least)))
        is_plainly_bad = figure.hits == 0 < least or _chance(figure.hits, figure.items, least) < UNLIKELY
        return figure.items - figure.hits <= allowed + _ROUNDING and not is_plainly_bad

    def _worst_stretch(self, figures: dict[int, _Figure]) -> Iterator[Check]:
        """Rare lengths that each have a wrong item must not hide behind a common one."""
        if not self._metric.is_share:
            return
        lengths = list(figures)
        hits, items = (
            np.cumsum([0, *each]) for each in zip(*((f.hits, f.items) for f in figures.values()), strict=True)
        )
        starts, ends = np.triu_indices(len(lengths) + 1, 2)
        chances = _chance(hits[ends] - hits[starts], items[ends] - items[starts], self._rule.least)
        if len(chances) and chances.min() < UNLIKELY:
            first, last = lengths[starts[chances.argmin()]], lengths[ends[chances.argmin()] - 1]
            stretch = self._items.filter(pl.col("steps").is_between(first, last))
            yield Check(False, self._plainly_short(f"{first} to {last} {self._unit}", stretch))

    def _bad_branches(self) -> list[Check]:
        """Paths of one length share its check, so a rare one must not hide behind the others."""
        if not self._metric.is_share or self._series.search:
            return []
        every = evidence.groups(self._items, pl.col("branches"))
        paths, bad = {name: items for name, items in every.items() if len(items) < len(self._items)}, []
        for name, items in paths.items():
            hits = float(items["score"].sum())
            if _chance(hits, len(items), self._rule.least) < (UNLIKELY / len(paths) if hits else UNLIKELY):
                bad.append(self._plainly_short(display.capital(name), items))
        return first_few(bad)

    def _plainly_short(self, where: str, items: pl.DataFrame) -> str:
        found = f"{self._stated(self._figure(items))} on {display.counted(len(items), 'item')}"
        return f"{where}: {found}, plainly below {self._amount(self._rule.least)}."

    def _stated(self, figure: _Figure) -> str:
        value, judged = self._amount(figure.value), self._amount(figure.judged)
        earlier = "" if value == judged else f" ({judged} earlier in the log, which is judged)"
        return f"{display.inline(self._metric.title)} {value}{earlier}"

    def _amount(self, value: float) -> str:
        return f"{display.percent(value, 2)}%" if self._metric.is_share else display.number(value)


def _chance(hits: ArrayLike, items: ArrayLike, share: float) -> NDArray[np.float64]:
    """The chance of so few hits, or fewer, from a model that gets that share right."""
    misses = np.subtract(items, hits)
    return np.where(
        misses > _ROUNDING, betainc(np.maximum(misses, _ROUNDING), np.add(hits, 1), 1 - share), 1.0
    )
