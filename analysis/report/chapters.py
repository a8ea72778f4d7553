"""What a report holds for each run, and in what order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import polars as pl

from analysis.report import figures
from analysis.report.charts import Picture
from analysis.report.findings import Finding, findings
from analysis.results import Detail, Results
from analysis.statistics import intervals, metrics
from analysis.statistics.sample import IS_OK, Sample
from analysis.tables import display, notes
from analysis.tables.display import Row, Table, capital
from analysis.tables.run_tables import RunTables
from suites.measures import is_simulated

MOST_BANDS_OF_STEPS = 12


@dataclass(frozen=True)
class Section:
    title: str
    pictures: Sequence[Picture] = ()
    tables: Sequence[Table] = ()
    more: Sequence[Table] = ()  # folded away on the page


@dataclass(frozen=True)
class Example:
    failure: str
    row: Row
    detail: Detail


@dataclass(frozen=True)
class Chapter:
    results: Results
    size: str
    warnings: Sequence[str]
    findings: Sequence[Finding]
    sections: Sequence[Section]
    examples: Sequence[Example]
    overview: Table


def chapter(results: Results) -> Chapter:
    sample = Sample(results)
    run_tables = RunTables(sample)
    drafts = [_unfinished(run_tables)]
    if sample.count("ok"):
        drafts = [
            make(run_tables) for make in (_lengths, _unfinished, _scores, _failures, _first_errors, _costs)
        ]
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
        findings(run_tables),
        [section for section in sections if section.tables or section.more],
        list(_examples(sample)),
        run_tables.overview(),
    )


def side_by_side(chapters: Sequence[Chapter]) -> Section:
    """Every run's headline scores. Runs may hold different items, so nothing is pooled or tested."""
    rows, frames = [], []
    for each in chapters:
        name, measures = each.results.name, each.results.measures
        scores = each.overview.data.filter(metric=measures.headline)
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
    return Section("Runs side by side", tables=[table])


def _lengths(run_tables: RunTables) -> Section:
    sample = run_tables.sample
    tables = [run_tables.overview(), *map(run_tables.overview, metrics.on_subset(sample))]
    if len(sample.strategies) > 1:
        tables.append(run_tables.gains())
    if not sample.has_lengths:
        return Section("Accuracy", tables=tables)
    grid, models = run_tables.grid("steps"), len(sample.models)
    pictures = [figures.accuracy_by_length(run_tables)]
    if models > figures.MOST_LINES or (models > 1 and len(sample.strategies) > 1):
        pictures += figures.heat_map(run_tables, grid, "steps")
    pictures += [figures.accuracy_by_length(run_tables, metric) for metric in run_tables.main[1:]]
    grids = [grid, *(run_tables.grid("steps", metric) for metric in run_tables.main[1:])]
    return Section("Accuracy and length", pictures, tables, grids)


def _unfinished(run_tables: RunTables) -> Section:
    return Section("Unfinished work", tables=[run_tables.unfinished()], more=[run_tables.unfinished("steps")])


def _scores(run_tables: RunTables) -> Section:
    grids = [run_tables.grid(axis) for axis in run_tables.breakdowns]
    pictures = list(figures.heat_map(run_tables, grids[0], run_tables.breakdowns[0])) if grids else []
    return Section("Scores", pictures, [*run_tables.summary_tables(), run_tables.grid("dataset")], grids)


def _failures(run_tables: RunTables) -> Section:
    sample, measures = run_tables.sample, run_tables.measures
    pictures = [picture for name in measures.mixes for picture in figures.mix_by_length(run_tables, name)]
    outcomes = metrics.shares(sample, "outcome")
    by_model = run_tables.scores_by_model("outcomes", "Outcomes", outcomes)
    tables = [replace(by_model, notes=[*by_model.notes, *notes.outcomes(sample)])]
    more = [run_tables.scores_by_axis("outcomes", "Outcomes", outcomes, axis) for axis in run_tables.axes]
    position = [measures.position] if measures.position else []
    shown = ("outcome", *measures.summary, *metrics.FIRST_ERRORS)
    others = [name for name in measures.mixes if name not in shown]
    if flags := metrics.expand(sample, measures.flags):
        tables.append(run_tables.scores_by_model("flags", "Flags, which may overlap,", flags))
        more += [run_tables.scores_by_axis("flags", "Flags", flags, axis) for axis in run_tables.axes]
    for name in (*position, *others):
        if chosen := metrics.expand(sample, [name]):
            title = capital(measures.scores[name].title)
            more.append(run_tables.scores_by_model(name, title, chosen))
            more.append(run_tables.scores_by_axis(name, title, chosen, "steps"))
    return Section("How generations fail", pictures, tables, more)


def _first_errors(run_tables: RunTables) -> Section:
    longest = run_tables.sample.ok.select(pl.col("steps").max()).collect().item()
    width = max(1, ceil(longest / MOST_BANDS_OF_STEPS))
    banded = run_tables.errors_by_step(width if width <= 5 else 5 * ceil(width / 5))
    more = [banded if width == 1 else run_tables.errors_by_step(1)]
    kinds = [name for name in metrics.FIRST_ERRORS if name in run_tables.measures.scores]
    tallies = [run_tables.tally(name) for name in kinds if name not in run_tables.tallied]
    pictures = list(figures.first_errors(run_tables, banded))
    return Section("The first wrong step", pictures, [run_tables.error_rates(), *tallies], more)


def _costs(run_tables: RunTables) -> Section:
    if run_tables.sample.repeats > 1:
        return Section("Cost and repeats", tables=[run_tables.per_correct(), run_tables.with_repeats()])
    return Section("Cost", tables=[run_tables.per_correct()])


def _examples(sample: Sample) -> Iterator[Example]:
    """The shortest generation with each failure: the quickest to read, and the same one every time."""
    measures = sample.measures
    tests = {outcome: pl.col("outcome") == outcome for outcome in measures.outcomes[1:]}
    tests |= {flag: pl.col(flag) for flag in measures.flags if flag not in tests}
    order = ["steps", "output_tokens", "generation_id"]
    for failure, test in tests.items():
        found = sample.rows.lazy().with_row_index("_row").filter(IS_OK & test).select("_row", *order)
        for index in found.sort(order, nulls_last=True).head(1).collect()["_row"]:
            row = sample.rows.row(index, named=True)
            yield Example(failure, row, sample.results.detail(row["generation_id"]))
