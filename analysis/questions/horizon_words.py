"""A horizon in words."""

import shlex
from collections.abc import Iterator

from analysis.answers import Ends, Horizon, HorizonQuestion, Trend
from analysis.statistics.error_trend import CONFIDENCE
from analysis.tables import display
from analysis.tables.display import counted, horizon_figure, inline, length, listed, name_of

_ANY_GREATER = "any greater length"


def sentences(
    asked: HorizonQuestion, found: Horizon, config_name: str, name_strategy: bool, run: str
) -> Iterator[str]:
    name = name_of(found.model)
    if name_strategy:
        name += f" under {found.strategy}"
    if not found.generations:
        yield f"{name} has no generation with a value for {asked.score}, so nothing is known of its horizon."
        yield f"Not measured: {listed(found.unmeasured)}."
        return
    yield f"{name} {_where(asked, found)}."
    yield from _gaps(asked, found)
    if not found.settled and found.place != "unmeasured":
        yield f"The search ended before it was within a factor of {asked.precision:g}."
    if found.limit != "model":
        key = f"models.{config_name}.{'context' if found.limit == 'context' else 'decoding.max_tokens'}"
        server = ", with the server's own window," if found.limit == "context" else ""
        yield (
            f"The {found.limit}, not the model, was the limit. Raise {key}{server} and search again: "
            f"stepsweep resume {shlex.quote(run)} {key}=N"
        )
    elif found.cut_off:
        yield f"The cap or the context cut {counted(found.cut_off, 'generation')} short, too few to matter."
    if own := found.before_leaning:
        yield (
            "It started from its neighbours in the series, and leans towards their trend. "
            f"Without that lean, as compare and gate take it, it is {in_figures(own, asked)}."
        )
    yield _trend(found.trend)
    if found.right_steps_only > found.generations / 10:
        yield (
            f"In {found.right_steps_only:,} of its failures every step was right. "
            "To judge the steps alone, add horizon.score=steps_correct."
        )
    yield (
        f"This is {inline(asked.score_title)}, "
        f"from {counted(found.generations, 'generation')} with {found.steps:,} {asked.unit}."
    )


def in_figures(ends: Ends, asked: HorizonQuestion) -> str:
    """Such as `32 steps (26 to 40)`."""
    low, high = _interval(ends.low, ends.high, asked)
    if ends.horizon:
        return f"{horizon_figure(ends.horizon)} {asked.unit} ({low} to {high or _ANY_GREATER})"
    return f"from {low} {asked.unit} to {high or _ANY_GREATER}"


def _interval(low: float, high: float | None, asked: HorizonQuestion) -> tuple[str, str]:
    """The upper end is empty where there is none."""
    lower = horizon_figure(low, "low") if low else f"below {asked.shortest:,}"
    return lower, horizon_figure(high, "high") if high else ""


def _where(asked: HorizonQuestion, found: Horizon) -> str:
    level, unit = display.level(asked.level), asked.unit
    low, high = _interval(found.low, found.high, asked)
    if found.place == "unmeasured":
        rest = f"and {high} {unit}" if high else f"{unit} and {_ANY_GREATER}"
        return f"has a horizon that could not be measured: it falls to {level} anywhere between {low} {rest}"
    if found.low >= asked.longest:
        return f"is still above {level} at {length(asked.longest, unit)}, the longest length on offer"
    if found.high is not None and found.high <= asked.shortest:
        return f"is already below {level} at {length(asked.shortest, unit)}, the shortest length on offer"
    if found.place == "beyond":
        held = (
            f"with 95% confidence, it holds to {low} {unit}"
            if found.low
            else "too little is known to say more"
        )
        return f"was not seen to fall to {level}; {held}"
    high = high or f"beyond {asked.longest:,}"
    place = (
        f"at about {horizon_figure(found.horizon)} {unit}"
        if found.horizon
        else f"before {length(asked.shortest, unit)}"
    )
    return f"falls to {level} {place} (95% interval: {low} to {high})"


def _gaps(asked: HorizonQuestion, found: Horizon) -> Iterator[str]:
    if found.unmeasured_from is not None:
        lost = sum(found.unmeasured.values())
        yield (
            f"{lost:,} of its {lost + found.generations:,} generations, from "
            f"{length(found.unmeasured_from, asked.unit)} on, have no verdict ({listed(found.unmeasured)}). "
            "They count as wrong, and as right only for the upper end."
        )
    if found.doubted:
        doubted = counted(found.doubted, "generation")
        yield f"The upper end counts as right {doubted} that may be the server's fault."


def _trend(trend: Trend) -> str:
    if trend.ratio is None:
        return "There were too few wrong steps, or too short generations, to tell whether their rate rises."
    verdict = {
        "steady": "Its errors come at a steady rate, as far as these generations show",
        "rising": "Its errors come at a rising rate",
        "falling": "Its errors come at a falling rate",
        "unclear": "It is unclear whether its errors come at a steady or a rising rate",
    }[trend.verdict]
    return (
        f"{verdict}: a first error is {_factor(trend.ratio)} times as likely at step {trend.at:,} "
        f"as at step 1 ({CONFIDENCE:.0%} interval: {_factor(trend.low or 0)} to {_factor(trend.high or 0)})."
    )


def _factor(number: float) -> str:
    if number >= 20:
        return f"{number:,.0f}"
    return f"{number:.1f}" if number >= 1 else f"{number:.2g}"
