"""Chooses among the models of a prescription, by dollars a month, and says why."""

from collections.abc import Iterator, Sequence
from math import inf

from analysis.answers import Advice, Decision, Measured, Option, PrescribeQuestion
from analysis.questions.prescribe_words import goal_of, setting_in_words
from analysis.statistics.vote_planning import confidence
from analysis.tables.display import counted, dollars, name_of, number, percent
from suites.strategies.prescribed import setting_of

_WHY_NOT = {
    "predicted": "not confirmed yet",
    "too_close": "too close to call",
    "too_few_items": "too few fresh items",
    "not_confirmed": "failed its confirmation",
    "out_of_reach": "out of reach",
    "unmeasured": "could not be measured",
}


def decide(advice: Sequence[Advice], volume: int) -> Decision:
    """A model with no price comes last, and is taken only where no other passes."""
    options = [_option(each, each.passing, volume) for each in advice if each.passing]
    ranked = tuple(sorted(options, key=lambda each: (each.usd_a_month or inf, each.model)))
    unfinished = tuple(each.model for each in advice if each.status == "unfinished")
    others = {each.model: each.status for each in advice if not each.passing and each.model not in unfinished}
    is_clear = bool(ranked) and not unfinished and (len(ranked) == 1 or ranked[0].usd_a_month is not None)
    return Decision(ranked, ranked[0] if is_clear else None, unfinished, others)


def _option(advice: Advice, passing: Measured, volume: int) -> Option:
    return Option(advice.model, passing, volume * passing.cost / passing.n if advice.unit == "usd" else None)


def sentences(asked: PrescribeQuestion, decision: Decision) -> Iterator[str]:
    yield _verdict(asked, decision)
    for rank, option in enumerate(decision.ranked, 1):
        measured, cost = option.measured, option.usd_a_month
        yield (
            f"{f'{rank}. ' if cost else 'Not ranked: '}{_named(asked, option)}: "
            f"{f'{dollars(cost)} a month' if cost else 'it has no price'}; {_latency(measured)}; "
            f"{measured.right:,} of {measured.n:,} right (lower limit {percent(measured.low)}%)."
        )
    if decision.not_passing:
        listed = (f"{name_of(model)}, {_WHY_NOT[status]}" for model, status in decision.not_passing.items())
        yield f"Not shown to pass: {'; '.join(listed)}."
    if (models := len(decision.ranked) + len(decision.unfinished) + len(decision.not_passing)) > 1:
        yield (
            f"Each lower limit is that of a {percent(confidence(models))}% interval, so that choosing among "
            f"{models:,} models adds nothing to the chance of a false pass."
        )


def _verdict(asked: PrescribeQuestion, decision: Decision) -> str:
    goal = goal_of(asked)
    if decision.unfinished:
        return f"No decision yet: {', '.join(map(name_of, decision.unfinished))} must be finished first."
    if not decision.ranked:
        return f"None passes: no model was shown to reach {goal}."
    if (taken := decision.take) is None:
        return f"Several models reach {goal}, but none of them has a price. Give each its models.NAME.price."
    if taken.usd_a_month is None:
        return f"Take {_named(asked, taken)}. It alone reaches {goal}, and it has no price."
    among = "" if all(each.usd_a_month for each in decision.ranked) else " among the models that have a price"
    return (
        f"Take {_named(asked, taken)}. It is the cheapest way to {goal}{among}: "
        f"{dollars(taken.usd_a_month)} a month for {counted(asked.volume or 0, 'result')} of that length."
    )


def _named(asked: PrescribeQuestion, option: Option) -> str:
    if (strategy := option.measured.strategy) == asked.plain:
        return f"{name_of(option.model)} under plain {strategy}"
    return f"{name_of(option.model)} with {setting_in_words(*setting_of(strategy))}"


def _latency(measured: Measured) -> str:
    if measured.median_s is None:
        return "latency not measured"
    return f"median {number(measured.median_s)} s, 95th percentile {number(measured.p95_s)} s"
