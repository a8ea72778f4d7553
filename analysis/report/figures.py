"""A run's figures. Each has its own caveats, since it will be copied away from the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil

import polars as pl

from analysis.colours import GREY, outcome_colour
from analysis.report import charts
from analysis.report.charts import Caption, Cells, Lines, Picture
from analysis.statistics import metrics
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import HAS_LENGTH, SERIES, Sample
from analysis.tables import notes
from analysis.tables.display import Table, capital, inline, length, marked, span
from analysis.tables.run_tables import FEWEST_IN_A_CELL, RunTables

MOST_LINES = 6
MOST_HEAT_COLUMNS = 30
MOST_PANELS = 9
MOST_SMALL_PANELS = 20
MOST_LAYERS = 8
BANDS = "Bands and bars are 95% intervals."


def accuracy_by_length(run_tables: RunTables, other: Metric | None = None) -> Picture:
    """The headline score's curves, or those of another score in the summary."""
    sample, measures, headline = run_tables.sample, run_tables.measures, other or run_tables.headline
    each = run_tables.by_model([headline], "steps").filter(HAS_LENGTH).with_columns(x="steps")
    average = run_tables.over_models(run_tables.summary, "steps").filter(HAS_LENGTH).with_columns(x="steps")
    named, behind, averaging = lines_of(run_tables, each, average.filter(metric=headline.name))
    if not other and len(sample.strategies) == 1 and (behind or len(sample.models) == 1):
        # Among many lines there is no room for a score that has a figure of its own.
        drawn = run_tables.main if behind else []
        beside = [each for each in run_tables.beside_headline if each not in drawn]
        named |= {inline(each.title): average.filter(metric=each.name) for each in beside}
    said = [BANDS, *averaging]
    if len(each):
        said.insert(0, f"Each model has n={span(min(each['n']), max(each['n']))} at a length.")
    marks = None
    if measures.published and not other and (stars := comparable_figures(sample)):
        marks = (f"reported by {measures.published.source}", stars)
        said.append(f"The stars are not from this run. {notes.departures(sample.results)}")
    title = f"{capital(headline.title)} by {measures.length_title}"
    y_title = inline(other.title) if other else "accuracy"
    lines = Lines(named, measures.length_title, y_title, run_tables.palettes.lines, behind, marks)
    name = f"{other.name if other else 'accuracy'}_by_length"
    return charts.line_chart(caption_of(run_tables, name, title, said), lines)


def comparable_figures(sample: Sample) -> dict[int, float]:
    """The published figures that are of the run's own datasets, at lengths that it spans."""
    published, lengths = sample.measures.published, sample.rows["steps"]
    if not (published and published.comparable):
        return {}
    spanned = range(min(lengths.unique()), max(lengths.unique()) + 1)
    return {steps: value for steps, value in published.by_steps.items() if steps in spanned}


def heat_map(run_tables: RunTables, grid: Table, axis: str) -> Iterator[Picture]:
    if 0 < len(grid.rows) <= MOST_HEAT_COLUMNS:
        counts = grid.data["n"]
        said = [f"Percentages, with n={span(min(counts), max(counts))} a cell. The table has the intervals."]
        said += run_tables.imbalance(axis)
        yield charts.heat_map(caption_of(run_tables, grid.name, grid.title, said), _transposed(grid))


def mix_by_length(run_tables: RunTables, name: str) -> Iterator[Picture]:
    """The shares of a text score's values, averaged over the models."""
    chosen, said = _shares(run_tables, name)
    if chosen:
        title = f"{capital(run_tables.measures.scores[name].title)} by {run_tables.measures.length_title}"
        words = caption_of(run_tables, f"{name}_by_length", title, [*said, *run_tables.averaging])
        yield from _stacked(
            run_tables, words, name, chosen, run_tables.over_models(chosen, "steps"), ["strategy"]
        )


def outcomes_by_model(run_tables: RunTables) -> Iterator[Picture]:
    sample = run_tables.sample
    if len(sample.models) > 1:
        chosen, said = _shares(run_tables, "outcome")
        title = f"Outcome by model and {run_tables.measures.length_title}"
        words = caption_of(run_tables, "outcome_by_model", title, said)
        data = run_tables.by_model(chosen, "steps")
        yield from _stacked(run_tables, words, "outcome", chosen, data, telling_keys(sample))


def _shares(run_tables: RunTables, name: str) -> tuple[list[Metric], list[str]]:
    """A share for each value of the score, and what must be said of them. Outcomes go by one scoring."""
    sample = run_tables.sample
    if name != "outcome":
        return metrics.shares(sample, name), []
    chosen = metrics.judged_outcomes(sample)
    return chosen, [f"Correct means right by {inline(run_tables.judged_by.title)}."]


