"""Accuracy, the first wrong step and the failure taxonomy for a workflow's replies."""

from dataclasses import dataclass
from decimal import Decimal
from functools import partial

from suites.base import Generation, Item, StepView
from suites.custom.items import Problem
from suites.custom.procedure import all_steps, label
from suites.custom.replay import Judged, Replay, replay
from suites.custom.replies import Written, agrees, assignments, read_answer
from suites.custom.values import Simple, places, settled, shown
from suites.grading import taxonomy
from suites.grading.answers import Answer, find_answers, visible_span, whole_text, without_reasoning
from suites.grading.numbers import canonical
from suites.measures import Column, Measures, Scalar

MEASURES = Measures(
    axes={},
    scores={
        "final_correct": Column(bool, "Final answer correct"),
        "first_correct": Column(bool, "First answer correct"),
        "any_correct": Column(bool, "Any answer correct"),
        "steps_correct": taxonomy.STEPS_CORRECT,
        "all_steps_correct": Column(bool, "Every step and the answer correct"),
        "final_answer": Column(str, "Final answer"),
        "outcome": Column(str, "Outcome"),
        "first_error_step": Column(int, "First wrong step"),
        "first_error_name": Column(str, "First wrong at"),
        "first_error_type": Column(str, "First error"),
        "steps_checked": Column(int, "Steps checked"),
        **taxonomy.FLAGS,
    },
    # What a caller of the deployed workflow would receive.
    headline="final_correct",
    outcomes=taxonomy.OUTCOMES,
    summary=("first_correct", "steps_correct", "all_steps_correct", "first_error_name"),
    flags=tuple(taxonomy.FLAGS),
    mixes=("outcome", "first_error_name", "first_error_type"),
    traced="steps_checked",
    answer="final_answer",
)
_MAX_EXTRA_SHOWN = 20
_MAX_SHOWN = 200


@dataclass(frozen=True)
class _ParsedReply:
    problem: Problem
    answers: list[Answer[Simple]]
    final: Simple | None
    written: list[Written]  # everywhere, reasoning included
    trace: Replay

    def is_right(self, value: Simple | None) -> bool:
        return value is not None and agrees(self.problem.answer.step, self.problem.answer.value, value)

    @property
    def flawless(self) -> bool:
        faithful = all(step.faithful for step in self.trace.steps)
        return faithful and not self.trace.extra and self.is_right(self.final)


def grade(item: Item, generation: Generation) -> dict[str, Scalar]:
    reading = _read(item, generation)
    steps, answers = reading.trace.steps, reading.answers
    traced = any(step.given is not None for step in steps)
    findings = taxonomy.Findings(
        answers=[answer.value for answer in answers],
        right=[reading.is_right(answer.value) for answer in answers],
        traced=traced,
        answered_early=bool(answers) and _is_premature(reading),
        step_missing=any(step.given is None for step in steps),
        step_wrong=any(step.given is not None and not step.faithful for step in steps),
        extra_steps=bool(reading.trace.extra),
    )
    steps_correct = taxonomy.steps_correct(findings, generation)
    return {
        "final_correct": reading.is_right(reading.final),
        "steps_correct": steps_correct and reading.trace.complete,
        "all_steps_correct": None if steps_correct is None else reading.flawless,
        "final_answer": _answer_text(reading.final),
        **_first_error(reading.trace if traced else Replay([], []), item.steps),
        "steps_checked": min(len(steps), item.steps) if traced else 0,
        **taxonomy.classify(findings, generation),
    }


def explain(item: Item, generation: Generation) -> list[StepView]:
    reading = _read(item, generation)
    views = [
        _view(
            f"{label(step.due.key)}: {step.due.step.instruction}", step.due.value, step.given, step.faithful
        )
        for step in reading.trace.steps
    ]
    views += [
        StepView(f"{label(each.key)}: this step does not apply", "", each.text.strip()[:_MAX_SHOWN], "wrong")
        for each in reading.trace.extra[:_MAX_EXTRA_SHOWN]
    ]
    return [
        *views,
        _view("Answer", reading.problem.answer.value, reading.final, reading.is_right(reading.final)),
    ]


