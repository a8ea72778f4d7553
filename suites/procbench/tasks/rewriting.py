"""Tasks that cut a string, or rewrite it by rules."""

import itertools
import random
from collections.abc import Iterator, Mapping

from suites.procbench.tasks.base import (
    LETTERS,
    State,
    Task,
    fields,
    integers,
    listed,
    random_text,
    rows,
    tokens,
)


def _cut(pieces: list[str], which: int, position: int) -> list[str]:
    return [*pieces[:which], pieces[which][:position], pieces[which][position:], *pieces[which + 1 :]]


def _merges(text: str, rules: Mapping[str, str]) -> Iterator[str]:
    """The text after each replacement of its rightmost pair that has a rule."""
    place = len(text) - 2
    while place >= 0:
        if merged := rules.get(text[place : place + 2]):
            text = text[:place] + merged + text[place + 2 :]
            yield text
        else:
            place -= 1


class Split1(Task):
    number = 8
    name = "split1"
    instruction = (
        "Begin with the whole string as one piece. Take the positions in order, one a step. For a position "
        "i, cut just before character i of the original string, whose characters are numbered from 0. "
        "Earlier cuts stay, and do not change the numbering."
    )
    state_format = "A state is a list of strings: all the pieces after a cut, from left to right."
    state_type = list[str]

    def draw(self, rng: random.Random, steps: int) -> str:
        text = random_text(rng, steps + 1, max(30, steps + 5))
        return f"String:\n{text}\nPositions:\n{listed(rng.sample(range(1, len(text)), steps))}"

    def solve(self, question: str) -> Iterator[State]:
        text, positions = fields(question, "String", "Positions")
        cuts = [0, len(text)]
        for position in integers(positions):
            cuts = sorted([*cuts, position])
            yield [text[start:end] for start, end in itertools.pairwise(cuts)]


class Split2(Task):
    number = 9
    name = "split2"
    instruction = (
        "Begin with the whole string as one piece. Take the pairs (i, j) in order, one a step. For each, cut "
        "piece i of the current list just before that piece's character j, and put the two parts in its "
        "place. Pieces and characters are numbered from 0, afresh at every step."
    )
    state_format = "A state is a list of strings: the current pieces, from left to right."
    state_type = list[str]

    def draw(self, rng: random.Random, steps: int) -> str:
        text = random_text(rng, steps + 1, max(30, steps + 5))
        pieces, pairs = [text], []
        for _ in range(steps):
            which = rng.choice([index for index, piece in enumerate(pieces) if len(piece) > 1])
            pairs.append((which, rng.randrange(1, len(pieces[which]))))
            pieces = _cut(pieces, *pairs[-1])
        return f"String:\n{text}\nIndices:\n{listed(pairs)}"

    def solve(self, question: str) -> Iterator[State]:
        text, pairs = fields(question, "String", "Indices")
        pieces = [text]
        for which, position in rows(integers(pairs), 2):
            pieces = _cut(pieces, which, position)
            yield pieces


class Compose(Task):
    number = 10
    name = "compose"
    instruction = (
        'A rule "A, B -> C" lets an A that is directly followed by a B be replaced, together with that B, by '
        "one C. It does not apply to B followed by A. At each step, find the rightmost pair of neighbours in "
        "the current list that has a rule, and replace that pair only. A new character can be part of a "
        "later pair. Stop when no pair has a rule."
    )
    state_format = "A state is a list of strings, one character each: the whole list after a replacement."
    state_type = list[str]
    # Longer lists hold many of the 676 pairs more than once, and rules for an exact length get hard to find.
    max_steps = 100

    def draw(self, rng: random.Random, steps: int) -> str:
        while True:
            text = random_text(rng, max(10, steps + 2), max(30, steps + 5))
            if rules := self._rules_for(rng, text, steps):
                lines = [f"{listed(pair)} -> {merged}" for pair, merged in rules.items()]
                rng.shuffle(lines)
                return "\n".join(["Rules:", *lines, "Initial state:", listed(text)])

    @staticmethod
    def _rules_for(rng: random.Random, text: str, steps: int) -> dict[str, str] | None:
        """Adds rules for pairs that are left over, passing by those that would make too many steps."""
        rules: dict[str, str] = {}
        left = text
        for _ in range(4 * steps):
            place = rng.randrange(len(left) - 1)
            extended = {**rules, left[place : place + 2]: rng.choice(LETTERS)}
            states = list(_merges(text, extended))
            if len(states) == steps:
                return extended
            if len(states) < steps:
                rules, left = extended, states[-1]
        return None

    def solve(self, question: str) -> Iterator[State]:
        lines, characters = fields(question, "Rules", "Initial state")
        rules = {first + second: merged for first, second, merged in rows(tokens(lines), 3)}
        return map(list, _merges("".join(tokens(characters)), rules))


class Decompose(Task):
    number = 11
    name = "decompose"
    instruction = (
        'A rule "A -> BC" lets the character A be replaced by the two characters BC. At each step, find the '
        "leftmost character of the current string that has a rule, and replace that one occurrence only. "
        "Stop when no character has a rule."
    )
    state_format = "A state is a string: the whole string after one character has been replaced by two."

    def draw(self, rng: random.Random, steps: int) -> str:
        ruled = rng.sample(LETTERS, rng.randint(min(steps, 10), min(steps, 14)))
        plain = "".join(letter for letter in LETTERS if letter not in ruled)
        characters = [*ruled, *rng.choices(ruled, k=steps - len(ruled)), *random_text(rng, 5, 15, plain)]
        rng.shuffle(characters)
        lines = [f"{letter} -> {random_text(rng, 2, 2, plain)}" for letter in ruled]
        return "\n".join([f"characters: {''.join(characters)}", "rules:", *lines])

    def solve(self, question: str) -> Iterator[State]:
        text, lines = fields(question, "characters", "rules")
        rules = dict(rows(tokens(lines), 2))
        place = 0
        while place < len(text):
            if text[place] in rules:
                text = text[:place] + rules[text[place]] + text[place + 1 :]
                yield text
            else:
                place += 1
