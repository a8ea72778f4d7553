"""The reader's place in a trace, and the rules for when a value replaces an earlier one."""

import re
from bisect import bisect_right
from dataclasses import dataclass

from suites.arithmetic.procedure import FIRST_RESULT, Procedure
from suites.arithmetic.reader.notation import Written
from suites.arithmetic.reader.trace import Span, Trace, ValueDoubt

_PARAGRAPH_BREAK = re.compile(r"\n *+\n")
_LETTER = re.compile(r"[a-z]")


@dataclass(slots=True)
class OpenStep:
    """A step that the text has restated, labelled or mentioned, but not yet given a value."""

    variable: int
    end: int  # how far its paragraph is known to run
    label: int | None = None  # its number, where a label alone opened it
    needs_working: bool = False  # it was only mentioned, so a result counts only with its calculation
    result: Written | None = None  # the last calculated result in its paragraph
    settled: bool = False  # the result followed the label directly, so later calculations do not replace it
    span: Span = (0, 0)  # of the result's chain


class Cursor:
    def __init__(self, trace: Trace, procedure: Procedure, trials: list[int]) -> None:
        """`trials` holds the offsets at which trial runs start and end, by turns."""
        self.trace = trace
        self.procedure = procedure
        self.trials = trials
        self.open: OpenStep | None = None
        self.latest = FIRST_RESULT - 1  # the variable that last got its first value
        self.revisable = False  # the model has not yet moved on from `latest`
        self.replaceable: set[int] = set()  # values in doubt, until the next answer
        self.working = (0, "")  # the variable last worked on, and the working, as `a + b = c + d`
        self.label_offset = FIRST_RESULT - 1
        self.only_listed = True  # so far, steps are known only by the numbers of a list
        self.answered = False

    def is_new(self, variable: int) -> bool:
        return variable >= FIRST_RESULT and variable not in self.trace.values

    def can_revise(self, variable: int) -> bool:
        return (self.revisable and variable == self.latest) or variable in self.replaceable

    def operands(self, variable: int) -> tuple[int, ...]:
        if variable > self.procedure.last_variable:
            return ()
        return self.procedure.steps[variable - FIRST_RESULT][::2]

    def open_named(self, variable: int, end: int, working: str) -> None:
        self.close_step()
        self.only_listed = False
        self.open = OpenStep(variable, end, None, variable > self.procedure.last_variable)
        self.working = variable, working

    def close_step(self) -> None:
        step, self.open = self.open, None
        if step and step.result and step.variable not in self.trace.values:
            self.latest, self.revisable = step.variable, True
            self._keep(step.variable, step.result, step.span, None if step.settled else ValueDoubt.UNNAMED)

    def correct_label(self, variable: int, value: Written | None, start: int) -> None:
        """Where a step's label is followed by a new variable's name, the name says which variable it sets."""
        step = self.open
        if not step or step.label is None or not self.is_new(variable):
            return
        repeats_result = step.result and value and value.text == step.result.text
        if step.result is None or (repeats_result and self.trace.text.find("\n", step.end, start) < 0):
            self.label_offset = variable - step.label
            self.open = None

    def assign(
        self, variable: int, value: Written, working: str, span: Span, doubt: ValueDoubt | None = None
    ) -> None:
        if variable < FIRST_RESULT:
            return
        if variable not in self.trace.values or self._ends_trial(variable, span):
            if self.open:
                self.close_step()
            self.latest, self.revisable, self.only_listed = variable, True, False
            self.working = variable, working
        elif not self.can_revise(variable) or (self.open and self.open.result and variable == self.latest):
            # A model that checks a step quotes its operands. Once it quotes any other value, it has moved on.
            self.revisable = self.revisable and variable in self.operands(self.latest)
            return
        elif (doubt or self._is_in_trial(span)) and variable not in self.trace.doubts:
            return  # a firm value is not given up for a guess
        self._keep(variable, value, span, doubt)

    def offer(self, value: Written, span: Span, worked: bool) -> None:
        """Gives a result that names no variable to the open step, if it is in that step's paragraph."""
        step = self.open
        if not step or not self.in_paragraph(step, span[0]):
            self.close_step()
            return
        step.end = span[1]
        if not step.settled and (worked or not step.needs_working):
            step.result, step.span = value, span

    def in_paragraph(self, step: OpenStep, start: int) -> bool:
        """A calculation directly below a step's heading counts as part of that step, despite a blank line."""
        text = self.trace.text
        gap = _PARAGRAPH_BREAK.search(text, step.end, start)
        return not gap or not (step.result or _LETTER.search(text, gap.end(), start))

    def doubt(self, variable: int, doubt: ValueDoubt) -> None:
        self.trace.doubts.setdefault(variable, doubt)
        self.replaceable.add(variable)

    def pass_answer_mark(self, is_end: bool) -> None:
        self.close_step()
        self.revisable = False
        self.replaceable.clear()
        if is_end and not self.answered:
            self.trace.before_answer, self.answered = set(self.trace.values), True

    def finish(self) -> Trace:
        if self.open or self.revisable:
            self.trace.in_progress = self.open.variable if self.open else self.latest
        self.pass_answer_mark(is_end=True)
        return self.trace

    def _keep(self, variable: int, value: Written, span: Span, doubt: ValueDoubt | None) -> None:
        self.trace.values[variable], self.trace.spans[variable] = value, span
        if self.trace.doubts.pop(variable, None):
            self.replaceable.discard(variable)
        if self.trials and self._is_in_trial(span):
            self.doubt(variable, ValueDoubt.TRIAL)
        elif doubt:
            self.doubt(variable, doubt)

    def _ends_trial(self, variable: int, span: Span) -> bool:
        return self.trace.doubts.get(variable) is ValueDoubt.TRIAL and not self._is_in_trial(span)

    def _is_in_trial(self, span: Span) -> bool:
        return bisect_right(self.trials, span[1] - 1) % 2 == 1
