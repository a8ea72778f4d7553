"""How well a grid's items test each step of a user's procedure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class StepCount(NamedTuple):
    step: str
    items: int  # that run it
    tried: int  # of those, the ones in which a slip was tried: all, unless the grid is large
    decides: int  # of those tried, the ones in which the slip spoils the answer


@dataclass(frozen=True)
class Coverage:
    steps: Sequence[StepCount] = ()
    meaning: str = ""  # of "decides", in a sentence
    notes: Sequence[str] = ()  # such as a branch that no inputs reach
