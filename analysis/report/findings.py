"""What a run shows, in sentences. Apart from the gains, they speak of the baseline strategy, and name it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil, floor, inf
from typing import Any

import polars as pl

from analysis.report.figures import comparable_figures
from analysis.statistics import rates
from analysis.statistics.metrics import FAILURE, failures
from analysis.statistics.sample import SHARED
from analysis.tables import display, notes
from analysis.tables.commonest import commonest, tally
from analysis.tables.display import Row, label, length, percent
from analysis.tables.run_tables import RunTables

MOST_NAMED = 4
FIRST_ERRORS = {"first_error_type": "kind", "first_error_name": "place"}


@dataclass(frozen=True)
class Finding:
    text: str
    points: Sequence[str] = ()


def findings(run_tables: RunTables) -> list[Finding]:
    if not run_tables.sample.count("ok"):
        return [Finding(notes.NOTHING_SCORED)]
    makers = [_accuracy, _unfinished, _other_scores, _models, _breakdown, _failures, _gains, _published]
    return [finding for make in makers for finding in make(run_tables)]


def _accuracy(run_tables: RunTables) -> Iterator[Finding]:
    sample, unit = run_tables.sample, run_tables.measures.length_title
    averages = _averages(run_tables, run_tables.headline.name)
    if not averages:
        yield Finding(f"There is no average under {sample.strategies[0]}: no cell has every model's scores.")
        return
    overall, curve = averages[0], _curve(run_tables, run_tables.headline.name)
    who = f"For {sample.models[0]}" if len(sample.models) == 1 else "Averaged over models"
    text = f"{who}{_under(run_tables)}, {display.inline(run_tables.headline.title)} is {_rate(overall)}."
    if len(curve) > 1:
        first, last = curve[0], curve[-1]
        verb = "falls" if last["high"] < first["low"] else "goes"
        start, end = (f"{_rate(row)} at {length(row['steps'], unit)}" for row in (first, last))
        text += f" It {verb} from {start} to {end}."
    yield Finding(text, notes.averaging(sample, sample.strategies[0]))


def _unfinished(run_tables: RunTables) -> Iterator[Finding]:
    sample = run_tables.sample
    for widest in run_tables.least_certain()[:1]:
        yield Finding(
            f"The least certain result is that of {run_tables.series_name(widest)}, which scores "
            f"{percent(widest['counted_wrong'])}% with {notes.unsettled(sample)} counted wrong and "
            f"{percent(widest['counted_right'])}% with them counted right."
        )


def _published(run_tables: RunTables) -> Iterator[Finding]:
    published, results = run_tables.measures.published, run_tables.sample.results
    if published and comparable_figures(run_tables.sample):
        unit = run_tables.measures.length_title
        figures = " and ".join(
            f"{value:.0%} at {steps} {unit}" for steps, value in published.by_steps.items()
        )
        ending = "This run departs from that protocol:" if results.departures else notes.departures(results)
        yield Finding(
            f"Reported by {published.source}, not measured here: {figures}. {ending}", results.departures
        )


def _other_scores(run_tables: RunTables) -> Iterator[Finding]:
    for metric in run_tables.beside_headline:
        for overall in _averages(run_tables, metric.name):
            text = f"{display.capital(metric.title)}{_under(run_tables)}: {_rate(overall)}"
            if len(curve := _curve(run_tables, metric.name)) > 1:
                longest = length(curve[-1]["steps"], run_tables.measures.length_title)
                text += f", and {_rate(curve[-1])} at {longest}"
            yield Finding(f"{text}.")


def _models(run_tables: RunTables) -> Iterator[Finding]:
    sample, title = run_tables.sample, display.inline(run_tables.headline.title)
    shared = rates.by_model(sample, [run_tables.headline], shared=True)
    scores = sorted(_baseline(run_tables, shared), key=lambda row: -row["value"])
    if len(scores) > 1:
        best, worst = scores[0], scores[-1]
        where = "" if sample.cells[SHARED].all() else "On the datasets and lengths that they share, "
        text = f"{where}models range in {title}{_under(run_tables)} from {best['model']} at {_rate(best)}"
        yield Finding(display.capital(f"{text} to {worst['model']} at {_rate(worst)}."))
    unit = run_tables.measures.length_title
    for metric in run_tables.main:
        points = []
        for model in sample.models if len(sample.models) <= MOST_NAMED else sample.ranked[:1]:
            if reached := _baseline(run_tables, run_tables.horizons_of(metric).filter(model=model)):
                # A model that holds the higher level holds the lower.
                reached = reached[:1] if reached[0]["low"] == inf else reached
                points.append(f"{model} {'; it '.join(_horizon(row, unit) for row in reached)}.")
        if points:
            whose = "Horizons" if len(sample.models) <= MOST_NAMED else "The best model's horizons"
            yield Finding(f"{whose}, judged by {display.inline(metric.title)}{_under(run_tables)}:", points)


def _horizon(row: Row, unit: str) -> str:
    """It claims no more than the interval does."""
    level = display.level(row["level"])
    shortest, longest = length(row["shortest"], unit), length(row["longest"], unit)
    if row["high"] == -inf:
        return f"is already below {level} at {shortest}"
    if row["low"] == inf:
        return f"still holds {level} at {longest}"
    if (row["low"], row["high"]) == (-inf, inf):
        return f"has too few generations to show where it falls to {level}, so that is unknown"
    if row["value"] == inf:
        return f"holds {level} to at least {length(floor(row['low']), unit)}, and was not seen to fall to it"
    if row["value"] == -inf:
        return f"is below {level} by {length(ceil(row['high']), unit)}, and may be from the start"
    about, interval = display.horizon_figure(row["value"]), display.horizon_interval(row)
    return f"falls to {level} at about {about} {unit} (interval {interval})"


def _breakdown(run_tables: RunTables) -> Iterator[Finding]:
    """The two ends of a numeric axis, or the best and worst of any other, where they clearly differ."""
    for axis in run_tables.breakdowns[:1]:
        rows = _averages(run_tables, run_tables.headline.name, axis)
        if run_tables.measures.axes[axis].kind is str:
            rows.sort(key=lambda row: -row["value"])
        if rows and (rows[0]["low"] > rows[-1]["high"] or rows[0]["high"] < rows[-1]["low"]):
            first, last = (f"{_rate(row)} for {label(axis, row[axis])}" for row in (rows[0], rows[-1]))
            title = display.inline(run_tables.headline.title)
            text = (
                f"By {run_tables.axis_title(axis)}, {title}{_under(run_tables)} goes from {first} to {last}."
            )
            yield Finding(text, run_tables.imbalance(axis))


def _failures(run_tables: RunTables) -> Iterator[Finding]:
    sample = run_tables.sample
    baseline = pl.col("strategy") == sample.strategies[0]
    title, who = (
        display.inline(run_tables.headline.title),
        "" if len(sample.models) == 1 else " of all models",
    )
    said = [
        f"Of those that are wrong by {title}, the commonest failure is {tally(each)}."
        for each in commonest(failures(sample).filter(baseline), FAILURE, ["strategy"]).values()
    ]
    for name, subject in FIRST_ERRORS.items():
        if name in run_tables.measures.scores:
            found = commonest(sample.ok.filter(baseline), name, ["strategy"]).values()
            said += [f"The commonest {subject} of a first error is {tally(each)}." for each in found]
    if said:
        yield Finding(f"How the generations{who} go wrong{_under(run_tables)}:", said)


def _gains(run_tables: RunTables) -> Iterator[Finding]:
    sample = run_tables.sample
    for metric in run_tables.gain_metrics:
        rows = run_tables.overall_gains(metric).sort("value", descending=True)
        if points := [_gain(row, named=len(sample.models) > 1) for row in rows.iter_rows(named=True)]:
            title = display.inline(metric.title)
            over = ", averaged over models" if rows["model"].has_nulls() else ""
            yield Finding(f"Against {sample.strategies[0]}, in {title} on the same items{over}:", points)


def _under(run_tables: RunTables) -> str:
    strategies = run_tables.sample.strategies
    return f" under {strategies[0]}" if len(strategies) > 1 else ""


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
