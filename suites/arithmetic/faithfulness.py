"""Judges each step of a trace: does it follow, and if not, what did the model do instead?"""

from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext

from suites.arithmetic.notation import Written
from suites.arithmetic.procedure import FIRST_RESULT, OPERATORS, Procedure, Step, Value
from suites.arithmetic.replies import UNDEFINED, Trace
from suites.arithmetic.soundness import AMPLE, must_be_exact

NO_VALUE = ("skipped_step", "stopped_early")

_STEP_TOLERANCE = Decimal("0.001")
_PLAINLY_RIGHT = 1e-4
_RECENT_RESULTS = 8


def with_undefined_propagated(trace: Trace, procedure: Procedure) -> Trace:
    """Steps that depend on an undefined value are undefined, whether the model says so or not."""
    undefined = {variable for variable, written in trace.values.items() if written.value.is_nan()}
    if not undefined:
        return trace
    values, before_answer = dict(trace.values), set(trace.before_answer)
    for variable, step in enumerate(procedure.steps, FIRST_RESULT):
        if sources := undefined & {step.left, step.right}:
            if values.setdefault(variable, UNDEFINED).value.is_nan():
                undefined.add(variable)
            if sources & before_answer:
                before_answer.add(variable)
    return Trace(values, frozenset(before_answer))


def step_errors(trace: Trace, procedure: Procedure, references: Sequence[Value]) -> dict[int, str]:
    """The error type of each step that is not faithful, by its number, in order."""
    values = trace.values
    last_valued = max(values.keys() & range(procedure.last_variable + 1), default=0)
    own = [Decimal(str(value)) for value in references[: FIRST_RESULT - 1]]
    errors = {}
    with localcontext(AMPLE):
        for variable, step in enumerate(procedure.steps, FIRST_RESULT):
            written, reference = values.get(variable), references[variable - 1]
            if written and _is_plainly_right(written, reference):
                own.append(written.value)
                continue
            follows = _calculate(step.operator, own[step.left - 1], own[step.right - 1])
            if written is None:
                errors[variable - 2] = "skipped_step" if variable < last_valued else "stopped_early"
                own.append(follows)  # so that later steps are not blamed for the gap
                continue
            if written.value != follows:
                exact = must_be_exact(reference)
                if not (_is_near(written, follows, exact) or _is_near(written, Decimal(reference), exact)):
                    errors[variable - 2] = _error_type(written, step, own, exact)
            own.append(written.value)
    return errors


def _is_plainly_right(written: Written, reference: Value) -> bool:
    """A quick test that most steps pass, well inside the tolerance. It spares them the decimal arithmetic."""
    if isinstance(reference, int):
        return written.value == reference
    try:
        return abs(float(written.text) - reference) < abs(reference) * _PLAINLY_RIGHT
    except ValueError:
        return False


def _calculate(operator: str, left: Decimal, right: Decimal) -> Decimal:
    if operator == "/" and not right:
        return UNDEFINED.value
    result: Decimal = OPERATORS[operator](left, right)
    return result


def _is_near(written: Written, target: Decimal, exact: bool) -> bool:
    value = written.value
    if exact or not (value.is_finite() and target.is_finite()):
        return value == target or (value.is_nan() and target.is_nan())
    gap = abs(value - target)
    return gap <= abs(target) * _STEP_TOLERANCE or gap <= _last_digit(written)


def _last_digit(written: Written) -> Decimal:
    """One unit of the last digit written, where the value may have been rounded there."""
    rounded = written.approximate or any(mark in written.text for mark in ".e^")
    if not rounded or "/" in written.text:
        return Decimal(0)
    return Decimal(1).scaleb(int(written.value.as_tuple().exponent))


def _error_type(written: Written, step: Step, own: list[Decimal], exact: bool) -> str:
    for error_type, value in _mistakes(step, own):
        # A mistaken division among integers has no exact value to ask for.
        if _is_near(written, value, exact and value == value.to_integral_value()):
            return error_type
    return "arithmetic_slip"


def _mistakes(step: Step, own: list[Decimal]) -> Iterator[tuple[str, Decimal]]:
    left, right = own[step.left - 1], own[step.right - 1]
    yield "swapped_operands", _calculate(step.operator, right, left)
    for operator in OPERATORS:
        if operator != step.operator:
            yield "wrong_operation", _calculate(operator, left, right)
    for other in own[: FIRST_RESULT - 1] + own[max(len(own) - _RECENT_RESULTS, FIRST_RESULT - 1) :]:
        yield "wrong_operand", _calculate(step.operator, other, right)
        yield "wrong_operand", _calculate(step.operator, left, other)
