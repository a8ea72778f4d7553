"""A prescription in words."""

import shlex
from collections.abc import Iterator

from analysis.answers import Advice, Measured, PilotFindings, PrescribeQuestion, Prescription
from analysis.statistics.vote_planning import MOST_VOTES, confirmable_target, confirmation
from analysis.tables.display import counted, level, listed, name_of, number, percent
from suites.strategies.prescribed import setting_of
from suites.strategies.variants import VARIANT_MARK


def sentences(asked: PrescribeQuestion, advice: Advice, run: str) -> Iterator[str]:
    yield _verdict(asked, advice)
    yield from _failed(advice)
    if advice.status == "out_of_reach":
        yield from _obstacle(advice.pilot)
    elif advice.status == "too_close" and advice.prescription:
        yield from _too_close(asked, advice, advice.prescription, run)
    elif advice.measured and advice.prescription:
        yield f"With {_setting(advice.prescription)}, {_result(advice.measured, advice.unit)}."
    else:
        yield from _prediction(advice)
    if pilot := advice.pilot.unmeasured:
        yield (
            f"Of the pilot's {advice.pilot.items:,} items, {sum(pilot.values()):,} had no verdict "
            f"({listed(pilot)}), and no prediction allows for such losses."
        )
    if advice.plain:
        yield f"Under plain {asked.plain}, {_result(advice.plain, advice.unit)}."
    if advice.plain_is_enough and advice.status == "confirmed":
        yield f"Plain {asked.plain} reaches the target too, and for less, so nothing needs to change."
    elif advice.overrides and not advice.plain_is_enough and advice.status != "unmeasured":
        yield f"To sweep with this setting, add: {shlex.join(advice.overrides)}"


def announcement(advice: Advice) -> str:
    """What is said before a confirmation's first request."""
    return f"{name_of(advice.model)}: {' '.join([*_failed(advice), *_prediction(advice)])}"


def goal_of(asked: PrescribeQuestion) -> str:
    return f"{level(asked.target)} at {counted(asked.steps, 'step')}"


def setting_in_words(chunk_steps: int, votes: int) -> str:
    return f"{counted(chunk_steps, 'step')} a call and a lead of {counted(votes, 'vote')}"


def setting_named(strategy: str) -> str:
    return setting_in_words(*setting_of(strategy)) if VARIANT_MARK in strategy else f"plain {strategy}"


def _verdict(asked: PrescribeQuestion, advice: Advice) -> str:
    name, goal = name_of(advice.model), goal_of(asked)
    if advice.plain_is_enough and advice.status != "confirmed":
        return f"{name} reaches {goal} under plain {asked.plain}, though stepwise was not shown to."
    return {
        "confirmed": f"{name} reaches {goal}.",
        "predicted": f"{name} may reach {goal}, but prescribe.confirm=false left that unconfirmed.",
        "too_close": f"For {name}, {goal} is too close to call.",
        "too_few_items": f"{name} may reach {goal}, but the suite has too few fresh items to confirm it.",
        "not_confirmed": f"{name} was not shown to reach {goal}: it did worse than its pilot predicted.",
        "out_of_reach": f"For {name}, {goal} is out of reach.",
        "unmeasured": f"For {name}, {goal} could not be measured: too many items got no reply to score.",
        "unfinished": f"For {name}, it is not yet known whether {goal} is in reach.",
    }[advice.status]


def _failed(advice: Advice) -> Iterator[str]:
    for setting, result in advice.failed:
        yield (
            f"With {_setting(setting)}, the pilot predicted {_likely(setting.success)}, "
            f"but only {result.right:,} of {result.n:,} items were right{_lost(result)}."
        )


def _prediction(advice: Advice) -> Iterator[str]:
    if chosen := advice.prescription:
        chunks = counted(advice.pilot.chunks, "chunk")
        if advice.pilot.disputed:
            yield f"From {chunks}, the pilot predicts {_likely(chosen.success)} with {_setting(chosen)}."
        else:
            yield f"The pilot saw no error in {chunks}, so {_setting(chosen)} may be enough."
        cost = amount(advice.items * chosen.cost, advice.unit)
        yield f"Confirming that takes {advice.items:,} fresh items, and about {cost}."


def _likely(success: float) -> str:
    """A pilot is small, so no more digits are given than it takes to show the failures."""
    if success > 0.9999:
        return "over 99.99%"
    places = sum(success > edge for edge in (0.95, 0.995))
    return f"about {percent(success, places)}%"


def _too_close(asked: PrescribeQuestion, advice: Advice, chosen: Prescription, run: str) -> Iterator[str]:
    items, _, chance = confirmation(asked.target, chosen.success, advice.contenders)
    yield f"At best the pilot predicts {_likely(chosen.success)}, with {_setting(chosen)}."
    if advice.pilot.repeating:
        yield from _repeating(advice.pilot)
    yield (
        f"Confirming that would take {items:,} items and about {amount(items * chosen.cost, advice.unit)}, "
        f"and pass only {percent(chance, 0)}% of the time, so it was not tried."
    )
    if not advice.plain_is_enough and (lower := confirmable_target(chosen.success)):
        same_pilot = f" out={shlex.quote(run)}" if advice.target_may_change else ""
        yield f"For a target with room to spare, add: prescribe.target={lower}{same_pilot}"


def _obstacle(pilot: PilotFindings) -> Iterator[str]:
    if not pilot.repeating:
        yield f"Its replies disagree too often for a lead of up to {MOST_VOTES} votes to reach it."
        return
    yield from _repeating(pilot)
    if pilot.ceiling is None:
        yield "The pilot is too small to rule out every chunk size, so this is a prediction and not a proof."
    else:
        yield f"With 95% confidence, no vote at the chunk sizes tried gets past {percent(pilot.ceiling)}%."
    if pilot.never_differed:
        yield "No two replies to one request differed. `stepsweep check` tests whether the server samples."


def _repeating(pilot: PilotFindings) -> Iterator[str]:
    kinds = ", ".join(f"{kind} ({count:,})" for kind, count in list(pilot.repeating.items())[:4])
    yield (
        f"In {sum(pilot.repeating.values()):,} of the pilot's {pilot.chunks:,} chunks, the right "
        f"result did not lead however often it was drawn, so no vote helps. They were at: {kinds}."
    )
    if pilot.unreadable:
        yield f"In {pilot.unreadable:,} of them no reply could be read at all."


def _setting(chosen: Prescription) -> str:
    return setting_in_words(chosen.chunk_steps, chosen.votes)


def _result(measured: Measured, unit: str) -> str:
    said = f"{measured.right:,} of {measured.n:,} items were right (lower limit {percent(measured.low)}%)"
    if measured.cost_per_correct is None:
        return f"{said}, at {amount(measured.cost / measured.n, unit)} each{_lost(measured)}"
    return f"{said}, at {amount(measured.cost_per_correct, unit)} for each correct result{_lost(measured)}"


def _lost(measured: Measured) -> str:
    return (
        f"; those with no verdict count as wrong ({listed(measured.unmeasured)})"
        if measured.unmeasured
        else ""
    )


def amount(value: float, unit: str) -> str:
    return f"${number(value)}" if unit == "usd" else f"{value:,.0f} {unit}"
