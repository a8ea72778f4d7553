"""The step-by-step contract: how a suite's items are taken a few steps at a time.

The model does every step, and the state between calls is kept outside it. Code that needs no more than this
contract works for every suite that meets it. The right values are not part of a `Stepper`: they come from
`Suite.reference`, which a strategy never calls.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from providers.messages import Reply, Request
from suites.item import Item


class StepValue(NamedTuple):
    """The result of one step."""

    label: str  # which step it is, such as S7 or total[2]
    value: str  # as a request shows it


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive steps, as one reply gives them."""

    steps: tuple[StepValue, ...]
    last: bool = False  # the procedure ends with them


@dataclass(frozen=True, slots=True)
class State:
    """How far an item has been taken."""

    steps_done: int = 0
    known: tuple[StepValue, ...] = ()  # only what later steps may need, so that requests stay short
    finished: bool = False
    answer: str | None = None  # set once finished, unless no step gave the answer


class Stepper(ABC):
    """Takes one item step by step. No method changes it, so a state can be asked from many times."""

    # A digest of the words of its requests, for the identity of a strategy that sends them.
    wording: ClassVar[str]
    # The most that one step can add to a request. None where a request may hold any earlier reply.
    most_bytes_a_step: ClassVar[int | None] = None

    # How to write one step, for a request that follows a `history` and shows no values.
    step_form: ClassVar[str] = "Write it as you wrote those before it."

    @abstractmethod
    def __init__(self, item: Item) -> None: ...

    def start(self) -> State:
        return State()

    @abstractmethod
    def request(self, state: State, count: int) -> Request:
        """Asks for the `count` steps after an unfinished state, or for all that remain if they are fewer."""

    @abstractmethod
    def read(self, state: State, count: int, reply: Reply) -> Chunk | None:
        """The steps in a reply to that request, right or wrong. None if it is cut off or lacks a step."""

    @abstractmethod
    def advance(self, state: State, chunk: Chunk) -> State:
        """The state after those steps."""

    @abstractmethod
    def agree(self, expected: StepValue, given: StepValue) -> bool:
        """Whether both are the same step, and `given` is within the suite's tolerance of `expected`."""

    @abstractmethod
    def write_up(self, steps: Sequence[StepValue], answer: str | None) -> str:
        """The steps from the first on, and any answer, as one response that `Suite.grade` can read."""

    def kind(self, step: StepValue) -> str:
        """What sort of step it is, for saying where errors repeat."""
        return step.label

    def history(self, right: Sequence[StepValue], shown: Sequence[StepValue]) -> str:
        """The first steps as a model would write them, giving `shown` as results and working from `right`."""
        return self.write_up(shown, None)

    def value_in(self, state: State, label: str, reply: Reply) -> StepValue | None:
        """What a reply gives for the next step, which is called `label`, even if it goes on past that."""
        chunk = self.read(state, 1, reply)
        return chunk.steps[0] if chunk and chunk.steps else None

    def chunks_agree(self, expected: Chunk, given: Chunk) -> bool:
        same_extent = (len(expected.steps), expected.last) == (len(given.steps), given.last)
        return same_extent and all(map(self.agree, expected.steps, given.steps))

    def state_after(self, steps: Sequence[StepValue], count: int) -> State:
        """The state after the first `count` of all an item's steps, such as its reference."""
        return self.advance(self.start(), Chunk(tuple(steps[:count]), last=count >= len(steps)))
