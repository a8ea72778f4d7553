"""Whether a written value follows from the values before it and, if not, what the model did instead."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from suites.arithmetic.procedure import FIRST_RESULT, OPERATORS
from suites.arithmetic.reader.notation import Written, lone_variable, written_value
from suites.arithmetic.reader.trace import UNDEFINED
from suites.grading.numbers import NUMBER, OPERATOR_WORDS, last_unit

_STEP_TOLERANCE = Decimal("0.001")
_RECENT_RESULTS = 8
_QUOTABLE_RESULTS = 16
_OPERAND = rf"s[0-9]{{1,6}}+|-?{NUMBER}|\(-?{NUMBER}(?: ?/ ?-?{NUMBER})?\)"
# One operation that is no part of a longer expression.
_OPERATION = re.compile(
    r"(?<![-+*/^\w.)])(?<![-+*/^] )(?<![0-9],)"
    rf"({_OPERAND}) ?([-+*/]|{'|'.join(OPERATOR_WORDS)}) ?({_OPERAND})(?! ?[-+*/^])"
)
_ONLY_RESULT_FOLLOWS = re.compile(r" ?[=~] ?[^=~ ]++")
_JOINT = re.compile(r"[=~:→]")

Operation = tuple[Decimal, str, Decimal]


def calculate(operator: str, left: Decimal, right: Decimal) -> Decimal:
    if operator == "/" and not right:
        return UNDEFINED.value
    result: Decimal = OPERATORS[operator](left, right)
    return result


def is_near(written: Written, target: Decimal, exact: bool) -> bool:
    value = written.value
    if exact or not (value.is_finite() and target.is_finite()):
        return value == target or (value.is_nan() and target.is_nan())
    gap = abs(value - target)
    return gap <= abs(target) * _STEP_TOLERANCE or gap <= _last_digit(written)


def _last_digit(written: Written) -> Decimal:
    """One unit of the last digit written, where the value may have been rounded there."""
    text = written.text
    if "/" in text or not (written.approximate or "." in text or "e" in text or "^" in text):
        return Decimal(0)
    return last_unit(written.value)


def error_type(
    written: Written, step: tuple[int, str, int], own: Sequence[Decimal], exact: bool, passage: str
) -> str:
    """Where the passage writes out another operation than the step's, that tells the type."""

    def explains(value: Decimal) -> bool:
        # A mistaken division among integers has no exact value to ask for.
        return is_near(written, value, exact and value == value.to_integral_value())

    left, operator, right = own[step[0] - 1], step[1], own[step[2] - 1]
    follows = calculate(operator, left, right)
    for (first, symbol, second), rest in reversed(list(written_steps(passage, own, step))):
        value = calculate(symbol, first, second)
        if value == follows or (first, symbol, second) == (left, operator, right):
            break
        if explains(value) or _ONLY_RESULT_FOLLOWS.fullmatch(rest):
            if {first, second} != {left, right}:
                return "wrong_operand"
            return "swapped_operands" if symbol == operator else "wrong_operation"
    if explains(calculate(operator, right, left)):
        return "swapped_operands"
    if any(explains(calculate(other, left, right)) for other in OPERATORS if other != operator):
        return "wrong_operation"
    for other in _latest(own, _RECENT_RESULTS):
        if explains(calculate(operator, other, right)) or explains(calculate(operator, left, other)):
            return "wrong_operand"
    return "arithmetic_slip"


def written_steps(
    passage: str, own: Sequence[Decimal], step: tuple[int, str, int]
) -> Iterator[tuple[Operation, str]]:
    """Each operation on two of the model's values that the passage writes out, with the text after it.

    The step itself, restated by name, is left out, since it does not show which values the model took.
    """
    known = [own[step[0] - 1], own[step[2] - 1], *reversed(_latest(own, _QUOTABLE_RESULTS))]
    for match in _OPERATION.finditer(passage):
        operator = OPERATOR_WORDS.get(match[2], match[2])
        if match[0].startswith("s") and (lone_variable(match[1]), operator, lone_variable(match[3])) == step:
            continue
        left, right = _quoted(match[1], own, known), _quoted(match[3], own, known)
        if left is not None and right is not None:
            yield (left, operator, right), passage[match.end() :]


def shows_other_working(chain: str, step: tuple[int, str, int], own: Sequence[Decimal]) -> bool:
    """Whether the chain names other operands or, in its first sum, has other numbers than the step's."""
    left, operator, right = step
    orders = [(left, right), (right, left)] if operator in "+*" else [(left, right)]
    for link in _JOINT.split(chain)[1:-1]:
        if not (match := _OPERATION.fullmatch(link.strip())):
            continue
        names = lone_variable(match[1]), lone_variable(match[3])
        if all(names):
            if names not in orders or OPERATOR_WORDS.get(match[2], match[2]) != operator:
                return True
            continue
        # Signs may have been folded into the operator, as in `5 + 3` for 5 - (-3).
        sizes = [sign * own[each - 1] for each in (left, right) for sign in (1, -1)]
        first, second = _quoted(match[1], own, sizes), _quoted(match[3], own, sizes)
        if first is None or second is None:
            # A fraction of integers may be the value itself, unless the step is that division.
            return operator == "/" or written_value(link.strip()) is None
        # Rounded operands may be too alike to tell apart.
        return "." not in link and {abs(first), abs(second)} != set(map(abs, sizes))
    return False


def _quoted(operand: str, own: Sequence[Decimal], known: Sequence[Decimal]) -> Decimal | None:
    """The model's value that an operand names or writes out, perhaps rounded."""
    if variable := lone_variable(operand):
        return own[variable - 1] if variable <= len(own) else None
    written = written_value(operand)
    if written is None:
        return None
    if written.value in known:
        return written.value
    rounds = "." in written.text or "/" in written.text
    return next((each for each in known if rounds and is_near(written, each, exact=False)), None)


def _latest(own: Sequence[Decimal], count: int) -> list[Decimal]:
    """The inputs, and that many of the latest results."""
    return [*own[: FIRST_RESULT - 1], *own[max(len(own) - count, FIRST_RESULT - 1) :]]
