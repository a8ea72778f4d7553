"""What the gate knows of each item: its paths, and a score that no copy of a row can raise."""

import polars as pl

from analysis.compare import Series
from analysis.gate.verdicts import Check
from analysis.results import IS_UNFIT
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import IS_OK, ITEM
from analysis.tables import display

# A path fails on results that one which was good enough would give less often than this.
UNLIKELY = 0.05


def finished(series: Series, rows: pl.DataFrame, metric: Metric, subject: str) -> list[Check]:
    """Fails where any of the rows is not there to be judged."""
    checks = []
    if unfit := len(series.unfit):
        count = display.counted(unfit, "logged row")
        checks.append(Check(False, f"{subject} has {count} that did not fit, and may be wrong answers."))
    statuses = rows.filter(~IS_UNFIT)["status"]
    failed, missing = (int((statuses == status).sum()) for status in ("failed", "missing"))
    if failed + missing:
        advice = "Import a whole log." if series.is_imported else "Resume it, on a grid that has them."
        checks.append(
            Check(False, f"{subject} is unfinished: {failed:,} failed and {missing:,} missing. {advice}")
        )
    scored = rows.filter(IS_OK)
    unknown = len(scored.filter(metric.is_unknown))
    # A share has a worst value, which stands in for one that is not known. Other scores have none.
    if unknown and (unknown == len(scored) or not metric.is_share):
        checks.append(
            Check(False, f"{subject} has no {metric.name} in {display.counted(unknown, 'generation')}.")
        )
    return checks


def judgeable(rows: pl.DataFrame, metric: Metric, unknown_as: float) -> pl.DataFrame:
    """The scored rows to which the metric applies, with its value as `_value`."""
    value = metric.value.cast(pl.Float64)
    if metric.is_share:
        value = pl.when(metric.is_unknown).then(unknown_as).otherwise(value)
    return rows.filter(IS_OK).with_columns(_value=value).drop_nulls("_value")


def places(series: Series, rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each item, with its length, its dataset and the names of the `branches` that it takes.

    Items of one `cell` agree in all three.
    """
    items = rows.unique(ITEM, keep="first", maintain_order=True)
    items = items.select(ITEM, "steps", pl.col("item_key", "dataset").cast(pl.String))
    reached = pl.col("reached")
    whole = (
        pl.when(reached.list.len() > 0)
        .then(pl.format("the path through {}", reached.list.join(", ")))
        .when(reached.is_not_null())
        .then(pl.lit("the path through no branch"))
    )
    # Where branches are many, each whole path is rare, and a fault shows only in all that share its step.
    each = reached.list.eval(pl.format("the paths through {}", pl.element()))
    return items.join(series.sample.paths, on="item_key", how="left", maintain_order="left").select(
        ITEM,
        "steps",
        "dataset",
        branches=pl.concat_list(whole, each),
        cell=pl.concat_str("steps", "dataset", whole, separator="/", ignore_nulls=True),
    )


def item_scores(series: Series, rows: pl.DataFrame, cells: pl.DataFrame, lowest: bool = True) -> pl.DataFrame:
    """For each item in `cells`: its `n` judgeable rows, their `mean`, the `score` to judge, and `steady`.

    In a sweep all three are the mean of the planned repeats. In a log, nothing tells a fresh try from a copy
    or a retry, so more rows must never help. There `score` is the mean as it stood when the cell was at its
    lowest (or highest) since all its items had a reply. `steady` is the first reply's score, which no later
    row changes, and from which the spread is taken.
    """
    value = pl.col("_value")
    rows = rows.join(cells.select(ITEM, pl.col("cell").alias("_cell")), on=ITEM, maintain_order="left")
    means = rows.group_by(ITEM).agg(n=pl.len().cast(pl.Int64), mean=value.mean())
    if not series.is_imported:
        return means.with_columns(score="mean", steady="mean")
    so_far, place = pl.col("_so_far"), pl.col("_place")
    history = (
        rows.sort("finished_at", "repeat", maintain_order=True)
        .select(ITEM, "_cell", value, _so_far=(value.cum_sum() / value.cum_count()).over(ITEM))
        .with_columns(_change=(so_far - so_far.shift(fill_value=0)).over(ITEM))
        .with_row_index("_place")
        .with_columns(_total=pl.col("_change").cum_sum().over("_cell") * (1 if lowest else -1))
    )
    is_whole = place >= place.filter(pl.col(ITEM).is_first_distinct()).max()
    moment = (
        place.filter(is_whole)
        .sort_by(pl.col("_total").filter(is_whole).round(9), maintain_order=True)
        .first()
    )
    then = history.filter(place <= moment.over("_cell"))
    return means.join(then.group_by(ITEM).agg(score=so_far.last(), steady=value.first()), on=ITEM)


def groups(items: pl.DataFrame, names: pl.Expr) -> dict[str, pl.DataFrame]:
    """The items under each of their `names`. Of several groups with the same items, the first is kept."""
    named = (
        items.with_columns(_name=names.list.unique(maintain_order=True)).explode("_name").drop_nulls("_name")
    )
    found: dict[frozenset[int], tuple[str, pl.DataFrame]] = {}
    for (name,), members in named.group_by("_name", maintain_order=True):
        found.setdefault(frozenset(members[ITEM]), (str(name), members))
    return dict(found.values())
