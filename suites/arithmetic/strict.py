"""Draws the strict variant: items in which one wrong value, at any step, changes the answer.

Steps add and subtract results, and multiply or divide only by S2. So an error at a step reaches the answer
multiplied by a constant, that step's gain, whatever the error's size. A procedure is a chain of blocks, each
of which reads only the result before it and S2. A block's gains are chosen first, from its last step back, so
that none is 0 and an earlier error passes through unchanged in size. Its values then decide what is left
open: whether S2 is added or subtracted.
"""

import random
from functools import lru_cache
from typing import NamedTuple

from suites.arithmetic.datasets import SYMBOLS, Dataset, InputRange
from suites.arithmetic.drawing import FIRST_STEP, Draw, Undrawable
from suites.arithmetic.paper_scoring import EXAMPLE_ANSWER
from suites.arithmetic.procedure import Calculation, Procedure, Value, Y, apply
from suites.arithmetic.soundness import EXACT_BELOW, TOLERANCE
from suites.base import seeded

_EIGHTHS = 8  # the finest fractions of three decimals that a binary float holds exactly
_ROOM = 10  # values stay below this many times the larger bound of the inputs
_NOTICED = 2 * TOLERANCE  # an error of this share of the answer is safely beyond the tolerance
_SMALLEST_ERROR = 0.1  # as a share of the step's value
_MOST_GAIN = 3
# A step that combines two results, or subtracts one from S2, leaves no choice that could keep its value in
# range. A block has about this many of each at most, so that even a long one is soon drawn.
_FIXED_STEPS = 6
_PATTERNS = 500  # for each look-back and size of block
_ATTEMPTS = 200


class _Link(NamedTuple):
    """A step of a block, `first + sign * second`, with results counted from the one before the block.

    With no `second` it is `sign * first`, and S2 added or subtracted.
    """

    first: int
    sign: int
    second: int | None = None


def draw_strict(dataset: Dataset, length: int, sample: int, seed: int) -> Draw:
    inputs = InputRange.parse(dataset.inputs)
    limit = _ROOM * max(abs(inputs.low), abs(inputs.high))
    # A whole answer must be met exactly. Any other must be small enough for an error of 1 to show.
    if limit > (most := EXACT_BELOW if inputs.whole else round(1 / _NOTICED)):
        raise Undrawable(
            f"suite.variant=strict needs {'int' if inputs.whole else 'float'} inputs of at most "
            f"{most // _ROOM:,} in size, or an answer that is off by one would pass"
        )
    rng = seeded("arithmetic", "strict", seed, dataset.name, length, sample)
    for _ in range(_ATTEMPTS):
        x, y = _input(inputs, rng), _input(inputs, rng)
        chain = _Chain(rng, dataset, x, y, limit)
        if chain.has_fair_inputs() and chain.grow(length):
            return Draw(Procedure(tuple(chain.steps)), x, y)
    raise Undrawable(
        "suite.variant=strict needs a wider input range: x and y must differ in size, and y cannot be 0 or 1"
    )


def _input(inputs: InputRange, rng: random.Random) -> Value:
    if inputs.whole:
        return inputs.at(rng.random())
    return inputs.low + (1 + _below(rng, (inputs.high - inputs.low) * _EIGHTHS - 1)) / _EIGHTHS


