"""ProcBench's four metrics, and where and how a reply left the reference."""

import json
from collections.abc import Sequence
from itertools import zip_longest

from providers.messages import valid_unicode
from suites.base import Generation, Item, StepView
from suites.grading import taxonomy
from suites.measures import Column, Measures, Scalar
from suites.procbench.prompts import FINAL_ONLY_NOTE
from suites.procbench.replies import Given, read_integer, read_states
from suites.procbench.tasks.base import State

_FLAGS = {
    "unreadable": Column(bool, "Unreadable"),
    **{name: taxonomy.FLAGS[name] for name in ("lucky", "truncated", "looping")},
}
MEASURES = Measures(
    axes={"task": Column(str, "Task"), "band": Column(str, "Length band")},
    scores={
        "final_match": Column(bool, "Final match (FM)"),
        "sequential_match": Column(bool, "Sequential match (SM)"),
        "prefix_accuracy": Column(float, "Prefix accuracy (PA)"),
        "prefix_match_length": Column(int, "Prefix match length (PML)"),
        "steps_correct": taxonomy.STEPS_CORRECT,
        "outcome": Column(str, "Outcome"),
        "first_error_step": Column(int, "First wrong step"),
        "first_error_type": Column(str, "First error"),
        "steps_checked": Column(int, "Steps checked"),
        **_FLAGS,
    },
    # The one metric that all three settings have, so that their accuracies can stand side by side.
    headline="final_match",
    outcomes=("correct", "unreadable", "extra_steps", "under_executed", "step_error", "wrong_answer"),
    summary=("sequential_match", "prefix_accuracy", "prefix_match_length", "steps_correct"),
    flags=tuple(_FLAGS),
    breakdowns=("task", "band"),
    mixes=("outcome", "first_error_type"),
    traced="steps_checked",
)

_MAX_SHOWN = 5_000
_MAX_SURPLUS_SHOWN = 20


def matches(expected: State, given: Given) -> bool:
    if isinstance(expected, str):
        return given == expected
    if isinstance(expected, int):
        return read_integer(given) == expected
    return isinstance(given, list) and len(given) == len(expected) and all(map(matches, expected, given))


def grade(item: Item, generation: Generation) -> dict[str, Scalar]:
    expected = item.data["states"]
    given = read_states(generation.response)
    final_match = bool(given) and matches(expected[-1], given[-1])
    scores: dict[str, Scalar] = {
        **dict.fromkeys(MEASURES.scores),
        "final_match": final_match,
        "outcome": "correct" if final_match else "wrong_answer" if given else "unreadable",
        "steps_checked": 0,
        "unreadable": not given,
        **taxonomy.ending_flags(generation),
    }
    if not _final_only(generation):
        scores |= _sequence_scores(expected, given, final_match)
    return scores


def explain(item: Item, generation: Generation) -> list[StepView]:
    expected = item.data["states"]
    given = read_states(generation.response)
    if _final_only(generation):
        return [_view(len(expected), len(expected), expected[-1], given[-1] if given else None)]
    pairs = zip_longest(expected, given[: len(expected) + _MAX_SURPLUS_SHOWN])
    return [_view(step, len(expected), *pair) for step, pair in enumerate(pairs, 1)]


def _final_only(generation: Generation) -> bool:
    return FINAL_ONLY_NOTE in (generation.notes or {})


def _sequence_scores(
    expected: Sequence[State], given: Sequence[Given], final_match: bool
) -> dict[str, Scalar]:
    agreement = [*map(matches, expected, given), False]
    prefix, longer = agreement.index(False), max(len(expected), len(given))
    scores: dict[str, Scalar] = {
        "prefix_match_length": prefix,
        "prefix_accuracy": prefix / longer,
        "sequential_match": prefix == longer,
        "steps_correct": prefix == len(expected),
        "lucky": final_match and prefix < longer,
        "steps_checked": len(expected) if given else 0,
    }
    if given and prefix < longer:
        # Running on past the end is an error of the last step, which should have been the end.
        scores["first_error_step"] = min(prefix + 1, len(expected))
        scores["first_error_type"] = _error_type(expected[prefix:], given[prefix:])
    if given and not final_match:
        scores["outcome"] = _failure(len(expected), len(given), prefix)
    return scores


def _error_type(expected: Sequence[State], given: Sequence[Given]) -> str:
    """Both lists start where they first differ."""
    if not given:
        return "stopped_early"
    if len(given) < len(expected) and any(matches(later, given[0]) for later in expected[1:]):
        return "skipped_step"
    if len(given) > len(expected) and (not expected or matches(expected[0], given[1])):
        return "extra_state"
    return "wrong_state"


def _failure(expected: int, given: int, prefix: int) -> str:
    if given != expected:
        return "extra_steps" if given > expected else "under_executed"
    return "wrong_answer" if prefix == expected - 1 else "step_error"


def _view(step: int, steps: int, expected: State | None, given: Given | None) -> StepView:
    title = f"Step {step}" if step < steps else f"Step {step} (final)" if step == steps else "Past the end"
    reference = "" if expected is None else _shown(expected)
    is_right = expected is not None and given is not None and matches(expected, given)
    text = None if given is None else valid_unicode(_shown(given)[:_MAX_SHOWN], "?")
    return StepView.judged(title, reference, text, is_right)


def _shown(state: State | Given) -> str:
    if isinstance(state, list):
        return f"[{', '.join(map(_shown, state))}]"
    return json.dumps(state) if isinstance(state, dict) else str(state)
