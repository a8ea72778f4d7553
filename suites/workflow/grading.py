"""Accuracy, the first wrong step and the failure taxonomy for a workflow's replies."""

import re
from bisect import bisect_left
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

from suites.base import Generation, Item, StepView
from suites.grading import taxonomy
from suites.grading.answers import (
    Answer,
    are_boxes,
    is_announced,
    visible_span,
    whole_text,
    without_reasoning,
)
from suites.grading.numbers import canonical
from suites.measures import Column, Measures, Scalar
from suites.workflow.answers import AnswerReader, Outputs
from suites.workflow.items import Problem
from suites.workflow.replay import Followed, Judged, replay, replay_object, values_by_key
from suites.workflow.replies import Assignment, assignments
from suites.workflow_language.procedure import all_steps, label
from suites.workflow_language.values import Simple, places, settled, shown
from suites.workflow_language.written_values import read_value

MEASURES = Measures(
    axes={},
    scores={
        "final_correct": Column(bool, "Final answer correct"),
        "first_correct": Column(bool, "First answer correct"),
        "any_correct": Column(bool, "Any answer correct"),
        "steps_correct": taxonomy.STEPS_CORRECT,
        "all_steps_correct": Column(bool, "Every step and the answer correct"),
        "final_answer": Column(str, "Final answer"),
        "wrong_outputs": Column(str, "Wrong outputs"),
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
    wrong_outputs="wrong_outputs",
)
_MAX_EXTRA_SHOWN = 20
_MAX_SHOWN = 200
_FINISHED_PART = re.compile(r".*(?:(?=\n)|</answer>)", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class _ParsedReply:
    reader: AnswerReader
    answers: list[Answer[Outputs]]
    final: Outputs | None
    written: list[Assignment]  # everywhere, reasoning included
    trace: Followed
    # The trace is that of a JSON object. Its author chose which steps it holds, so one left out is no error.
    from_object: bool = False

    @property
    def problem(self) -> Problem:
        return self.reader.problem

    def is_right(self, outputs: Outputs | None) -> bool:
        return not self.reader.wrong(outputs)

    def counts(self, step: Judged) -> bool:
        return step.given is not None or not self.from_object

    @cached_property
    def judged(self) -> list[Judged]:
        return list(filter(self.counts, self.trace.steps))

    @property
    def shows_every_name(self) -> bool:
        shown_names = {each.due.step.name for each in self.judged}
        return all(each.due.step.name in shown_names for each in self.trace.steps)

    @cached_property
    def traced(self) -> bool:
        names = {step.due.step.name for step in self.trace.steps if step.given is not None}
        if self.from_object and not self.shows_every_name:
            names -= {each.step.name for each in self.problem.outputs}
        return bool(names)

    @property
    def flawless(self) -> bool:
        faithful = all(step.faithful for step in self.judged)
        return faithful and not self.trace.extra and self.is_right(self.final)


def grade(item: Item, generation: Generation) -> dict[str, Scalar]:
    reading = _read(item, generation)
    steps, answers, traced = reading.judged, reading.answers, reading.traced
    findings = taxonomy.Findings(
        answers=[answer.value for answer in answers],
        right=[reading.is_right(answer.value) for answer in answers],
        traced=traced,
        answered_early=bool(answers) and not reading.from_object and _is_premature(reading),
        step_missing=any(step.given is None for step in steps),
        step_wrong=traced and any(step.given is not None and not step.faithful for step in steps),
        extra_steps=bool(reading.trace.extra),
    )
    steps_correct = (
        taxonomy.steps_correct(findings, generation) if traced or not reading.from_object else None
    )
    checked, wrong = traced and reading.shows_every_name, reading.reader.wrong(reading.final)
    return {
        "final_correct": not wrong,
        "wrong_outputs": ", ".join(wrong) if reading.problem.procedure.has_named_outputs else None,
        "steps_correct": steps_correct and reading.trace.complete,
        "all_steps_correct": None if steps_correct is None else reading.flawless,
        "final_answer": None if reading.final is None else " | ".join(map(_value_text, reading.final)),
        **_first_error(reading, item.steps),
        "steps_checked": min(len(reading.trace.steps), item.steps) if checked else 0,
        **taxonomy.classify(findings, generation),
    }


def explain(item: Item, generation: Generation) -> list[StepView]:
    reading = _read(item, generation)
    references, views = values_by_key(reading.problem.trace), []
    for step in reading.trace.steps:
        due, values = step.due, references[step.due.key]
        true, own = shown(values.popleft()) if values else "", shown(due.value)
        view = _view(f"{label(due.key)}: {due.step.instruction}", true, step.given, step.faithful)
        views.append(view if own == true else replace(view, follows=own))
    views += [
        StepView(f"{label(each.key)}: this step does not apply", "", each.text.strip()[:_MAX_SHOWN], "wrong")
        for each in reading.trace.extra[:_MAX_EXTRA_SHOWN]
    ]
    outputs, wrong = reading.problem.outputs, reading.reader.wrong(reading.final)
    for due, given in zip(outputs, reading.final or [None] * len(outputs), strict=True):
        title = f"Answer: {due.step.name}" if reading.problem.procedure.has_named_outputs else "Answer"
        views.append(_view(title, shown(due.value), given, due.step.name not in wrong))
    return views


def _read(item: Item, generation: Generation) -> _ParsedReply:
    problem = Problem.of(item)
    reader = AnswerReader(problem)
    text, visible = whole_text(generation), without_reasoning(generation.response)
    start = len(text) - len(generation.response) + visible_span(generation.response)[0]
    if generation.cut_off:
        # The cap may have cut the last line's value in two.
        text = finished[0] if (finished := _FINISHED_PART.match(text)) else ""
    answers, finals = reader.tagged(text), reader.tagged(visible)
    names = {step.name for step in all_steps(problem.procedure.steps)}
    written = assignments(text, names)
    if are_boxes(text, answers):
        in_steps = _step_boxes(problem, text, answers, written, generation.cut_off)
        # A box may hold the last step's whole line, so it counts as given where it ends.
        answers = [each._replace(start=each.end) for each in answers if each.start not in in_steps]
        finals = [each for each in finals if start + each.start not in in_steps]
    if not finals and (untagged := reader.untagged(visible, generation.cut_off)):
        # A caller reads only the last object, so a draft or an echoed example is no first answer.
        answer, given = untagged
        answer = Answer(start + answer.start, start + answer.end, answer.value)
        working = [each for each in written if each.offset < answer.start and each.has_equals_sign]
        trace = replay(problem, working, answer.start)
        # Reasoning is held to the steps only where it shows them all, since nobody asked it to.
        if any(step.given is None for step in trace.steps) or not working:
            trace, working = replay_object(problem, given, answer.start), []
        return _ParsedReply(reader, [*answers, answer], answer.value, working, trace, from_object=not working)
    if _are_only_outputs(problem, written, answers):
        written = []
    trace = replay(problem, _graded_steps(written, start, visible), answers[0].start if answers else None)
    return _ParsedReply(reader, answers, finals[-1].value if finals else None, written, trace)


def _are_only_outputs(problem: Problem, written: list[Assignment], answers: list[Answer[Outputs]]) -> bool:
    """The keys of an answer with several outputs look like steps. Alone, they are no attempt at a trace."""
    outputs = {each.step.name for each in problem.outputs}
    if not (answers and problem.procedure.has_named_outputs):
        return False
    last = answers[-1]
    return all(each.key[0] in outputs and last.start <= each.offset < last.end for each in written)


def _step_boxes(
    problem: Problem, text: str, boxes: list[Answer[Outputs]], written: list[Assignment], cut_off: bool
) -> set[int]:
    """Where each box starts that holds the value of a step, other than the step that is the answer."""
    first = problem.outputs[0]
    runs = [each for each in written if each.key[0] == first.step.name]
    runs_once = sum(each.step.name == first.step.name for each in problem.trace) == 1
    answering = {each.offset for each in (runs if runs_once else runs[-1:])}
    offsets = [each.offset for each in written]
    found: set[int] = set()
    for box in boxes:
        before = bisect_left(offsets, box.end)
        if not before or (step := written[before - 1]).offset in answering or is_announced(text, box):
            continue
        # A reply that stops here of its own accord offers this value as its result.
        if box is boxes[-1] and before == len(written) and len(found) == len(boxes) - 1 and not cut_off:
            continue
        is_on_its_line = text[box.start : box.end] in step.text or box.start < step.offset
        if is_on_its_line or box.value == (read_value(step.text, first.value),):
            found.add(box.start)
    return found


def _graded_steps(written: list[Assignment], start: int, visible: str) -> list[Assignment]:
    """The trace in the reply itself, unless only the reasoning has a fuller one."""
    shown_steps = [each for each in written if start <= each.offset < start + len(visible)]
    names = [{each.key[0] for each in steps if each.has_equals_sign} for steps in (shown_steps, written)]
    return shown_steps if shown_steps and names[0] == names[1] else written


def _is_premature(reading: _ParsedReply) -> bool:
    """The first answer comes before any value for the last step that it needs."""
    wanted = set(reading.problem.procedure.outputs)
    last = next((step for step in reversed(reading.trace.steps) if wanted & {None, step.due.step.name}), None)
    if last is None or not reading.trace.complete:
        return False
    if last.offset is None:
        return True
    earlier = (each.offset for each in reading.written if each.key == last.due.key and each.has_equals_sign)
    return reading.answers[0].start < min(next(earlier, last.offset), last.offset)


def _first_error(reading: _ParsedReply, steps: int) -> dict[str, Scalar]:
    trace = reading.trace
    errors = (place for place, step in enumerate(trace.steps) if not step.faithful and reading.counts(step))
    place = next(errors, None) if reading.traced else None
    if place is None and reading.traced and trace.stopped and trace.extra:
        return {
            "first_error_step": steps,
            "first_error_name": trace.extra[0].key[0],
            "first_error_type": "missed_stop",
        }
    if place is None:
        return dict.fromkeys(["first_error_step", "first_error_name", "first_error_type"])
    return {
        # Where steps are left out, the slip may lie in one of those, so its place is not known.
        "first_error_step": min(place + 1, steps) if reading.shows_every_name else None,
        "first_error_name": trace.steps[place].due.step.name,
        "first_error_type": _error_type(trace, place),
    }


def _error_type(trace: Followed, place: int) -> str:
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


def _value_text(answer: Simple | None) -> str:
    if answer is None:
        return ""
    return canonical(answer) if isinstance(answer, Decimal) else shown(answer).casefold()[:_MAX_SHOWN]


def _view(instruction: str, expected: str, given: Simple | None, right: bool) -> StepView:
    return StepView.judged(instruction, expected, None if given is None else shown(given), right)
