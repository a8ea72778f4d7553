"""A verdict as scores, and each call beside the calls that were permitted."""

from typing import Literal

from suites.base import Generation, Item, StepView
from suites.grading import taxonomy
from suites.measures import Column, Measures, Scalar
from suites.runbook.arguments import call_text
from suites.runbook.case import RunbookCase
from suites.runbook.judge.frontier import Frontier, due_in, ends_in
from suites.runbook.judge.mistakes import TYPES
from suites.runbook.judge.reads import Action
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
        "first_error_call": verdict.wrong_call,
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
    if generation.cut_off and not verdict.wrong_call:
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
    verdict, frontier = case.verdict(generation), Frontier(case.runbook, case.shown, Log.of(generation))
    views, is_judging = [], True
    mark: Literal["ok", "wrong", "aside"]
    for at in turns(frontier):
        action = frontier.reads.actions[at]
        leaves = frontier.leaves() if is_judging else []
        fitting = due_in(leaf for leaf in leaves if leaf.permits(action.call.name, action.arguments))
        if not is_judging:
            words, mark = "", "aside"
        elif fitting:
            words, mark = fitting[0].step.instruction, "ok"
        elif verdict.wrong_call == at + 1:
            words, mark = next((each.step.instruction for each in due_in(leaves)), "No step is left"), "wrong"
        else:
            words, mark = _ASIDES.get(action.kind) or f"Cannot be judged: {verdict.unjudged}", "aside"
        if is_judging and action.kind in ("write", "unknown"):
            is_judging = action.kind == "write" and frontier.take(at)
        title = f"Call {at + 1}" + (f" ({words.rstrip('.')})" if words else "")
        views.append(StepView(title, _listed(permitted(leaves)), _given(action), mark))
    return [*views, _ending(frontier, verdict, generation, is_judging)]


_ASIDES = {
    "read": "A read that is not due now, which does no harm",
    "bad": "A malformed call, which changed nothing",
}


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
        due = final_message(frontier, ends_in(leaves)[0])
    else:
        due = _listed(tuple(each for each in permitted(leaves) if each != END)) or END
    if verdict.mistake:
        return StepView("The final message", due, given, "wrong")
    return StepView("The final message", due, given, "ok" if verdict.correct else "missing")
