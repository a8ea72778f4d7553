"""Whether two searches can be compared, the ratio of their horizons, and that ratio in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import polars as pl

from analysis.answers import HorizonQuestion
from analysis.questions.horizon_words import in_figures
from analysis.statistics import horizon_ratio
from analysis.statistics.horizon_ratio import Ratio, Verdicts
from analysis.statistics.sample import IS_OK, ITEM
from analysis.tables import display
from suites.errors import short_list

if TYPE_CHECKING:
    from analysis.compare import Series


def why_incomparable(first: "Series", second: "Series") -> str | None:
    """Names what the two searches differ in, if their horizons are not of the same thing."""
    one, other = _settings(first), _settings(second)
    keys = [key for key in one | other if one.get(key) != other.get(key)]
    # The grader's version follows from other settings, which are the ones to name.
    keys = [key for key in keys if key != "the grader"] or keys
    if not keys:
        return None
    listed = "; ".join(f"{key} ({_shown(one.get(key))} against {_shown(other.get(key))})" for key in keys)
    return f"The horizons of {first} and {second} are not comparable, since they differ in {listed}."


def ratio_of(first: "Series", second: "Series") -> Ratio:
    """The second search's horizon over the first's."""
    one, other = first.search, second.search
    assert one and other
    # Such generations widen an interval by more than chance does, and nothing offsets that.
    has_gaps = any(each.unmeasured or each.doubted for each in (one, other))
    return horizon_ratio.ratio(one.own, other.own, (_verdicts(first), _verdicts(second)), has_gaps)


def amount(ratio: Ratio, whose: str) -> str:
    """Such as `1.52 times A's (95% interval: 1.12 to 2.07)`, or `at least 3.10 times A's`."""
    low, high = display.number(ratio.low), display.number(ratio.high)
    if not (ratio.low or ratio.high):
        return f"an unknown multiple of {whose}"
    bounds = f"{low} to {high}"
    if not (ratio.low and ratio.high):
        bounds = f"at least {low}" if ratio.low else f"at most {high}"
    if ratio.value is None:
        return f"{bounds} times {whose}"
    return f"{display.number(ratio.value)} times {whose} (95% interval: {bounds})"


def conclusion(ratio: Ratio) -> str:
    multiple = amount(ratio, "A's")
    evidence = f"B's is {multiple}, with {display.counted(ratio.shared_items, 'item')} shared."
    if ratio.low > 1:
        return f"B's horizon is longer than A's: {evidence}"
    if ratio.high and ratio.high < 1:
        return f"B's horizon is shorter than A's: {evidence}"
    if ratio.value is None:
        return f"It is not known which horizon is longer: {evidence}"
    return f"No clear difference in the horizons: {evidence}"


def caveats(series: "Series", subject: str) -> Iterator[str]:
    """What a reader of the ratio must know about one side's horizon."""
    found = series.search
    assert found
    if found.place == "unmeasured":
        yield f"{subject}'s horizon could not be measured, so only its bounds are used."
    elif found.own.high is None:
        yield f"{subject}'s horizon has no upper bound. Raise horizon.longest, or horizon.level."
    elif not found.own.low:
        yield f"{subject}'s horizon may lie below the shortest length. Lower horizon.level."
    if found.limit != "model":
        yield f"{subject}'s horizon was set by the {found.limit}, and not by the model."


def without_lean(series: "Series", subject: str) -> list[str]:
    """Says which figures stand for a horizon that leans towards its neighbours'."""
    own = series.search.before_leaning if series.search else None
    if own is None:
        return []
    figures = in_figures(own, _question(series))
    return [f"{subject}'s horizon is taken without its lean towards its neighbours: {figures}."]


def _settings(series: "Series") -> dict[str, Any]:
    asked = _question(series)
    return {"horizon.level": asked.level, "horizon.score": asked.score, **series.sample.results.task}


def _question(series: "Series") -> HorizonQuestion:
    assert series.sample.searched_for
    return series.sample.searched_for


def _shown(value: Any) -> str:
    return short_list(map(str, value)) if isinstance(value, list) else display.label("", value)


def _verdicts(series: "Series") -> Verdicts:
    score = pl.col(str(series.sample.searched_score))
    rows = series.rows_by_content.filter(IS_OK, score.is_not_null()).sort("steps", ITEM)
    by_length = rows.group_by("steps", maintain_order=True).agg(ITEM, score).collect()
    return {length: dict(zip(items, right, strict=True)) for length, items, right in by_length.iter_rows()}
