"""Finds the steps at which a run goes wrong more often than its baseline did, and what the run cost."""

import polars as pl

from analysis.compare import Series
from analysis.gate.verdicts import ANSWER, Cost, FailingStep
from analysis.statistics.sample import IS_OK, ITEM


def steps(series: Series, before: Series | None, judged: pl.Expr) -> list[FailingStep]:
    """The greatest rise first. With a baseline, only the items that both have scored are counted."""
    if before is None:
        ours = _first_errors(series, series.rows.filter(judged))
        theirs = ours.clear()
    else:
        ours = _first_errors(series, series.rows_by_content.filter(judged))
        theirs = _first_errors(before, before.rows_by_content).join(ours, on=ITEM, how="semi")
        ours = ours.join(theirs, on=ITEM, how="semi")
    counts_before = theirs.group_by("step").agg(before=pl.sum("share"))
    wrong_before = theirs.drop_nulls("step")[ITEM].implode()
    found = (
        ours.drop_nulls("step")
        # The best example is an item that the baseline got wholly right.
        .sort(pl.col(ITEM).is_in(wrong_before), "steps", "item_id", "generation_id")
        .group_by("step")
        .agg(pl.first("item_id", "generation_id"), now=pl.sum("share"))
        .join(counts_before, on="step", how="left")
        .with_columns(pl.col("now", "before").fill_null(0).round(6))
        .filter(pl.col("now") > pl.col("before"))
        .sort(pl.col("before") - pl.col("now"), "step")
    )
    return [
        FailingStep(step, now, None if before is None else earlier, item_id, generation_id)
        for step, item_id, generation_id, now, earlier in found.iter_rows()
    ]


def _first_errors(series: Series, rows: pl.LazyFrame) -> pl.DataFrame:
    """The scored rows, each with its first wrong `step`, if any, and its `share` of its item."""
    measures = series.sample.measures
    places = {
        "first_error_name": pl.col("first_error_name").cast(pl.String),
        "first_error_step": pl.format("step {}", "first_error_step"),
    }
    answer = pl.when(~pl.col(measures.headline).fill_null(False)).then(pl.lit(ANSWER))
    step = pl.coalesce(*(place for score, place in places.items() if score in measures.scores), answer)
    item_id = pl.col("item_id" if "item_id" in series.sample.rows else "item_key").cast(pl.String)
    return (
        rows.filter(IS_OK)
        .select(ITEM, "steps", "generation_id", item_id=item_id, step=step, share=1 / pl.len().over(ITEM))
        .collect()
    )


def cost(series: Series) -> Cost | None:
    """None where no generation has a cost. One that has none is never counted as free."""
    costs = series.rows.select(pl.col("cost_usd").drop_nulls()).collect().to_series()
    unpriced = series.rows.filter(IS_OK, pl.col("cost_usd").is_null()).select(pl.len()).collect().item()
    return Cost(float(costs.sum()), len(costs), unpriced) if len(costs) else None
