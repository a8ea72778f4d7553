import json
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import polars as pl

from analysis.escaping import printable
from analysis.statistics.intervals import wilson
from analysis.statistics.vote_planning import MOST_VOTES, Prescription, confirmable_target, confirmation
from analysis.tables.display import counted, number, percent
from orchestrator.cli import DONE, UNFINISHED, add_config_arguments
from orchestrator.commands._rounds import (
    add_json_argument,
    config_by_length,
    name_of,
    print_paragraphs,
    run_study,
)
from orchestrator.config.resolve import Config, Model
from orchestrator.studies.piloting import is_out_of_reach
from orchestrator.studies.prescribe import Advice, Measured, PrescribeStudy
from suites.measures import is_simulated
from suites.strategies.stepwise import StepwiseSettings

_REACHABLE = {"confirmed": True, "out_of_reach": False, "not_confirmed": False}


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    add_json_argument(parser)


def main(args: Namespace) -> int:
    return run_and_show(config_by_length(args), args.json)


def run_and_show(config: Config, as_json: bool = False) -> int:
    def announce(model: Model, advice: Advice) -> None:
        said = " ".join([*_failed(advice), *_prediction(advice)])
        print(printable(f"{name_of(model.label)}: {said}"), file=sys.stderr, flush=True)

    study = PrescribeStudy(config, announce)
    run, left = run_study(study)
    found = {model.label: study.advice(run, model) for model in config.models}
    if as_json:
        print(json.dumps([_entry(study, *each) for each in found.items()], indent=2))
    else:
        print_paragraphs(_sentences(study, *each) for each in found.items())
    return UNFINISHED if left or any(each.status == "unfinished" for each in found.values()) else DONE


def _overrides(config: Config, advice: Advice) -> list[str]:
    if advice.prescription is None:
        return []
    usual, own = asdict(StepwiseSettings()), asdict(config.run.stepwise)
    settings = {"chunk_steps": advice.prescription.chunk_steps, "votes": advice.prescription.votes}
    settings |= {key: value for key, value in own.items() if key not in settings and value != usual[key]}
    return ["strategies=[stepwise]", *(f"stepwise.{key}={value}" for key, value in settings.items())]


def _entry(study: PrescribeStudy, label: str, advice: Advice) -> dict[str, Any]:
    def measured(each: Measured | None) -> dict[str, Any] | None:
        return (
            {**asdict(each), "low": _low(each), "cost_per_correct": each.cost_per_correct} if each else None
        )

    return {
        "model": label,
        "simulated": is_simulated(label),
        "steps": study.steps,
        "target": study.target,
        "reachable": _REACHABLE.get(advice.status),
        "status": advice.status,
        "overrides": _overrides(study.config, advice),
        "cost_unit": advice.unit,
        "predicted": asdict(advice.prescription) if advice.prescription else None,
        "confirmation_items": advice.items,
        "measured": measured(advice.measured),
        "failed_confirmations": [
            {"predicted": asdict(setting), "measured": measured(result)} for setting, result in advice.failed
        ],
        study.plain: measured(advice.plain),
        "plain_is_enough": _plain_is_enough(study, advice),
        "repeating_errors": dict(advice.repeating_kinds),
    }


def _sentences(study: PrescribeStudy, label: str, advice: Advice) -> Iterator[str]:
    name, goal = name_of(label), f"{100 * study.target:g}% at {counted(study.steps, 'step')}"
    yield {
        "confirmed": f"{name} reaches {goal}.",
        "predicted": f"{name} may reach {goal}, but prescribe.confirm=false left that unconfirmed.",
        "too_close": f"For {name}, {goal} is too close to call.",
        "too_few_items": f"{name} may reach {goal}, but the suite has too few fresh items to confirm it.",
        "not_confirmed": f"{name} was not shown to reach {goal}: it did worse than its pilot predicted.",
        "out_of_reach": f"For {name}, {goal} is out of reach.",
        "unfinished": f"For {name}, it is not yet known whether {goal} is in reach.",
    }[advice.status]
    yield from _failed(advice)
    if advice.status == "out_of_reach":
        yield from _obstacle(study, advice)
    elif advice.status == "too_close":
        yield from _too_close(study, advice)
    elif advice.measured and advice.prescription:
        yield f"With {_setting(advice.prescription)}, {_result(advice.measured, advice.unit)}."
    else:
        yield from _prediction(advice)
    if advice.plain:
        yield f"Under plain {study.plain}, {_result(advice.plain, advice.unit)}."
    if _plain_is_enough(study, advice):
        yield f"Plain {study.plain} reaches the target too, and for less, so nothing needs to change."
    elif overrides := _overrides(study.config, advice):
        yield f"To sweep with this setting, add: {shlex.join(overrides)}"


