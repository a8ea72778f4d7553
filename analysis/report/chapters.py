"""What a report holds for each run, and in what order."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import polars as pl

from analysis.colours import Palettes
from analysis.marking import Marked
from analysis.questions.tables import answer_tables, by_kind_of_step
from analysis.questions.wording import paragraphs
from analysis.report import answers, breakdowns, charts, figures, gpus, series
from analysis.report.charts import Picture
from analysis.report.findings import Finding, findings
from analysis.results import Detail, Results
from analysis.statistics import intervals, metrics
from analysis.statistics.metrics import FAILURE, SCORING_DIFFERS, failure, failures
from analysis.statistics.sample import HAS_LENGTH, IS_OK, SERIES, Sample
from analysis.statistics.series import curves_of
from analysis.tables import display, notes
from analysis.tables.commonest import commonest, tally
from analysis.tables.display import Row, Table, capital, inline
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
    more_title: str = ""  # what the fold holds. Without one, it is named by the titles of its contents
    examples: Sequence["Example"] = ()
    about_examples: str = ""

    @property
    def every_picture(self) -> list[Picture]:
        return [*self.pictures, *self.more_pictures]

    @property
    def fold(self) -> str:
        titles = [*(each.caption.title for each in self.more_pictures), *(each.title for each in self.more)]
        return self.more_title or "; ".join(dict.fromkeys(titles))


@dataclass(frozen=True)
class Example:
    title: str
    failure: str
    row: Row
    why_chosen: str = ""


@dataclass(frozen=True)
class Chapter:
    results: Results
    size: str
    warnings: Sequence[str]
    answer: Sequence[Sequence[str]]  # the paragraphs that the command of a question prints
    evidence: Section  # the figure and the table that go with them
    findings: Sequence[Finding]
    sections: Sequence[Section]
    examples: Sequence[Example]
    facts: Mapping[str, str]
    run_tables: RunTables

    def marked(self, example: Example) -> Marked:
        detail = self._details[example.row["generation_id"]]
        return Marked(example.row, detail, self.results.measures, EXAMPLE_CHARACTERS)

    @cached_property
    def _details(self) -> Mapping[str, Detail]:
        examples = [*self.examples, *(each for section in self.sections for each in section.examples)]
        ids = list({each.row["generation_id"] for each in examples})
        return (
            self.results.details(ids)
            if self.results.details
            else {each: self.results.detail(each) for each in ids}
        )


def chapter(results: Results, palettes: Palettes | None = None) -> Chapter:
    sample, study = Sample(results.without_pilots()), results.study
    run_tables = RunTables(sample, palettes)
    tables = [table for table in answer_tables(run_tables) if table.rows]
    evidence = Section(
        "Answer", [each for table in tables for each in answers.pictures(run_tables, table)], tables
    )
    drafts = [make(run_tables) for make in _section_makers(sample)]
    found = [] if study else findings(run_tables)
    if results.axis.series and (curves := curves_of(sample.results)):
        table = position_table(curves)
        drafts.insert(0, Section(table.title, list(series.series_figures(run_tables, curves)), [table]))
        found = [*series.series_findings(curves), *found]
    if pools := gpus.pools_with_gpus(results.pools()):
        timeline = gpus.gpu_timeline(pools, run_tables.palettes.lines)
        drafts.append(Section("GPUs", [timeline], [gpus.gpu_table(pools)]))
    return Chapter(
        results,
        notes.size(sample),
        run_tables.warnings,
        paragraphs(study, results.address) if study else (),
        evidence,
        found,
        [
            each
            for each in map(_without_empty_tables, drafts)
            if each.pictures or each.tables or each.more or each.examples
        ],
        () if sample.results.has_only_pilots else list(_shortest_examples(sample)),
        _facts(results),
        run_tables,
    )


def _section_makers(sample: Sample) -> Sequence[Callable[[RunTables], Section]]:
    """A question's run leaves out whatever would answer it a second time, in another way."""
    results = sample.results
    if not sample.count("ok") or results.has_only_pilots:
        return [_unfinished]
    if results.is_probe:
        return [_kinds_of_step, _unfinished]
    if results.study and results.study.prescribed_for:
        return [_unfinished, _models, _first_errors, _scores]
    return [_lengths, _models, _unfinished, _failures, _first_errors, _scores, _costs]


