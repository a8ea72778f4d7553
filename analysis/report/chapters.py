"""What a report holds for each run, and in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import polars as pl

from analysis.colours import Palettes
from analysis.marking import Marked
from analysis.report import breakdowns, charts, figures, gpus, series
from analysis.report.charts import Picture
from analysis.report.findings import Finding, findings
from analysis.results import Results
from analysis.statistics import intervals, metrics
from analysis.statistics.sample import HAS_LENGTH, IS_OK, SERIES, Sample
from analysis.statistics.series import curves_of
from analysis.tables import display, notes
from analysis.tables.commonest import commonest, tally
from analysis.tables.display import Row, Table, capital
from analysis.tables.run_tables import RunTables
from analysis.tables.series import position_table
from suites.measures import is_simulated

MOST_BANDS_OF_STEPS = 12
EXAMPLE_CHARACTERS = 1600


@dataclass(frozen=True)
class Section:
    title: str
    pictures: Sequence[Picture] = ()
    tables: Sequence[Table] = ()
    # These are folded away on the page.
    more: Sequence[Table] = ()
    more_pictures: Sequence[Picture] = ()
    example: "Example | None" = None


@dataclass(frozen=True)
class Example:
    failure: str
    marked: Marked


@dataclass(frozen=True)
class Chapter:
    results: Results
    size: str
    warnings: Sequence[str]
    findings: Sequence[Finding]
    sections: Sequence[Section]
    models: Sequence[Section]
    examples: Sequence[Example]
    run_tables: RunTables


def chapter(results: Results, palettes: Palettes | None = None) -> Chapter:
    sample = Sample(results.without_pilots())
    run_tables = RunTables(sample, palettes)
    drafts = [_unfinished(run_tables)]
    if sample.count("ok"):
        drafts = [
            make(run_tables) for make in (_lengths, _unfinished, _failures, _first_errors, _scores, _costs)
        ]
    found = findings(run_tables)
    if sample.results.axis.series and (curves := curves_of(sample.results)):
        table = position_table(curves)
        drafts.insert(0, Section(table.title, list(series.series_figures(run_tables, curves)), [table]))
        found = [*series.series_findings(curves), *found]
    if pools := gpus.pools_with_gpus(results.pools()):
        timeline = gpus.gpu_timeline(pools, run_tables.palettes.lines)
        drafts.append(Section("GPUs", [timeline], [gpus.gpu_table(pools)]))
    sections = [
        replace(
            each,
            tables=[table for table in each.tables if table.rows],
            more=[table for table in each.more if table.rows],
        )
        for each in drafts
    ]
    return Chapter(
        results,
        notes.size(sample),
        notes.warnings(sample),
        found,
        [section for section in sections if section.tables or section.more],
        list(_models(run_tables)),
        list(_examples(sample)),
        run_tables,
    )


def side_by_side(chapters: Sequence[Chapter]) -> Section:
    """Every run's headline scores. Runs may hold different items, so nothing is pooled or tested."""
    rows, frames = [], []
    for each in chapters:
        name, measures = each.results.name, each.results.measures
        scores = each.run_tables.overview().data.filter(metric=measures.headline)
        labels = [pl.lit(name).alias("run"), pl.col("model", "strategy").cast(pl.String)]
        frames.append(scores.select(*labels, "metric", *intervals.ESTIMATE))
        title = f"{each.results.suite}: {measures.scores[measures.headline].title}"
        rows += [
            [name, title, row["model"], row["strategy"], f"{row['n']:,}", display.estimate(row)]
            for row in scores.iter_rows(named=True)
        ]
    data = pl.concat(frames)
    said = ["Runs may hold different items. stepsweep compare tests two on those that they share."]
    said += [f"{each.results.name}: {warning}" for each in chapters for warning in each.warnings]
    header = ["run", "score", "model", "strategy", "n", "percent"]
    table = Table(
        "runs", "Headline scores", header, rows, data, 4, said, any(map(is_simulated, data["model"]))
    )
    return Section("Runs side by side", list(_shared_curves(chapters)), more=[table])


