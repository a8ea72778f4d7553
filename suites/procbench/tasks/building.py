"""Tasks that build their result piece by piece."""

import itertools
import os
import random
from collections.abc import Iterator

from suites.procbench.tasks.base import (
    LETTERS,
    LETTERS_AND_DIGITS,
    State,
    Task,
    fields,
    integers,
    listed,
    random_text,
    rows,
    tokens,
)


def _random_runs(rng: random.Random, count: int) -> list[tuple[str, int]]:
    first = rng.randrange(2)
    return [(str((first + index) % 2), rng.randint(1, 9)) for index in range(count)]


class Gather(Task):
    number = 2
    name = "gather"
    instruction = (
        "Build a result from parts of the given strings, beginning with an empty result. Take the triples "
        "(N, i, n) in order, one a step. For each, go to string N, read n characters from position i onward, "
        "and add them to the end of the result. Strings and positions are both numbered from 0."
    )
    state_format = "A state is a string: all that has been gathered so far."

    def draw(self, rng: random.Random, steps: int) -> str:
        strings = [random_text(rng, 5, 10, LETTERS_AND_DIGITS) for _ in range(rng.randint(10, 20))]
        triples = []
        for which in rng.choices(range(len(strings)), k=steps):
            start = rng.randrange(len(strings[which]))
            triples.append((which, start, rng.randint(1, len(strings[which]) - start)))
        return f"Strings: [{listed(strings)}]\nSets of Numbers: [{listed(triples)}]"

    def solve(self, question: str) -> Iterator[State]:
        given, triples = fields(question, "Strings", "Sets of Numbers")
        strings = tokens(given)
        return itertools.accumulate(
            strings[which][start : start + size] for which, start, size in rows(integers(triples), 3)
        )


class Copy(Task):
    number = 5
    name = "copy"
    instruction = (
        "Build a result from the given strings, which are numbered from 0, beginning with an empty result. "
        "Take the indices in order, one a step. For each, add the whole string with that number to the end "
        "of the result."
    )
    state_format = "A state is a string: all that has been copied so far, with no separators."

    def draw(self, rng: random.Random, steps: int) -> str:
        strings = [random_text(rng, 5, 20, LETTERS_AND_DIGITS) for _ in range(rng.randint(3, 25))]
        indices = rng.choices(range(len(strings)), k=steps)
        return f"Strings: [{listed(strings)}]\nIndices: [{listed(indices)}]"

    def solve(self, question: str) -> Iterator[State]:
        given, indices = fields(question, "Strings", "Indices")
        strings = tokens(given)
        return itertools.accumulate(strings[index] for index in integers(indices))


class Encode(Task):
    number = 7
    name = "encode"
    instruction = (
        "Read the string from left to right as runs: a run is a stretch of one repeated digit that cannot be "
        "made longer. Begin with an empty list. Each step takes the next run and adds one entry to the list: "
        "the run's digit, an underscore, and the run's length."
    )
    state_format = "A state is a list of strings: the entry of every run so far, each as digit_length."
    state_type = list[str]

    def draw(self, rng: random.Random, steps: int) -> str:
        return "String:\n" + "".join(digit * length for digit, length in _random_runs(rng, steps))

    def solve(self, question: str) -> Iterator[State]:
        (text,) = fields(question, "String")
        entries = [f"{digit}_{len(list(run))}" for digit, run in itertools.groupby(text)]
        return (entries[: done + 1] for done in range(len(entries)))


class Rhythm(Task):
    number = 12
    name = "rhythm"
    instruction = (
        "Begin with an empty result and carry out N steps. Each step adds two characters to the end of the "
        "result: the next number of sequence 1, then the next letter of sequence 2. Both sequences are read "
        "from their first element, and each starts over whenever it runs out."
    )
    state_format = "A state is a string: the numbers and letters so far, with no separators."

    def draw(self, rng: random.Random, steps: int) -> str:
        numbers, letters = random_text(rng, 3, 7, "0123456789"), random_text(rng, 8, 8, "abcd")
        return f"Sequence 1: {listed(numbers)}\nSequence 2: {listed(letters)}\nN: {steps}"

    def solve(self, question: str) -> Iterator[State]:
        numbers, letters, steps = map(tokens, fields(question, "Sequence 1", "Sequence 2", "N"))
        return itertools.accumulate(
            numbers[step % len(numbers)] + letters[step % len(letters)] for step in range(int(steps[0]))
        )


class Compare(Task):
    number = 13
    name = "compare"
    instruction = (
        "Take the candidates in order, one a step. For a candidate that differs from the target, note the "
        "longest beginning that the two have in common. The first candidate that equals the target is the "
        "last step: ignore all that follow it."
    )
    state_format = (
        "An intermediate state is a string: the beginning noted at that step. The final state is a list of "
        "strings: every beginning that was noted, in order, and then the candidate that equals the target."
    )
    final_type = list[str]
    reads_every_state = True

    def draw(self, rng: random.Random, steps: int) -> str:
        length = min(steps + 1, 26)
        target = random_text(rng, length, length)
        before = [self._near_miss(rng, target) for _ in range(steps - 1)]
        after = [rng.choice([target, self._near_miss(rng, target)]) for _ in range(rng.randint(0, 10))]
        return f"Target: {target}\nCandidate: {listed([*before, target, *after])}"

    @staticmethod
    def _near_miss(rng: random.Random, target: str) -> str:
        shared = rng.randrange(1, len(target))
        rest = len(target) - shared - 1
        return (
            target[:shared] + rng.choice(LETTERS.replace(target[shared], "")) + random_text(rng, rest, rest)
        )

    def solve(self, question: str) -> Iterator[State]:
        target, candidates = fields(question, "Target", "Candidate")
        misses = itertools.takewhile(lambda candidate: candidate != target, tokens(candidates))
        beginnings = [os.path.commonprefix([target, miss]) for miss in misses]  # noqa: RUF071
        yield from beginnings
        yield [*beginnings, target]


class Decode(Task):
    number = 15
    name = "decode"
    instruction = (
        "Begin with an empty result. Take the pieces in order, one a step. A piece AxB adds the character A "
        "to the end of the result B times."
    )
    state_format = "A state is a string: all that has been decoded so far."

    def draw(self, rng: random.Random, steps: int) -> str:
        return "Sentence: " + " ".join(f"{digit}x{length}" for digit, length in _random_runs(rng, steps))

    def solve(self, question: str) -> Iterator[State]:
        (pieces,) = fields(question, "Sentence")
        return itertools.accumulate(piece[0] * int(piece[2:]) for piece in pieces.split())