def _without_empty_tables(section: Section) -> Section:
    tables, more = ([table for table in each if table.rows] for each in (section.tables, section.more))
    return replace(section, tables=tables, more=more)


def _facts(results: Results) -> dict[str, str]:
    was_run = HAS_LENGTH & (IS_OK | (pl.col("status") == "failed"))
    lengths = results.rows.select(pl.col("steps").filter(was_run).unique().sort()).to_series()
    if results.is_probe or lengths.is_empty():
        return dict(results.facts)
    return {f"lengths run, in {results.measures.length_title}": ", ".join(map(str, lengths)), **results.facts}


def side_by_side(chapters: Sequence[Chapter]) -> Section:
    """Every run's headline scores. Runs may hold different items, so nothing is pooled or tested."""
    rows, frames = [], []
    for each in chapters:
        name, measures = each.results.name, each.results.measures
        scores = each.run_tables.by_model([each.run_tables.headline])
        if each.results.study:
            scores = scores.clear()  # only its own answer speaks for it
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
    swept = [each for each in chapters if not each.results.study or each.results.study.searched_for]
    return _without_empty_tables(Section("Runs side by side", list(_shared_curves(swept)), more=[table]))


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
            if averaged and len(sample.models) > 1:
                said.append(f"{sample.results.name} is averaged over its models.")
        if named:
            unit = runs[0].measures.length_title
            title, stamp = f"{runs[0].headline.title} by {unit}", figures.stamp_of(*runs)
            caption = charts.Caption(f"runs_{suite}", capital(title), said, stamp=stamp)
            yield charts.line_chart(caption, charts.Lines(named, unit, "accuracy", runs[0].palettes.lines))


def _lengths(run_tables: RunTables) -> Section:
    sample = run_tables.sample
    if sample.searches:
        return Section("Each length", more=[run_tables.grid("steps", run_tables.judged_by)])
    tables = [run_tables.overview()]
    more = [*map(run_tables.overview, run_tables.on_subset), *map(run_tables.gains, run_tables.gain_metrics)]
    if not sample.has_lengths:
        return Section("Accuracy", tables=tables, more=more)
    grids, models = [run_tables.grid("steps", metric) for metric in run_tables.main], len(sample.models)
    pictures = [figures.accuracy_by_length(run_tables, metric) for metric in (None, *run_tables.main[1:])]
    maps = []
    if models > figures.MOST_LINES or (models > 1 and len(sample.strategies) > 1):
        maps = list(figures.heat_map(run_tables, grids[0], "steps"))
    gains = [f"gains over {sample.strategies[0]}"] if run_tables.gain_metrics else []
    held = ["Each model at each length", *gains, *(inline(each.title) for each in run_tables.on_subset)]
    return Section("Accuracy and length", pictures, tables, [*more, *grids], maps, "; ".join(held))


def _kinds_of_step(run_tables: RunTables) -> Section:
    return Section("Kinds of step", more=[by_kind_of_step(run_tables)])


