"""Tasks that count, calculate, or move round a ring."""

import random
from collections import Counter
from collections.abc import Iterator

from suites.procbench.tasks.base import (
    LETTERS,
    LETTERS_AND_DIGITS,
    State,
    Task,
    fields,
    listed,
    random_text,
    random_words,
    rows,
    tokens,
)


class Count(Task):
    number = 3
    name = "count"
    instruction = (
        "Take the strings in order, one a step. For each, N1 is how many letters it has. N2 is its digits, "
        "read from left to right as one whole number, or 0 if it has none. N3 is N1 times N2. After the last "
        "string, one more step adds up all the values of N3."
    )
    state_format = (
        "An intermediate state is a list [string, N1, N2, N3], and every string has one. The final state is "
        "an integer: the sum."
    )
    state_type = tuple[str, int, int, int]
    final_type = int
    reads_every_state = True

    def draw(self, rng: random.Random, steps: int) -> str:
        alphabet = LETTERS * 2 + "0123456789"
        return f"Strings:\n{[random_text(rng, 4, 9, alphabet) for _ in range(steps - 1)]}"

    def solve(self, question: str) -> Iterator[State]:
        total = 0
        for text in tokens(fields(question, "Strings")[0]):
            letters = sum(map(str.isalpha, text))
            number = int("0" + "".join(filter(str.isdigit, text)))
            total += letters * number
            yield [text, letters, number, letters * number]
        yield total


class Search(Task):
    number = 4
    name = "search"
    instruction = (
        "Keep one count for each string, all 0 at first. Take the substrings in order, one a step. For each, "
        "add to every string's count the number of times that the substring occurs in that string. Count "
        "occurrences from the left, and never let two overlap."
    )
    state_format = "A state is a list of integers: the running count of each string, in the strings' order."
    state_type = list[int]

    def draw(self, rng: random.Random, steps: int) -> str:
        strings = [random_text(rng, 3, 11) for _ in range(10)]
        present = [text[start : start + 2] for text in strings for start in range(len(text) - 1)]
        substrings = [rng.choice([rng.choice(present), random_text(rng, 2, 2)]) for _ in range(steps - 1)]
        # At least one occurs, so that the starting counts are never the answer.
        substrings.insert(rng.randrange(steps), rng.choice(present))
        return f"Strings: [{listed(strings)}]\nSubstrings: [{listed(substrings)}]"

    def solve(self, question: str) -> Iterator[State]:
        strings, substrings = map(tokens, fields(question, "Strings", "Substrings"))
        counts = [0] * len(strings)
        for substring in substrings:
            counts = [count + text.count(substring) for count, text in zip(counts, strings, strict=True)]
            yield counts


class Count2(Task):
    number = 14
    name = "count2"
    instruction = (
        "Keep one count for each letter from a to z, all 0 at first. Take the sentence's words in order, one "
        "a step, and add every letter of the word to its count. A capital counts as its small letter."
    )
    state_format = "A state is a list of 26 integers: the running counts from a to z, zeros included."
    state_type = list[int]

    def draw(self, rng: random.Random, steps: int) -> str:
        return "Sentence:\n" + " ".join(random_words(rng, steps))

    def solve(self, question: str) -> Iterator[State]:
        counts: Counter[str] = Counter()
        for word in fields(question, "Sentence")[0].split():
            counts.update(word.lower())
            yield [counts[letter] for letter in LETTERS]


class Cumulate(Task):
    number = 21
    name = "cumulate"
    instruction = (
        "Begin with the number N. Apply the operations in order, one a step, each to the result of the step "
        'before. "Add k" adds k to it, and "Multiply k" multiplies it by k.'
    )
    state_format = "A state is an integer: the result of an operation, with all its digits."
    state_type = int

    def draw(self, rng: random.Random, steps: int) -> str:
        operations = [
            rng.choice([f"Add {rng.randint(0, 9)}", f"Multiply {rng.randint(1, 5)}"]) for _ in range(steps)
        ]
        return f"N = {rng.randint(1, 9)}\nOperations: [{listed(operations)}]"

    def solve(self, question: str) -> Iterator[State]:
        start, operations = question.split("Operations:")
        value = int(start.partition("=")[2])
        for operation, operand in rows(tokens(operations), 2):
            value = value + int(operand) if operation == "Add" else value * int(operand)
            yield value


class MoveCyclic(Task):
    number = 22
    name = "move_cyclic"
    instruction = (
        'The array is a ring of cells: one holds "x" and the others "-". To the right of the last cell comes '
        "the first, and to the left of the first comes the last. Take the operations in order, one a step. "
        "Each moves the x in the given direction by the given number of cells."
    )
    state_format = "A state is a string: the whole array after a move, with no separators."

    def draw(self, rng: random.Random, steps: int) -> str:
        size = rng.randint(5, 20)
        moves = [f"({rng.choice(['left', 'right'])}, {rng.randint(1, size)})" for _ in range(steps)]
        return f"Initial array:\n{self._ring(size, rng.randrange(size))}\nOperations: [{listed(moves)}]"

    def solve(self, question: str) -> Iterator[State]:
        ring, moves = fields(question, "Initial array", "Operations")
        place = ring.index("x")
        for direction, distance in rows(tokens(moves), 2):
            place += int(distance) if direction == "right" else -int(distance)
            yield self._ring(len(ring), place % len(ring))

    @staticmethod
    def _ring(size: int, place: int) -> str:
        return "-" * place + "x" + "-" * (size - place - 1)


class FindCyclic(Task):
    number = 23
    name = "find_cyclic"
    instruction = (
        "The string is a ring: after its last character comes its first. The command gives the character to "
        "start on, and a count. Each step moves one character to the right and lowers the count by 1. The "
        "step that brings the count to 0 is the last."
    )
    state_format = (
        "An intermediate state is a list [character, count] after a move. The final state is a string: only "
        "the character that the last step reaches."
    )
    state_type = tuple[str, int]
    final_type = str

    def draw(self, rng: random.Random, steps: int) -> str:
        middle = min(steps, len(LETTERS_AND_DIGITS) - 4)
        ring = "".join(rng.sample(LETTERS_AND_DIGITS, rng.randint(max(3, middle - 3), middle + 4)))
        return f"String: {ring}\nCommand: {[rng.choice(ring), str(steps)]}"

    def solve(self, question: str) -> Iterator[State]:
        ring, command = fields(question, "String", "Command")
        character, count = tokens(command)
        start, steps = ring.index(character), int(count)
        for done in range(1, steps):
            yield [ring[(start + done) % len(ring)], steps - done]
        yield ring[(start + steps) % len(ring)]
