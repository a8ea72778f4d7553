"""Arithmetic, step by step. A step's label is its variable, and its value is the number as written."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from providers.messages import Reply, Request
from suites.arithmetic.items import unpack
from suites.arithmetic.procedure import FIRST_RESULT, MAX_DIGITS, Value
from suites.arithmetic.prompts import NEXT_STEPS
from suites.arithmetic.reader.assignments import read_trace
from suites.arithmetic.reader.notation import Written
from suites.arithmetic.reader.trace import UNDEFINED
from suites.arithmetic.soundness import matches
from suites.base import Generation, Item, digest
from suites.grading.answers import whole_text, without_reasoning
from suites.grading.numbers import plain_value
from suites.stepping import Chunk, State, Stepper, StepValue

# Longer than any exact integer with its separators. A longer value is a model repeating a digit.
_LONGEST_VALUE = 2 * MAX_DIGITS
_OPERATIONS = {"+": "addition", "-": "subtraction", "*": "multiplication", "/": "division"}
_WORDS = {"nan": UNDEFINED.text, "inf": "infinity", "-inf": "-infinity"}


def reference(item: Item) -> list[StepValue]:
    procedure, x, y = unpack(item)
    texts = map(str, procedure.evaluate(x, y)[FIRST_RESULT - 1 :])
    return [StepValue(f"S{each}", _WORDS.get(text, text)) for each, text in enumerate(texts, FIRST_RESULT)]


class ArithmeticStepper(Stepper):
    wording = digest(NEXT_STEPS)
    most_bytes_a_step = 100 + 2 * _LONGEST_VALUE  # its line, and its two operands
    step_form = "Reply with one line, in this form:\nStep n: Sk = Si + Sj = number + number = value"

    def __init__(self, item: Item) -> None:
        self.procedure, self._x, self._y = unpack(item)
        self._last_read_at = {
            f"S{operand}": number
            for number, step in enumerate(self.procedure.steps, 1)
            for operand in (step.left, step.right)
        }

    def start(self) -> State:
        return State(known=(StepValue("S1", str(self._x)), StepValue("S2", str(self._y))))

    def request(self, state: State, count: int) -> Request:
        known, steps = self.known_lines(state, count), self.step_lines(state, count)
        return Request.of(NEXT_STEPS.format(known=known, steps=steps))

    def read(self, state: State, count: int, reply: Reply) -> Chunk | None:
        variables, values = self._variables(state, count), self.values_in(state, count, reply)
        if Generation.of(reply).cut_off or len(values) < len(variables):
            return None
        return Chunk(values, last=self.procedure.last_variable in variables)

    def advance(self, state: State, chunk: Chunk) -> State:
        done = state.steps_done + len(chunk.steps)
        values = (*state.known, *chunk.steps)
        known = tuple(each for each in values if each.value and self._last_read_at.get(each.label, 0) > done)
        return State(done, known, chunk.last, values[-1].value if chunk.last else None)

    def agree(self, expected: StepValue, given: StepValue) -> bool:
        if expected.label != given.label:
            return False
        if expected.value == given.value or (_is_undefined(expected.value) and _is_undefined(given.value)):
            return True
        target, value = plain_value(expected.value), plain_value(given.value)
        if target is None or value is None:
            return False
        return matches(value, _as_reference(target, expected.value))

    def write_up(self, steps: Sequence[StepValue], answer: str | None) -> str:
        lines = [f"Step {number}: {label} = {value}" for number, (label, value) in enumerate(steps, 1)]
        return "\n".join(lines if answer is None else [*lines, f"<answer>{answer}</answer>"])

    def kind(self, step: StepValue) -> str:
        return _OPERATIONS[self.procedure.steps[int(step.label[1:]) - FIRST_RESULT].operator]

    def history(self, right: Sequence[StepValue], shown: Sequence[StepValue]) -> str:
        values = [str(self._x), str(self._y), *(each.value for each in right)]
        lines = []
        for number, result in enumerate(shown, 1):
            left, symbol, other = self.procedure.steps[number - 1]
            working = f"{values[left - 1]} {symbol} {values[other - 1]}"
            lines.append(f"{self.procedure.instruction(number)} = {working} = {result.value}")
        return "\n".join(lines)

    def value_in(self, state: State, label: str, reply: Reply) -> StepValue | None:
        if Generation.of(reply).cut_off:
            reply = replace(reply, text=reply.text.rpartition("\n")[0])
        return next(iter(self.values_in(state, 1, reply)), None)

    def operands(self, state: State, count: int) -> list[str]:
        """The earlier variables that the next steps read."""
        first = state.steps_done + FIRST_RESULT
        steps = self.procedure.steps[state.steps_done : state.steps_done + count]
        earlier = {each for step in steps for each in (step.left, step.right) if each < first}
        return [f"S{variable}" for variable in sorted(earlier)]

    def known_lines(self, state: State, count: int) -> str:
        known = dict(state.known)
        return "\n".join(f"{label} = {known[label]}" for label in self.operands(state, count))

    def step_lines(self, state: State, count: int) -> str:
        numbers = (variable - FIRST_RESULT + 1 for variable in self._variables(state, count))
        return "\n".join(map(self.procedure.instruction, numbers))

    def values_in(self, state: State, count: int, reply: Reply) -> tuple[StepValue, ...]:
        """The next steps to which the reply gives a value. Its visible text wins over its reasoning.

        A step that reads an undefined value is undefined, even where the model does not say so.
        """
        written: dict[int, Written] = {}
        for text in dict.fromkeys((whole_text(Generation.of(reply)), without_reasoning(reply.text))):
            written |= read_trace(text, (), self.procedure, cut_off=False).values
        undefined = {label for label, value in state.known if _is_undefined(value)}
        values = []
        for variable in self._variables(state, count):
            left, _, right = self.procedure.steps[variable - FIRST_RESULT]
            if variable in written and len(written[variable].text) <= _LONGEST_VALUE:
                values.append(StepValue(f"S{variable}", written[variable].text))
            elif undefined & {f"S{left}", f"S{right}"}:
                values.append(StepValue(f"S{variable}", UNDEFINED.text))
            else:
                continue
            if _is_undefined(values[-1].value):
                undefined.add(values[-1].label)
        return tuple(values)

    def _variables(self, state: State, count: int) -> range:
        first = state.steps_done + FIRST_RESULT
        return range(first, min(first + count, self.procedure.last_variable + 1))


def _is_undefined(text: str) -> bool:
    return text.strip("- ") in (UNDEFINED.text, "nan")


def _as_reference(number: Decimal, text: str) -> Value:
    """Only a number that is written as an integer has to be met exactly."""
    return int(number) if text.lstrip("-").replace(",", "").isdigit() else float(number)
