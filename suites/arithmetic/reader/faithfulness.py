"""Judges each step of a trace: is it faithful, wrong, missing, or more than the reader can tell?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal, localcontext

from suites.arithmetic.procedure import FIRST_RESULT, Procedure, Value
from suites.arithmetic.reader.notation import Written
from suites.arithmetic.reader.second_look import Reviewer
from suites.arithmetic.reader.step_checks import calculate, error_type, is_near, shows_other_working
from suites.arithmetic.reader.trace import UNDEFINED, Trace, ValueDoubt
from suites.arithmetic.soundness import AMPLE, must_be_exact

_PLAINLY_RIGHT = 1e-4


@dataclass(slots=True)
class Judgement:
    """Steps are known by their variables, and listed in order."""

    wrong: list[int] = field(default_factory=list)
    first_wrong_type: str | None = None
    missing: list[int] = field(default_factory=list)
    unsure: set[int] = field(default_factory=set)  # a number was read, and the model may not have meant it


def judge(
    trace: Trace, procedure: Procedure, references: Sequence[Value], answers: Sequence[Decimal], whole: bool
) -> Judgement:
    """It mends the trace's values on the way. Unless `whole`, it judges none after the first wrong one."""
    with localcontext(AMPLE):
        verdict = Judgement(unsure=_drop_trial_values(trace, references))
        _propagate_undefined(trace, procedure)
        values, reviewer = trace.values, Reviewer(trace, procedure, references, answers)
        own = [Decimal(str(value)) for value in references[: FIRST_RESULT - 1]]
        for variable, step in enumerate(procedure.steps, FIRST_RESULT):
            written, reference = values.get(variable), references[variable - 1]
            if written and _is_plainly_right(written, reference):
                own.append(written.value)
                continue
            follows = calculate(step.operator, own[step.left - 1], own[step.right - 1])
            exact = must_be_exact(reference)
            if written is None and (written := reviewer.find(variable, follows)):
                values[variable] = written
                if variable + 1 in trace.before_answer:
                    trace.before_answer.add(variable)
            if written and not _is_faithful(written, follows, reference):
                written, unfinished = reviewer.review(variable, own, follows, exact)
                is_wrong = written and not _is_faithful(written, follows, reference)
                if written is None or (is_wrong and verdict.unsure & {step.left, step.right}):
                    verdict.unsure.add(variable)
                    written = None
                    if unfinished:
                        trace.drop(variable)
                else:
                    values[variable] = written
                if written and is_wrong:
                    if not verdict.wrong:
                        verdict.first_wrong_type = error_type(
                            written, step, own, exact, reviewer.passage(variable)
                        )
                    verdict.wrong.append(variable)
                    if not whole:
                        break
            own.append(written.value if written else follows)  # later steps are not blamed for a gap
    verdict.missing = sorted(set(range(FIRST_RESULT, procedure.last_variable + 1)) - values.keys())
    return verdict


def misworked(trace: Trace, procedure: Procedure, references: Sequence[Value], end: int) -> int:
    """How many of the steps before the variable `end`, which all have values, show other working."""
    own = [Decimal(str(value)) for value in references[: FIRST_RESULT - 1]]
    own += (trace.values[variable].value for variable in range(FIRST_RESULT, end))
    with localcontext(AMPLE):
        return sum(
            shows_other_working(trace.text[slice(*trace.spans[variable])], step, own)
            for variable, step in zip(range(FIRST_RESULT, end), procedure.steps, strict=False)
            if variable in trace.spans
        )


def _is_faithful(written: Written, follows: Decimal, reference: Value) -> bool:
    exact = must_be_exact(reference)
    return is_near(written, follows, exact) or is_near(written, Decimal(reference), exact)


def _drop_trial_values(trace: Trace, references: Sequence[Value]) -> set[int]:
    """A value after other inputs counts only if it is right for the item's, as where the trial had ended."""
    dropped = set()
    for variable, doubt in trace.doubts.items():
        if doubt is ValueDoubt.TRIAL:
            due = references[variable - 1 : variable]
            if not (due and is_near(trace.values[variable], Decimal(due[0]), must_be_exact(due[0]))):
                trace.drop(variable)
                dropped.add(variable)
    return dropped


def _propagate_undefined(trace: Trace, procedure: Procedure) -> None:
    """Steps that depend on an undefined value are undefined, whether the model says so or not."""
    undefined = {variable for variable, written in trace.values.items() if written.value.is_nan()}
    for variable, step in enumerate(procedure.steps if undefined else (), FIRST_RESULT):
        if sources := undefined & {step.left, step.right}:
            if trace.values.setdefault(variable, UNDEFINED).value.is_nan():
                undefined.add(variable)
            if sources & trace.before_answer:
                trace.before_answer.add(variable)


def _is_plainly_right(written: Written, reference: Value) -> bool:
    """A quick test that most steps pass, well inside the tolerance. It spares them the decimal arithmetic."""
    if isinstance(reference, int):
        return written.value == reference
    try:
        return abs(float(written.text) - reference) < abs(reference) * _PLAINLY_RIGHT
    except ValueError:
        return False
