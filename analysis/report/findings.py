"""What a run shows, in sentences. They speak of the baseline strategy, apart from the gains over it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import polars as pl

from analysis.statistics import metrics, rates
from analysis.tables import display, notes
from analysis.tables.display import Row, label, length, percent
from analysis.tables.run_tables import MOST_VALUES, RunTables

COMMONEST = {
    "outcome": "failure",
    "first_error_type": "kind of first error",
    "first_error_name": "place of a first error",
}


@dataclass(frozen=True)
class Finding:
    text: str
    points: Sequence[str] = ()


def findings(exhibits: RunTables) -> list[Finding]:
    if not exhibits.sample.count("ok"):
        return [Finding("Nothing has been scored yet, so there are no rates.")]
    makers = (_accuracy, _unfinished, _published, _subset, _models, _breakdown, _failures, _gains)
    return [finding for make in makers for finding in make(exhibits)]


def _accuracy(exhibits: RunTables) -> Iterator[Finding]:
    sample, unit = exhibits.sample, exhibits.measures.length_title
    averages = _averages(exhibits, exhibits.headline.name)
    if not averages:
        yield Finding(f"There is no average under {sample.strategies[0]}: no cell has every model's scores.")
        return
    overall, curve = averages[0], _curve(exhibits, exhibits.headline.name)
    who = f"For {sample.models[0]}" if len(sample.models) == 1 else "Averaged over models"
    under = f" under {sample.strategies[0]}" if len(sample.strategies) > 1 else ""
    text = f"{who}{under}, {display.inline(exhibits.headline.title)} is {_rate(overall)}."
    if len(curve) > 1:
        first, last = curve[0], curve[-1]
        verb = "falls" if last["high"] < first["low"] else "goes"
        start, end = (f"{_rate(row)} at {length(row['steps'], unit)}" for row in (first, last))
        text += f" It {verb} from {start} to {end}."
    yield Finding(text, notes.averaging(sample, sample.strategies[0]))


def _unfinished(exhibits: RunTables) -> Iterator[Finding]:
    rows = [row for row in rates.progress(exhibits.sample).to_dicts() if row["failed"] + row["missing"]]
    if rows:
        widest = max(rows, key=lambda row: row["counted_right"] - row["counted_wrong"])
        yield Finding(
            f"Unfinished work matters most for {exhibits.series_name(widest)}, which scores "
            f"{percent(widest['counted_wrong'])}% with it counted wrong and "
            f"{percent(widest['counted_right'])}% with it counted right."
        )


def _published(exhibits: RunTables) -> Iterator[Finding]:
    published, results = exhibits.measures.published, exhibits.sample.results
    if published:
        unit = exhibits.measures.length_title
        figures = " and ".join(
            f"{value:.0%} at {steps} {unit}" for steps, value in published.by_steps.items()
        )
        ending = "This run departs from that protocol:" if results.departures else notes.departures(results)
        yield Finding(
            f"Reported by {published.source}, not measured here: {figures}. {ending}", results.departures
        )


def _subset(exhibits: RunTables) -> Iterator[Finding]:
    for metric in metrics.on_subset(exhibits.sample):
        for overall in _averages(exhibits, metric.name):
            text = f"{display.capital(metric.title)}: {_rate(overall)}"
            if len(curve := _curve(exhibits, metric.name)) > 1:
                longest = length(curve[-1]["steps"], exhibits.measures.length_title)
                text += f", and {_rate(curve[-1])} at {longest}"
            yield Finding(f"{text}.")


def _models(exhibits: RunTables) -> Iterator[Finding]:
    scores = _baseline(exhibits, exhibits.by_model([exhibits.headline]))
    if not scores:
        return
    if len(scores) > 1:
        best, worst = scores[0], scores[-1]
        yield Finding(
            f"Models range from {best['model']} at {_rate(best)} to {worst['model']} at {_rate(worst)}."
        )
    reached = _baseline(exhibits, exhibits.horizon_estimates.filter(model=scores[0]["model"]))
    unit = exhibits.measures.length_title
    if reached:
        yield Finding(f"{scores[0]['model']} {', and '.join(_horizon(row, unit) for row in reached)}.")


def _horizon(row: Row, unit: str) -> str:
    doubt = "" if row["low"] == row["high"] else f" (interval {display.horizon_interval(row)})"
    if row["value"] == -inf:
        return f"is already below {row['level']:.0%} at {length(row['shortest'], unit)}{doubt}"
    if row["value"] == inf:
        return f"still holds {row['level']:.0%} at {length(row['longest'], unit)}{doubt}"
    return f"falls to {row['level']:.0%} at about {length(round(row['value']), unit)}{doubt}"


def _breakdown(exhibits: RunTables) -> Iterator[Finding]:
    """The two ends of a numeric axis, or the best and worst of any other, where they clearly differ."""
    for axis in exhibits.breakdowns[:1]:
        rows = _averages(exhibits, exhibits.headline.name, axis)
        if exhibits.measures.axes[axis].kind is str:
            rows.sort(key=lambda row: -row["value"])
        if rows and (rows[0]["low"] > rows[-1]["high"] or rows[0]["high"] < rows[-1]["low"]):
            first, last = (f"{_rate(row)} for {label(axis, row[axis])}" for row in (rows[0], rows[-1]))
            text = f"By {exhibits.axis_title(axis)}, accuracy goes from {first} to {last}."
            yield Finding(text, notes.imbalance(exhibits.sample, axis))


def _failures(exhibits: RunTables) -> Iterator[Finding]:
    for name, subject in COMMONEST.items():
        if name not in exhibits.measures.scores:
            continue
        chosen = metrics.shares(exhibits.sample, name)[:MOST_VALUES]
        titles = {metric.name: metric.title for metric in chosen if metric.title != "correct"}
        rows = _baseline(exhibits, exhibits.over_models(chosen)) if titles else []
        if found := [row for row in rows if row["metric"] in titles and row["value"] > 0]:
            top = max(found, key=lambda row: row["value"])
            yield Finding(
                f"The commonest {subject} is {titles[top['metric']]}, in {_rate(top)} of generations."
            )


def _gains(exhibits: RunTables) -> Iterator[Finding]:
    if len(exhibits.sample.strategies) < 2:
        return
    gains = exhibits.gain_estimates
    averaged = gains["model"].has_nulls()
    rows = (gains.filter(pl.col("model").is_null()) if averaged else gains).sort("value", descending=True)
    points = [_gain(row, named=len(exhibits.sample.models) > 1) for row in rows.iter_rows(named=True)]
    if points:
        baseline = exhibits.sample.strategies[0]
        yield Finding(f"Against {baseline}, on the same items{', averaged over models' * averaged}:", points)


def _gain(row: Row, named: bool) -> str:
    who = f" with {row['model']}" if named and row["model"] else ""
    cost = (
        f", for {row['second_tokens'] / row['first_tokens']:.2f} times the tokens"
        if row["first_tokens"]
        else ""
    )
    doubt = " That is no clear change." if row["low"] <= 0 <= row["high"] else ""
    return f"{row['strategy']}{who}: {display.change(row)} points on {row['items']:,} items{cost}.{doubt}"


def _averages(exhibits: RunTables, metric: str, *by: str) -> list[dict[str, Any]]:
    return _baseline(exhibits, exhibits.over_models(exhibits.summary, *by).filter(metric=metric))


def _curve(exhibits: RunTables, metric: str) -> list[dict[str, Any]]:
    return [row for row in _averages(exhibits, metric, "steps") if row["steps"]]


def _baseline(exhibits: RunTables, data: pl.DataFrame) -> list[dict[str, Any]]:
    return data.filter(strategy=exhibits.sample.strategies[0]).to_dicts()


def _rate(row: Row) -> str:
    return f"{percent(row['value'])}% ({percent(row['low'])}–{percent(row['high'])}, n={row['n']:,})"
