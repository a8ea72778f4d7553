"""A simulated model: it executes the workflow on a prompt's inputs, with the configured faults."""

import random
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import islice

from providers.messages import Reply, Request
from suites.simulation.faults import Faults
from suites.simulation.replies import NO_ANSWER, laid_out, lapsed_trace, last_prompt
from suites.workflow.importing import ItemFinder
from suites.workflow.items import Problem
from suites.workflow.prompts import FINISHED, HIDE_STEPS, INPUTS_HEADING, PROGRESS_HEADING, opening
from suites.workflow.stepping import step_value, with_unique_names
from suites.workflow_language import dates
from suites.workflow_language.procedure import (
    Executed,
    ExecutionProblem,
    Key,
    Procedure,
    answer_text,
    execute,
    key_of,
    label,
    last_run,
    resume,
)
from suites.workflow_language.values import (
    ARITHMETIC,
    Inputs,
    Simple,
    ValueProblem,
    from_json,
    rounded,
    shown,
    to_json,
)

_COUNT = re.compile(r"^Go on from there, and carry out only the next (\d{1,9}) ", re.MULTILINE)
_KNOWN = re.compile(r"^(\S+) = (.*)$", re.MULTILINE)


def respond(
    procedure: Procedure, finder: ItemFinder, request: Request, faults: Faults, rng: random.Random
) -> Reply | None:
    prompt = last_prompt(request)
    if PROGRESS_HEADING in prompt:
        return _next_steps(with_unique_names(procedure), prompt, faults, rng)
    if (problem := _problem(procedure, finder, prompt)) is None:
        return None
    trace = _executed(procedure, problem.inputs, faults.draw_errors(rng, len(problem.trace)), faults)
    pairs = zip(procedure.outputs, problem.outputs, strict=True)
    outputs = [last_run(trace, name) or due for name, due in pairs]
    if "<answer>" not in prompt and any("JSON" in message.content for message in request.messages):
        values = procedure.json_object({each.step.name: each.value for each in (*trace, *outputs)})
        return laid_out("", to_json(values), faults)
    wrong = _tag(procedure, [replace(each, value=slipped(each.value)) for each in problem.outputs])
    lines = [f"{label(each.key)} = {shown(each.value) or repr('')}" for each in trace]
    place = rng.randrange(1, len(lines)) if len(lines) > 1 else 0
    lapse = faults.draw_lapse(rng, len(problem.trace))
    if lapse == "extra_steps":
        last = trace[-1]
        lines.append(f"{label((last.step.name, (len(trace) + 1,)))} = {shown(slipped(last.value))}")
    result = wrong if lapse in ("skipped_step", "extra_steps") else _tag(procedure, outputs)
    lines, ending = lapsed_trace(lapse, lines, place, result, lambda: wrong)
    return laid_out("" if HIDE_STEPS in prompt else "\n".join(lines), ending, faults)


def _problem(procedure: Procedure, finder: ItemFinder, prompt: str) -> Problem | None:
    if not (rest := _from_inputs_on(procedure, prompt)):
        return Problem.of(item) if (item := finder.of_prompt(prompt)) else None
    try:
        return Problem.solve(procedure, from_json(rest.partition("\n}\n")[0] + "}"))
    except (ValueError, ExecutionProblem):
        return None


def _from_inputs_on(procedure: Procedure, prompt: str) -> str:
    """Empty unless the prompt has our own wording."""
    return prompt.partition(opening(procedure))[2].partition(INPUTS_HEADING)[2]


def _next_steps(procedure: Procedure, prompt: str, faults: Faults, rng: random.Random) -> Reply | None:
    """Answers the step-by-step contract's request, going on from the values shown, right or wrong."""
    inputs, _, progress = _from_inputs_on(procedure, prompt).partition(PROGRESS_HEADING)
    if not (asked := _COUNT.search(progress)):
        return None
    count = int(asked[1])
    known = {key_of(name): from_json(value) for name, value in _KNOWN.findall(progress)}
    # One step more than was asked for shows whether any is left.
    trace = _executed(procedure, from_json(inputs), faults.draw_errors(rng, count), faults, known, count + 1)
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


def _executed(
    procedure: Procedure,
    inputs: Inputs,
    errors: list[int],
    faults: Faults,
    known: Mapping[Key, Simple] | None = None,
    most: int | None = None,
) -> list[Executed]:
    """The steps after any that are `known`. Later steps build on each slip, for as long as they can."""
    trace: list[Executed] = []

    def kept(due: Executed) -> Simple:
        is_fixed = faults.has_fixed_error(due.step.variable, due.passes, inputs)
        return slipped(due.value) if is_fixed or len(trace) + 1 in errors else due.value

    with suppress(ExecutionProblem):
        steps = resume(procedure, inputs, known, kept) if known else execute(procedure, inputs, kept)
        for executed in islice(steps, most):
            trace.append(executed)
    return trace


def slipped(value: Simple, sign: int = 1) -> Simple:
    """A wrong value: a number that is off by a tenth and 1, the next day, or other text."""
    if isinstance(value, Decimal):
        return ARITHMETIC.add(value, sign * (1 + rounded(value.copy_abs() / 10, 0)))
    for days in (sign, -sign) if dates.is_date(value) else ():
        with suppress(ValueProblem):  # 9999-12-31 has no next day, and the code 1234-56-78 is no date
            return dates.add_days(dates.as_date(value), days)
    return not value if isinstance(value, bool) else f"{value}x"


def _tag(procedure: Procedure, outputs: list[Executed]) -> str:
    return f"<answer>{answer_text(procedure, outputs) or repr('')}</answer>"
