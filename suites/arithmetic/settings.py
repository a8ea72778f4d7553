"""The `suite.*` keys of the arithmetic suite."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from suites.arithmetic.datasets import (
    LEFT_OUT,
    PAPER_INPUTS,
    PAPER_LOOK_BACK,
    PAPER_SAMPLES,
    PAPER_SEED,
    PAPER_STEPS,
    Dataset,
    InputRange,
    datasets,
)
from suites.arithmetic.procedure import MAX_STEPS
from suites.arithmetic.soundness import TOLERANCE
from suites.errors import InputError

Operation = Literal["add", "subtract", "multiply", "divide", "mixed"]
StepCount = Annotated[int, Meta(ge=1, le=MAX_STEPS)]


@dataclass(frozen=True)
class ArithmeticSettings:
    #: Any int_LOW_HIGH or float_LOW_HIGH. Integers never reach HIGH, and floats have 3 decimals.
    inputs: tuple[str, ...] = PAPER_INPUTS
    #: All but mixed exist at look-back 1 only.
    operations: tuple[Operation, ...] = ("add", "subtract", "multiply", "divide", "mixed")
    look_back: tuple[StepCount, ...] = PAPER_LOOK_BACK  #: How many of the latest results a step may use.
    steps: tuple[StepCount, ...] = PAPER_STEPS  #: The lengths, of up to 10,000 steps.
    samples: Annotated[int, Meta(ge=1, le=1_000_000)] = PAPER_SAMPLES  #: Items a dataset and length.
    seed: int = PAPER_SEED  #: The default is the authors' seed.
    variant: Literal["paper", "sound", "strict"] = "paper"  #: The kind of items.
    prompts: Path | None = None  #: The authors' prompts.json, for their exact wording.
    #: The relative room that our scoring leaves for drift from rounded steps.
    tolerance: Annotated[float, Meta(ge=0, lt=1)] = TOLERANCE
    chunk_steps: StepCount = 10  #: The steps in each call of the strategy chunked.
    shots: Annotated[int, Meta(ge=1, le=100)] = 2  #: The worked examples of the strategy few_shot.
    #: Says that imported replies answer the authors' prompt, whose example answer is 42.
    imported_prompt: Literal["authors"] | None = None

    def __post_init__(self) -> None:
        for key in ("inputs", "operations", "look_back", "steps"):
            if not getattr(self, key):
                raise InputError(f"suite.{key} is empty. Give it at least one value.")
        for name in self.inputs:
            InputRange.parse(name)
        if self.datasets():
            return
        if set(self.operations) <= set(LEFT_OUT[self.variant]):
            raise InputError(
                f"suite.variant={self.variant} has no {' or '.join(self.operations)} datasets, since their "
                "values cannot stay in range. Add mixed to suite.operations."
            )
        raise InputError(
            "Single operations exist at look-back 1 only. "
            "Add 1 to suite.look_back, or mixed to suite.operations."
        )

    def datasets(self) -> list[Dataset]:
        return datasets(self.inputs, self.operations, self.look_back, self.variant)
