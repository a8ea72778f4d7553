"""The simulated model's arithmetic: it works through steps on its own values, and can make a chosen error."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from decimal import Decimal
from functools import cache
from typing import Any

from suites.arithmetic.procedure import FIRST_RESULT, MAX_DIGITS, OPERATORS, Calculation, apply
from suites.arithmetic.soundness import WORKING_DIGITS
from suites.grading.numbers import decimal_context
from suites.simulation.faults import ErrorTypes

SLIP = "arithmetic_slip"

_WORDS = {"nan": "undefined", "NaN": "undefined", "inf": "Infinity", "-inf": "-Infinity"}
_MAX_BITS = int(MAX_DIGITS * math.log2(10))
_RECENT_RESULTS = 8  # the diagnosis looks this far back for a wrong operand
_MARGIN = 0.003  # well clear of the 0.1% that the diagnosis allows


class _Exact:
    """The reference's own arithmetic."""

    def read(self, text: str) -> Any:
        return int(text) if text.lstrip("-").isdigit() and len(text) <= MAX_DIGITS else float(text)

    def apply(self, symbol: str, left: Any, right: Any) -> Any:
        value = apply(symbol, left, right)
        # After an error, an integer may outgrow any that the reference holds.
        return math.inf if type(value) is int and value.bit_length() > _MAX_BITS else value

    def show(self, value: Any) -> str:
        return str(value)


class _Rounded:
    """Decimal work to a fixed number of significant digits. Small whole numbers stay exact."""

    def __init__(self, digits: int) -> None:
        self.digits = digits
        self.operations = self._operations(digits)
        self.whole_operations = self._operations(max(digits, WORKING_DIGITS))

    @staticmethod
    def _operations(digits: int) -> dict[str, Any]:
        context = decimal_context(digits)
        return {"+": context.add, "-": context.subtract, "*": context.multiply, "/": context.divide}

    def read(self, text: str) -> Any:
        return Decimal(text)

    def apply(self, symbol: str, left: Any, right: Any) -> Any:
        if symbol == "/":
            return self.operations[symbol](left, right) if right else Decimal("NaN")
        if self.digits < WORKING_DIGITS and left.same_quantum(1) and right.same_quantum(1):
            return self.whole_operations[symbol](left, right)
        return self.operations[symbol](left, right)

    def show(self, value: Any) -> str:
        # A bare 12 for 12.3 would claim to be exact, where 1.2e+1 shows that it was rounded.
        return f"{value:e}" if self.digits < 4 else str(value)


@cache
def _arithmetic(digits: int | None) -> _Exact | _Rounded:
    return _Exact() if digits is None else _Rounded(digits)


class Executor:
    """`texts` holds each variable as written, by its number."""

    def __init__(self, known: Mapping[int, str], digits: int | None, rng: random.Random) -> None:
        self.texts: dict[int, str] = {}
        self._values: dict[int, Any] = {}
        self._arithmetic = _arithmetic(digits)
        self._rng = rng
        for variable, text in known.items():
            self.set(variable, text)

    def set(self, variable: int, text: str) -> None:
        self.texts[variable] = text
        self._values[variable] = self._arithmetic.read("nan" if text == "undefined" else text)

    def do(self, variable: int, step: Calculation) -> None:
        self._values[variable], self.texts[variable] = self._result(step)

    def misread(self, variable: int, step: Calculation, mix: ErrorTypes) -> Calculation | None:
        """Draws an error among the types that can happen here: the step done instead, or None for a slip.

        Its value is one that neither the right step nor a type that the diagnosis tries earlier would give.
        """
        weights = {kind: weight for kind, weight in _weights(mix).items() if weight}
        while weights and (kind := self._rng.choices(list(weights), list(weights.values()))[0]) != SLIP:
            avoided = [self._estimate(step)]
            for each, steps in self._misreadings(variable, step):
                if each == kind:
                    self._rng.shuffle(steps)
                    for wrong in steps:
                        if _is_distinct(self._result(wrong)[1], avoided):
                            return wrong
                    break
                avoided += map(self._estimate, steps)
            del weights[kind]
        return None

    def slip(self, variable: int, step: Calculation) -> None:
        """Gives the variable a value that no other type of error explains. An undefined one stays so."""
        others = (one for _, steps in self._misreadings(variable, step) for one in steps)
        self.set(variable, self.wrong(self._result(step)[1], [self._estimate(one) for one in others]))

    def wrong(self, text: str, avoided: list[float]) -> str:
        """A number near the one written that clearly differs from it and from each of `avoided`."""
        right = math.nan if text == "undefined" else float(text)
        avoided = [right, *avoided]
        scale = abs(right) or 1.0
        while math.isfinite(scale):
            value = right + scale * self._rng.uniform(0.05, 0.5) * self._rng.choice((-1, 1))
            is_whole = text.lstrip("-").isdigit() and math.isfinite(value)
            if _is_distinct(candidate := str(round(value)) if is_whole else f"{value:.6g}", avoided):
                return candidate
            scale *= 2
        return text

    def _misreadings(self, variable: int, step: Calculation) -> Iterator[tuple[str, list[Calculation]]]:
        """Each type's ways of getting the step wrong, in the order in which the diagnosis tries them."""
        left, symbol, right = step
        yield "swapped_operands", [Calculation(right, symbol, left)]
        yield "wrong_operation", [Calculation(left, other, right) for other in OPERATORS if other != symbol]
        recent = range(max(FIRST_RESULT, variable - _RECENT_RESULTS), variable)
        others = [other for other in (1, 2, *recent) if other in self._values]
        lefts = [Calculation(other, symbol, right) for other in others if other != left]
        yield (
            "wrong_operand",
            lefts + [Calculation(left, symbol, other) for other in others if other != right],
        )

    def _result(self, step: Calculation) -> tuple[Any, str]:
        value = self._arithmetic.apply(step.operator, self._values[step.left], self._values[step.right])
        text = self._arithmetic.show(value)
        return value, _WORDS.get(text, text)

    def _estimate(self, step: Calculation) -> float:
        try:
            return float(OPERATORS[step[1]](float(self._values[step[0]]), float(self._values[step[2]])))
        except ArithmeticError:
            return math.nan


@cache
def _weights(mix: ErrorTypes) -> dict[str, float]:
    return asdict(mix)


def _is_distinct(text: str, avoided: list[float]) -> bool:
    """Whether the value clearly differs from all of `avoided`, whose first is the right value."""
    if text == "undefined" or not (math.isfinite(value := float(text)) and math.isfinite(avoided[0])):
        return False
    last_digit = 0.0 if text.lstrip("-").isdigit() else float(f"1e{Decimal(text).as_tuple().exponent}")
    margin = max(_MARGIN * abs(value), 2 * last_digit)
    return not any(abs(value - rival) <= margin for rival in avoided)
