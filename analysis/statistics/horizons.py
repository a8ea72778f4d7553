"""The length at which a model's accuracy falls to a given level."""

from math import inf, log

import polars as pl

from analysis.answers import Horizon
from analysis.statistics import metrics, rates
from analysis.statistics.isotonic import non_increasing
from analysis.statistics.metrics import Metric
from analysis.statistics.sample import HAS_LENGTH, SERIES, Sample

LEVELS = (0.9, 0.5)
# With a steady chance of error, accuracy falls by less than this even where the length grows fourfold.
_CLIFF = 0.5


def levels(sample: Sample) -> tuple[float, ...]:
    """The levels at which the run has horizons."""
    if sample.searched_for is None:
        return LEVELS if sample.has_lengths else ()
    others = () if sample.rows.select(sample.is_searched.all()).item() else LEVELS
    return tuple(sorted({sample.searched_for.level, *others}, reverse=True))


def horizons(sample: Sample, metric: Metric | None = None) -> pl.DataFrame:
    """An estimate for each model, strategy and `level`, with the `shortest` and `longest` length measured.

    Nothing is extrapolated: -inf means below the shortest length, and inf beyond the longest. The interval
    runs from where the lower limits of accuracy cross the level to where the upper limits do.

    A search has only the estimate that it made itself, of its own score at its own level. That is null where
    too few generations had a verdict.
    """
    metric = metric or metrics.headline(sample)
    curves = rates.by_model(sample, [metric], ["steps"]).filter(HAS_LENGTH, ~sample.is_searched)
    rows = [
        (
            *series,
            level,
            *_estimate(curve, level),
            curve["n"].sum(),
            curve["steps"].min(),
            curve["steps"].max(),
        )
        for series, curve in curves.group_by(SERIES, maintain_order=True)
        for level in LEVELS
    ]
    asked = sample.searched_for
    if asked and asked.score == metric.name:
        for (model, strategy), found in sample.searches.items():
            longest = sample.rows.filter(model=model, strategy=strategy)["steps"].max()
            rows.append(
                (model, strategy, asked.level, *_ends(found), found.generations, asked.shortest, longest)
            )
    schema = pl.Schema(
        {key: curves.schema[key] for key in SERIES}
        | dict.fromkeys(("level", "value", "low", "high"), pl.Float64())
        | dict.fromkeys(("n", "shortest", "longest"), pl.Int64())
    )
    return pl.DataFrame(rows, schema=schema, orient="row").sort(SERIES, maintain_order=True)


def _ends(found: Horizon) -> tuple[float | None, float, float]:
    """A search's estimate and its interval, in the form that the others have."""
    value = {"below": -inf, "beyond": inf}.get(found.place, found.horizon)
    return value, found.low or -inf, inf if found.high is None else found.high


def _estimate(curve: pl.DataFrame, level: float) -> tuple[float, float, float]:
    """Where the curve crosses the level, and where its lower and upper limits do."""
    value, earliest, latest = _crossing(curve, "value", level)
    low, high = (_crossing(curve, column, level)[0] for column in ("low", "high"))
    # A fall to zero is drawn as a straight line, and so can cross later than its upper limit's curve.
    return value, min(low, earliest), max(high, latest)


def _crossing(curve: pl.DataFrame, column: str, level: float) -> tuple[float, float, float]:
    """The length at which the column crosses the level, and the earliest and latest at which it may.

    The three differ only at a cliff, which may stand anywhere between two measured lengths.
    """
    lengths: list[int] = curve["steps"].to_list()
    falling = [round(each, 12) for each in non_increasing(curve[column], curve["items"])]
    after = next((index for index, accuracy in enumerate(falling) if accuracy < level), None)
    if after is None:
        return inf, inf, inf
    if after == 0:
        return -inf, -inf, -inf
    (above, below), (shorter, longer) = falling[after - 1 : after + 1], lengths[after - 1 : after + 1]
    # A steady chance of error at each step makes accuracy fall geometrically between two lengths.
    part = log(above / level) / log(above / below) if below > 0 else 1 - level / above
    length = shorter + part * (longer - shorter)
    return (length, shorter, longer) if above - below > _CLIFF else (length, length, length)
