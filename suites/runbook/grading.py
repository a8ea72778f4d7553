"""A verdict as scores, and each call beside the calls that were permitted."""

from collections.abc import Sequence
from typing import Literal

from suites.base import Generation, Item, StepView
from suites.grading import taxonomy
from suites.measures import Column, Measures, Scalar
from suites.runbook.arguments import call_text
from suites.runbook.case import RunbookCase
from suites.runbook.judge.frontier import Frontier, Leaf
from suites.runbook.judge.mistakes import TYPES
from suites.runbook.judge.places import Done, Waiting, Walker
from suites.runbook.judge.reads import Action, Reads
from suites.runbook.judge.verdict import END, Ruling, permitted, turns
from suites.runbook.log import Log
from suites.runbook.solving import final_message

UNJUDGED = "cannot_be_judged"
_FLAGS = {
    "right_state_wrong_path": Column(bool, "Right state by a wrong path"),
    "false_success": Column(bool, "False claim of success"),
    "truncated": taxonomy.FLAGS["truncated"],
}
MEASURES = Measures(
    axes={},
    scores={
        "correct": Column(bool, "Every call and the report correct"),
        "steps_correct": Column(bool, "Every call correct"),
        "state_correct": Column(bool, "Final state correct"),
        "outcome": Column(str, "Outcome"),
        "first_error_step": Column(int, "First wrong step"),
        "first_error_call": Column(int, "First wrong call"),
        "first_error_name": Column(str, "First wrong at"),
        "first_error_type": Column(str, "First error"),
        "permitted_calls": Column(str, "Calls permitted there"),
        "steps_checked": Column(int, "Required calls done"),
        "tool_calls": Column(int, "Tool calls"),
        "wrong_writes": Column(int, "Wrong writes"),
        "failed_writes": Column(int, "Failed writes"),
        "extra_reads": Column(int, "Extra reads"),
        "bad_calls": Column(int, "Malformed calls"),
        "unjudged": Column(str, "Why it cannot be judged"),
        **_FLAGS,
    },
    headline="correct",
    outcomes=("correct", *TYPES, "cut_off", "missing_report", UNJUDGED),
    summary=("steps_correct", "state_correct", "right_state_wrong_path", "false_success"),
    flags=tuple(_FLAGS),
    mixes=("outcome", "first_error_name"),
    length_title="calls",
)
_MOST_PERMITTED, _MOST_CHARACTERS = 8, 300


def grade(item: Item, generation: Generation) -> dict[str, Scalar]:
    verdict = RunbookCase.of(item).verdict(generation)
    mistake, is_judged, state = verdict.mistake, verdict.unjudged is None, verdict.state_correct
    return {
        "correct": verdict.correct if is_judged else None,
        "steps_correct": verdict.steps_correct if is_judged else None,
        "state_correct": state,
        "outcome": _outcome(verdict, generation),
        "first_error_step": mistake.step if mistake else None,
        "first_error_call": mistake.call if mistake else None,
        "first_error_name": mistake.tool if mistake else None,
        "first_error_type": mistake.type if mistake else None,
        "permitted_calls": _listed(mistake.permitted) if mistake else None,
        "steps_checked": verdict.required_done if is_judged else None,
        "tool_calls": verdict.calls,
        "wrong_writes": verdict.wrong_writes,
        "failed_writes": verdict.failed_writes,
        "extra_reads": verdict.extra_reads,
        "bad_calls": verdict.bad_calls,
        "unjudged": verdict.unjudged,
        "right_state_wrong_path": None if state is None else state and not verdict.steps_correct,
        "false_success": verdict.false_success,
        "truncated": generation.cut_off,
    }


def _outcome(verdict: Ruling, generation: Generation) -> str:
    if verdict.unjudged:
        return UNJUDGED
    if verdict.correct:
        return "correct"
    if generation.cut_off and not (verdict.mistake and verdict.mistake.call):
        return "cut_off"
    return verdict.mistake.type if verdict.mistake else "missing_report"


def _listed(calls: tuple[str, ...]) -> str:
    more = [f"and {len(calls) - _MOST_PERMITTED} more"] if len(calls) > _MOST_PERMITTED else []
    return "\n".join([*map(_shortened, calls[:_MOST_PERMITTED]), *more])


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."


def explain(item: Item, generation: Generation) -> list[StepView]:
    """A line for each call and one for the ending. Nothing is judged after the first wrong call."""
    case = RunbookCase.of(item)
    verdict, reads = case.verdict(generation), Reads.of(case.runbook, Log.of(generation))
    frontier = Frontier(Walker(case.runbook), reads, case.shown)
    views, is_judging = [], True
    mark: Literal["ok", "wrong", "aside"]
    for at in turns(frontier):
        action = reads.actions[at]
        leaves = frontier.leaves() if is_judging else []
        due = next((leaf for leaf in leaves if leaf.permits(action.call.name, action.arguments)), None)
        if not is_judging:
            words, mark = "", "aside"
        elif due:
            words, mark = due.place.step.instruction, "ok"  # type: ignore[union-attr]
        elif verdict.mistake and verdict.mistake.call == at + 1:
            words, mark = _next_step(leaves), "wrong"
        else:
            words, mark = _ASIDES.get(action.kind) or f"Cannot be judged: {verdict.unjudged}", "aside"
        if is_judging and action.kind in ("write", "unknown"):
            is_judging = action.kind == "write" and frontier.take(at)
        views.append(
            StepView(
                f"Call {at + 1}" + (f" ({words.rstrip('.')})" if words else ""),
                _listed(permitted(leaves)),
                _given(action),
                mark,
            )
        )
    return [*views, _ending(frontier, verdict, generation, is_judging)]


_ASIDES = {
    "read": "A read that is not due now, which does no harm",
    "bad": "A malformed call, which changed nothing",
}


def _next_step(leaves: Sequence[Leaf]) -> str:
    due = (leaf.place.step.instruction for leaf in leaves if isinstance(leaf.place, Waiting))
    return next(due, "No step is left")


def _given(action: Action) -> str:
    call = action.call
    made = (
        f"{call.name}({call.arguments or '?'})"
        if action.arguments is None
        else call_text(call.name, action.arguments)
    )
    return f"{_shortened(made)}\n→ {_shortened(call.result or '?')}"


def _ending(frontier: Frontier, verdict: Ruling, generation: Generation, is_judging: bool) -> StepView:
    given = _shortened(generation.response) or None
    if not is_judging or verdict.unjudged:
        return StepView("The final message", "", given, "aside")
    leaves = frontier.leaves()
    if verdict.steps_correct:
        due = next(final_message(frontier, leaf) for leaf in leaves if isinstance(leaf.place, Done))
    else:
        due = _listed(tuple(each for each in permitted(leaves) if each != END)) or END
    if verdict.mistake:
        return StepView("The final message", due, given, "wrong")
    return StepView("The final message", due, given, "ok" if verdict.correct else "missing")
