"""Every score of one generation: the paper's, and ours with its diagnosis."""

import re
from decimal import Decimal
from typing import Literal

from suites.arithmetic import paper_scoring
from suites.arithmetic.faithfulness import NO_VALUE, step_errors, with_undefined_propagated
from suites.arithmetic.items import unpack
from suites.arithmetic.procedure import FIRST_RESULT, as_float
from suites.arithmetic.replies import UNDEFINED, read_trace
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.soundness import matches
from suites.base import Generation, Item, StepView
from suites.grading import taxonomy
from suites.grading.answers import Answer, find_answers, whole_text, without_reasoning
from suites.grading.numbers import canonical, plain, read_number
from suites.measures import Column, Scalar

COLUMNS = {
    **paper_scoring.COLUMNS,
    "first_correct": Column(bool, "First-answer accuracy (our scoring)"),
    "any_correct": Column(bool, "Any-answer accuracy (our scoring)"),
    "final_correct": Column(bool, "Final-answer accuracy (our scoring)"),
    "steps_correct": taxonomy.STEPS_CORRECT,
    "answer": Column(str, "First answer"),
    "first_error_step": Column(int, "First wrong step"),
    "first_error_type": Column(str, "First error"),
    "traced_steps": Column(int, "Steps checked"),
    **taxonomy.FLAGS,
    "outcome": Column(str, "Outcome"),
}

_LONGEST_STATEMENT = 300
_SHOWN_CHARACTERS = 70
_UNDEFINED = re.compile(
    r"^(?:[\w ]{0,30}(?:[=:]|\bis) ?)?\W*+(?:undefined|nan|not a number|not defined)"
    r"(?: ?[-(:,.\"'].*| due .*)?$"
    r"|divi(?:sion|de[sd]?|ding)[ _-]by[ _-](?:zero|0(?!\.?[0-9]))|zerodivisionerror|zero division"
)
_DENIAL = re.compile(r"\b(?:no|without|if|unless|or)\b")


def read_answer(content: str) -> Decimal | None:
    """The number in a tag, or NaN where the tag says that there is none."""
    number = read_number(content)
    if number is not None or len(content.strip()) > _LONGEST_STATEMENT:
        return number
    statement = " ".join(plain(content).lower().split())
    said = _UNDEFINED.search(statement)
    return UNDEFINED.value if said and not _DENIAL.search(statement, 0, said.start()) else None


class Diagnosis:
    """One generation, read and set against its item."""

    def __init__(self, item: Item, generation: Generation, settings: ArithmeticSettings) -> None:
        self._generation = generation
        self._tolerance = settings.tolerance
        self._authors_prompt = bool(settings.prompts or (generation.notes or {}).get("authors_prompt"))
        self._procedure, x, y = unpack(item)
        self._references = self._procedure.evaluate(x, y)
        self._text = whole_text(generation)
        self._answers = find_answers(self._text, self._read_answer)
        trace = read_trace(self._text, self._answers, self._procedure, generation.cut_off)
        self._trace = with_undefined_propagated(trace, self._procedure)
        self._errors = step_errors(self._trace, self._procedure, self._references)

    def scores(self) -> dict[str, Scalar]:
        steps = len(self._procedure.steps)
        last = self._procedure.last_variable
        answers = self._answers
        right = [self._is_right(answer) for answer in answers]
        unvalued = sum(error in NO_VALUE for error in self._errors.values())
        traced = unvalued < steps
        error_step, error_type = next(iter(self._errors.items() if traced else ()), (None, None))
        texts = [_answer_text(answer.value) for answer in answers]
        findings = taxonomy.Findings(
            answers=texts,
            right=right,
            traced=traced,
            answered_early=last not in self._trace.before_answer,
            step_missing=unvalued > 0,
            step_wrong=len(self._errors) > unvalued,
            extra_steps=max(self._trace.values, default=0) > last,
        )
        return {
            **paper_scoring.paper_scores(self._text, as_float(self._references[-1]), steps),
            "final_correct": self._final_correct(right),
            "steps_correct": taxonomy.steps_correct(findings, self._generation),
            "answer": texts[0] if texts else None,
            "first_error_step": error_step,
            "first_error_type": error_type,
            "traced_steps": (error_step or steps) if traced else None,
            **taxonomy.classify(findings, self._generation),
        }

    def step_views(self) -> list[StepView]:
        """A line for each step, then for each variable past the last, then for the first answer."""
        procedure, values = self._procedure, self._trace.values
        views = []
        for number, reference in enumerate(self._references[FIRST_RESULT - 1 :], 1):
            written = values.get(number + FIRST_RESULT - 1)
            line, expected = procedure.instruction(number), _shown(str(reference))
            if written is None:
                views.append(StepView(line, expected, None, "missing"))
            else:
                verdict: Literal["ok", "wrong"] = "wrong" if number in self._errors else "ok"
                views.append(StepView(line, expected, _shown(written.text), verdict))
        extra = [variable for variable in values if variable > procedure.last_variable]
        views += [
            StepView(f"S{each} is not in the procedure", "", _shown(values[each].text), "wrong")
            for each in extra
        ]
        return [*views, self._answer_view()]

    def _answer_view(self) -> StepView:
        line, expected = (
            f"Final Step: Return S{self._procedure.last_variable}",
            _shown(str(self._references[-1])),
        )
        if not self._answers:
            return StepView(line, expected, None, "missing")
        first = self._answers[0]
        return StepView(
            line, expected, _shown(_answer_text(first.value)), "ok" if self._is_right(first) else "wrong"
        )

    def _read_answer(self, content: str) -> Decimal | None:
        value = read_answer(content)
        if value is None or not self._authors_prompt:
            return value
        return None if paper_scoring.is_skipped(float(value), as_float(self._references[-1])) else value

    def _is_right(self, answer: Answer[Decimal]) -> bool:
        return matches(answer.value, self._references[-1], self._tolerance)

    def _final_correct(self, right: list[bool]) -> bool:
        reply = without_reasoning(self._generation.response)
        if len(reply) == len(self._text):
            return any(right[-1:])
        return any(map(self._is_right, find_answers(reply, self._read_answer)[-1:]))


def _answer_text(value: Decimal) -> str:
    return UNDEFINED.text if value.is_nan() else canonical(value)


def _shown(number: str) -> str:
    if len(number) > _SHOWN_CHARACTERS:
        return f"{number[:_SHOWN_CHARACTERS]}… ({len(number):,} characters)"
    return UNDEFINED.text if number == "nan" else number
