"""Horizon, accuracy and the mix of failures, for each model that has a position."""

from dataclasses import dataclass, replace

import polars as pl

from analysis.results import Results
from analysis.statistics import horizons, intervals, metrics, rates
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import SERIES, Sample
from analysis.statistics.scores import with_estimates
from suites.errors import InputError

HORIZON = "horizon"
KEYS = ("series", "position", *SERIES)
_LEVEL = 0.5


@dataclass(frozen=True)
class Curves:
    """`estimates` has a row for each of KEYS and `metric`, in order of series and position."""

    sample: Sample  # of those models alone
    estimates: pl.DataFrame
    scores: list[Metric]
    failures: list[Metric]  # shares of all generations or, after a search, of those that failed
    level: float  # of the horizon
    steps: int | None  # after a search, the one length at which the scores are given


def curves_of(results: Results) -> Curves | None:
    """None where no model with a position has a score, or where the run asked for single steps."""
    places, study = results.axis.places, results.study
    rows = results.rows.filter(pl.col("model").cast(pl.String).is_in(list(places)))
    if not (rows["status"] == "ok").any() or (study and not study.searched_for):
        return None
    sample = Sample(replace(results, rows=rows, study=study and study.of_models(places)))
    judged = metrics.find(sample, sample.judged_by)
    scores = [judged, *(each for each in metrics.on_steps(sample) if each.name != judged.name)]
    kinds = [each for each in metrics.judged_outcomes(sample) if each.title != "correct"]
    if sample.searched_for:
        level, steps = sample.searched_for.level, _commonest_length(sample)
        failures = [replace(each, name=f"failure_share_{each.title}") for each in kinds]
        parts = [rates.by_model(sample, scores, ["steps"]).filter(steps=steps)]
        parts += [_of_failures(sample, failures)] if failures else []
    else:
        level, steps = _LEVEL, None
        failures = [replace(each, name=f"share_{each.title}") for each in kinds]
        parts = [rates.by_model(sample, [*scores, *failures], shared=True)]
    reach = horizons.horizons(sample, judged).filter(level=level).with_columns(metric=pl.lit(HORIZON))
    estimates = pl.concat([reach, *parts], how="diagonal_relaxed")
    return Curves(sample, _placed(estimates, results), scores, failures, level, steps)


def by_position(results: Results) -> pl.DataFrame:
    """A row for each model and strategy, with each metric as NAME, NAME_low, NAME_high and NAME_n."""
    if not results.axis.places:
        raise InputError(
            f"No model of {results.name} has a position. Give each one models.NAME.position, with resume."
        )
    if not (curves := curves_of(results)):
        raise InputError(f"{results.name} has no scores from a sweep or a horizon search of those models.")
    counts = rates.progress(curves.sample).select(*SERIES, "ok", "failed", "missing")
    frame = _placed(counts, curves.sample.results).with_columns(
        simulated=pl.col("model").is_in(curves.sample.simulated)
    )
    if curves.steps is not None:
        frame = frame.with_columns(steps=pl.lit(curves.steps, pl.Int64))
    names = [HORIZON, *(each.name for each in (*curves.scores, *curves.failures))]
    return with_estimates(frame, curves.estimates, SERIES, names)


def _commonest_length(sample: Sample) -> int:
    """The length that the most searches tried and, among such, that the least of them tried most often."""
    counts = sample.ok.group_by(*SERIES, "steps").len()
    lengths = counts.group_by("steps").agg(searches=pl.len(), least=pl.min("len"))
    return int(lengths.sort("searches", "least", "steps").collect()["steps"][-1])


def _of_failures(sample: Sample, kinds: list[Metric]) -> pl.DataFrame:
    """A search keeps accuracy near its level, so only the shares among its failures tell anything."""
    values = {each.name: each.value for each in kinds}
    found = intervals.for_shares(intervals.moments(metrics.failures(sample), SERIES, values, clustered=False))
    return found.select(*SERIES, "metric", *intervals.ESTIMATE)


def _placed(frame: pl.DataFrame, results: Results) -> pl.DataFrame:
    places = pl.DataFrame(
        [(place.series, place.position, label) for label, place in results.axis.places.items()],
        {"series": pl.String, "position": pl.Float64, "model": pl.String},
        orient="row",
    )
    named = frame.sort("strategy", maintain_order=True).with_columns(pl.col(SERIES).cast(pl.String))
    return places.join(named, on="model", maintain_order="left_right")
