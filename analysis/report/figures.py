"""A run's figures. Each carries its own caveats, since it will be copied away from the report."""

from collections.abc import Iterator, Sequence

import polars as pl

from analysis.report import charts
from analysis.report.charts import Caption, Cells, Lines, Picture
from analysis.statistics import metrics
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import HAS_LENGTH
from analysis.tables import notes
from analysis.tables.display import Table, capital, inline, marked, span
from analysis.tables.run_tables import RunTables

MOST_LINES = 5
MOST_HEAT_COLUMNS = 30
BANDS = "Bands and bars are 95% intervals."


def accuracy_by_length(run_tables: RunTables, other: Metric | None = None) -> Picture:
    """The headline score's curves, or those of another score in the summary."""
    sample, measures, headline = run_tables.sample, run_tables.measures, other or run_tables.headline
    each = run_tables.by_model([headline], "steps").filter(HAS_LENGTH).with_columns(x="steps")
    average = run_tables.over_models(run_tables.summary, "steps").filter(HAS_LENGTH).with_columns(x="steps")
    behind: list[pl.DataFrame] = []
    said = [BANDS, *run_tables.averaging]
    if len(sample.strategies) > 1:
        named = _curves(average.filter(metric=headline.name), ["strategy"])
    elif 1 < len(sample.models) <= MOST_LINES:
        named, said = _curves(each, ["model"]), [BANDS]
    else:
        who = sample.models[0] if len(sample.models) == 1 else "average over models"
        named = {who: average.filter(metric=headline.name)}
        beside = [] if other else [*run_tables.main[1:], *metrics.on_subset(sample)]
        named |= {inline(each.title): average.filter(metric=each.name) for each in beside}
        behind = each.partition_by("model") if len(sample.models) > 1 else []
    marks = None
    if measures.published and not other:
        marks = (f"reported by {measures.published.source}", measures.published.by_steps)
        said.append(f"The stars are not from this run. {notes.departures(sample.results)}")
    title = f"{capital(headline.title)} by {measures.length_title}"
    lines = Lines(named, measures.length_title, inline(other.title) if other else "accuracy", behind, marks)
    name = f"{other.name if other else 'accuracy'}_by_length"
    return charts.line_chart(_caption(run_tables, name, title, said), lines)


def heat_map(run_tables: RunTables, grid: Table, axis: str) -> Iterator[Picture]:
    if len(grid.rows) <= MOST_HEAT_COLUMNS:
        counts = grid.data["n"]
        said = [f"Percentages, with n={span(min(counts), max(counts))} a cell. The table has the intervals."]
        said += notes.imbalance(run_tables.sample, axis)
        yield charts.heat_map(_caption(run_tables, grid.name, grid.title, said), _transposed(grid))


def mix_by_length(run_tables: RunTables, name: str) -> Iterator[Picture]:
    chosen = metrics.shares(run_tables.sample, name)
    if not chosen or (data := run_tables.over_models(chosen, "steps").filter(HAS_LENGTH)).is_empty():
        return
    # The first colour stands for "correct", so a score that only errors have does without it.
    only_errors = run_tables.sample.rows[name].count() < run_tables.sample.count("ok")
    colours = charts.AREA_COLOURS[only_errors:]
    length = run_tables.measures.length_title
    panels = {
        str(strategy): _layers(part, chosen, len(colours), length)
        for (strategy,), part in data.group_by("strategy", maintain_order=True)
    }
    title = f"{capital(run_tables.measures.scores[name].title)} by {length}, as a share of generations"
    said = [*run_tables.averaging, *(notes.outcomes(run_tables.sample) if name == "outcome" else [])]
    yield charts.stacked_bars(_caption(run_tables, f"{name}_by_length", title, said), panels, colours)


def first_errors(run_tables: RunTables, table: Table) -> Iterator[Picture]:
    if not table.rows:
        return
    note = "Of the generations that reach a step with no error, the percentage that go wrong there."
    if len(table.header) - 1 > MOST_LINES:
        caption = _caption(
            run_tables, table.name, table.title, [note, "Few reach the last steps: the table has counts."]
        )
        yield charts.heat_map(caption, _transposed(table), whole_scale=False)
    else:
        data = table.data.with_columns(x=(pl.col("step") + pl.col("last_step")) / 2)
        lines = Lines(_curves(data, run_tables.series), "step", "chance of a first error", whole_scale=False)
        yield charts.line_chart(_caption(run_tables, table.name, table.title, [note, BANDS]), lines)


def _caption(run_tables: RunTables, name: str, title: str, said: Sequence[str]) -> Caption:
    sample = run_tables.sample
    title = marked(title, bool(sample.simulated), bool(sample.unfinished))
    return Caption(name, title, [" ".join([*notes.warnings(sample), *said])])


def _curves(data: pl.DataFrame, keys: Sequence[str]) -> dict[str, pl.DataFrame]:
    return {" / ".join(map(str, key)): curve for key, curve in data.group_by(keys, maintain_order=True)}


def _transposed(grid: Table) -> Cells:
    values = list(zip(*grid.shades, strict=True))
    return Cells(grid.header[1:], [row[0] for row in grid.rows], values, grid.header[0])


def _layers(data: pl.DataFrame, chosen: Sequence[Metric], colours: int, x_title: str) -> Cells:
    """A layer for each value that has a colour of its own, and one for all the rest."""
    kept, rest = chosen[:colours], chosen[colours:]
    layers = [(metric.title, [metric.name]) for metric in kept]
    if rest:
        layers.append((rest[0].title if len(rest) == 1 else "others", [metric.name for metric in rest]))
    lengths = data.partition_by("steps")
    values = [
        [float(part.filter(pl.col("metric").is_in(names))["value"].sum()) for part in lengths]
        for _, names in layers
    ]
    return Cells([title for title, _ in layers], [str(part["steps"][0]) for part in lengths], values, x_title)
