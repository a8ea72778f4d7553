"""Every score of one generation: the paper's, and ours with its diagnosis."""

import re
from dataclasses import replace
from decimal import Decimal
from math import isfinite

from suites.arithmetic import paper_scoring
from suites.arithmetic.items import unpack
from suites.arithmetic.procedure import FIRST_RESULT, as_float
from suites.arithmetic.reader.assignments import read_trace
from suites.arithmetic.reader.faithfulness import Judgement, judge, misworked
from suites.arithmetic.reader.notation import is_exact_expression
from suites.arithmetic.reader.step_boxes import step_boxes
from suites.arithmetic.reader.trace import UNDEFINED
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.soundness import is_slip, matches
from suites.base import Generation, Item, StepView
from suites.grading import taxonomy
from suites.grading.answers import (
    Answer,
    answer_tags,
    are_boxes,
    boxes,
    find_answers,
    visible_span,
    whole_text,
)
from suites.grading.numbers import canonical, plain, read_number
from suites.measures import Column, Scalar

FLAGS = {
    **taxonomy.FLAGS,
    "exact_expression": Column(bool, "Left as an expression"),
    "reader_unsure": Column(bool, "Reader unsure"),
}
COLUMNS = {
    **paper_scoring.COLUMNS,
    "first_correct": Column(bool, "First-answer accuracy (our scoring)"),
    "any_correct": Column(bool, "Any-answer accuracy (our scoring)"),
    "final_correct": Column(bool, "Final-answer accuracy (our scoring)"),
    "steps_correct": taxonomy.STEPS_CORRECT,
    "answer": Column(str, "First answer"),
    "answer_error": Column(float, "Relative error of the first answer"),
    "first_error_step": Column(int, "First wrong step"),
    "first_error_type": Column(str, "First error"),
    "traced_steps": Column(int, "Steps checked"),
    **FLAGS,
    "outcome": Column(str, "Outcome"),
}

_LONGEST_STATEMENT = 300
_SHOWN_CHARACTERS = 70
_UNDEFINED = re.compile(
    r"^(?:[\w ]{0,30}(?:[=:]|\bis) ?)?\W*+(?:undefined|nan|not a number|not defined)"
    r"(?: ?[-(:,.\"'].*| due .*)?$"
    r"|divi(?:sion|de[sd]?|ding)[ _-]by[ _-](?:zero|0(?!\.?[0-9]))|zerodivisionerror|zero division"
)
_OR_A_NUMBER = re.compile(r"\b(?:or|maybe|perhaps|possibly|otherwise) -?[0-9]")
_DENIAL = re.compile(r"\b(?:no|without|if|unless|or)\b")


def read_answer(content: str) -> Decimal | None:
    """The number in a tag, or NaN where the tag says that there is none."""
    number = read_number(content)
    if number is not None or len(content.strip()) > _LONGEST_STATEMENT:
        return number
    statement = " ".join(plain(content).lower().split())
    said = _UNDEFINED.search(statement)
    if not said or _DENIAL.search(statement, 0, said.start()) or _OR_A_NUMBER.search(statement, said.start()):
        return None
    return UNDEFINED.value


