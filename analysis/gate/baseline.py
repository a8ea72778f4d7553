"""Checks that a score has not fallen against a baseline, overall or on a path, and that none is left out."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

import numpy as np
import polars as pl
from scipy.special import bdtr, bdtrc

from analysis import compare
from analysis.compare import Series
from analysis.gate import evidence, horizon
from analysis.gate.evidence import UNLIKELY
from analysis.gate.verdicts import Change, Check, Rule, first_few, too_few
from analysis.statistics import intervals, metrics, paired
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import ITEM, WEIGHT, Sample
from analysis.tables import display, notes

# A column of the pairs is the run's, or with `_before` the baseline's.
_IN_RUN, _IN_BASELINE = pl.col("steps").is_not_null(), pl.col("steps_before").is_not_null()
_MEAN, _SCORE, _STEADY = (pl.col(name) - pl.col(f"{name}_before") for name in ("mean", "score", "steady"))


def checks(
    series: Series, before: Series | None, judged: pl.Expr, metric: Metric, rule: Rule
) -> Iterator[Check]:
    """`judged` selects the lengths to judge, and `before` is the series's `counterpart`."""
    if before is None:
        yield Check(False, f"The baseline has no {series.model} / {series.strategy} to compare with.")
    elif series.search or before.search:
        yield from horizon.checks(series, before, metric, rule)
    else:
        yield from _Pairing(series, before, judged, metric.name, rule).checks()


def counterpart(series: Series, baseline: Sample) -> Series | None:
    """The baseline's model and strategy of the same name, or else its only one."""
    rows = baseline.rows.filter(~baseline.is_pilot)
    chosen = []
    for column, name in (("model", series.model), ("strategy", series.strategy)):
        names = rows[column].unique().to_list()
        if name not in names and len(names) != 1:
            return None
        chosen.append(name if name in names else names[0])
    return Series(baseline, *chosen)


