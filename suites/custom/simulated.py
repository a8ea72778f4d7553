"""A simulated model: it executes the workflow on a prompt's inputs, with the configured faults."""

import random
from contextlib import suppress
from decimal import Decimal

from providers.messages import Reply, Request
from suites.custom.items import Inputs, Problem
from suites.custom.procedure import Executed, ExecutionProblem, Procedure, answering, execute, label
from suites.custom.prompts import HIDE_STEPS, INPUTS_HEADING, opening
from suites.custom.values import ARITHMETIC, Simple, from_json, rounded, shown
from suites.simulation.faults import Faults
from suites.simulation.replies import NO_ANSWER, laid_out, last_prompt


def respond(procedure: Procedure, request: Request, faults: Faults, rng: random.Random) -> Reply | None:
    _, found, rest = last_prompt(request).partition(opening(procedure) + INPUTS_HEADING)
    if not found:
        return None
    inputs, _, rules = rest.partition("\n}\n")
    try:
        problem = Problem.solve(procedure, from_json(inputs + "}"))
    except (ValueError, ExecutionProblem):
        return None
    trace = _executed(procedure, problem.inputs, faults.draw_errors(rng, len(problem.trace)))
    answer = (answering(procedure, trace) or problem.answer).value
    wrong = _tag(_slip(problem.answer.value))
    lines = [f"{label(each.key)} = {shown(each.value) or repr('')}" for each in trace]
    place = rng.randrange(1, len(lines)) if len(lines) > 1 else 0
    ending: str | None = _tag(answer)
    match faults.draw_lapse(rng, len(problem.trace)):
        case "missing_answer":
            ending = NO_ANSWER
        case "premature_answer":
            lines.insert(place, wrong)
            ending = NO_ANSWER
        case "self_corrected":
            ending = f"{wrong}\nWait, I copied that wrongly.\n{ending}"
        case "stopped_early":
            lines[place:], ending = [], f"The rest goes the same way.\n{wrong}"
        case "skipped_step":
            del lines[max(place - 1, 0)]
            ending = wrong
        case "extra_steps":
            last = trace[-1]
            lines.append(f"{label((last.step.name, (len(trace) + 1,)))} = {shown(_slip(last.value))}")
            ending = wrong
        case "no_trace":
            lines = []
        case "wrong_answer":
            ending = wrong
        case "looping":
            lines[place:], ending = [], None
    return laid_out("" if HIDE_STEPS in rules else "\n".join(lines), ending, faults)


def _executed(procedure: Procedure, inputs: Inputs, errors: list[int]) -> list[Executed]:
    """Later steps build on each slip, for as long as they can."""
    trace: list[Executed] = []

    def kept(due: Executed) -> Simple:
        return _slip(due.value) if len(trace) + 1 in errors else due.value

    with suppress(ExecutionProblem):
        for executed in execute(procedure, inputs, kept):
            trace.append(executed)
    return trace


def _slip(value: Simple) -> Simple:
    if isinstance(value, Decimal):
        return ARITHMETIC.add(value, 1 + rounded(value.copy_abs() / 10, 0))
    return not value if isinstance(value, bool) else f"{value}x"


def _tag(value: Simple) -> str:
    return f"<answer>{shown(value) or repr('')}</answer>"
