"""The failure taxonomy of suites whose answer comes at the end of a trace of steps."""

from collections.abc import Mapping

from suites.measures import Column, Scalar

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
_DECIDING_FLAGS = (
    "self_corrected",
    "missing_answer",
    "premature_answer",
    "extra_steps",
    "under_executed",
    "no_trace",
)
OUTCOMES = ("correct", *_DECIDING_FLAGS, "step_error", "wrong_answer")


def outcome(scores: Mapping[str, Scalar]) -> str:
    """The first class that fits, given `first_correct`, `first_error_step` and the flags."""
    if scores["first_correct"]:
        return "correct"
    for flag in _DECIDING_FLAGS:
        if scores[flag]:
            return flag
    return "wrong_answer" if scores["first_error_step"] is None else "step_error"