class _Chain:
    """A procedure being drawn, with its values."""

    def __init__(self, rng: random.Random, dataset: Dataset, x: Value, y: Value, limit: int) -> None:
        self.steps = [FIRST_STEP]
        self._values = [x, y, x + y]
        self._rng, self._look_back, self._y = rng, dataset.look_back, y
        self._symbols = SYMBOLS[dataset.operation]
        self._limit = limit
        # The answer's tolerance would hide an error in a value below this.
        self._floor = min(limit, 1 / _NOTICED) * _NOTICED / _SMALLEST_ERROR
        self._scale: Value = 1  # |y| between a multiplication and the division that follows it

    def has_fair_inputs(self) -> bool:
        x, y, first = self._values
        return abs(y) not in (1, abs(x)) and min(abs(x), abs(y), abs(first)) >= self._floor

    def grow(self, length: int) -> bool:
        """False at a dead end, or where the answer could be copied from the prompt."""
        while (left := length - len(self.steps)) > 0:
            multiplies = left > self._look_back + 2 and self._may_multiply() and self._rng.random() < 0.5
            if multiplies:
                self._with_y("*")
            if not self._add_block(left - 2 * multiplies):
                return False
            if multiplies:
                self._with_y("/")
        copied = (*self._values[: 3 if length > 1 else 2], EXAMPLE_ANSWER)
        return self._values[-1] not in copied

    def _may_multiply(self) -> bool:
        """The division that follows shrinks an error by y, and one of 1 must still show in the answer."""
        is_short = self._values[-1] * self._y * _EIGHTHS % 1 == 0
        return "*" in self._symbols and is_short and abs(self._y) * self._limit * _NOTICED <= 1

    def _with_y(self, symbol: str) -> None:
        self.steps.append(Calculation(len(self._values), symbol, Y))
        self._values.append(apply(symbol, self._values[-1], self._y))
        self._scale = abs(self._y) if symbol == "*" else 1

    def _add_block(self, most: int) -> bool:
        reach, start = self._look_back, len(self._values)
        for _ in range(_ATTEMPTS):
            size = min(most, (reach + 1 if reach > 1 else 1) + _below(self._rng, 4))
            is_last = size == most
            links = _pattern(min(reach, size), size, is_last, _below(self._rng, _PATTERNS))
            # The next block needs room on either side of the value that it starts from.
            if all(self._add_step(link, start) for link in links) and (
                is_last or abs(self._values[-1]) < self._limit * self._scale / 2
            ):
                return True
            del self._values[start:], self.steps[start - 2 :]
        return False

    def _add_step(self, link: _Link, start: int) -> bool:
        first, values = start + link.first, self._values
        if link.second is not None:
            options = [Calculation(first, "+" if link.sign > 0 else "-", start + link.second)]
        elif link.sign < 0:
            options = [Calculation(Y, "-", first)]
        elif "+" not in self._symbols:
            options = [Calculation(first, "-", Y)]
        else:
            draw = self._rng.random()
            added = Calculation(first, "+", Y) if draw % 0.5 < 0.25 else Calculation(Y, "+", first)
            options = [added, Calculation(first, "-", Y)][:: 1 if draw < 0.5 else -1]
        for step in options:
            value = apply(step.operator, values[step.left - 1], values[step.right - 1])
            if self._floor * self._scale <= abs(value) < self._limit * self._scale:
                self.steps.append(step)
                values.append(value)
                return True
        return False


@lru_cache(maxsize=16_384)
def _pattern(reach: int, size: int, is_last: bool, number: int) -> tuple[_Link, ...]:
    """A block with no gain of 0. Unless it is the last, the result before it has a gain of 1 or -1."""
    rng = seeded("arithmetic", "strict block", reach, size, is_last, number)
    while True:
        gains, links = [0] * size + [1], []
        for step in range(size, 0, -1):
            if not (link := _link(rng, gains, step, reach)):
                break
            links.append(link)
        else:
            if is_last or abs(gains[0]) == 1:
                return tuple(reversed(links))


def _link(rng: random.Random, gains: list[int], step: int, reach: int) -> _Link | None:
    """Chooses a step's operands, and passes its gain on to them. No earlier step can read the latest."""
    size, latest, pool = len(gains) - 1, step - 1, min(reach, step)
    for _ in range(20):
        first = latest - _below(rng, pool) if gains[latest] else latest
        second = None
        if pool > 1 and (step == size or rng.random() < min(0.6, _FIXED_STEPS / size)):
            # The last step reaches back as far as it may, so that look-back k means k.
            second = step - reach if step == size else latest - _below(rng, pool)
            if rng.random() < 0.5:
                first, second = second, first
        sign = -1 if rng.random() < min(0.4, _FIXED_STEPS / size if second is None else 1) else 1
        passed = {first: sign} if second is None else {first: 1, second: sign}
        after = {result: gains[result] + factor * gains[step] for result, factor in passed.items()}
        if (
            first != second
            and after.get(latest, gains[latest])
            and max(map(abs, after.values())) <= _MOST_GAIN
        ):
            for result, gain in after.items():
                gains[result] = gain
            return _Link(first, sign, second)
    return None


def _below(rng: random.Random, bound: int) -> int:
    """Only `random()` is promised to give the same numbers in every version of Python."""
    return int(rng.random() * bound)