class _Pairing:
    def __init__(self, series: Series, before: Series, judged: pl.Expr, name: str, rule: Rule) -> None:
        self._series, self._before, self._rule = series, before, rule
        self._metric = compare.metric_of(before, series, name)
        self._unit = series.sample.measures.length_title
        self._points = " points" if self._metric.is_share else ""
        drop = display.percent(rule.max_drop, 2) if self._metric.is_share else display.number(rule.max_drop)
        self._allowed = f"{drop}{self._points}"
        self._planned = series.rows_by_content.filter(judged).collect()
        # A step that was added or taken away changes an item's length, so the run's length decides.
        theirs = before.rows_by_content.collect()
        is_kept = pl.col(ITEM).is_in(series.rows_by_content.select(ITEM).collect()[ITEM].implode())
        is_judged = pl.col(ITEM).is_in(self._planned[ITEM].implode())
        self._planned_before = theirs.filter(is_judged | (judged & ~is_kept))
        self._metric_before = metrics.find(before.sample, name)
        self._items = self._either_side(metrics.find(series.sample, name))
        self._pairs = self._items.drop_nulls(["score", "score_before"])

    def _either_side(self, metric: Metric) -> pl.DataFrame:
        """A row for each item that either side has scored. What is not known counts against the run."""
        ours = evidence.judgeable(self._planned, metric, unknown_as=0)
        theirs = evidence.judgeable(self._planned_before, self._metric_before, unknown_as=1)
        items = evidence.places(self._series, ours).join(
            evidence.places(self._before, theirs), on=ITEM, how="full", coalesce=True, suffix="_before"
        )
        cells = items.with_columns(cell=pl.concat_list("cell", "cell_before").list.join("|"))
        cells = cells.with_columns(cell=pl.format("{}{}{}", _IN_RUN, _IN_BASELINE, "cell"))
        scores = evidence.item_scores(self._series, ours, cells)
        scores_before = evidence.item_scores(self._before, theirs, cells, lowest=False)
        items = items.join(scores, on=ITEM, how="left").join(
            scores_before, on=ITEM, how="left", suffix="_before"
        )
        if self._series.is_imported:
            # A sweep chooses its items before it sees a reply, but a log may lack the ones that went wrong.
            items = items.with_columns(pl.col("mean", "score", "steady").fill_null(0))
        return items.sort(pl.coalesce("steps", "steps_before"), ITEM)

    def checks(self) -> Iterator[Check]:
        yield from evidence.finished(self._before, self._planned_before, self._metric_before, "The baseline")
        shared = len(self._items.filter(_IN_RUN & _IN_BASELINE))
        if shared < max(2, self._rule.min_samples):
            yield too_few("Shared with the baseline", shared, self._rule)
        else:
            yield self._overall()
        if shared:
            yield from self._paths()
        else:
            yield Check(
                False, "No item is shared with the baseline. Items pair by their inputs and reference."
            )
        yield from (Check(True, text) for text in self._remarks())

    def _overall(self) -> Check:
        pairs, rule, metric = self._pairs, self._rule, self._metric
        if self._series.sample.stopped_early or self._before.sample.stopped_early:
            planned = self._planned.join(self._planned_before, on=ITEM, how="semi")
            weighed = paired.weigh_by_plan(pairs.lazy(), planned.lazy()).collect()
            lacking = pairs.filter(~_IN_RUN).with_columns(pl.lit(1.0).alias(WEIGHT))
            pairs = pl.concat([weighed, lacking], how="diagonal")
        row = self._change(pairs)
        passed = row["low"] >= -rule.max_drop
        text = (
            f"Against {self._before}: {display.inline(metric.title)} "
            f"{display.change(row, metric.is_share)}{self._points} on {len(pairs):,} items; "
            f"a fall of more than {self._allowed} is {'' if passed else 'not '}ruled out."
        )
        undecided = not passed and row["value"] > -rule.max_drop
        change = Change(metric.name, metric.is_share, len(pairs), **row)
        return Check(passed, f"{text} More samples may settle it." if undecided else text, change)

    def _change(self, pairs: pl.DataFrame) -> dict[str, float]:
        """The change in the mean, with an interval about the change in the judged score."""
        estimate = intervals.for_share_differences if self._metric.is_share else intervals.for_means
        steady = estimate(intervals.mean_of(pairs, _STEADY)).row(0, named=True)
        value, judged = (intervals.mean_of(pairs, each)["value"].item() for each in (_MEAN, _SCORE))
        below, above = steady["value"] - steady["low"], steady["high"] - steady["value"]
        return {"value": value, "low": judged - below, "high": value + above}

    def _paths(self) -> Iterator[Check]:
        lengths = {*self._items["steps"].drop_nulls(), *self._items["steps_before"].drop_nulls()}
        titles = {length: display.length(length, self._unit) for length in lengths}
        names = []
        for side in ("", "_before"):
            length = pl.col(f"steps{side}").replace_strict(titles, default=None, return_dtype=pl.String)
            # A workflow's one dataset is its name, which may change with its wording.
            dataset = pl.lit(None, pl.String)
            if self._items[f"dataset{side}"].drop_nulls().n_unique() > 1:
                dataset = pl.format("the dataset {}", f"dataset{side}")
            names += [length, dataset, pl.col(f"branches{side}").fill_null([])]
        paths = evidence.groups(self._items, pl.concat_list(names))
        noise, failures, unclear = _noise(self._items), [], []
        for name, items in paths.items():
            pairs = items.drop_nulls(["score", "score_before"])
            if not items.select((_IN_RUN & _IN_BASELINE).any()).item():
                if failure := self._unshared(name, items, name in titles.values(), noise, len(paths)):
                    failures.append(failure)
            elif self._fell(pairs, noise, len(paths)):
                failures.append(f"{self._fall(name, pairs)}.")
            elif self._is_lower(pairs):
                unclear.append(f"{self._fall(name, pairs)}: too few items to tell from chance.")
        yield from first_few(failures)
        yield from (replace(check, passed=True, is_warning=True) for check in first_few(unclear))
        if not failures and not unclear:
            yield Check(
                True, f"No length, dataset or branch fell by more than {self._allowed}, and none is left out."
            )

    def _fall(self, name: str, pairs: pl.DataFrame) -> str:
        old, new = (self._amount(pairs.select(pl.mean(each)).item()) for each in ("score_before", "score"))
        return f"{display.capital(name)} fell from {old} to {new}, on {display.counted(len(pairs), 'item')}"

    def _is_lower(self, pairs: pl.DataFrame) -> bool:
        return bool(pairs.select(-_SCORE.sum()).item() > self._rule.max_drop * len(pairs))

    def _unshared(
        self, name: str, items: pl.DataFrame, is_length: bool, noise: float, paths: int
    ) -> str | None:
        """Why a path that the sides do not share fails. A rare new one is held to a flawless baseline."""
        if count := items["steps_before"].count():
            return f"Left out: {name}, where the baseline has {display.counted(count, 'item')}."
        is_rare = not is_length or len(items) < self._rule.min_samples
        flawless = items.with_columns(score_before=1.0, steady_before=1.0)
        if is_rare and self._metric.is_share and not self._fell(flawless, noise, paths):
            return None
        found = (
            f"{self._amount(items.select(pl.mean('score')).item())} on {display.counted(len(items), 'item')}"
        )
        place = f"at {name}" if is_length else f"on {name}"
        return f"No item is shared with the baseline {place}, where the run has {found}."

    def _fell(self, pairs: pl.DataFrame, noise: float, paths: int) -> bool:
        """Whether a path fell by more than `max_drop`, beyond what chance explains among so many `paths`."""
        size, allowed = len(pairs), self._rule.max_drop
        lost, left, held, moved = pairs.select(
            lost=-_SCORE.sum(),
            left=pl.sum("score"),
            held=pl.mean("steady_before"),
            moved=_STEADY.abs().mean(),
        ).row(0)
        if not self._is_lower(pairs):
            return False
        if not self._metric.is_share:
            return size > 1 and self._change(pairs)["high"] < -allowed
        # A path that was hard for the baseline may be noisier than the run as a whole.
        own_noise = max(noise, min(moved / 2, held * (1 - held)))
        # Where no item rose anywhere, nothing shows that items move by chance at all.
        unlikely = UNLIKELY / paths if left and noise else UNLIKELY
        return _chance_of_losing(lost, size, own_noise, allowed) < unlikely

    def _remarks(self) -> Iterator[str]:
        if lacking := len(self._items.filter(~_IN_RUN)):
            treated = "count as wrong, since it is a log" if self._series.is_imported else "are not compared"
            yield f"The run lacks {lacking:,} of the baseline's items, which {treated}."
        if new := len(self._items.filter(~_IN_BASELINE)):
            yield f"The baseline lacks {new:,} of the run's items, which are not compared."
        rows = self._planned_before
        if self._metric.is_share and (
            unknown := len(rows.filter(self._metric_before.is_unknown, status="ok"))
        ):
            yield f"The baseline has no {self._metric.name} in {unknown:,} replies, counted as right."
        yield from (f"In the baseline: {note}" for note in (*notes.snapshots(rows), *notes.doubts(rows)))

    def _amount(self, value: float) -> str:
        return f"{display.percent(value)}%" if self._metric.is_share else display.number(value)


def _noise(items: pl.DataFrame) -> float:
    """The share of items that move each way by chance: the lesser of those that rose and that fell."""
    changes = items.filter(_IN_RUN & _IN_BASELINE).select(_STEADY).to_series().to_numpy()
    return float(min(changes.clip(min=0).mean(), (-changes).clip(min=0).mean()))


def _chance_of_losing(lost: float, items: int, noise: float, allowed: float) -> float:
    """The chance that falls outnumber rises by `lost` or more, on a path that is worse by just `allowed`."""
    rises = np.arange(items + 1)
    chance_of_rises = np.diff(bdtr(rises, items, noise), prepend=0)
    falls = np.minimum(rises + ceil(lost - 1e-9), items + 1)
    return float(chance_of_rises @ bdtrc(falls - 1, items, min(1, noise + allowed)))
