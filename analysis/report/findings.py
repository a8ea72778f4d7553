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


def findings(run_tables: RunTables) -> list[Finding]:
    if not run_tables.sample.count("ok"):
        return [Finding("Nothing has been scored yet, so there are no rates.")]
    makers = (_accuracy, _unfinished, _published, _other_scores, _models, _breakdown, _failures, _gains)
    return [finding for make in makers for finding in make(run_tables)]


def _accuracy(run_tables: RunTables) -> Iterator[Finding]:
    sample, unit = run_tables.sample, run_tables.measures.length_title
    averages = _averages(run_tables, run_tables.headline.name)
    if not averages:
        yield Finding(f"There is no average under {sample.strategies[0]}: no cell has every model's scores.")
        return
    overall, curve = averages[0], _curve(run_tables, run_tables.headline.name)
    who = f"For {sample.models[0]}" if len(sample.models) == 1 else "Averaged over models"
    under = f" under {sample.strategies[0]}" if len(sample.strategies) > 1 else ""
    text = f"{who}{under}, {display.inline(run_tables.headline.title)} is {_rate(overall)}."
    if len(curve) > 1:
        first, last = curve[0], curve[-1]
        verb = "falls" if last["high"] < first["low"] else "goes"
        start, end = (f"{_rate(row)} at {length(row['steps'], unit)}" for row in (first, last))
        text += f" It {verb} from {start} to {end}."
    yield Finding(text, notes.averaging(sample, sample.strategies[0]))


def _unfinished(run_tables: RunTables) -> Iterator[Finding]:
    rows = [row for row in rates.progress(run_tables.sample).to_dicts() if row["failed"] + row["missing"]]
    if rows:
        widest = max(rows, key=lambda row: row["counted_right"] - row["counted_wrong"])
        yield Finding(
            f"Unfinished work matters most for {run_tables.series_name(widest)}, which scores "
            f"{percent(widest['counted_wrong'])}% with it counted wrong and "
            f"{percent(widest['counted_right'])}% with it counted right."
        )


def _published(run_tables: RunTables) -> Iterator[Finding]:
    published, results = run_tables.measures.published, run_tables.sample.results
    if published:
        unit = run_tables.measures.length_title
        figures = " and ".join(
            f"{value:.0%} at {steps} {unit}" for steps, value in published.by_steps.items()
        )
        ending = "This run departs from that protocol:" if results.departures else notes.departures(results)
        yield Finding(
            f"Reported by {published.source}, not measured here: {figures}. {ending}", results.departures
        )


def _other_scores(run_tables: RunTables) -> Iterator[Finding]:
    for metric in (*run_tables.main[1:], *metrics.on_subset(run_tables.sample)):
        for overall in _averages(run_tables, metric.name):
            text = f"{display.capital(metric.title)}: {_rate(overall)}"
            if len(curve := _curve(run_tables, metric.name)) > 1:
                longest = length(curve[-1]["steps"], run_tables.measures.length_title)
                text += f", and {_rate(curve[-1])} at {longest}"
            yield Finding(f"{text}.")


def _models(run_tables: RunTables) -> Iterator[Finding]:
    scores = _baseline(run_tables, run_tables.by_model([run_tables.headline]))
    if not scores:
        return
    if len(scores) > 1:
        best, worst = scores[0], scores[-1]
        yield Finding(
            f"Models range from {best['model']} at {_rate(best)} to {worst['model']} at {_rate(worst)}."
        )
    reached = _baseline(
        run_tables, run_tables.horizons_of(run_tables.headline).filter(model=scores[0]["model"])
    )
    unit = run_tables.measures.length_title
    if reached:
        yield Finding(f"{scores[0]['model']} {', and '.join(_horizon(row, unit) for row in reached)}.")
    for metric in run_tables.main[1:]:
        if reached := _baseline(run_tables, run_tables.horizons_of(metric).filter(model=scores[0]["model"])):
            said = ", and ".join(_horizon(row, unit) for row in reached)
            yield Finding(f"Judged by its steps and not its answers, {scores[0]['model']} {said}.")


def _horizon(row: Row, unit: str) -> str:
    doubt = "" if row["low"] == row["high"] else f" (interval {display.horizon_interval(row)})"
    if row["value"] == -inf:
        return f"is already below {row['level']:.0%} at {length(row['shortest'], unit)}{doubt}"
    if row["value"] == inf:
        return f"still holds {row['level']:.0%} at {length(row['longest'], unit)}{doubt}"
    return f"falls to {row['level']:.0%} at about {length(round(row['value']), unit)}{doubt}"


def _breakdown(run_tables: RunTables) -> Iterator[Finding]:
    """The two ends of a numeric axis, or the best and worst of any other, where they clearly differ."""
    for axis in run_tables.breakdowns[:1]:
        rows = _averages(run_tables, run_tables.headline.name, axis)
        if run_tables.measures.axes[axis].kind is str:
            rows.sort(key=lambda row: -row["value"])
        if rows and (rows[0]["low"] > rows[-1]["high"] or rows[0]["high"] < rows[-1]["low"]):
            first, last = (f"{_rate(row)} for {label(axis, row[axis])}" for row in (rows[0], rows[-1]))
            text = f"By {run_tables.axis_title(axis)}, accuracy goes from {first} to {last}."
            yield Finding(text, notes.imbalance(run_tables.sample, axis))


def _failures(run_tables: RunTables) -> Iterator[Finding]:
    for name, subject in COMMONEST.items():
        if name not in run_tables.measures.scores:
            continue
        chosen = metrics.shares(run_tables.sample, name)[:MOST_VALUES]
        titles = {metric.name: metric.title for metric in chosen if metric.title != "correct"}
        rows = _baseline(run_tables, run_tables.over_models(chosen)) if titles else []
        if found := [row for row in rows if row["metric"] in titles and row["value"] > 0]:
            top = max(found, key=lambda row: row["value"])
            yield Finding(
                f"The commonest {subject} is {titles[top['metric']]}, in {_rate(top)} of generations."
            )


def _gains(run_tables: RunTables) -> Iterator[Finding]:
    if len(run_tables.sample.strategies) < 2:
        return
    gains = run_tables.gain_estimates
    averaged = gains["model"].has_nulls()
    rows = (gains.filter(pl.col("model").is_null()) if averaged else gains).sort("value", descending=True)
    points = [_gain(row, named=len(run_tables.sample.models) > 1) for row in rows.iter_rows(named=True)]
    if points:
        baseline = run_tables.sample.strategies[0]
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


def _averages(run_tables: RunTables, metric: str, *by: str) -> list[dict[str, Any]]:
    return _baseline(run_tables, run_tables.over_models(run_tables.summary, *by).filter(metric=metric))


def _curve(run_tables: RunTables, metric: str) -> list[dict[str, Any]]:
    return [row for row in _averages(run_tables, metric, "steps") if row["steps"]]


def _baseline(run_tables: RunTables, data: pl.DataFrame) -> list[dict[str, Any]]:
    return data.filter(strategy=run_tables.sample.strategies[0]).to_dicts()


def _rate(row: Row) -> str:
    return f"{percent(row['value'])}% ({percent(row['low'])}–{percent(row['high'])}, n={row['n']:,})"