def _plain_is_enough(study: PrescribeStudy, advice: Advice) -> bool:
    plain, prescribed = advice.plain, advice.measured
    if not plain or not prescribed or advice.status != "confirmed":
        return False
    return _low(plain) >= study.target and plain.cost / plain.right < prescribed.cost / prescribed.right


def _failed(advice: Advice) -> Iterator[str]:
    for setting, result in advice.failed:
        yield (
            f"With {_setting(setting)}, the pilot predicted {_likely(setting.success)}, "
            f"but only {result.right:,} of {result.n:,} items were right."
        )


def _prediction(advice: Advice) -> Iterator[str]:
    if chosen := advice.prescription:
        chunks = counted(sum(pilot.chunks for pilot in advice.pilots.values()), "chunk")
        if any(pilot.disputed for pilot in advice.pilots.values()):
            yield f"From {chunks}, the pilot predicts {_likely(chosen.success)} with {_setting(chosen)}."
        else:
            yield f"The pilot saw no error in {chunks}, so {_setting(chosen)} may be enough."
        cost = _amount(advice.items * chosen.cost, advice.unit)
        yield f"Confirming that takes {advice.items:,} fresh items, and about {cost}."


def _likely(success: float) -> str:
    """A pilot is small, so no more digits are given than it takes to show the failures."""
    if success > 0.9999:
        return "over 99.99%"
    return f"about {percent(success, (success > 0.95) + (success > 0.995))}%"


def _too_close(study: PrescribeStudy, advice: Advice) -> Iterator[str]:
    if not (chosen := advice.prescription):
        return
    items, _, chance = confirmation(study.target, chosen.success)
    yield f"At best the pilot predicts {_likely(chosen.success)}, with {_setting(chosen)}."
    if advice.repeating_kinds:
        yield from _repeating(advice)
    yield (
        f"Confirming that would take {items:,} items and about {_amount(items * chosen.cost, advice.unit)}, "
        f"and pass only {percent(chance, 0)}% of the time, so it was not tried."
    )
    if lower := confirmable_target(chosen.success):
        same_pilot = f" out={shlex.quote(study.config.out)}" * advice.target_may_change
        yield f"For a target with room to spare, add: prescribe.target={lower}{same_pilot}"


def _obstacle(study: PrescribeStudy, advice: Advice) -> Iterator[str]:
    pilots = advice.pilots.values()
    if not advice.repeating_kinds:
        yield f"Its replies disagree too often for a lead of up to {MOST_VOTES} votes to reach it."
        return
    yield from _repeating(advice)
    if is_out_of_reach(advice.pilots, study.steps, study.target):
        best = max(pilot.ceiling(study.steps) for pilot in pilots)
        yield f"With 95% confidence, no vote at the chunk sizes tried gets past {percent(best)}%."
    else:
        yield "They are few, so this is a prediction and not a proof."
    if all(each.right == 0 and len(each.wrong) == 1 for pilot in pilots for each in pilot.disputed):
        yield "No two replies to one request differed. `stepsweep check` tests whether the server samples."


def _repeating(advice: Advice) -> Iterator[str]:
    pilots, kinds = advice.pilots.values(), advice.repeating_kinds
    repeating = [each for pilot in pilots for each in pilot.repeating]
    listed = ", ".join(f"{kind} ({count:,})" for kind, count in kinds[:4])
    unreadable = sum(not each.wrong for each in repeating)
    yield (
        f"In {len(repeating):,} of the pilot's {sum(pilot.chunks for pilot in pilots):,} chunks, the right "
        f"result did not lead however often it was drawn, so no vote helps. They were at: {listed}."
    )
    if unreadable:
        yield f"In {unreadable:,} of them no reply could be read at all."


def _setting(chosen: Prescription) -> str:
    return f"{counted(chosen.chunk_steps, 'step')} a call and a lead of {counted(chosen.votes, 'vote')}"


def _result(measured: Measured, unit: str) -> str:
    said = f"{measured.right:,} of {measured.n:,} items were right (lower limit {percent(_low(measured))}%)"
    if measured.cost_per_correct is None:
        return f"{said}, at {_amount(measured.cost / measured.n, unit)} each"
    return f"{said}, at {_amount(measured.cost_per_correct, unit)} for each correct result"


def _low(measured: Measured) -> float:
    return float(pl.select(wilson(pl.lit(measured.right / measured.n), pl.lit(measured.n))[0]).item())


def _amount(value: float, unit: str) -> str:
    return f"${number(value)}" if unit == "usd" else f"{value:,.0f} {unit}"