def _shared_curves(chapters: Sequence[Chapter]) -> Iterator[Picture]:
    """One figure for each suite. A run with many lines of its own gives its average over models."""
    for suite in dict.fromkeys(each.results.suite for each in chapters):
        runs = [each.run_tables for each in chapters if each.results.suite == suite]
        named, said = dict[str, pl.DataFrame](), [figures.BANDS, "Runs may hold different items."]
        for run in runs:
            sample = run.sample
            averaged = len(sample.models) * len(sample.strategies) > max(2, figures.MOST_LINES // len(runs))
            data = (run.over_models if averaged else run.by_model)([run.headline], "steps")
            data = data.filter(HAS_LENGTH).with_columns(x="steps", run=pl.lit(sample.results.name))
            keys = [key for key in SERIES if key in data.columns and data[key].n_unique() > 1]
            named |= figures.curves(data, ["run", *keys])
            said += [f"{sample.results.name} is averaged over its models."] * (
                averaged and len(sample.models) > 1
            )
        if named:
            unit, samples = runs[0].measures.length_title, [run.sample for run in runs]
            simulated, partial = (
                any(each.simulated for each in samples),
                any(each.unfinished for each in samples),
            )
            title, stamp = (
                f"{runs[0].headline.title} by {unit}",
                display.marked("", simulated, partial).strip(),
            )
            caption = charts.Caption(f"runs_{suite}", capital(title), said, stamp=stamp)
            yield charts.line_chart(caption, charts.Lines(named, unit, "accuracy", runs[0].palettes.lines))


def _lengths(run_tables: RunTables) -> Section:
    sample = run_tables.sample
    tables, more = [run_tables.overview()], [*map(run_tables.overview, metrics.on_subset(sample))]
    if sample.searches:
        more = []
    elif len(sample.strategies) > 1:
        more += [run_tables.gains(), *map(run_tables.gains, run_tables.second_scoring)]
    if not sample.has_lengths:
        return Section("Accuracy", tables=tables, more=more)
    grid, models = run_tables.grid("steps"), len(sample.models)
    pictures = [figures.accuracy_by_length(run_tables, metric) for metric in (None, *run_tables.main[1:])]
    maps = []
    if models > figures.MOST_LINES or (models > 1 and len(sample.strategies) > 1):
        maps = list(figures.heat_map(run_tables, grid, "steps"))
    more += [grid, *(run_tables.grid("steps", metric) for metric in run_tables.main[1:])]
    return Section("Accuracy and length", pictures, tables, more, maps)


def _models(run_tables: RunTables) -> Iterator[Section]:
    """Each model's failures by length, and one of its longest generations with the commonest of them."""
    sample = run_tables.sample
    failed = sample.ok.filter(pl.col("outcome") != "correct")
    worst = commonest(failed, "outcome")
    for model in sample.models:
        pictures = list(figures.mix_by_length(run_tables, "outcome", model))
        strategy = next((name for name in sample.strategies if (model, name) in worst), None)
        if strategy is None:
            yield from [Section(f"{model}: no failure", pictures)] * bool(pictures)
            continue
        found = worst[model, strategy]
        own = failed.filter(model=model, strategy=strategy, outcome=found["names"][0])
        longest = (
            own.filter(pl.col("steps") == pl.col("steps").max())
            .sort("output_tokens", "generation_id")
            .collect()
        )
        under = f" under {strategy}" * (len(sample.strategies) > 1)
        example = _example(sample, found["names"][0], longest.row(len(longest) // 2, named=True))
        yield Section(f"{model}{under}: most often {tally(found)}", pictures, example=example)


def _unfinished(run_tables: RunTables) -> Section:
    return Section(
        run_tables.unfinished_title, tables=[run_tables.unfinished()], more=[run_tables.unfinished("steps")]
    )


def _scores(run_tables: RunTables) -> Section:
    grids = [run_tables.grid(axis) for axis in run_tables.breakdowns]
    pictures = list(figures.heat_map(run_tables, grids[0], run_tables.breakdowns[0])) if grids else []
    pictures += breakdowns.accuracy_by_axes(run_tables)
    tables = [*run_tables.summary_tables(), run_tables.grid("dataset"), *grids]
    return Section("Scores", more=tables, more_pictures=pictures)


def _failures(run_tables: RunTables) -> Section:
    sample, measures = run_tables.sample, run_tables.measures
    pictures = [picture for name in measures.mixes for picture in figures.mix_by_length(run_tables, name)]
    pictures += breakdowns.answer_position(run_tables)
    outcomes = metrics.shares(sample, "outcome")
    by_model = run_tables.scores_by_model("outcomes", "Outcomes", outcomes)
    tables = [replace(by_model, notes=[*by_model.notes, *notes.outcomes(sample)])]
    more = [run_tables.scores_by_axis("outcomes", "Outcomes", outcomes, axis) for axis in run_tables.axes]
    position = [measures.position] if measures.position else []
    shown = ("outcome", *measures.summary, *metrics.FIRST_ERRORS)
    others = [name for name in measures.mixes if name not in shown]
    # A flag goes by its column's name, as the outcome of the same name does.
    if flags := [replace(each, title=each.name) for each in metrics.expand(sample, measures.flags)]:
        tables.append(run_tables.scores_by_model("flags", "Flags, which may overlap,", flags))
        more += [run_tables.scores_by_axis("flags", "Flags", flags, axis) for axis in run_tables.axes]
    for name in (*position, *others):
        if chosen := metrics.expand(sample, [name]):
            title = capital(measures.scores[name].title)
            more.append(run_tables.scores_by_model(name, title, chosen))
            more.append(run_tables.scores_by_axis(name, title, chosen, "steps"))
    return Section("How generations fail", pictures[:1], more=[*tables, *more], more_pictures=pictures[1:])


def _first_errors(run_tables: RunTables) -> Section:
    longest = run_tables.sample.ok.select(pl.col("steps").max()).collect().item()
    width = max(1, ceil(longest / MOST_BANDS_OF_STEPS))
    banded = run_tables.errors_by_step(width if width <= 5 else 5 * ceil(width / 5))
    more = [banded if width == 1 else run_tables.errors_by_step(1)]
    kinds = [name for name in metrics.FIRST_ERRORS if name in run_tables.measures.scores]
    tallies = [run_tables.tally(name) for name in kinds if name not in run_tables.tallied]
    pictures = list(figures.first_errors(run_tables, banded))
    return Section(
        "The first wrong step", more=[run_tables.error_rates(), *tallies, *more], more_pictures=pictures
    )


def _costs(run_tables: RunTables) -> Section:
    if run_tables.sample.repeats > 1:
        return Section("Cost and repeats", more=[run_tables.per_correct(), run_tables.with_repeats()])
    return Section("Cost", more=[run_tables.per_correct()])


def _examples(sample: Sample) -> Iterator[Example]:
    """The shortest generation with each failure: the quickest to read, and the same one every time."""
    measures = sample.measures
    tests = {outcome: pl.col("outcome") == outcome for outcome in measures.outcomes[1:]}
    tests |= {flag: pl.col(flag) for flag in measures.flags if flag not in tests}
    order = ["steps", "output_tokens", "generation_id"]
    for failure, test in tests.items():
        found = sample.rows.lazy().with_row_index("_row").filter(IS_OK & test).select("_row", *order)
        for index in found.sort(order, nulls_last=True).head(1).collect()["_row"]:
            yield _example(sample, failure, sample.rows.row(index, named=True))


def _example(sample: Sample, failure: str, row: Row) -> Example:
    detail = sample.results.detail(row["generation_id"])
    return Example(failure, Marked(row, detail, sample.measures, EXAMPLE_CHARACTERS))
