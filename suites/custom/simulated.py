"""A simulated model: it executes the workflow on a prompt's inputs, with the configured faults."""

import random
import re
from contextlib import suppress
from decimal import Decimal
from itertools import islice

from providers.messages import Reply, Request
from suites.custom.items import Inputs, Problem
from suites.custom.procedure import (
    Executed,
    ExecutionProblem,
    Procedure,
    answering,
    execute,
    key_of,
    label,
    resume,
)
from suites.custom.prompts import FINISHED, HIDE_STEPS, INPUTS_HEADING, PROGRESS_HEADING, opening
from suites.custom.stepping import step_value, with_unique_names
from suites.custom.values import ARITHMETIC, Simple, from_json, rounded, shown
from suites.simulation.faults import Faults
from suites.simulation.replies import NO_ANSWER, laid_out, last_prompt

_COUNT = re.compile(r"^Go on from there, and carry out only the next (\d{1,9}) ", re.MULTILINE)
_KNOWN = re.compile(r"^(\S+) = (.*)$", re.MULTILINE)


def respond(procedure: Procedure, request: Request, faults: Faults, rng: random.Random) -> Reply | None:
    prompt = last_prompt(request)
    if PROGRESS_HEADING in prompt:
        return _next_steps(with_unique_names(procedure), prompt, faults, rng)
    _, found, rest = prompt.partition(opening(procedure) + INPUTS_HEADING)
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


def _next_steps(procedure: Procedure, prompt: str, faults: Faults, rng: random.Random) -> Reply | None:
    """Answers the step-by-step contract's request, going on from the values shown, right or wrong."""
    _, found, rest = prompt.partition(opening(procedure) + INPUTS_HEADING)
    inputs, _, progress = rest.partition(PROGRESS_HEADING)
    if not found or not (asked := _COUNT.search(progress)):
        return None
    count = int(asked[1])
    errors = faults.draw_errors(rng, count)
    trace: list[Executed] = []

    def kept(due: Executed) -> Simple:
        return _slip(due.value) if len(trace) + 1 in errors else due.value

    scope, after = from_json(inputs), None
    for name, value in _KNOWN.findall(progress):
        after = key_of(name)
        scope[after[0].partition("#")[0]] = from_json(value)
    # One step more than was asked for shows whether any is left.
    with suppress(ExecutionProblem):
        steps = resume(procedure, scope, after, kept) if after else execute(procedure, scope, kept)
        for executed in islice(steps, count + 1):
            trace.append(executed)
    lines = [" = ".join(step_value(each)) for each in trace[:count]]
    ending = FINISHED if len(trace) <= count else ""
    match faults.draw_lapse(rng, count):
        case "missing_answer" | "no_trace":
            lines, ending = [], NO_ANSWER
        case "stopped_early" | "premature_answer":
            lines, ending = lines[:-1], FINISHED
        case "skipped_step":
            lines = lines[1:]
        case "looping":
            return laid_out("\n".join(lines), None, faults)
    work = "" if faults.reasoning == "none" else "I take the next steps."
    return laid_out(work, "\n".join([*lines, ending]).strip(), faults)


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
