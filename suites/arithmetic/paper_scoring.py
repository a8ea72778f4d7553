"""The authors' scoring, quirks included."""

import math
import re
from collections.abc import Iterator

from suites.measures import Column, Scalar

EXAMPLE_ANSWER = 42  # their prompt shows it, so they skip it
AUTHORS_PROMPT_NOTE = "authors_prompt"  # marks an imported reply to that prompt
COLUMNS = {
    "paper_answered": Column(bool, "Answered (paper's scoring)"),
    "paper_first_correct": Column(bool, "First-answer accuracy (paper's scoring)"),
    "paper_any_correct": Column(bool, "Any-answer accuracy (paper's scoring)"),
    "paper_answer_position": Column(float, "Answer position (% of text)"),
    "paper_step_count": Column(int, "Step labels"),
    "paper_execution": Column(str, "Execution (paper's scoring)", values=("exact", "under", "over")),
}

_TOLERANCE = 0.001
_STEP_SLACK = 2
_OPEN = "<answer>"
_CLOSE = re.compile(r"<\\?/answer>")
_STEP_LABEL = re.compile(r"Step\s++\d++:")
_SAYS_UNDEFINED = (
    "<answer>NaN</answer>",
    "<answer>undefined</answer>",
    "<answer>undefined (division by zero)</answer>",
    "Division by zero error",
    "division by zero error",
    "This is undefined",
)


def paper_scores(text: str, reference: float, steps: int) -> dict[str, Scalar]:
    numbers = (_as_float(content) for _, content in _tags(text))
    answers = [
        number
        for number in numbers
        if number is not None and math.isfinite(number) and not is_skipped(number, reference)
    ]
    if math.isnan(reference):
        verdicts = [any(phrase in text for phrase in _SAYS_UNDEFINED)]
    else:
        verdicts = [abs(answer - reference) < _TOLERANCE for answer in answers]
    labels = len(set(_STEP_LABEL.findall(text)))
    return {
        "paper_answered": bool(answers),
        "paper_first_correct": any(verdicts[:1]),
        "paper_any_correct": any(verdicts),
        "paper_answer_position": _answer_position(text),
        "paper_step_count": labels,
        "paper_execution": _execution(labels - steps),
    }


def is_skipped(answer: float, reference: float) -> bool:
    return answer == EXAMPLE_ANSWER and reference != EXAMPLE_ANSWER and not math.isnan(reference)


def _execution(surplus: int) -> str:
    if abs(surplus) <= _STEP_SLACK:
        return "exact"
    return "over" if surplus > 0 else "under"


def _tags(text: str) -> Iterator[tuple[int, str]]:
    """The offset and content of each stretch from an opening tag to the next closing one."""
    position = 0
    while (start := text.find(_OPEN, position)) >= 0 and (close := _CLOSE.search(text, start)):
        yield start, text[start + len(_OPEN) : close.start()]
        position = close.end()


def _answer_position(text: str) -> float | None:
    offset = text.find(_OPEN)
    for line in text[offset:].split("\n") if offset >= 0 else ():
        for start, content in _tags(line):
            if _as_float(content) is not None:
                return 100 * (offset + start) / len(text)
        offset += len(line) + 1
    return None


def _as_float(content: str) -> float | None:
    try:
        return float(content.strip())
    except ValueError:
        return None
