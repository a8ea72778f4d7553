"""A run's figures. Each has its own caveats, since it will be copied away from the report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from analysis.colours import GREY, outcome_colour
from analysis.report import charts
from analysis.report.charts import Caption, Cells, Lines, Picture
from analysis.statistics import metrics
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import HAS_LENGTH, Sample
from analysis.tables import notes
from analysis.tables.display import Table, capital, inline, marked, span
from analysis.tables.run_tables import FEWEST_IN_A_CELL, RunTables
from suites.ordering import natural

MOST_LINES = 6
MOST_HEAT_COLUMNS = 30
MOST_PANELS = 9
MOST_LAYERS = 8
BANDS = "Bands and bars are 95% intervals."


def accuracy_by_length(run_tables: RunTables, other: Metric | None = None) -> Picture:
    """The headline score's curves, or those of another score in the summary."""
    sample, measures, headline = run_tables.sample, run_tables.measures, other or run_tables.headline
    each = run_tables.by_model([headline], "steps").filter(HAS_LENGTH).with_columns(x="steps")
    average = run_tables.over_models(run_tables.summary, "steps").filter(HAS_LENGTH).with_columns(x="steps")
    behind, said = None, [BANDS, *run_tables.averaging]
    if 1 < each.n_unique(["model", "strategy"]) <= MOST_LINES:
        named, said = curves(each, telling_keys(sample)), [BANDS]
    elif len(sample.strategies) > 1:
        named = curves(average.filter(metric=headline.name), ["strategy"])
    else:
        who = sample.models[0] if len(sample.models) == 1 else "average over models"
        named = {who: average.filter(metric=headline.name)}
        beside = [] if other else run_tables.beside_headline
        named |= {inline(each.title): average.filter(metric=each.name) for each in beside}
        behind = curves(each, ["model"]) if len(sample.models) > 1 else None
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
        said += notes.imbalance(run_tables.sample, axis)
        yield charts.heat_map(caption_of(run_tables, grid.name, grid.title, said), _transposed(grid))


def mix_by_length(run_tables: RunTables, name: str, model: str | None = None) -> Iterator[Picture]:
    """The shares of a text score's values, over all the models or for one."""
    sample, length = run_tables.sample, run_tables.measures.length_title
    if not (chosen := metrics.shares(sample, name)):
        return
    data = (
        run_tables.by_model(chosen, "steps").filter(model=model)
        if model
        else run_tables.over_models(chosen, "steps")
    )
    if (data := data.filter(HAS_LENGTH)).is_empty():
        return
    if name == "outcome":
        seen = set(data.filter(pl.col("value") > 0)["metric"])
        layers = [([each], outcome_colour(each.title)) for each in chosen if each.name in seen]
    else:
        colours = run_tables.palettes.areas.of(each.title for each in chosen[:MOST_LAYERS])
        layers = [([each], colours[each.title]) for each in chosen[:MOST_LAYERS]]
        if rest := chosen[MOST_LAYERS:]:
            layers.append((rest, GREY))
    parts = data.partition_by("strategy", as_dict=True)
    panels = {str(key[0]): _layers(part, [each for each, _ in layers], length) for key, part in parts.items()}
    title = f"{capital(run_tables.measures.scores[name].title)} by {length}, as a share of generations"
    said = [f"n={span(min(data['n']), max(data['n']))} in a bar.", *(() if model else run_tables.averaging)]
    said += notes.outcomes(sample) if name == "outcome" and not model else []
    said += [f"These are {MOST_PANELS} of {len(panels)} strategies."] * (len(panels) > MOST_PANELS)
    caption = caption_of(run_tables, f"{name}_by_length", title, said)
    caption = replace(caption, labels=[each[0].title for each, _ in layers])
    if model:
        # The number keeps apart the files of models whose names differ only in signs or script.
        number = sorted(sample.models, key=natural).index(model) + 1
        caption = replace(
            caption, name=f"{caption.name}_{number}_{model[:40]}", title=f"{model}: {inline(title)}"
        )
    shown = dict(list(panels.items())[:MOST_PANELS])
    yield charts.stacked_bars(caption, shown, [colour for _, colour in layers])


def first_errors(run_tables: RunTables, table: Table) -> Iterator[Picture]:
    if not table.rows:
        return
    note = "Of the generations that reach a step with no error, the percentage that go wrong there."
    if len(table.header) - 1 > MOST_LINES:
        said = [note, f"A grey cell was reached by fewer than {FEWEST_IN_A_CELL} generations."]
        caption = caption_of(run_tables, table.name, table.title, said)
        yield charts.heat_map(caption, _transposed(table), whole_scale=False)
    else:
        data = table.data.filter(pl.col("reached") >= FEWEST_IN_A_CELL)
        data = data.with_columns(x=(pl.col("step") + pl.col("last_step")) / 2)
        said = [note, f"A line ends where fewer than {FEWEST_IN_A_CELL} generations are left.", BANDS]
        if len(data):
            named = curves(data, telling_keys(run_tables.sample))
            lines = Lines(named, "step", "chance of a first error", run_tables.palettes.lines)
            yield charts.line_chart(caption_of(run_tables, table.name, table.title, said), lines)


def telling_keys(sample: Sample) -> list[str]:
    """What a line is named by. It is the same in all of a run's figures, since the name gives the colour."""
    if len(sample.strategies) == 1:
        return ["model"]
    return ["model", "strategy"] if len(sample.models) > 1 else ["strategy"]


def curves(data: pl.DataFrame, keys: Sequence[str]) -> dict[str, pl.DataFrame]:
    return {" / ".join(map(str, key)): curve for key, curve in data.group_by(keys, maintain_order=True)}


def caption_of(run_tables: RunTables, name: str, title: str, said: Sequence[str]) -> Caption:
    sample = run_tables.sample
    stamp = marked("", bool(sample.simulated), bool(sample.unfinished)).strip()
    return Caption(name, title, said, notes.warnings(sample), stamp)


def _transposed(grid: Table) -> Cells:
    values = list(zip(*grid.shades, strict=True))
    return Cells(grid.header[1:], [row[0] for row in grid.rows], values, grid.header[0])


def _layers(data: pl.DataFrame, layers: Sequence[Sequence[Metric]], x_title: str) -> Cells:
    lengths = data.partition_by("steps")
    shares = [dict(zip(part["metric"], part["value"].fill_null(0), strict=True)) for part in lengths]
    values = [[sum(found.get(metric.name, 0) for metric in layer) for found in shares] for layer in layers]
    titles = [layer[0].title if len(layer) == 1 else "others" for layer in layers]
    return Cells(titles, [str(part["steps"][0]) for part in lengths], values, x_title)
