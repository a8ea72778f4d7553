"""What a reader must be told beside a run's numbers."""

from collections.abc import Mapping, Sequence

import polars as pl

from analysis.results import IS_UNFIT, Results, failures_by_cause
from analysis.statistics.metrics import STEPS_CORRECT
from analysis.statistics.sample import IS_DOUBTED, IS_OK, SERIES, SHARED, Sample
from analysis.tables import display
from analysis.tables.display import counted, inline, percent
from providers.messages import FINISH_CONTEXT
from suites.errors import short_list
from suites.measures import DRAWN_AS, EDGE_CASE
from suites.split import SPLIT_KEY

_MOST_SERIES_NAMED = 3
KEY = "Rates are percentages, with 95% intervals in brackets; n counts scored generations."
NOTHING_SCORED = "Nothing has been scored yet, so there are no rates."


def size(sample: Sample) -> str:
    parts = [f"{sample.count('ok'):,} of {counted(sample.rows.height, 'generation')} scored"]
    parts += [
        f"{sample.count(each):,} {each}" for each in ("failed", "missing", "skipped") if sample.count(each)
    ]
    return f"{sample.results.suite}, {counted(len(sample.models), 'model')}: {', '.join(parts)}."


def simulated(sample: Sample) -> list[str]:
    if not sample.simulated:
        return []
    if sample.simulated == sample.models:
        return ["Simulated: these results come from the simulator, and say nothing about any real model."]
    return [f"Simulated, and part of every average over models: {', '.join(sample.simulated)}."]


def training(sample: Sample) -> list[str]:
    if SPLIT_KEY not in sample.results.facts:
        return []
    return ["Training split: these items are for training, so the results are no evaluation."]


def partial(sample: Sample) -> list[str]:
    if not sample.unfinished:
        return []
    whose = "They are in no rate."
    if sample.results.study:
        whose = "The answer says how it counts them, and they are in no other rate."
    return [
        f"Partial run: {sample.count('failed'):,} failed and {sample.count('missing'):,} missing, of "
        f"{counted(sample.rows.height, 'generation')}. {whose}"
    ]


def causes(sample: Sample) -> list[str]:
    failed = sample.rows.filter(pl.col("status") == "failed")
    parts = []
    for (model,), own in failed.sort("model").group_by("model", maintain_order=True):
        listed = display.listed(failures_by_cause(own))
        parts.append(f"{model}: {listed}" if len(sample.models) > 1 else listed)
    # A question's answer may count them as wrong, and says so.
    lead = "Failed, by cause" if sample.results.study else "Failed, and not held against any model"
    return [f"{lead}: {'; '.join(parts)}."] if parts else []


def unfit(rows: pl.DataFrame) -> list[str]:
    if count := rows.select(IS_UNFIT.sum()).item():
        return [f"{counted(count, 'logged row')} did not fit. Any of them may have been a wrong answer."]
    return []


def pilots(sample: Sample) -> list[str]:
    if count := sample.results.pilot_rows:
        return [f"Left out, since they only led to the prescription: {counted(count, 'generation')}."]
    if sample.results.has_only_pilots:
        return ["These are pilots, which only lead to a prescription. Their scores are no result."]
    return []


def early_stopping(sample: Sample) -> list[str]:
    if not sample.stopped_early:
        return []
    return [
        f"Sampling stopped at each length once accuracy on its planned items was known to "
        f"{percent(sample.results.precision)} points either way. A model's intervals by length allow for "
        "that, and pooled figures weigh each length by its planned size."
    ]


def doubts(rows: pl.DataFrame, are_probes: bool = False) -> list[str]:
    counts = rows.lazy().filter(IS_DOUBTED).group_by("doubt").len().sort("doubt").collect()
    if counts.is_empty():
        return []
    listed = display.listed(dict(counts.iter_rows()))
    taken = "taken as the model's own" if are_probes else "scored as wrong"
    return [f"In doubt, and {taken}, since nothing showed that the server was at fault: {listed}."]


