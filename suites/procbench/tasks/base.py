"""What a task is, and the pieces from which questions are drawn and read."""

import random
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

State = str | int | Sequence[str | int]

# Most states grow with the length, so a full answer grows with its square: 250 kB for `copy` at this limit.
MAX_STEPS = 200
LETTERS = string.ascii_lowercase
LETTERS_AND_DIGITS = LETTERS + string.digits
WORDS = (  # noqa: SIM905
    "acorn after amber april autumn badger barley before below berry blanket boats borrows bottle brass "
    "brings builds button cabin canal carpet carries castle cedar cellar chalk cherry clever climbs copper "
    "corner cotton crowd desert distant doctor draws early empty evening farmer fence field follows fox "
    "frozen ginger golden gravel green hazel hidden horse inside jigsaw journey judge kayak kitchen lantern "
    "large leaves letter little lizard marble measures morning narrates number ocean onion orchard outside "
    "paper pepper pocket puzzle queen quickly railway reads repairs round salmon seven silver sixty slowly "
    "square station summer table through timber toward village visits walks water yellow"
).split()


class Task(ABC):
    """A question is laid out as in the authors' files, so that one solver reads theirs and ours."""

    number: ClassVar[int]
    name: ClassVar[str]
    instruction: ClassVar[str]
    # How to write a state. No two tasks share this text: the simulator tells them apart by it.
    state_format: ClassVar[str]
    state_type: ClassVar[Any] = str
    final_type: ClassVar[Any] = None  # where it differs from the other states'
    reads_every_state: ClassVar[bool] = False  # the last step needs all earlier states, not just the latest
    max_steps: ClassVar[int] = MAX_STEPS

    @abstractmethod
    def draw(self, rng: random.Random, steps: int) -> str:
        """A question that takes exactly that many steps."""

    @abstractmethod
    def solve(self, question: str) -> Iterator[State]:
        """The state after each step."""


def random_text(rng: random.Random, shortest: int, longest: int, alphabet: str = LETTERS) -> str:
    return "".join(rng.choices(alphabet, k=rng.randint(shortest, longest)))


def random_words(rng: random.Random, count: int) -> list[str]:
    words = rng.choices(WORDS, k=count)
    return [words[0].capitalize(), *words[1:]]


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))


def fields(question: str, *labels: str) -> list[str]:
    """The text after each `label:`, up to the next one."""
    _, rest = question.split(f"{labels[0]}:", 1)
    found = []
    for label in labels[1:]:
        text, rest = rest.split(f"\n{label}:", 1)
        found.append(text.strip())
    return [*found, rest.strip()]


def tokens(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def integers(text: str) -> list[int]:
    return [int(token) for token in tokens(text)]


def rows(values: Sequence[Any], width: int) -> Iterator[tuple[Any, ...]]:
    return zip(*(values[column::width] for column in range(width)), strict=True)