class GradedReply:
    """One generation, read and set against its item."""

    def __init__(self, item: Item, generation: Generation, settings: ArithmeticSettings) -> None:
        self._generation = generation
        self._tolerance = settings.tolerance
        self._authors_prompt = bool(
            settings.prompts or (generation.notes or {}).get(paper_scoring.AUTHORS_PROMPT_NOTE)
        )
        self._procedure, x, y = unpack(item)
        self._references = self._procedure.evaluate(x, y)
        self._judged: dict[Decimal, bool] = {}  # a looping model gives one answer thousands of times
        self._text = whole_text(generation)
        self._answers = find_answers(self._text, self._read_answer)
        self._trace = read_trace(self._text, self._answers, self._procedure, generation.cut_off, (x, y))
        self._step_boxes: set[int] = set()
        if are_boxes(self._text, self._answers):
            self._step_boxes = step_boxes(
                self._text, self._answers, self._trace, self._procedure.last_variable
            )
        if self._step_boxes:
            self._answers = [each for each in self._answers if each.start not in self._step_boxes]
            self._trace = read_trace(self._text, self._answers, self._procedure, generation.cut_off, (x, y))

    def scores(self) -> dict[str, Scalar]:
        steps = len(self._procedure.steps)
        last = self._procedure.last_variable
        verdict = self._verdict(whole=False)
        right = [self._is_right(answer) for answer in self._answers]
        traced = len(verdict.missing) < steps
        error_step, error_type = self._first_error(verdict) if traced else (None, None)
        texts = [_answer_text(answer.value) for answer in self._answers]
        findings = taxonomy.Findings(
            answers=texts,
            right=right,
            traced=traced,
            answered_early=last not in self._trace.before_answer,
            step_missing=bool(verdict.missing),
            step_wrong=bool(verdict.wrong),
            extra_steps=max(self._trace.values, default=0) > last,
        )
        steps_correct = taxonomy.steps_correct(findings, self._generation)
        unsure = min(verdict.unsure, default=last + 1) <= last
        return {
            **paper_scoring.paper_scores(self._text, as_float(self._references[-1]), steps),
            "final_correct": self._final_correct(right),
            "steps_correct": None if steps_correct and unsure else steps_correct,
            "answer": texts[0] if texts else None,
            "answer_error": self._answer_error(),
            "first_error_step": error_step,
            "first_error_type": error_type,
            "traced_steps": (error_step or steps) if traced else None,
            "exact_expression": bool(self._steps_left_as_expressions() or self._answer_left_as_expression()),
            "reader_unsure": unsure,
            **taxonomy.classify(findings, self._generation),
        }

    def step_views(self) -> list[StepView]:
        """A line for each step, then for each variable past the last, then for the first answer."""
        procedure, values = self._procedure, self._trace.values
        verdict = self._verdict(whole=True)
        wrong, expressions = set(verdict.wrong), self._steps_left_as_expressions()
        views = []
        for variable, reference in enumerate(self._references[FIRST_RESULT - 1 :], FIRST_RESULT):
            line, expected = procedure.instruction(variable - FIRST_RESULT + 1), _shown(str(reference))
            given = _shown(values[variable].text) if variable in values else None
            if variable in expressions:
                line += f" (left as {_shown(expressions[variable])})"
            elif variable in verdict.unsure:
                line += " (the reader is unsure)"
            view = StepView.judged(line, expected, given, variable not in wrong)
            views.append(replace(view, verdict="missing") if variable in verdict.unsure else view)
        extra = [variable for variable in values if variable > procedure.last_variable]
        views += [
            StepView(f"S{each} is not in the procedure", "", _shown(values[each].text), "wrong")
            for each in extra
        ]
        return [*views, self._answer_view()]

    def misworked_steps(self) -> int:
        verdict = self._verdict(whole=False)
        end = min((*verdict.wrong, *verdict.missing, *verdict.unsure, self._procedure.last_variable + 1))
        return misworked(self._trace, self._procedure, self._references, end)

    def _verdict(self, whole: bool) -> Judgement:
        answers = [answer.value for answer in self._answers]
        return judge(self._trace, self._procedure, self._references, answers, whole)

    def _first_error(self, verdict: Judgement) -> tuple[int | None, str | None]:
        variable = min(verdict.wrong[:1] + verdict.missing[:1], default=None)
        if variable is None:
            return None, None
        if variable in self._trace.values:
            return variable - FIRST_RESULT + 1, verdict.first_wrong_type
        none_after = len(verdict.missing) > self._procedure.last_variable - variable
        return variable - FIRST_RESULT + 1, "stopped_early" if none_after else "skipped_step"

    def _steps_left_as_expressions(self) -> dict[int, str]:
        """Not the step where the cap fell, which the model might have gone on to work out."""
        trace = self._trace
        return {
            variable: expression
            for variable, expression in trace.expressions.items()
            if variable not in trace.values
            and (not trace.cut_off or variable + 1 in trace.values or variable + 1 in trace.expressions)
        }

    def _answer_left_as_expression(self) -> str | None:
        if self._answers:
            return None
        contents = dict.fromkeys(each.value for each in (*answer_tags(self._text), *boxes(self._text)))
        short = (content for content in contents if len(content) <= _LONGEST_STATEMENT)
        last_links = (plain(content).lower().rpartition("=")[2].strip() for content in short)
        return next(filter(is_exact_expression, last_links), None)

    def _answer_view(self) -> StepView:
        line = f"Final Step: Return S{self._procedure.last_variable}"
        if expression := self._answer_left_as_expression():
            line += f" (left as {_shown(expression)})"
        given = _shown(_answer_text(self._answers[0].value)) if self._answers else None
        is_right = any(map(self._is_right, self._answers[:1]))
        return StepView.judged(line, _shown(str(self._references[-1])), given, is_right)

    def _read_answer(self, content: str) -> Decimal | None:
        value = read_answer(content)
        if value is None or not self._authors_prompt:
            return value
        return None if paper_scoring.is_skipped(float(value), as_float(self._references[-1])) else value

    def _answer_error(self) -> float | None:
        if not self._answers:
            return None
        given, due = float(self._answers[0].value), as_float(self._references[-1])
        error = abs(given - due) / (abs(due) or 1)
        # An undefined answer, or one too large for a float, is either right or of no known size.
        return error if isfinite(error) else 0.0 if self._is_right(self._answers[0]) else None

    def _is_right(self, answer: Answer[Decimal]) -> bool:
        value = answer.value
        if value not in self._judged:
            is_near = matches(value, self._references[-1], self._tolerance)
            self._judged[value] = is_near and not is_slip(value, self._references, self._tolerance)
        return self._judged[value]

    def _final_correct(self, right: list[bool]) -> bool:
        response = self._generation.response
        start, end = visible_span(response)
        if end - start == len(self._text):
            return any(right[-1:])
        offset = len(self._text) - len(response) + start
        answers = find_answers(response[start:end], self._read_answer)
        finals = [each for each in answers if offset + each.start not in self._step_boxes]
        return any(map(self._is_right, finals[-1:]))


def _answer_text(value: Decimal) -> str:
    return UNDEFINED.text if value.is_nan() else canonical(value)


def _shown(number: str) -> str:
    if len(number) > _SHOWN_CHARACTERS:
        return f"{number[:_SHOWN_CHARACTERS]}… ({len(number):,} characters)"
    return UNDEFINED.text if number == "nan" else number