def out_of_context(rows: pl.DataFrame) -> list[str]:
    if count := rows.select((IS_OK & (pl.col("finish_reason") == FINISH_CONTEXT)).sum()).item():
        return [f"Ran out of context, and scored as cut off: {count:,}. Raise `context` to give them room."]
    return []


def unsettled(sample: Sample) -> str:
    """What lies between a score's lower and upper bound."""
    parts = ["the unfinished"] if sample.unfinished else []
    if sample.rows["doubt"].count():
        parts.append("the replies in doubt")
    return " and ".join(parts) or "what could not be judged"


def unscored(sample: Sample, rows: pl.DataFrame, scores: Sequence[str]) -> list[str]:
    """Names those of the `scores` that some of the rows lack."""
    counts = {
        name: rows.select(lacks.sum()).item() for name, lacks in sample.unscored.items() if name in scores
    }
    return [counted_as_wrong(counts)] if any(counts.values()) else []


def counted_as_wrong(counts: Mapping[str, int]) -> str:
    listed = [f"{name} in {counted(count, 'generation')}" for name, count in counts.items() if count]
    return f"Could not be judged, and so counted as wrong: {', '.join(listed)}."


def snapshots(rows: pl.DataFrame) -> list[str]:
    """Names each model whose replies say that they came from more than one."""
    counts = rows.lazy().filter(IS_OK).drop_nulls("served_model").group_by("model", "served_model").len()
    mixed = counts.filter(pl.len().over("model") > 1).sort("model", "served_model").collect()
    said = []
    for (model,), own in mixed.group_by("model", maintain_order=True):
        listed = short_list(f"{count:,} from {name}" for _, name, count in own.iter_rows())
        said.append(
            f"The replies of {model} came from {len(own):,} models, and its figures mix them: {listed}."
        )
    return said


def unreached(results: Results, rows: pl.DataFrame) -> list[str]:
    """Names the steps that none of these rows' items reaches."""
    item_keys = set(rows["item_key"].unique())
    steps: list[str] | None = None
    for key, reached in results.optional_steps():
        if key in item_keys:
            steps = [step for step in (reached if steps is None else steps) if not reached.get(step)]
            if not steps:
                break
    if not steps:
        return []
    return [f"No item reached {counted(len(steps), 'step')}, which no figure covers: {'; '.join(steps)}."]


def edge_cases(rows: pl.DataFrame, score: str) -> list[str]:
    """Says how many of the items were sought at thresholds, and sets their score beside the others'."""
    if DRAWN_AS not in rows.columns:
        return []
    is_edge = (pl.col(DRAWN_AS).cast(pl.String) == EDGE_CASE).fill_null(False)
    scored = rows.lazy().filter(IS_OK)
    if not (count := scored.filter(is_edge).select(pl.col("item_key").n_unique()).collect().item()):
        return []
    said = f"The figures include {counted(count, 'edge case')}, sought at thresholds and rare branches."
    value = pl.col(score).cast(pl.Float64).fill_null(0)
    by_series = scored.group_by(SERIES).agg(
        edge=value.filter(is_edge).mean(), rest=value.filter(~is_edge).mean()
    )
    figures = by_series.sort(SERIES).collect()
    if len(figures) > _MOST_SERIES_NAMED or rows.schema[score] != pl.Boolean:
        return [f"{said} The report scores them apart, by {DRAWN_AS}."]
    parts = [
        f"{percent(rest)}% without them and {percent(edge)}% on them"
        + (f" for {model} under {strategy}" if len(figures) > 1 else "")
        for model, strategy, edge, rest in figures.drop_nulls().iter_rows()
    ]
    return [f"{said} {score} is {'; '.join(parts)}." if parts else said]


def uneven_items(sample: Sample) -> list[str]:
    if not sample.has_uneven_items:
        return []
    items = counted(sample.rows["item_key"].n_unique(), "item")
    return [f"The {items} were not seen equally often. Each weighs the same, though n counts every reply."]


