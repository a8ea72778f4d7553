"""Draws procedures and their inputs: the authors' stream, our own streams, and the sound variant."""

import random
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from suites.arithmetic.datasets import PAPER_SAMPLES, PAPER_SEED, PAPER_STEPS, SYMBOLS, Dataset, InputRange
from suites.arithmetic.procedure import (
    FIRST_RESULT,
    MAX_DIGITS,
    Calculation,
    IntegerTooLarge,
    Procedure,
    Value,
    Y,
    apply,
)
from suites.arithmetic.soundness import soundness, working_answer
from suites.base import seeded
from suites.errors import InputError

FIRST_STEP = Calculation(1, "+", 2)
_step = lru_cache(maxsize=32_768)(Calculation)  # looking one up is quicker than making it
_EXACT_ATTEMPTS = 50
_LARGEST_ANSWER = 1e4
_SOUND_STEP_BUDGET = 500_000  # steps tried for one item before giving up: a few seconds


class Undrawable(InputError):
    """Says why a dataset has no item of some length, without naming either."""


class Draw(NamedTuple):
    procedure: Procedure
    x: Value
    y: Value


def draw_paper(dataset: Dataset, length: int, sample: int, seed: int) -> Draw:
    """The authors' item if they published this one. Any other is drawn by their rules from its own seed."""
    inputs = InputRange.parse(dataset.inputs)
    symbols = SYMBOLS[dataset.operation]
    if seed == PAPER_SEED and dataset.in_paper and length in PAPER_STEPS and sample < PAPER_SAMPLES:
        procedure, x_share, y_share = _published(symbols, dataset.look_back, length, sample)
        return Draw(procedure, inputs.at(x_share), inputs.at(y_share))
    rng = seeded("arithmetic", "paper", seed, dataset.name, length, sample)
    for _ in range(_EXACT_ATTEMPTS):
        choices = _choose(rng, len(symbols), dataset.look_back, length)
        procedure = _assemble(choices, symbols, dataset.look_back)
        x, y = inputs.at(rng.random()), inputs.at(rng.random())
        with suppress(IntegerTooLarge):
            procedure.evaluate(x, y)
            return Draw(procedure, x, y)
        if dataset.operation != "mixed":
            break  # drawing again would only favour small inputs
    raise Undrawable(
        f"the integers grow past {MAX_DIGITS:,} digits, which is the limit. Lower suite.steps, or use "
        "smaller or float inputs"
    )


def _choose(rng: random.Random, operators: int, look_back: int, length: int) -> list[int]:
    """For each step after the first: the operator's index, and the two operands' places in the pool.

    It consumes the same random bits as the authors' calls of `random.choice`, at a third of the cost.
    """
    getrandbits = rng.getrandbits
    choices = []
    for size, bits in _sizes(operators, look_back, length):
        while (choice := getrandbits(bits)) >= size:
            pass
        choices.append(choice)
    return choices


@lru_cache(maxsize=16)
def _sizes(operators: int, look_back: int, length: int) -> tuple[tuple[int, int], ...]:
    """For each choice, the number of options and the bits that it takes."""
    pools = (min(done, look_back) + 1 for done in range(1, length))
    return tuple((size, size.bit_length()) for pool in pools for size in (operators, pool, pool - 1))


def _assemble(choices: Sequence[int], symbols: str, look_back: int) -> Procedure:
    """The pool is S2, then the latest results, oldest first. The right operand's pool lacks the left one."""
    steps = [FIRST_STEP]
    for symbol, left, right in zip(choices[::3], choices[1::3], choices[2::3], strict=True):
        before_pool = max(len(steps) - look_back, 0) + Y
        right += right >= left
        steps.append(
            _step(before_pool + left if left else Y, symbols[symbol], before_pool + right if right else Y)
        )
    return Procedure(tuple(steps))


class _Stream:
    """The authors' sequence of random draws, generated only as far as it is needed.

    The draws depend only on the number of operators and the look-back, so 8 sequences serve all 55 datasets.
    """

    def __init__(self, operators: int, look_back: int) -> None:
        self._rng = random.Random(PAPER_SEED)
        self._shape = operators, look_back
        self._items: list[tuple[bytes, float, float]] = []

    def item(self, index: int) -> tuple[bytes, float, float]:
        while len(self._items) <= index:
            choices = _choose(self._rng, *self._shape, PAPER_STEPS[len(self._items) // PAPER_SAMPLES])
            self._items.append((bytes(choices), self._rng.random(), self._rng.random()))
        return self._items[index]


_stream = cache(_Stream)


@lru_cache(maxsize=len(PAPER_STEPS) * PAPER_SAMPLES)  # one task's procedures, shared by its five inputs
def _published(symbols: str, look_back: int, length: int, sample: int) -> tuple[Procedure, float, float]:
    row = PAPER_STEPS.index(length) * PAPER_SAMPLES + sample  # in the authors' file
    choices, x_share, y_share = _stream(len(symbols), look_back).item(row)
    return _assemble(choices, symbols, look_back), x_share, y_share


def draw_sound(dataset: Dataset, length: int, sample: int, seed: int) -> Draw:
    """An item that flawless work gets right under both scorings. Each step reads the one before."""
    inputs = InputRange.parse(dataset.inputs)
    rng = seeded("arithmetic", "sound", seed, dataset.name, length, sample)
    sum_is_too_large = dataset.operation == "add" and inputs.low * (length + 1) > _LARGEST_ANSWER
    for _ in range(0 if sum_is_too_large else _SOUND_STEP_BUDGET // max(length, 50)):
        x, y = inputs.at(rng.random()), inputs.at(rng.random())
        procedure = _in_range_procedure(rng, dataset, length, x, y) if y != 1 else None
        if procedure and _is_fair(procedure, x, y):
            return Draw(procedure, x, y)
    raise Undrawable(
        "suite.variant=sound needs an answer that is stable and between 0.01 and 10,000 in size. Lower "
        "suite.steps, use smaller inputs, drop that operation, or use suite.variant=strict"
    )


def _in_range_procedure(
    rng: random.Random, dataset: Dataset, length: int, x: Value, y: Value
) -> Procedure | None:
    values = [x, y, x + y]
    steps = [FIRST_STEP]
    options = [(symbol, swap) for symbol in SYMBOLS[dataset.operation] for swap in (False, True)]
    for latest in range(FIRST_RESULT, length + FIRST_RESULT - 1):
        other = max(latest + 1 - dataset.look_back, Y) if dataset.look_back > 1 else Y
        untried = options.copy()
        while untried:
            symbol, swap = untried.pop(int(rng.random() * len(untried)))
            left, right = (other, latest) if swap else (latest, other)
            value = apply(symbol, values[left - 1], values[right - 1])
            if 1e-6 <= abs(value) <= 1e9:
                break
        else:
            return None
        values.append(value)
        steps.append(Calculation(left, symbol, right))
    return Procedure(tuple(steps)) if 0.01 <= abs(values[-1]) <= _LARGEST_ANSWER else None


def _is_fair(procedure: Procedure, x: Value, y: Value) -> bool:
    reference = procedure.evaluate(x, y)[-1]
    gap = abs(float(working_answer(procedure, x, y)) - reference)
    # The paper's scoring skips the answer 42 unless the reference is exactly that.
    rounds_to_42 = 0 < abs(reference - 42) < 0.001
    return gap < 0.001 and not rounds_to_42 and soundness(procedure, x, y, reference) == "sound"
