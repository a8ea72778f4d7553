"""The failure taxonomy of suites whose answer comes at the end of a trace of steps."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from suites.base import Generation
from suites.grading.answers import whole_text
from suites.grading.looping import is_looping
from suites.measures import Column, Scalar

# Each step has a value and is right, whatever the answer says.
STEPS_CORRECT = Column(bool, "Every step correct")
# Left by a strategy that asks for no steps, whose generations then have no `steps_correct`.
STEPS_HIDDEN_NOTE = "steps_hidden"

# Yes-or-no scores, which may overlap.
FLAGS = {
    "missing_answer": Column(bool, "No answer"),
    "no_trace": Column(bool, "No trace"),
    "premature_answer": Column(bool, "Premature answer"),
    "self_corrected": Column(bool, "Self-corrected"),
    "under_executed": Column(bool, "Under-executed"),
    "extra_steps": Column(bool, "Extra steps"),
    "lucky": Column(bool, "Right despite a wrong step"),
    "truncated": Column(bool, "Cut off"),
    "looping": Column(bool, "Looping"),
}
# The outcome of a wrong generation is the first of these flags that it has.
_DECIDING_FLAGS = (
    "self_corrected",
    "missing_answer",
    "premature_answer",
    "extra_steps",
    "under_executed",
    "no_trace",
)
OUTCOMES = ("correct", *_DECIDING_FLAGS, "step_error", "wrong_answer")


@dataclass(frozen=True)
class Findings:
    """What a suite's grader found in one generation. The flags and the outcome follow from it."""

    answers: Sequence[Hashable]  # in the order given
    right: Sequence[bool]  # for each answer
    traced: bool  # at least one step has a value
    answered_early: bool  # the first answer comes before the value that it should return
    step_missing: bool
    step_wrong: bool  # a step has a value that does not follow
    extra_steps: bool


def classify(findings: Findings, generation: Generation) -> dict[str, Scalar]:
    """`first_correct`, `any_correct`, each of FLAGS, and `outcome`."""
    traced, first_correct = findings.traced, any(findings.right[:1])
    flags: dict[str, Scalar] = {
        "missing_answer": not findings.answers,
        "no_trace": not traced,
        "premature_answer": traced and bool(findings.answers) and findings.answered_early,
        "self_corrected": any(findings.right) and not first_correct,
        "under_executed": traced and findings.step_missing,
        "extra_steps": findings.extra_steps,
        "lucky": first_correct and findings.step_wrong,
        **ending_flags(generation, findings.answers),
    }
    otherwise = "step_error" if findings.step_wrong else "wrong_answer"
    outcome = (
        "correct" if first_correct else next((name for name in _DECIDING_FLAGS if flags[name]), otherwise)
    )
    return {"first_correct": first_correct, "any_correct": any(findings.right), **flags, "outcome": outcome}


def steps_correct(findings: Findings, generation: Generation) -> bool | None:
    if STEPS_HIDDEN_NOTE in (generation.notes or {}):
        return None
    return findings.traced and not (findings.step_missing or findings.step_wrong)


def ending_flags(generation: Generation, answers: Iterable[Hashable] = ()) -> dict[str, Scalar]:
    """The two flags that need no trace."""
    return {"truncated": generation.cut_off, "looping": is_looping(whole_text(generation), answers)}