def _stacked(
    run_tables: RunTables,
    words: Caption,
    name: str,
    chosen: list[Metric],
    data: pl.DataFrame,
    keys: list[str],
) -> Iterator[Picture]:
    """A panel for each value of the keys, in as many figures as it takes."""
    if (data := data.filter(HAS_LENGTH)).is_empty():
        return
    layers = {each.title: [each.name] for each in chosen}
    if name == "outcome":
        colours = list(map(outcome_colour, layers))
    else:
        layers = dict(list(layers.items())[:MOST_LAYERS])
        colours = list(run_tables.palettes.areas.of(layers).values())
        if rest := chosen[MOST_LAYERS:]:
            layers, colours = layers | {f"{len(rest):,} more": [each.name for each in rest]}, [*colours, GREY]
    lengths, unit = sorted(set(data["steps"])), run_tables.measures.length_title
    panels = [(title, _layers(part, layers, lengths, unit)) for title, part in curves(data, keys).items()]
    said = [f"A bar shows shares of n={span(min(data['n']), max(data['n']))} generations.", *words.notes]
    words = replace(words, notes=said, labels=list(layers))
    if len(lengths) == 1:
        values = [[cells.values[layer][0] for _, cells in panels] for layer in range(len(layers))]
        words = replace(words, title=f"{words.title}, all at {length(lengths[0], unit)}")
        yield charts.stacked_rows(words, Cells(list(layers), [title for title, _ in panels], values), colours)
        return
    parts = ceil(len(panels) / MOST_SMALL_PANELS)
    size = ceil(len(panels) / parts)
    for part in range(parts):
        numbered = replace(
            words, name=f"{words.name}_{part + 1}", title=f"{words.title}, part {part + 1} of {parts}"
        )
        shown = dict(panels[part * size : (part + 1) * size])
        yield charts.stacked_bars(numbered if parts > 1 else words, shown, colours)


def first_errors(run_tables: RunTables, table: Table) -> Iterator[Picture]:
    if not table.rows:
        return
    note = "Of the generations that reach a step with no error, the percentage that go wrong there."
    if len(table.header) - 1 > MOST_LINES:
        said = [note, f"A grey cell was reached by fewer than {FEWEST_IN_A_CELL} generations."]
        words = caption_of(run_tables, table.name, table.title, said)
        yield charts.heat_map(words, _transposed(table), whole_scale=False)
    else:
        data = table.data.filter(pl.col("reached") >= FEWEST_IN_A_CELL)
        data = data.with_columns(x=(pl.col("step") + pl.col("last_step")) / 2)
        said = [note, f"A line ends where fewer than {FEWEST_IN_A_CELL} generations are left.", BANDS]
        if len(data):
            named = curves(data, telling_keys(run_tables.sample))
            lines = Lines(named, "step", "chance of a first error", run_tables.palettes.lines)
            yield charts.line_chart(caption_of(run_tables, table.name, table.title, said), lines)


def lines_of(
    run_tables: RunTables, each: pl.DataFrame, average: pl.DataFrame
) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame], list[str]]:
    """What is drawn with intervals, what stands behind it with none, and how any averages were taken."""
    if each.n_unique(SERIES) <= MOST_LINES:
        return curves(each, telling_keys(run_tables.sample)), {}, []
    if len(run_tables.sample.strategies) > 1:
        return curves(average, ["strategy"]), {}, run_tables.averaging
    return {"average over models": average}, curves(each, ["model"]), run_tables.averaging


def telling_keys(sample: Sample) -> list[str]:
    """What a line is named by. It is the same in all of a run's figures, since the name gives the colour."""
    if len(sample.strategies) == 1:
        return ["model"]
    return ["model", "strategy"] if len(sample.models) > 1 else ["strategy"]


def curves(data: pl.DataFrame, keys: Sequence[str]) -> dict[str, pl.DataFrame]:
    return {" / ".join(map(str, key)): curve for key, curve in data.group_by(keys, maintain_order=True)}


def caption_of(run_tables: RunTables, name: str, title: str, said: Sequence[str]) -> Caption:
    return Caption(name, title, said, run_tables.warnings, stamp_of(run_tables))


def stamp_of(*runs: RunTables) -> str:
    simulated = any(each.sample.simulated for each in runs)
    return marked("", simulated, any(each.sample.unfinished for each in runs)).strip()


def _transposed(grid: Table) -> Cells:
    values = list(zip(*grid.shades, strict=True))
    return Cells(grid.header[1:], [row[0] for row in grid.rows], values, grid.header[0])


def _layers(data: pl.DataFrame, layers: Mapping[str, list[str]], lengths: list[int], unit: str) -> Cells:
    shares = {
        (metric, steps): value or 0 for metric, steps, value in data["metric", "steps", "value"].iter_rows()
    }
    values = [
        [sum(shares.get((name, steps), 0) for name in names) for steps in lengths]
        for names in layers.values()
    ]
    return Cells(list(layers), list(map(str, lengths)), values, unit)
