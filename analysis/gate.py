"""A pass or a fail for each model and strategy. Whatever is not shown to pass fails."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
from rich.console import Console

from analysis import compare
from analysis.compare import Series
from analysis.escaping import printable
from analysis.results import Results
from analysis.statistics import intervals, metrics, rates
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import SERIES, Sample
from analysis.tables import display
from analysis.tables.display import Row
from analysis.tables.terminal import say
from suites.errors import InputError
from suites.measures import is_simulated

DEFAULT_MINIMUM = 0.9


@dataclass(frozen=True)
class Rule:
    model: str | None = None  # every one by default
    strategy: str | None = None
    metric: str | None = None
    minimum: float | None = None  # DEFAULT_MINIMUM, unless there is a baseline
    up_to: int | None = None
    baseline: Results | None = None
    max_drop: float = 0.02
    min_samples: int = 30


@dataclass(frozen=True)
class Check:
    passed: bool
    text: str


@dataclass(frozen=True)
class Verdict:
    model: str
    strategy: str
    checks: Sequence[Check]
    notes: Sequence[str] = ()  # shown beside the checks, and not judged

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    @property
    def name(self) -> str:
        return display.marked(f"{self.model} / {self.strategy}", is_simulated(self.model))


def judge(results: Results, rule: Rule) -> list[Verdict]:
    """At least one verdict, so that `all` of them is never true of nothing."""
    sample = Sample(results)
    metric = metrics.find(sample, rule.metric)
    _check_rule(rule, metric, sample)
    baseline = None if rule.baseline is None else Sample(rule.baseline)
    estimates = rates.by_model(sample, [metric], ["steps"])
    verdicts = []
    for series in _in_scope(sample, rule):
        lengths, checks = _lengths(series, rule)
        checks += _finished(series, lengths, "The run")
        if rule.minimum is not None or baseline is None:
            own = estimates.filter(model=series.model, strategy=series.strategy)
            checks += _lower_bounds(series, own, lengths, metric, rule)
        if baseline is not None:
            checks += _against(series, baseline, lengths, rule)
        verdicts.append(Verdict(series.model, series.strategy, checks, list(_notes(series, lengths, metric))))
    return verdicts


def print_verdicts(verdicts: Sequence[Verdict], console: Console) -> None:
    for verdict in verdicts:
        word, colour = ("PASS", "green") if verdict.passed else ("FAIL", "red")
        say(console, f"{word} {verdict.name}", f"bold {colour}")
        for check in verdict.checks:
            say(console, f"  {_line(check)}", "" if check.passed else "red")
        for note in verdict.notes:
            say(console, f"  note {note}", "dim")
    say(console, f"{sum(verdict.passed for verdict in verdicts)} of {len(verdicts)} passed.", "bold")


def write_junit(verdicts: Sequence[Verdict], path: Path) -> None:
    counts = {"tests": str(len(verdicts)), "failures": str(sum(not each.passed for each in verdicts))}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name="stepsweep gate", errors="0", skipped="0")
    for verdict in verdicts:
        case = ElementTree.SubElement(
            suite, "testcase", classname="stepsweep.gate", name=printable(verdict.name)
        )
        if failures := [printable(check.text) for check in verdict.checks if not check.passed]:
            ElementTree.SubElement(case, "failure", message=failures[0]).text = "\n".join(failures)
        lines = map(printable, [*map(_line, verdict.checks), *verdict.notes])
        ElementTree.SubElement(case, "system-out").text = "\n".join(lines)
    ElementTree.indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --junit file.") from error


def _line(check: Check) -> str:
    return f"{'ok  ' if check.passed else 'FAIL'} {check.text}"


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
    present = sample.rows.select(SERIES).unique().sort(SERIES)
    for column, name in zip(SERIES, (rule.model, rule.strategy), strict=True):
        if name is not None:
            sample.check_name(column, name)
            present = present.filter(pl.col(column) == name)
    if present.is_empty():
        raise InputError(f"{sample.results.name} has no generations to judge for that model and strategy.")
    return [Series(sample, model, strategy) for model, strategy in present.iter_rows()]


def _lengths(series: Series, rule: Rule) -> tuple[list[int], list[Check]]:
    """The lengths to judge. Where `up_to` falls between two, only the longer one can vouch for it."""
    lengths: list[int] = series.rows.select(pl.col("steps").unique().sort()).collect()["steps"].to_list()
    if rule.up_to is None:
        return lengths, []
    unit = series.sample.measures.length_title
    last = next((length for length in lengths if length >= rule.up_to), None)
    if last is None:
        return lengths, [Check(False, f"The grid ends at {lengths[-1]} {unit}, short of {rule.up_to}.")]
    between = Check(True, f"{rule.up_to} {unit} is not in the grid, so the next length, {last}, is judged.")
    return [length for length in lengths if length <= last], [] if last == rule.up_to else [between]


def _finished(series: Series, lengths: list[int], subject: str) -> list[Check]:
    statuses = series.rows.filter(pl.col("steps").is_in(lengths)).select("status").collect()["status"]
    failed, missing = (int((statuses == status).sum()) for status in ("failed", "missing"))
    if failed + missing == 0:
        return []
    counts = f"{failed:,} failed and {missing:,} missing"
    return [Check(False, f"{subject} is unfinished: {counts}. Resume it, on a grid that has them.")]


def _notes(series: Series, lengths: list[int], judged: Metric) -> Iterator[str]:
    """The judged score's horizons, and then the curve and horizons of `steps_correct`."""
    sample = series.sample
    for metric in {each.name: each for each in (judged, *metrics.on_steps(sample))}.values():
        title = display.capital(metric.title)
        if metric.name != judged.name:
            curve = rates.by_model(sample, [metric], ["steps"]).filter(
                pl.col("steps").is_in(lengths), model=series.model, strategy=series.strategy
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


def _lower_bounds(
    series: Series, estimates: pl.DataFrame, lengths: list[int], metric: Metric, rule: Rule
) -> Iterator[Check]:
    """Every length must pass alone, so that easy short ones cannot hide a fall."""
    minimum = DEFAULT_MINIMUM if rule.minimum is None else rule.minimum
    if series.sample.stopped_early and metric.is_share:
        # The sequential interval speaks of the planned items alone, and a deployment meets new ones.
        ordinary, _ = intervals.wilson(pl.col("value"), pl.col("items"))
        estimates = estimates.with_columns(low=pl.min_horizontal("low", ordinary))
    found = {row["steps"]: row for row in estimates.iter_rows(named=True)}
    for length in lengths:
        where, row = display.length(length, series.sample.measures.length_title), found.get(length)
        if row is None or row["low"] is None or row["items"] < rule.min_samples:
            yield _too_few(where, row["items"] if row else 0, rule)
            continue
        passed = row["low"] >= minimum
        value, low, bar = (_amount(each, metric) for each in (row["value"], row["low"], minimum))
        yield Check(
            passed,
            f"{where}: {display.inline(metric.title)} {value}, "
            f"lower bound {low} {'>=' if passed else '<'} {bar}, n={row['n']:,}",
        )


def _against(series: Series, baseline: Sample, lengths: list[int], rule: Rule) -> Iterator[Check]:
    before = _counterpart(series, baseline)
    if before is None:
        yield Check(False, f"The baseline has no {series.model} / {series.strategy} to compare with.")
        return
    yield from _finished(before, lengths, "The baseline")
    metric = compare.metric_of(before, series, rule.metric)
    pairs = compare.shared_items(before, series, metric).filter(pl.col("steps").is_in(lengths))
    if unshared := sorted(set(lengths) - set(pairs["steps"])):
        unit = series.sample.measures.length_title
        yield Check(False, f"No item is shared with the baseline at {', '.join(map(str, unshared))} {unit}.")
    if pairs.height < max(2, rule.min_samples):
        yield _too_few("Shared with the baseline", pairs.height, rule)
    else:
        yield _fall(compare.overall(pairs, metric).row(0, named=True), before, metric, rule)


def _counterpart(series: Series, baseline: Sample) -> Series | None:
    """The baseline's model and strategy of the same name, or else its only one."""
    chosen = []
    for name, names in ((series.model, baseline.models), (series.strategy, baseline.strategies)):
        if name not in names and len(names) != 1:
            return None
        chosen.append(name if name in names else names[0])
    return Series(baseline, *chosen)


def _fall(row: Row, before: Series, metric: Metric, rule: Rule) -> Check:
    passed = row["low"] >= -rule.max_drop
    unit = " points" if metric.is_share else ""
    allowed = display.percent(rule.max_drop, 2) if metric.is_share else display.number(rule.max_drop)
    text = (
        f"Against {before}: {display.inline(metric.title)} "
        f"{display.change(row, metric.is_share)}{unit} on {row['items']:,} items; "
        f"a fall of more than {allowed}{unit} is {'' if passed else 'not '}ruled out."
    )
    undecided = not passed and row["value"] > -rule.max_drop
    return Check(passed, f"{text} More samples may settle it." if undecided else text)


def _too_few(where: str, items: int, rule: Rule) -> Check:
    needed = max(rule.min_samples, items + 1)
    return Check(False, f"{where}: too few samples, {display.counted(items, 'item')} of the {needed} needed.")


def _amount(value: float, metric: Metric) -> str:
    return f"{display.percent(value, 2)}%" if metric.is_share else display.number(value)
