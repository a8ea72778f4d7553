"""Chooses what the gate judges, and gathers the checks on each model and strategy."""

from collections.abc import Iterator
from math import isfinite

import polars as pl

from analysis.compare import Series
from analysis.gate import baseline, failing, minimum
from analysis.gate.evidence import finished
from analysis.gate.verdicts import Check, Rule, Verdict
from analysis.results import Results
from analysis.statistics import metrics, rates
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import SERIES, Sample
from analysis.tables import display, notes
from suites.errors import InputError


def judge(results: Results, rule: Rule) -> list[Verdict]:
    """At least one verdict, so that `all` of them is never true of nothing."""
    sample = Sample(results)
    metric = metrics.find(sample, rule.metric or sample.searched_score)
    _check_rule(rule, metric, sample)
    before = None if rule.baseline is None else Sample(rule.baseline)
    verdicts = []
    for series in _in_scope(sample, rule):
        longest, checks = _longest(series, rule)
        judged = pl.lit(True) if longest is None else pl.col("steps") <= longest
        rows = series.rows.filter(judged).collect()
        if by_search := minimum.by_search(series, metric, rule):
            checks = [by_search]
        elif rule.minimum is not None or before is None:
            checks += minimum.checks(series, rows, metric, rule)
        # A ratio of horizons rests on every length.
        needed = series.rows.collect() if series.search and before else rows
        checks = [*finished(series, needed, metric, "The run"), *checks]
        earlier = baseline.counterpart(series, before) if before else None
        if before is not None:
            checks += baseline.checks(series, earlier, judged, metric, rule)
        said = [*_warnings(series, rows, metric), *_other_figures(series, judged, metric)]
        steps = failing.steps(series, earlier, judged)
        costs = failing.cost(series), failing.cost(earlier) if earlier else None
        verdicts.append(Verdict(series.model, series.strategy, checks, said, steps, *costs))
    return verdicts


def _check_rule(rule: Rule, metric: Metric, sample: Sample) -> None:
    if metric.name in sample.measures.flags:
        raise InputError(f"{metric.name} marks a failure, and a gate needs a score where higher is better.")
    if not metric.is_share and rule.minimum is None and rule.baseline is None:
        raise InputError(f"{metric.name} is not a share, so it has no default minimum. Give --min.")
    for option, value in (("--min", rule.minimum), ("--max-drop", rule.max_drop)):
        if value is not None and not (isfinite(value) and value >= 0):
            raise InputError(f"{option} must be a number of at least 0, not {value}.")
        if value is not None and metric.is_share and value > 1:
            raise InputError(f"{option} is a share between 0 and 1: for {value:g}%, write {value / 100:g}.")
    for option, count in (("--up-to", rule.up_to), ("--min-samples", rule.min_samples)):
        if count is not None and count < 1:
            raise InputError(f"{option} must be at least 1, not {count}.")
    if rule.baseline is not None and rule.baseline.suite != sample.results.suite:
        raise InputError(
            f"The baseline is a run of {rule.baseline.suite}. Give one of {sample.results.suite}."
        )


def _in_scope(sample: Sample, rule: Rule) -> list[Series]:
    rows = sample.rows.filter(~sample.is_pilot)
    present = rows.select(SERIES).unique().sort(SERIES)
    for column, name in zip(SERIES, (rule.model, rule.strategy), strict=True):
        if name is not None:
            sample.check_name(column, name)
            present = present.filter(pl.col(column) == name)
    if present.is_empty():
        pilots = " Pilots are not judged." if len(rows) < len(sample.rows) else ""
        raise InputError(
            f"{sample.results.name} has no generations to judge for that model and strategy.{pilots}"
        )
    return [Series(sample, model, strategy) for model, strategy in present.iter_rows()]


def _longest(series: Series, rule: Rule) -> tuple[int | None, list[Check]]:
    """The longest length to judge. Where `up_to` falls between two, only the longer one can vouch for it."""
    if rule.up_to is None:
        return None, []
    lengths: list[int] = series.rows.select(pl.col("steps").unique().sort()).collect()["steps"].to_list()
    unit = series.sample.measures.length_title
    last = next((length for length in lengths if length >= rule.up_to), None)
    if last is None:
        return rule.up_to, [Check(False, f"The grid ends at {lengths[-1]} {unit}, short of {rule.up_to}.")]
    between = Check(True, f"{rule.up_to} {unit} is not in the grid, so the next length, {last}, is judged.")
    return last, [] if last == rule.up_to else [between]


def _warnings(series: Series, rows: pl.DataFrame, metric: Metric) -> Iterator[str]:
    yield from notes.unreached(series.sample.results, rows)
    yield from notes.edge_cases(rows, series.sample.measures.headline)
    yield from notes.snapshots(rows)
    yield from notes.doubts(rows)
    yield from notes.out_of_context(rows)
    unknown = rows.filter(metric.is_unknown, status="ok")
    if metric.is_share and len(unknown):
        yield notes.counted_as_wrong({metric.name: len(unknown)})


def _other_figures(series: Series, judged: pl.Expr, main: Metric) -> Iterator[str]:
    """The judged score's horizons, and then the curve and horizons of `steps_correct`."""
    sample = series.sample
    for metric in {each.name: each for each in (main, *metrics.on_steps(sample))}.values():
        title = display.capital(metric.title)
        if metric.name != main.name:
            curve = rates.by_model(sample, [metric], ["steps"]).filter(
                judged, model=series.model, strategy=series.strategy
            )
            points = [
                f"{display.percent(row['value'])}% at {display.label('steps', row['steps'])}"
                for row in curve.to_dicts()
            ]
            if points:
                unit = sample.measures.length_title
                yield f"{title}: {', '.join(points)} {unit}. To judge this, add --metric {metric.name}."
        if reached := series.horizons(metric):
            yield f"{title}: {reached}."