def _models(run_tables: RunTables) -> Section:
    """Each model's failures by length, and a generation with the commonest of them at its greatest length."""
    sample, examples = run_tables.sample, []
    failed = failures(sample).collect()
    worst, scored = commonest(failed.lazy(), FAILURE), Counter(sample.ok.select(SERIES).collect().iter_rows())
    longest = failed.filter(pl.col("steps") == pl.col("steps").max().over(SERIES))
    worst_there = commonest(longest.lazy(), FAILURE)
    for model in sample.models:
        if strategy := next((name for name in sample.strategies if (model, name) in worst), None):
            found, there = worst[model, strategy], worst_there[model, strategy]
            own = longest.filter(model=model, strategy=strategy, failure=there["names"][0])
            row = own.sort("output_tokens", "generation_id").row(len(own) // 2, named=True)
            who = f"{model} under {strategy}" if len(sample.strategies) > 1 else model
            title = (
                f"{who}: {found['total']:,} of {scored[model, strategy]:,} wrong, most often {tally(found)}"
            )
            length = display.length(row["steps"], sample.measures.length_title)
            why = f"At {length}, the longest that it got wrong, the commonest failure is {tally(there)}."
            examples.append(Example(title, row[FAILURE], row, why if row["steps"] else ""))
    said = f"These count what is wrong by {inline(run_tables.judged_by.title)}. Open one for a long example."
    return Section(
        "Each model", list(figures.outcomes_by_model(run_tables)), examples=examples, about_examples=said
    )


def _unfinished(run_tables: RunTables) -> Section:
    return Section(
        run_tables.unfinished_title, tables=[run_tables.unfinished()], more=[run_tables.unfinished("steps")]
    )


def _scores(run_tables: RunTables) -> Section:
    grids = [run_tables.grid(axis) for axis in run_tables.breakdowns]
    pictures = list(figures.heat_map(run_tables, grids[0], run_tables.breakdowns[0])) if grids else []
    pictures += breakdowns.accuracy_by_axes(run_tables)
    tables = [*run_tables.summary_tables(), run_tables.grid("dataset"), *grids]
    return Section(
        "Scores",
        more=tables,
        more_pictures=pictures,
        more_title=f"Every score, by model{_and_by(run_tables)}",
    )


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
    held = f"The share of each outcome{' and flag' if flags else ''}, by model{_and_by(run_tables)}"
    return Section("How generations fail", pictures[:1], (), [*tables, *more], pictures[1:], held)


def _and_by(run_tables: RunTables) -> str:
    titles = list(map(run_tables.axis_title, run_tables.axes))
    if len(titles) > 3:
        titles[2:] = [f"{len(titles) - 2} more"]
    return "".join(f"{' and' if title is titles[-1] else ','} {title}" for title in titles)


def _first_errors(run_tables: RunTables) -> Section:
    longest = run_tables.sample.ok.select(pl.col("steps").max()).collect().item()
    width = max(1, ceil(longest / MOST_BANDS_OF_STEPS))
    banded = run_tables.errors_by_step(width if width <= 5 else 5 * ceil(width / 5))
    more = [banded if width == 1 else run_tables.errors_by_step(1)]
    kinds = [name for name in metrics.FIRST_ERRORS if name in run_tables.measures.scores]
    tallies = [run_tables.tally(name) for name in kinds if name not in run_tables.tallied]
    pictures = list(figures.first_errors(run_tables, banded))
    more = [run_tables.errors_by_name(), run_tables.error_rates(), *tallies, *more]
    return Section("The first wrong step", (), (), more, pictures, "Its chance at each step, and its kinds")


def _costs(run_tables: RunTables) -> Section:
    if run_tables.sample.repeats > 1:
        return Section("Cost and repeats", more=[run_tables.per_correct(), run_tables.with_repeats()])
    return Section("Cost", more=[run_tables.per_correct()])


def _shortest_examples(sample: Sample) -> Iterator[Example]:
    """The shortest generation with each failure: the quickest to read, and the same one every time."""
    rows = sample.rows.with_columns(failure(sample))
    tests = {name: pl.col(FAILURE) == name for name in (*sample.measures.outcomes[1:], SCORING_DIFFERS)}
    tests |= {flag: pl.col(flag) for flag in sample.measures.flags if flag not in tests}
    # Sorting copies what it is given, so it gets only the keys of the rows with the fewest steps.
    order = ["steps", "output_tokens", "generation_id"]
    for name, test in tests.items():
        keys = rows.lazy().with_row_index("_place").filter(IS_OK, test).select("_place", *order)
        shortest = keys.filter(pl.col("steps") == pl.col("steps").min()).sort(order, nulls_last=True)
        for place in shortest.head(1).collect()["_place"]:
            yield Example(name, name, rows.row(place, named=True))