def _read(item: Item, generation: Generation) -> _ParsedReply:
    problem = Problem.of(item)
    read = partial(read_answer, like=problem.answer.value)
    text, visible = whole_text(generation), without_reasoning(generation.response)
    if generation.cut_off:
        # The cap may have cut the last line's value in two.
        text = text[: max(text.rfind("\n"), text.lower().rfind("</answer>") + len("</answer>"), 0)]
    answers, finals = find_answers(text, read), find_answers(visible, read)
    written = assignments(text, {step.name for step in all_steps(problem.procedure.steps)})
    trace = replay(
        problem, _graded_steps(written, generation, visible), answers[0].start if answers else None
    )
    return _ParsedReply(problem, answers, finals[-1].value if finals else None, written, trace)


def _graded_steps(written: list[Written], generation: Generation, visible: str) -> list[Written]:
    """The trace in the reply itself, unless only the reasoning has a fuller one."""
    whole = whole_text(generation)
    start = len(whole) - len(generation.response) + visible_span(generation.response)[0]
    shown_steps = [each for each in written if start <= each.offset < start + len(visible)]
    names = [{each.key[0] for each in steps if each.has_equals_sign} for steps in (shown_steps, written)]
    return shown_steps if shown_steps and names[0] == names[1] else written


def _is_premature(reading: _ParsedReply) -> bool:
    """The first answer comes before any value for the step that gives it."""
    wanted = reading.problem.procedure.answer
    last = next(
        (step for step in reversed(reading.trace.steps) if wanted in (None, step.due.step.name)), None
    )
    if last is None or not reading.trace.complete:
        return False
    if last.offset is None:
        return True
    earlier = (each.offset for each in reading.written if each.key == last.due.key and each.has_equals_sign)
    return reading.answers[0].start < min(next(earlier, last.offset), last.offset)


def _first_error(trace: Replay, steps: int) -> dict[str, Scalar]:
    place = next((place for place, step in enumerate(trace.steps) if not step.faithful), None)
    if place is None:
        return dict.fromkeys(["first_error_step", "first_error_name", "first_error_type"])
    return {
        "first_error_step": min(place + 1, steps),
        "first_error_name": trace.steps[place].due.step.name,
        "first_error_type": _error_type(trace, place),
    }


def _error_type(trace: Replay, place: int) -> str:
    step = trace.steps[place]
    if step.given is not None:
        return "rounding" if _is_rounding(step) else "wrong_value"
    after = max((each.offset or 0 for each in trace.steps[:place]), default=-1)
    later = [each.offset for each in trace.steps[place:] if each.offset is not None]
    if any(after < each.offset and (not later or each.offset < later[0]) for each in trace.extra):
        return "wrong_branch"
    return "skipped_step" if later else "stopped_early"


def _is_rounding(step: Judged) -> bool:
    """Off by at most one unit in the last decimal place of the shorter of the two numbers."""
    if not (isinstance(step.due.value, Decimal) and isinstance(step.given, Decimal)):
        return False
    due = settled(step.due.value)
    decimals = min(places(due), max(places(step.given), 2))
    return decimals > 0 and abs(step.given - due) <= Decimal(f"1e-{decimals}")


def _answer_text(answer: Simple | None) -> str | None:
    if answer is None:
        return None
    return canonical(answer) if isinstance(answer, Decimal) else shown(answer).casefold()[:_MAX_SHOWN]


def _view(instruction: str, expected: Simple, given: Simple | None, right: bool) -> StepView:
    if given is None:
        return StepView(instruction, shown(expected), None, "missing")
    return StepView(instruction, shown(expected), shown(given), "ok" if right else "wrong")
