"""The names and axes of the datasets."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from suites.arithmetic.procedure import Value
from suites.errors import InputError

PAPER_SEED = 434
PAPER_INPUTS = ("float_0_1", "float_1_10", "int_1_10", "float_10_100", "int_10_100")
PAPER_LOOK_BACK = (1, 2, 3, 4, 5, 6, 7)
PAPER_STEPS = (5, 15, 25, 35, 45, 55, 65, 75, 85, 95)
PAPER_SAMPLES = 100
SYMBOLS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "mixed": "+-*/"}
# The operations whose values cannot stay in a variant's range.
LEFT_OUT = {"paper": (), "sound": ("multiply",), "strict": ("add", "multiply", "divide")}

_BOUND = r"(0|-?[1-9][0-9]{0,11})"
_INPUTS = re.compile(rf"(int|float)_{_BOUND}_{_BOUND}")


@dataclass(frozen=True)
class InputRange:
    whole: bool
    low: int
    high: int

    @classmethod
    @cache
    def parse(cls, name: str) -> "InputRange":
        match = _INPUTS.fullmatch(name)
        if not match or int(match[2]) >= int(match[3]):
            raise InputError(
                f"suite.inputs: {name!r} is not an input range. Write int_LOW_HIGH or float_LOW_HIGH with "
                "whole bounds of at most 12 digits, LOW below HIGH, such as int_1_10."
            )
        return cls(match[1] == "int", int(match[2]), int(match[3]))

    def at(self, share: float) -> Value:
        """The input for a draw from [0, 1), just as `random.choices` or `random.uniform` would give it."""
        offset = (self.high - self.low) * share
        return self.low + math.floor(offset) if self.whole else round(self.low + offset, 3)


@dataclass(frozen=True)
class Dataset:
    inputs: str
    operation: str
    look_back: int

    @property
    def name(self) -> str:
        return f"{self.inputs}-{self.operation}-lb{self.look_back}"

    @property
    def in_paper(self) -> bool:
        reaches = PAPER_LOOK_BACK if self.operation == "mixed" else (1,)
        return self.inputs in PAPER_INPUTS and self.look_back in reaches


def datasets(
    inputs: Iterable[str], operations: Iterable[str], look_back: Iterable[int], variant: str = "paper"
) -> list[Dataset]:
    """The combinations that exist: single operations at look-back 1 only, less those LEFT_OUT."""
    tasks = [
        (operation, reach)
        for operation in dict.fromkeys(operations)
        for reach in dict.fromkeys(look_back)
        if (operation == "mixed" or reach == 1) and operation not in LEFT_OUT[variant]
    ]
    return [Dataset(name, *task) for name in dict.fromkeys(inputs) for task in tasks]
