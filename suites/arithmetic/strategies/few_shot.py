"""The `few_shot` strategy: worked examples, then the item."""

from functools import cache, partial
from itertools import count, islice
from typing import NamedTuple

from suites.arithmetic.datasets import Dataset
from suites.arithmetic.drawing import draw_sound
from suites.arithmetic.procedure import FIRST_RESULT, Value
from suites.arithmetic.prompts import GIVE_ANSWER, ROLE, SHOW_STEPS, inputs_line
from suites.base import Item, Strategy, digest
from suites.strategies.single_call import single_call

_EXAMPLE_DATASETS = (Dataset("int_1_10", "mixed", 2), Dataset("float_1_10", "mixed", 3))
_EXAMPLE_STEPS = 6  # not one of the paper's lengths
_EXAMPLE_SEED = 1


class _Example(NamedTuple):
    algorithm: str
    inputs: tuple[Value, Value]
    answer: Value
    text: str

    def gives_away(self, item: Item) -> bool:
        """Copying from an example must not earn a right value or a right answer, under either scoring."""
        gap = abs(self.answer - float(item.data["expected_output"]))
        return (
            self.algorithm == item.data["algorithm"]
            or self.inputs == (item.data["x"], item.data["y"])
            or gap <= 0.01 * max(1, abs(self.answer))
        )


def make(shots: int) -> Strategy:
    wording = _prompt([_example(number) for number in range(shots)], "")
    return single_call(partial(_item_prompt, shots), {"suite.shots": shots, "prompt": digest(wording)})


def _item_prompt(shots: int, item: Item) -> str:
    examples = islice((each for each in map(_example, count()) if not each.gives_away(item)), shots)
    task = f"{item.data['algorithm']}\n\n{inputs_line(item.data['x'], item.data['y'])}"
    return _prompt(list(examples), task)


def _prompt(examples: list[_Example], task: str) -> str:
    worked = (f"A worked example:\n\n{example.text}" for example in examples)
    return "\n\n".join((f"{ROLE}\n{SHOW_STEPS}\n{GIVE_ANSWER}", *worked, "Now run this procedure:", task))


@cache
def _example(number: int) -> _Example:
    dataset = _EXAMPLE_DATASETS[number % len(_EXAMPLE_DATASETS)]
    procedure, x, y = draw_sound(dataset, _EXAMPLE_STEPS, number, _EXAMPLE_SEED)
    values = procedure.evaluate(x, y)
    shown = [f"{value:.10g}" for value in values]
    trace = (
        f"{procedure.instruction(place)} = {shown[left - 1]} {symbol} {shown[right - 1]} "
        f"= {shown[place + FIRST_RESULT - 2]}"
        for place, (left, symbol, right) in enumerate(procedure.steps, 1)
    )
    ending = f"Final Step: Return S{procedure.last_variable} = <answer>{shown[-1]}</answer>"
    lines = (procedure.render(), "", inputs_line(x, y), "", *trace, ending)
    return _Example(procedure.render(), (x, y), values[-1], "\n".join(lines))
