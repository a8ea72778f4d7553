"""Words that workflows and runbooks share, in prompts and in results."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from suites.workflow_language.lookups import Lookup
from suites.workflow_language.procedure import ElseIf, Helper, Part

_SHOWN_INSTRUCTION = 60


def about_inputs(notes: Sequence[tuple[str, str]]) -> str:
    return "\n".join(["About the inputs:", *(f"- {path}: {words}" for path, words in notes)]) if notes else ""


def fields_needed(used: Collection[str], inputs: Collection[str], lookups: Iterable[Lookup]) -> list[str]:
    """What a template must name: each input, and each table of which items show different rows."""
    large = [each.name for each in lookups if not each.is_shown_whole]
    return [
        *(() if "inputs" in used and "inputs" not in inputs else inputs),
        *(() if "procedure" in used else large),
    ]


def titles(steps: Sequence[tuple[str, str]]) -> list[str]:
    """For each name and instruction, the name. One that several steps share is numbered and spelt out."""
    uses, seen, found = Counter(name for name, _ in steps), Counter[str](), []
    for name, instruction in steps:
        seen[name] += 1
        shared = f' #{seen[name]} ("{instruction[:_SHOWN_INSTRUCTION]}")'
        found.append(name + (shared if uses[name] > 1 else ""))
    return found


def in_words(part: Part) -> str:
    """Its instruction, with whatever its kind adds."""
    words = part.instruction
    if isinstance(part, Helper):
        return f"{words} (This is {part.name}. It needs no line of its own.)"
    if isinstance(part, ElseIf) and not re.match(r"(?:or )?(?:otherwise|else)\b", words, re.IGNORECASE):
        return "Otherwise, " + re.sub(r"^(?:If|When|Where|For|In)\b", lambda word: word[0].lower(), words)
    return words
