"""A procedure: its steps, its text and its reference values."""

import itertools
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from suites.errors import InputError

Value = int | float

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}
Y = 2  # the variable that holds the second input
FIRST_RESULT = 3  # S1 and S2 are the inputs, so step n sets S(n + 2)
MAX_STEPS = 10_000
MAX_DIGITS = 4_000  # of an exact integer; Python will not print one of more than 4,300
TOO_LARGE = 10**MAX_DIGITS

# Procedures are written and parsed by the thousand, and a few thousand lines make up all of the paper's.
_CACHED_LINES = 32_768
_HEADER = ("function(x, y):", "Let S1 = x", "Let S2 = y")
_STEP = re.compile(r"Step ?([0-9]{1,9}) ?: ?S([0-9]{1,9}) ?= ?S([0-9]{1,9}) ?([-+*/]) ?S([0-9]{1,9})")
_RETURN = re.compile(r"Final Step: Return S\d+")


class IntegerTooLarge(InputError):
    """Repeated multiplication took an exact integer past MAX_DIGITS."""


class Calculation(NamedTuple):
    """`S<left> <operator> S<right>`. Its place in the procedure says which variable it sets."""

    left: int
    operator: str
    right: int

    def __str__(self) -> str:
        return f"S{self.left} {self.operator} S{self.right}"


@dataclass(frozen=True)
class Procedure:
    steps: tuple[Calculation, ...]

    @staticmethod
    def parse(text: str) -> "Procedure":
        """Reads what `render` writes, whatever its line endings, indentation and blank lines."""
        lines = [line for line in map(str.strip, text.splitlines()) if line]
        if len(lines) > MAX_STEPS + len(_HEADER) + 1:
            raise InputError(f"The procedure has more than {MAX_STEPS:,} steps, which is the limit.")
        for place, expected in enumerate(_HEADER):
            _expect(lines[place] if place < len(lines) else "", expected)
        body = lines[len(_HEADER) :]
        if len(body) < 2:
            raise InputError("The procedure needs at least one step, then a line 'Final Step: Return S...'.")
        procedure = Procedure(tuple(map(_parse_step, range(1, len(body)), body)))
        _expect(body[-1], f"Final Step: Return S{procedure.last_variable}")
        return procedure

    @cached_property
    def last_variable(self) -> int:
        return len(self.steps) + FIRST_RESULT - 1

    @cached_property
    def operation(self) -> str:
        """What the steps after the first do: add, subtract, multiply, divide or mixed."""
        used = {step.operator for step in self.steps[1:] or self.steps}
        names = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
        return names[used.pop()] if len(used) == 1 else "mixed"

    @cached_property
    def look_back(self) -> int:
        """How many steps back the furthest operand was set, the inputs apart."""
        reaches = (
            variable - operand
            for variable, step in enumerate(self.steps, FIRST_RESULT)
            for operand in (step.left, step.right)
            if operand >= FIRST_RESULT
        )
        return max(reaches, default=1)

    @cached_property
    def needed_steps(self) -> tuple[tuple[int, Callable[[Any, Any], Any], int, int], ...]:
        """The steps that the answer depends on, each as its variable, its operation and its two operands."""
        needed, found = {self.last_variable}, []
        for variable in range(self.last_variable, FIRST_RESULT - 1, -1):
            if variable in needed:
                left, symbol, right = self.steps[variable - FIRST_RESULT]
                needed.update((left, right))
                found.append((variable, OPERATORS[symbol], left, right))
        return tuple(reversed(found))

    def instruction(self, number: int) -> str:
        """The line of one step, counted from 1."""
        return _line(number, self.steps[number - 1])

    def render(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        lines = map(_line, itertools.count(1), self.steps)
        return "\n".join((*_HEADER, *lines, f"Final Step: Return S{self.last_variable}"))

    def evaluate(self, x: Value, y: Value) -> list[Value]:
        """The reference value of every variable, S1 first, so that the last is the answer."""
        values = [0, x, y]  # by variable
        has_integers = isinstance(x, int) or isinstance(y, int)
        for left, symbol, right in self.steps:
            try:  # grading evaluates every generation's procedure, so the usual case is spared a call
                value = OPERATORS[symbol](values[left], values[right])
            except ArithmeticError:
                value = apply(symbol, values[left], values[right])
            if has_integers and type(value) is int and abs(value) >= TOO_LARGE:
                raise IntegerTooLarge(
                    f"Step {len(values) - 2} makes an integer of more than {MAX_DIGITS:,} digits, which is "
                    "the limit. Use fewer steps, smaller inputs or float inputs."
                )
            values.append(value)
        return values[1:]


def procedures_in(prompt: str) -> list[str]:
    """The text of each whole procedure in a prompt."""
    ends = (_RETURN.search(part) for part in prompt.split(_HEADER[0])[1:])
    return [_HEADER[0] + end.string[: end.end()] for end in ends if end]


def apply(symbol: str, left: Value, right: Value) -> Value:
    """Python's arithmetic, but that division by zero gives NaN and overflow gives infinity."""
    try:
        result: Value = OPERATORS[symbol](left, right)
    except ZeroDivisionError:
        return math.nan
    except OverflowError:
        return apply(symbol, as_float(left), as_float(right))
    return result


def as_float(value: Value) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


@lru_cache(maxsize=_CACHED_LINES)
def _line(number: int, step: Calculation) -> str:
    return f"Step {number}: S{number + FIRST_RESULT - 1} = {step}"


def _expect(line: str, expected: str) -> None:
    if "".join(line.split()) != expected.replace(" ", ""):
        raise InputError(f"The procedure has {line[:60]!r} where {expected!r} should be.")


@lru_cache(maxsize=_CACHED_LINES)
def _parse_step(number: int, line: str) -> Calculation:
    variable = number + FIRST_RESULT - 1
    match = _STEP.fullmatch(" ".join(line.split()))
    if not match or (int(match[1]), int(match[2])) != (number, variable):
        raise InputError(
            f"The procedure has {line[:60]!r} where a line such as "
            f"'Step {number}: S{variable} = S{variable - 1} + S1' should be."
        )
    step = Calculation(int(match[3]), match[4], int(match[5]))
    if not (0 < step.left < variable and 0 < step.right < variable):
        raise InputError(f"The procedure's line {line[:60]!r} uses a variable that no earlier line sets.")
    return step
