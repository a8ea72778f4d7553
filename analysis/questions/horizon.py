"""Works out a horizon from the generations of a search."""

from math import inf

import polars as pl

from analysis.answers import Ends, Horizon, HorizonQuestion, Limit, Place
from analysis.results import WHY_UNMEASURED, commonest_first
from analysis.statistics.error_trend import error_trend
from analysis.statistics.horizon_curves import Start, Tally
from analysis.statistics.horizon_search import Estimate, HorizonSearch
from providers.messages import FINISH_CONTEXT, FINISH_LENGTH
from suites.measures import Measures

# Cut-offs set the horizon when they are this share of the failures just past it.
_DECISIVE_SHARE = 0.25


def outcomes(rows: pl.DataFrame, score: str, measures: Measures) -> pl.DataFrame:
    """What a search learns from each planned generation. `right` is null where there is no verdict.

    Besides their scores, `rows` have `too_long` (the prompt did not fit) and `out_of_context` (the context,
    and not the cap, ended the reply).
    """

    def flag(name: str) -> pl.Expr:
        return pl.col(name).fill_null(False) if name in measures.scores else pl.lit(False)

    first_error, scored, too_long = pl.col("first_error_step"), pl.col("status") == "ok", pl.col("too_long")
    # A reply that the cap ends in a loop is the model's own failure.
    cut = (
        scored
        & pl.col("finish_reason").is_in([FINISH_LENGTH, FINISH_CONTEXT])
        & ~flag("looping")
        & ~flag(score)
    )
    ends_at_cut = cut & pl.col("first_error_type").eq_missing("stopped_early")
    erred = first_error.is_not_null() & ~ends_at_cut
    traced = pl.col(measures.traced) if measures.traced else pl.col("steps")
    right = pl.when(too_long | cut).then(False).when(scored).then(pl.col(score))
    return rows.select(
        "model",
        "strategy",
        "steps",
        right=right,
        unmeasured=pl.when(right.is_null()).then(WHY_UNMEASURED),
        doubted=pl.col("doubt").is_not_null(),
        right_steps=flag("steps_correct"),
        cut_by=pl.when(too_long | (cut & ~erred & pl.col("out_of_context")))
        .then(pl.lit("context"))
        .when(cut & ~erred)
        .then(pl.lit("output cap")),
        erred=erred.fill_null(False),
        last_step=pl.when(scored).then((first_error - ends_at_cut.cast(pl.Int64)).fill_null(traced)),
    )


def tallies(rows: pl.DataFrame, unmeasured_are_right: bool = False) -> dict[int, Tally]:
    """By length. A server may drop the very replies that were wrong, so no generation is left out."""
    right = pl.col("right").fill_null(unmeasured_are_right).sum()
    counts = rows.group_by("steps").agg(right, pl.len()).sort("steps")
    return {length: Tally(right, n) for length, right, n in counts.iter_rows()}


def horizon_of(
    rows: pl.DataFrame, search: HorizonSearch, asked: HorizonQuestion, start: Start | None
) -> Horizon:
    """`rows` are the `outcomes` of one model and strategy."""
    worst, place, ends = _estimate(rows, search, asked, start)
    followed, unmeasured = rows.filter(pl.col("last_step") > 0), rows.drop_nulls("unmeasured")
    at = min(worst.horizon, max(followed["steps"], default=0)) or asked.shortest
    return Horizon(
        rows["model"][0],
        rows["strategy"][0],
        place,
        *ends,
        settled=worst.settled and place != "unmeasured",
        limit=_limit(rows, worst),
        trend=error_trend(followed["last_step"].to_list(), followed["erred"].to_list(), round(at)),
        generations=rows["right"].count(),
        steps=int(rows["steps"].sum()),
        cut_off=rows["cut_by"].count(),
        right_steps_only=len(rows.filter(~pl.col("right"), "right_steps", pl.col("cut_by").is_null())),
        unmeasured=commonest_first(rows["unmeasured"]),
        unmeasured_from=min(unmeasured["steps"], default=None),
        doubted=int(rows["doubted"].sum()),
        before_leaning=_estimate(rows, search, asked, start.shape_alone())[2] if start else None,
    )


def _estimate(
    rows: pl.DataFrame, search: HorizonSearch, asked: HorizonQuestion, start: Start | None
) -> tuple[Estimate, Place, Ends]:
    """The estimate that counts generations with no verdict as wrong, and what is reported."""
    worst = search.estimate(tallies(rows), start)
    best = search.estimate(tallies(rows, unmeasured_are_right=True), start)
    place = _place(worst, best, asked) if rows["right"].count() else "unmeasured"
    undoubted = rows.with_columns(right=pl.col("right") | pl.col("doubted"))
    high = max(worst.high, search.estimate(tallies(undoubted, unmeasured_are_right=True), start).high)
    return (
        worst,
        place,
        Ends(worst.horizon if place == "within" else None, worst.low, high if high < inf else None),
    )


def _place(worst: Estimate, best: Estimate, asked: HorizonQuestion) -> Place:
    """It is unmeasured where the generations with no verdict could move it by more than the precision."""
    least, most = (min(max(each.horizon, asked.shortest), asked.longest) for each in (worst, best))
    if most > least * asked.precision and worst.horizon < inf:
        return "unmeasured"
    if worst.horizon == 0:
        return "below"
    return "beyond" if worst.horizon == inf else "within"


def _limit(rows: pl.DataFrame, estimate: Estimate) -> Limit:
    """Judged from the failures between the horizon and the first length past its interval."""
    past = min((length for length in rows["steps"] if length >= estimate.high), default=inf)
    failures = rows.filter(~pl.col("right"), pl.col("steps").is_between(estimate.horizon, past))
    causes = failures["cut_by"].drop_nulls()
    if causes.is_empty() or len(causes) < _DECISIVE_SHARE * len(failures):
        return "model"
    return "context" if (causes == "context").sum() > len(causes) / 2 else "output cap"
