"""A probe's findings in words."""

from collections.abc import Iterator

from analysis.answers import Diagnosis, Probe, ProbeRate
from analysis.statistics.causes import FEWEST_STEPS, HARD_BELOW, MOST_UNREADABLE
from analysis.tables.display import change, counted, listed, name_of, percent
from suites.probing import ALONE, AS_IT_WAS, CORRUPTED_HISTORY, RIGHT_HISTORY

CAUSES = {
    "hard_step": "the step itself is too hard",
    "long_context": "it loses its place in a long context",
    "imitation": "it imitates its own errors",
    "chance": "it slipped by chance",
}
CONDITIONS = {
    ALONE: "alone",
    RIGHT_HISTORY: "after a right history",
    CORRUPTED_HISTORY: "after a corrupted one",
    AS_IT_WAS: "after its own text",
}
# The keys of `Probe.not_probed`.
_REASONS = {
    "missing_step": "whose first error is a missing or extra step",
    "no_wrong_step": "with a wrong answer and no wrong step to be seen",
    "other_strategy": "with a wrong step under another strategy",
    "failed": "that failed, and so had no reply",
}


def sentences(probe: Probe) -> Iterator[str]:
    name = name_of(probe.model)
    if probe.diagnosis:
        named = [CAUSES[each] for each in probe.diagnosis.causes]
        yield f"Why {name} fails: {', and '.join(named)}." if named else f"It is unclear why {name} fails."
        yield from _evidence(probe, probe.diagnosis)
    elif probe.steps:
        yield f"{name} has no reply to its probes: {listed(probe.unmeasured)}."
    else:
        yield f"{name} has no step with a wrong value to probe."
    for reason, count in probe.not_probed.items():
        yield f"Not probed: {counted(count, 'generation')} {_REASONS[reason]}."


def too_few(probe: Probe) -> str | None:
    """A warning, to give before anything is sent, that the steps cannot name a cause."""
    if not 0 < probe.steps < FEWEST_STEPS:
        return None
    has = f"{name_of(probe.model)} has {counted(probe.steps, 'step')} to probe"
    return f"{has}, and naming a cause takes {FEWEST_STEPS}. {_for_more_steps(probe)}"


def _evidence(probe: Probe, diagnosis: Diagnosis) -> Iterator[str]:
    if rates := [f"{_rate(rate)} {CONDITIONS[name]}" for name, rate in diagnosis.rates.items()]:
        under = f" under {probe.strategy}" if probe.strategy else ""
        yield f"It was asked again for {counted(probe.steps, 'step')} that it got wrong{under}."
        yield f"It was right {', '.join(rates)}."
    if probe.in_several_calls:
        yield f"{probe.strategy} takes several calls, with no one history, so steps were only asked alone."
    else:
        yield from _effects(diagnosis)
    for name, share in diagnosis.unreadable.items():
        if share > MOST_UNREADABLE:
            yield f"{share:.0%} of the replies {CONDITIONS[name]} were unreadable, so they decide nothing."
    if probe.unmeasured:
        yield (
            f"The rates leave out the probes with no reply ({listed(probe.unmeasured)}). A cause is named "
            "only if it holds both with all of those right and with all of them wrong."
        )
    yield "Intervals are 95%."
    alone = diagnosis.rates.get(ALONE)
    if probe.in_several_calls and alone and alone.low > HARD_BELOW:
        yield "The steps themselves are not too hard. To test the other causes, probe a strategy of one call."
    elif not diagnosis.causes:
        yield f"More steps may settle it. {_for_more_steps(probe)}"


def _effects(diagnosis: Diagnosis) -> Iterator[str]:
    effects = {"The context": diagnosis.context, "Errors in the history": diagnosis.imitation}
    for subject, effect in effects.items():
        if effect:
            gain = {"value": -effect.value, "low": -effect.high, "high": -effect.low}
            yield f"{subject} changed that by {change(gain)} points, on {counted(effect.n, 'step')}."
        else:
            yield f"{subject} could not be tested: that needs {FEWEST_STEPS} steps with readable replies."


def _for_more_steps(probe: Probe) -> str:
    return "Raise probe.steps." if probe.has_more else "Add items to the probed run, or longer ones."


def _rate(rate: ProbeRate) -> str:
    return f"{percent(rate.value, 0)}% ({percent(rate.low, 0)}-{percent(rate.high, 0)})"
