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


def accuracy_by_length(exhibits: RunTables) -> Picture:
    sample, measures, headline = exhibits.sample, exhibits.measures, exhibits.headline
    each = exhibits.by_model([headline], "steps").filter(HAS_LENGTH).with_columns(x="steps")
    average = exhibits.over_models(exhibits.summary, "steps").filter(HAS_LENGTH).with_columns(x="steps")
    behind: list[pl.DataFrame] = []
    said = [BANDS, *exhibits.averaging]
    if len(sample.strategies) > 1:
        named = _curves(average.filter(metric=headline.name), ["strategy"])
    elif 1 < len(sample.models) <= MOST_LINES:
        named, said = _curves(each, ["model"]), [BANDS]
    else:
        who = sample.models[0] if len(sample.models) == 1 else "average over models"
        named = {who: average.filter(metric=headline.name)}
        named |= {inline(fair.title): average.filter(metric=fair.name) for fair in metrics.on_subset(sample)}
        behind = each.partition_by("model") if len(sample.models) > 1 else []
    marks = None
    if measures.published:
        marks = (f"reported by {measures.published.source}", measures.published.by_steps)
        said.append(f"The stars are not from this run. {notes.departures(sample.results)}")
    title = f"{capital(headline.title)} by {measures.length_title}"
    lines = Lines(named, measures.length_title, "accuracy", behind, marks)
    return charts.line_chart(_caption(exhibits, "accuracy_by_length", title, said), lines)


def heat_map(exhibits: RunTables, grid: Table, axis: str) -> Iterator[Picture]:
    if len(grid.rows) <= MOST_HEAT_COLUMNS:
        counts = grid.data["n"]
        said = [f"Percentages, with n={span(min(counts), max(counts))} a cell. The table has the intervals."]
        said += notes.imbalance(exhibits.sample, axis)
        yield charts.heat_map(_caption(exhibits, grid.name, grid.title, said), _transposed(grid))


def mix_by_length(exhibits: RunTables, name: str) -> Iterator[Picture]:
    chosen = metrics.shares(exhibits.sample, name)
    if not chosen or (data := exhibits.over_models(chosen, "steps").filter(HAS_LENGTH)).is_empty():
        return
    # The first colour stands for "correct", so a score that only errors have does without it.
    only_errors = exhibits.sample.rows[name].count() < exhibits.sample.count("ok")
    colours = charts.AREA_COLOURS[only_errors:]
    length = exhibits.measures.length_title
    panels = {
        str(strategy): _layers(part, chosen, len(colours), length)
        for (strategy,), part in data.group_by("strategy", maintain_order=True)
    }
    title = f"{capital(exhibits.measures.scores[name].title)} by {length}, as a share of generations"
    said = [*exhibits.averaging, *(notes.outcomes(exhibits.sample) if name == "outcome" else [])]
    yield charts.stacked_bars(_caption(exhibits, f"{name}_by_length", title, said), panels, colours)


def first_errors(exhibits: RunTables, table: Table) -> Iterator[Picture]:
    if not table.rows:
        return
    note = "Of the generations that reach a step with no error, the percentage that go wrong there."
    if len(table.header) - 1 > MOST_LINES:
        caption = _caption(
            exhibits, table.name, table.title, [note, "Few reach the last steps: the table has counts."]
        )
        yield charts.heat_map(caption, _transposed(table), whole_scale=False)
    else:
        data = table.data.with_columns(x=(pl.col("step") + pl.col("last_step")) / 2)
        lines = Lines(_curves(data, exhibits.series), "step", "chance of a first error", whole_scale=False)
        yield charts.line_chart(_caption(exhibits, table.name, table.title, [note, BANDS]), lines)


def _caption(exhibits: RunTables, name: str, title: str, said: Sequence[str]) -> Caption:
    sample = exhibits.sample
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
