"""Tasks that change one string or sentence in place."""

import random
import re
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
    random_words,
    rows,
    tokens,
)


class Sort(Task):
    number = 1
    name = "sort"
    instruction = (
        "Sort the string by swaps. Keep a marker, at first on the leftmost position. Go through the letters "
        "a to z. For each occurrence of the letter, from left to right, swap it with the character at the "
        "marker and move the marker one place right. Each swap that changes the string is one step. Where "
        "the letter is already at the marker, the marker still moves, but that is no step."
    )
    state_format = "A state is a string: the whole string after a swap that changed it."

    def draw(self, rng: random.Random, steps: int) -> str:
        length = steps + 2
        while True:
            question = f"String: {random_text(rng, length, length + 2)}"
            missing = steps - len(list(self.solve(question)))
            if not missing:
                return question
            length = max(steps + 1, length + missing)

    def solve(self, question: str) -> Iterator[State]:
        letters = list(fields(question, "String")[0])
        for marker in range(len(letters)):
            found = letters.index(min(letters[marker:]), marker)
            if found != marker:
                letters[marker], letters[found] = letters[found], letters[marker]
                yield "".join(letters)


class Substitute(Task):
    number = 6
    name = "substitute"
    instruction = (
        "Visit the string's positions from left to right, one a step. If the character there is the first "
        "member of a pair, put the pair's second member in its place; otherwise leave it. Visit each "
        "position once only. A position counts as a step even where nothing changes."
    )
    state_format = "A state is a string: the whole string after a position has been visited."

    def draw(self, rng: random.Random, steps: int) -> str:
        text = random_text(rng, steps, steps, LETTERS_AND_DIGITS)
        present = sorted(set(text))
        replaced = rng.sample(present, rng.randint((3 * len(present) + 3) // 4, len(present)))
        pairs = [f"({old}, {rng.choice(LETTERS_AND_DIGITS.replace(old, ''))})" for old in replaced]
        return "\n".join(["Pairs:", *pairs, "String:", text])

    def solve(self, question: str) -> Iterator[State]:
        pairs, text = fields(question, "Pairs", "String")
        replacements = dict(rows(tokens(pairs), 2))
        replaced = "".join(replacements.get(character, character) for character in text)
        return (replaced[:done] + text[done:] for done in range(1, len(text) + 1))


class PushPop(Task):
    number = 16
    name = "push_pop"
    instruction = (
        "Apply the actions to the string in order, one a step. push_left(A) puts the character A before its "
        "first character, and push_right(A) puts A after its last. pop_left takes away its first character, "
        "and pop_right its last."
    )
    state_format = "A state is a string: the whole string after an action. It may be empty."

    def draw(self, rng: random.Random, steps: int) -> str:
        # As long as the list of actions, so that no pop meets an empty string.
        text = random_text(rng, steps, steps)
        actions = [
            rng.choice([f"pop_{side}", f"push_{side}({rng.choice(LETTERS)})"])
            for side in rng.choices(["left", "right"], k=steps)
        ]
        return f"Initial string: {text}\nActions: {listed(actions)}"

    def solve(self, question: str) -> Iterator[State]:
        text, actions = fields(question, "Initial string", "Actions")
        for side, pushed in re.findall(r"_(left|right)(?:\((\w)\))?", actions):
            if side == "left":
                text = pushed + text if pushed else text[1:]
            else:
                text = text + pushed if pushed else text[:-1]
            yield text


class Rotate(Task):
    number = 17
    name = "rotate"
    instruction = (
        "Take the pairs (m, n) in order, one a step, each on the string as the step before left it. "
        "Positions are numbered from 0. The character at position n-1 moves to position m, and those that "
        "were at positions m to n-2 each move one place right. All others stay."
    )
    state_format = "A state is a string: the whole string after a rotation."

    def draw(self, rng: random.Random, steps: int) -> str:
        text = random_text(rng, 5, 15)
        starts = rng.choices(range(len(text) - 1), k=steps)
        pairs = [(start, rng.randint(start + 2, len(text))) for start in starts]
        return f"String:\n{text}\nIndices:\n{listed(pairs)}"

    def solve(self, question: str) -> Iterator[State]:
        text, pairs = fields(question, "String", "Indices")
        for start, end in rows(integers(pairs), 2):
            text = text[:start] + text[end - 1] + text[start : end - 1] + text[end:]
            yield text


class FillWord(Task):
    number = 18
    name = "fill_word"
    instruction = (
        "The sentence has gaps, each a number in square brackets. Take the list's pairs in order, one a "
        "step. For each, put its word in place of the gap that has its number, brackets and all. Change "
        "nothing else."
    )
    state_format = "A state is a string: the whole sentence, with the gaps that are still open."

    def draw(self, rng: random.Random, steps: int) -> str:
        words = random_words(rng, rng.randint(steps + 2, max(40, steps + 15)))
        pairs = []
        for number, place in enumerate(rng.sample(range(len(words)), steps), 1):
            pairs.append(f"({number}, {words[place]})")
            words[place] = f"[{number}]"
        return f"Sentence:\n{' '.join(words)}\nList:\n[{listed(pairs)}]"

    def solve(self, question: str) -> Iterator[State]:
        sentence, pairs = fields(question, "Sentence", "List")
        for number, word in re.findall(r"\((\d+), (\S+)\)", pairs):
            sentence = sentence.replace(f"[{number}]", word)
            yield sentence


class DeleteChar(Task):
    number = 19
    name = "delete_char"
    instruction = (
        "Take the listed letters in order, one a step. For each, delete its leftmost occurrence from the "
        "string as the step before left it. Its other occurrences stay."
    )
    state_format = "A state is a string: the letters that remain."

    def draw(self, rng: random.Random, steps: int) -> str:
        text = random_text(rng, steps + 1, max(30, steps + 5))
        lines = [f"{number}. {letter}" for number, letter in enumerate(rng.sample(text, steps), 1)]
        return "\n".join([f"String: {text}", "Steps:", *lines])

    def solve(self, question: str) -> Iterator[State]:
        text, lines = fields(question, "String", "Steps")
        for _, letter in rows(tokens(lines), 2):
            text = text.replace(letter, "", 1)
            yield text


class DeleteWord(Task):
    number = 20
    name = "delete_word"
    instruction = (
        "Take the listed words in order, one a step. For each, delete its leftmost occurrence from the "
        "sentence as the step before left it. Only a whole word in the same letter case counts, and its "
        "other occurrences stay."
    )
    state_format = "A state is a string: the words that remain, with one space between them."

    def draw(self, rng: random.Random, steps: int) -> str:
        words = random_words(rng, rng.randint(steps + 2, max(40, steps + 15)))
        return f"Sentence:\n{' '.join(words)}\nWords: [{listed(rng.sample(words, steps))}]"

    def solve(self, question: str) -> Iterator[State]:
        sentence, deleted = fields(question, "Sentence", "Words")
        words = sentence.split()
        for word in deleted[1:-1].split(", "):
            words.remove(word)
            yield " ".join(words)