def searched(sample: Sample) -> list[str]:
    if not sample.searches:
        return []
    return [
        "A search chose its lengths from its results, so its scores are given by length and never pooled."
    ]


def warnings(sample: Sample) -> list[str]:
    return [
        *simulated(sample),
        *training(sample),
        *partial(sample),
        *causes(sample),
        *unfit(sample.rows),
        *pilots(sample),
        *doubts(sample.rows, sample.results.is_probe),
        *out_of_context(sample.rows),
        *unscored(sample, sample.rows, [sample.measures.headline, STEPS_CORRECT, *sample.measures.summary]),
        *snapshots(sample.rows),
        *unreached(sample.results, sample.rows),
        *edge_cases(sample.rows, sample.measures.headline),
        *uneven_items(sample),
        *early_stopping(sample),
        *searched(sample),
    ]


def averaging(sample: Sample, strategy: str) -> list[str]:
    if len(sample.models) == 1:
        return []
    rows = sample.ok.filter(pl.col("strategy") == strategy)
    present = set(rows.select(pl.col("model").unique()).collect()["model"])
    shared = sample.cells.filter(strategy=strategy)[SHARED]
    unit = "lengths" if sample.stopped_early else "cells (dataset and length)"
    note = (
        f"Averages weigh {counted(len(present), 'model')} equally, over the {unit} that they share: "
        f"{shared.sum():,} of {shared.len():,}."
    )
    if absent := [model for model in sample.models if model not in present]:
        note += f" Left out, with nothing scored: {', '.join(absent)}."
    return [note]


def departures(results: Results) -> str:
    """To stand wherever published figures stand beside the run's."""
    if not results.departures:
        return "This run records no departure from the published protocol."
    listed = "; ".join(departure.rstrip(".") for departure in results.departures)
    return f"This run departs from the published protocol: {listed}."


def imbalance(sample: Sample, axis: str) -> list[str]:
    """Warns where an axis's groups also differ in another axis of the datasets, which may explain a gap."""
    axes = sample.measures.axes
    if axis not in axes:
        return []
    grid = sample.grid
    fixed = [name for name in axes if grid.n_unique(["dataset", name]) == grid["dataset"].n_unique()]
    uneven = [
        inline(axes[other].title)
        for other in fixed
        if other != axis and grid.n_unique([axis, other]) < grid[axis].n_unique() * grid[other].n_unique()
    ]
    if axis not in fixed:
        return _length_imbalance(sample, axis)
    if not uneven:
        return []
    return [f"The groups by {inline(axes[axis].title)} also differ in their mix of {' and '.join(uneven)}."]


def _length_imbalance(sample: Sample, axis: str) -> list[str]:
    """Says nothing of an axis that is itself a band of lengths."""
    pairs = sample.ok.select(axis, "steps").unique().collect()
    means = sample.ok.group_by(axis).agg(pl.col("steps").mean()).collect()["steps"].to_list()
    if pairs["steps"].is_unique().all() or max(means) < 1.1 * min(means):
        return []
    title, unit = inline(sample.measures.axes[axis].title), sample.measures.length_title
    return [
        f"The groups by {title} also differ in mean length, from {min(means):.0f} to {max(means):.0f} {unit}."
    ]


def outcomes(sample: Sample) -> list[str]:
    headline = sample.measures.headline
    if ((sample.rows["outcome"] == "correct") == sample.rows[headline]).all():
        return []
    title = inline(sample.measures.scores[headline].title)
    return [f"The outcome correct follows the suite's diagnosis, and so differs from {title}."]


def horizons(sample: Sample) -> list[str]:
    if not sample.has_lengths:
        return []
    return [
        f"A horizon is the length, in {sample.measures.length_title}, at which accuracy falls to that level; "
        "where that may lie outside the lengths measured, < and > give what is known of it."
    ]
