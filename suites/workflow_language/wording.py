"""Words that the prompts of workflows and runbooks share."""

import re
from collections.abc import Sequence

from suites.workflow_language.procedure import ElseIf, Helper, Part


def about_inputs(notes: Sequence[tuple[str, str]]) -> str:
    return "\n".join(["About the inputs:", *(f"- {path}: {words}" for path, words in notes)]) if notes else ""


def in_words(part: Part) -> str:
    """Its instruction, with whatever its kind adds."""
    words = part.instruction
    if isinstance(part, Helper):
        return f"{words} (This is {part.name}. It needs no line of its own.)"
    if isinstance(part, ElseIf) and not re.match(r"(?:or )?(?:otherwise|else)\b", words, re.IGNORECASE):
        return "Otherwise, " + re.sub(r"^(?:If|When|Where|For|In)\b", lambda word: word[0].lower(), words)
    return words
