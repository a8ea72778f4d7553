"""The tables that the terminal and the report show for a run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from math import inf
from typing import Any

import polars as pl

from analysis.colours import Palettes
from analysis.statistics import efficiency, hazard, horizons, metrics, paired, rates, repeats
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import SERIES, Sample
from analysis.tables import display, notes
from analysis.tables.display import Row, Table, capital, inline, label

AVERAGE = "(average)"
MOST_COLUMNS_FOR_A_SCORE = 3
MOST_VALUES = 20
FEWEST_IN_A_CELL = 10  # a step that fewer generations reached is not coloured
TOLERANCES = ("1e-8", "1e-6", "1e-4", "1e-3", "1e-2", "1e-1")


class RunTables:
    """Each method gives a table, which has no rows where it does not apply. Estimates are computed once."""

    def __init__(self, sample: Sample, palettes: Palettes | None = None) -> None:
        self.sample = sample
        self.palettes = palettes or Palettes()  # for the figures that are drawn from these tables
        self.measures = measures = sample.measures
        self.headline = metrics.headline(sample)
        is_headline = sample.judged_by == measures.headline
        self.judged_by = self.headline if is_headline else metrics.score(sample, sample.judged_by)
        self.on_subset = metrics.on_subset(sample)
        # A text score with many values reads better down a table of its own than across every table.
        self.tallied = [
            name
            for name in measures.summary
            if measures.scores[name].kind is str
            and len(metrics.values_of(sample, name)) > MOST_COLUMNS_FOR_A_SCORE
        ]
        present = [name for name in measures.summary if sample.rows[name].count()]
        self.main = [self.headline, *metrics.on_steps(sample)]
        across = [name for name in present if name not in (*self.tallied, *(each.name for each in self.main))]
        self.summary = [*self.main, *self.on_subset, *metrics.expand(sample, across)]
        self.breakdowns = [axis for axis in measures.breakdowns if sample.rows[axis].n_unique() > 1]
        self.axes = ["steps", *self.breakdowns] if sample.has_lengths else self.breakdowns
        self.series = list(SERIES if len(sample.strategies) > 1 else SERIES[:1])
        self.horizons_of = cache(partial(horizons.horizons, sample))
        self.gains_in = cache(partial(paired.gains, sample))
        self.progress = cache(partial(rates.progress, sample))
        self.imbalance = cache(partial(notes.imbalance, sample))
        self._by_model = cache(partial(rates.by_model, sample))
        self._over_models = cache(partial(rates.over_models, sample))

    def by_model(self, chosen: Sequence[Metric], *by: str) -> pl.DataFrame:
        return self._by_model(tuple(chosen), by)

    def over_models(self, chosen: Sequence[Metric], *by: str) -> pl.DataFrame:
        return self._over_models(tuple(chosen), by)

    def overall_gains(self, metric: Metric) -> pl.DataFrame:
        """Each strategy's gain, averaged over models where that can be done."""
        gains = self.gains_in(metric)
        return gains.filter(pl.col("model").is_null()) if gains["model"].has_nulls() else gains

    def least_certain(self) -> list[dict[str, Any]]:
        """The `progress` of each model and strategy whose score could still move, the widest range first."""
        gap = pl.col("counted_right") - pl.col("counted_wrong")
        return self.progress(()).filter(gap > 0).sort(gap, descending=True, maintain_order=True).to_dicts()

    @cached_property
    def beside_headline(self) -> list[Metric]:
        """The other main scores, less a second scoring that agrees with the headline on every row."""

        def differs(metric: Metric) -> bool:
            unlike = metric.value.ne_missing(self.headline.value)
            return bool(self.sample.ok.select(unlike.any()).collect().item())

        return [*self.main[1:], *filter(differs, self.on_subset)]

    @cached_property
    def gain_metrics(self) -> list[Metric]:
        """What several strategies are compared by: the headline, and any second scoring on every item."""
        if len(self.sample.strategies) < 2:
            return []
        subset = self.measures.subset
        return [self.headline, metrics.score(self.sample, subset.score)] if subset else [self.headline]

    @cached_property
    def warnings(self) -> list[str]:
        return notes.warnings(self.sample)

    @cached_property
    def averaging(self) -> list[str]:
        """How models were averaged, by strategy where that differs."""
        said = {name: notes.averaging(self.sample, name) for name in self.sample.strategies}
        distinct = list(dict.fromkeys(note for each in said.values() for note in each))
        if len(distinct) <= 1:
            return distinct
        return [f"{name}: {note}" for name, each in said.items() for note in each]

    @property
    def unfinished_title(self) -> str:
        return "Unfinished work" if self.sample.unfinished else "Replies in doubt"

    def axis_title(self, axis: str) -> str:
        if axis == "steps":
            return self.measures.length_title
        return inline(self.measures.axes[axis].title) if axis in self.measures.axes else axis

    def series_name(self, row: Row) -> str:
        return " / ".join(row[key] for key in self.series)

    def scores_by_model(self, name: str, title: str, chosen: Sequence[Metric]) -> Table:
        data = self.by_model(chosen)
        said: list[str] = []
        if data["model"].n_unique() > 1:
            data, said = pl.concat([data, self.over_models(chosen)], how="diagonal"), self.averaging
        data = _naming_averages(data)
        return self._across(f"{name}_by_model", f"{title} by model", data, self.series, chosen, said)

    def scores_by_axis(self, name: str, title: str, chosen: Sequence[Metric], axis: str) -> Table:
        data = self.over_models(chosen, axis)
        keys = [*self.series[1:], axis]
        said = [*self.averaging, *self.imbalance(axis)]
        title = f"{title} by {self.axis_title(axis)}"
        return self._across(f"{name}_by_{axis}", title, data, keys, chosen, said)

    def grid(self, axis: str, other: Metric | None = None) -> Table:
        """The headline score, or another, with the axis down the side and a column for each series."""
        metric = other or self.headline
        data = self.by_model([metric], axis)
        values = data[axis].unique().sort(nulls_last=True)
        title = f"{capital(metric.title)} by model and {self.axis_title(axis)}"
        name = f"model_by_{axis}" if metric is self.headline else f"{metric.name}_model_by_{axis}"
        return self._down(name, title, data, axis, {value: label(axis, value) for value in values})

    def tally(self, name: str) -> Table:
        """The share of generations with each value of a text score."""
        every = metrics.shares(self.sample, name)
        chosen = every[:MOST_VALUES]
        title = f"{capital(self.measures.scores[name].title)}, as a share of generations"
        data = self.by_model(chosen or [self.headline])
        table = self._down(
            f"{name}_shares", title, data, "metric", {each.name: each.title for each in chosen}
        )
        if len(chosen) == len(every):
            return table
        return replace(
            table, notes=[*table.notes, f"These are the {len(chosen)} commonest of {len(every):,}."]
        )

    def by_tolerance(self, error: str) -> Table:
        """The share of answers that each tolerance would accept."""
        chosen = [
            Metric(f"within_{name}", name, (pl.col(error) <= float(name)).fill_null(False))
            for name in TOLERANCES
        ]
        labels = {each.name: each.title for each in chosen}
        table = self._down("by_tolerance", "Accuracy by tolerance", self.by_model(chosen), "metric", labels)
        note = "The share of first answers within that relative error, whether or not they are whole numbers."
        return replace(table, header=["tolerance", *table.header[1:]], notes=[*table.notes, note])

    def overview(self, other: Metric | None = None) -> Table:
        """The headline score and the steps', or else another, each with its horizons."""
        asked, levels = self.sample.searched_score, horizons.levels(self.sample)
        chosen = [other] if other else [self.judged_by] if asked else self.main
        counted = self.sample.ok.filter(chosen[0].value.is_not_null())
        series = counted.group_by(SERIES).agg(n=pl.len()).sort(SERIES).collect().to_dicts()
        rows = [[*(row[key] for key in self.series), f"{row['n']:,}"] for row in series]
        header, frames = ["n"], []
        for metric in chosen:
            scores, lengths = self.by_model([metric]), self.horizons_of(metric)
            # A score has no level, and each of its horizons has one.
            found = {
                (row["model"], row["strategy"], row.get("level")): row
                for row in (*scores.to_dicts(), *lengths.to_dicts())
            }
            has_scores = bool(len(scores)) or not asked
            for cells, row in zip(rows, series, strict=True):
                key = (row["model"], row["strategy"])
                if has_scores:
                    cells.append(_cell(found.get((*key, None)), row["n"]))
                cells += [display.horizon(found.get((*key, level))) for level in levels]
            first = metric is chosen[0]
            if has_scores:
                header.append(metric.title)
            header += [f"{'' if first else 'its '}{display.level(level)} horizon" for level in levels]
            kind = "horizon" if first else f"{metric.name}_horizon"
            frames += [scores, lengths.with_columns(metric=pl.lit(kind))]
        data = pl.concat(frames, how="diagonal_relaxed")
        name, title = "horizons", "Accuracy and horizons" if levels else "Accuracy"
        if other:
            name, title = f"{name}_{other.name}", f"{title}: {inline(other.title)}"
        elif asked:
            title = f"Horizons: {inline(chosen[0].title)}"
        return self.table(name, title, self.series, header, rows, data, notes.horizons(self.sample))

    def unfinished(self, *by: str) -> Table:
        data = self.progress(by)
        if len(self.sample.models) > 1:
            data = pl.concat([data, rates.progress_over_models(data, by)], how="diagonal")
        data = _naming_averages(data.filter(pl.sum_horizontal("failed", "missing", "doubted") > 0))
        counts = {"ok": "scored", "failed": "failed", "missing": "missing"}
        note = f"Counted wrong or right: {inline(self.headline.title)} with the unfinished taken that way."
        if data["doubted"].sum():
            counts["doubted"] = "in doubt"
            note += " Replies in doubt are among the scored, and counted right takes them as right too."
        keys = [*self.series, *by]
        rows = [
            [
                *(label(key, row[key]) for key in keys),
                *(f"{row[status]:,}" for status in counts),
                *(display.percent(row[bound]) for bound in ("counted_wrong", "counted_right")),
            ]
            for row in data.iter_rows(named=True)
        ]
        header = [*counts.values(), "counted wrong", "counted right"]
        title = " by ".join([self.unfinished_title, *map(self.axis_title, by)])
        return self.table("_by_".join(["unfinished", *by]), title, keys, header, rows, data, [note])

    def gains(self, metric: Metric) -> Table:
        data = _naming_averages(self.gains_in(metric))
        baseline = self.sample.strategies[0]
        rows = [
            [
                row["model"],
                row["strategy"],
                f"{row['items']:,}",
                display.change(row),
                display.number(row["second_tokens"]),
                f"{row['second_tokens'] / row['first_tokens']:.2f}x"
                if row["first_tokens"]
                else display.NOTHING,
            ]
            for row in data.iter_rows(named=True)
        ]
        header = ["items", "gain, points", "tokens", f"against {baseline}"]
        said = [f"Gain in {inline(metric.title)} on the same items."]
        said.append("Tokens are input plus output, per generation.")
        if self.gains_in(metric)["model"].has_nulls():
            said.append("Averages weigh models equally, over the cells that they share.")
        name, title = "strategy_gains", f"Gain over {baseline}"
        if metric is not self.headline:
            name, title = f"{name}_{metric.name}", f"{title}: {inline(metric.title)}"
        return self.table(name, title, SERIES, header, rows, data, said)

    def per_correct(self) -> Table:
        titles = {"output_tokens": "output tokens", "tokens": "all tokens", "cost_usd": "US dollars"}
        chosen = [
            Metric(name, titles[name], amount, is_share=False) for name, amount in efficiency.AMOUNTS.items()
        ]
        note = "Wrong answers are paid for too. A dash means an unknown amount, or no right answer."
        data, title, said = efficiency.per_correct(self.sample), "Spent per correct answer", [note]
        if estimated := self.sample.rows["usage_estimated"].sum():
            title += ", partly estimated"
            said.append(
                f"{display.counted(int(estimated), 'stopped loop')} ended before the server counted tokens, "
                "so their tokens and cost are estimated from their text."
            )
        return self._across("per_correct_answer", title, data, self.series, chosen, said)

    def with_repeats(self) -> Table:
        data = repeats.with_repeats(self.sample)
        chosen = [Metric(name, name, pl.col(name)) for name in data["metric"].unique(maintain_order=True)]
        note = "Here n counts the items that have all their repeats."
        return self._across("repeats", "With repeats", data, self.series, chosen, [note])

    def error_rates(self) -> Table:
        data = hazard.per_step(self.sample)
        rows = [
            [*(row[key] for key in self.series), f"{row['n']:,}", display.estimate(row, places=2)]
            for row in data.iter_rows(named=True)
        ]
        note = "First errors over the steps attempted up to them, in the generations that show their steps."
        title = "Chance of a first error at a step"
        return self.table("first_error_rate", title, self.series, ["n", "per step"], rows, data, [note])

    def errors_by_name(self) -> Table:
        """Where steps have names, each at which a first error was made."""
        data = hazard.by_name(self.sample)
        rows = [
            [
                *(row[key] for key in (*self.series, "name")),
                f"{row['errors']:,}",
                f"{row['n']:,}",
                display.estimate(row),
            ]
            for row in data.iter_rows(named=True)
        ]
        said = [
            "A step counts each time that it ran with no error before it. Where a reply leaves steps out, "
            "an error in one of them is put on the next that it shows."
        ]
        header, keys = ["first errors", "times run", "percent"], [*self.series, "step"]
        return self.table("first_error_by_name", "First errors at each step", keys, header, rows, data, said)

    def errors_by_step(self, width: int) -> Table:
        data = hazard.by_step(self.sample, width)
        bands = data.group_by("step").agg(pl.col("last_step").max()).sort("step")
        labels = {first: display.span(first, last) for first, last in bands.iter_rows()}
        table = self._down("first_error_by_step", "Chance of a first error, by step", data, "step", labels)
        return replace(table, notes=["Here n counts the steps attempted with no error before them."])

    def summary_tables(self) -> Iterator[Table]:
        yield self.scores_by_model("scores", "Scores", self.summary)
        for axis in self.axes:
            yield self.scores_by_axis("scores", "Scores", self.summary, axis)
        yield from map(self.tally, self.tallied)
        if self.measures.relative_error:
            yield self.by_tolerance(self.measures.relative_error)

    def _across(
        self,
        name: str,
        title: str,
        data: pl.DataFrame,
        keys: list[str],
        chosen: Sequence[Metric],
        said: list[str],
    ) -> Table:
        """A column for each metric. A cell gives its own count where that is not its row's."""
        rows = []
        for values, group in data.group_by(keys, maintain_order=True):
            found = {row["metric"]: row for row in group.iter_rows(named=True)}
            n = max(row["n"] for row in found.values())
            cells = [_cell(found.get(metric.name), n, metric.is_share) for metric in chosen]
            rows.append([*map(label, keys, values), f"{n:,}", *cells])
        return self.table(name, title, keys, ["n", *(metric.title for metric in chosen)], rows, data, said)

    def _down(self, name: str, title: str, data: pl.DataFrame, key: str, labels: Mapping[Any, str]) -> Table:
        """A column for each model and strategy."""
        found = {(row[key], self.series_name(row)): row for row in data.iter_rows(named=True)}
        columns = list(dict.fromkeys(column for _, column in found))
        n = data["n"][0] if data["n"].n_unique() == 1 else None
        rows = [
            [text, *(_cell(found.get((value, each)), n) for each in columns)]
            for value, text in labels.items()
            if columns
        ]
        said = [] if n is None else [f"n={n:,} in each cell."]
        telling = {
            key: row["value"] for key, row in found.items() if row.get("reached", inf) >= FEWEST_IN_A_CELL
        }
        shades = [[telling.get((value, each)) for each in columns] for value in labels]
        table = self.table(name, title, ["" if key == "metric" else key], columns, rows, data, said)
        return replace(table, shades=shades)

    def table(
        self,
        name: str,
        title: str,
        keys: Sequence[str],
        header: list[str],
        rows: list[list[str]],
        data: pl.DataFrame,
        said: list[str],
    ) -> Table:
        header = [*map(self.axis_title, keys), *header]
        simulated, is_partial = bool(self.sample.simulated), bool(self.sample.unfinished)
        return Table(name, title, header, rows, data, len(keys), said, simulated, is_partial)


def _naming_averages(data: pl.DataFrame) -> pl.DataFrame:
    return data.with_columns(pl.col("model").cast(pl.String).fill_null(AVERAGE))


def _cell(row: Row | None, stated_n: int | None, is_share: bool = True) -> str:
    text = display.estimate(row, is_share)
    return text if row is None or row["n"] == stated_n else f"{text} n={row['n']:,}"
