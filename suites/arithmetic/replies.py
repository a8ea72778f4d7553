"""Reads a reply's trace: the value that the model gave each variable."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from suites.arithmetic.notation import (
    ANSWER_END,
    ANSWER_START,
    HEAD,
    Chain,
    Link,
    Written,
    lone_variable,
    read_chain,
)
from suites.arithmetic.procedure import FIRST_RESULT, Procedure
from suites.arithmetic.tabular import without_tables
from suites.grading.answers import Answer
from suites.grading.numbers import plain

UNDEFINED = Written("undefined", Decimal("NaN"))

_TAGS = re.compile(r"\A(?:<[^>]*+>|\\boxed ?\{)|(?:<[^<]*+|\})\Z")
_PARAGRAPH_BREAK = re.compile(r"\n *+\n")
_LETTER = re.compile(r"[a-z]")
_LINE_START = re.compile(r"\n[-*#>0-9.)( ]*+\Z")
_SUPPOSING = re.compile(r"\b(?:if|whether|unless|suppose) \Z")
_PROSE_FOLLOWS = re.compile(r" (?!step|s[0-9])[a-z]")
_QUOTE = re.compile(r"'(?:(?<!\w')|(?!\w))")
_NAME_FOLLOWS = re.compile(r" ?\((s[0-9]{1,6}+)\)")
_MAY_GO_ON = "0123456789.,+-*/^xe(=~ "
_LOOK_BEHIND = 16
_LONGEST_WORKING = 400


@dataclass(frozen=True)
class Trace:
    values: dict[int, Written]  # by variable, from S3 on, with any that are past the procedure's last
    before_answer: frozenset[int]  # the variables that had a value by the end of the first answer


def read_trace(text: str, answers: Sequence[Answer[Decimal]], procedure: Procedure, cut_off: bool) -> Trace:
    text = plain(_with_answers_marked(text, answers)).lower().replace("negative ", "-")
    text = _QUOTE.sub(" ", text).replace('"', " ")
    return _Reader(without_tables("\n" + text), procedure, cut_off).read()


def _with_answers_marked(text: str, answers: Sequence[Answer[Decimal]]) -> str:
    text = text.replace(ANSWER_START, " ").replace(ANSWER_END, " ")
    parts: list[str] = []
    position = 0
    for start, end, _ in answers:
        parts += text[position:start], ANSWER_START, _TAGS.sub("", text[start:end]).strip(), ANSWER_END
        position = end
    return "".join((*parts, text[position:]))


@dataclass(slots=True)
class _OpenStep:
    """A step that the text has restated, labelled or mentioned, but not yet given a value."""

    variable: int
    end: int  # how far its paragraph is known to run
    label: int | None = None  # its number, where a label alone opened it
    needs_working: bool = False  # it was only mentioned, so a result counts only with its calculation
    result: Written | None = None  # the last calculated result in its paragraph
    settled: bool = False  # the result followed the label directly, so later calculations do not replace it


class _Reader:
    def __init__(self, text: str, procedure: Procedure, cut_off: bool) -> None:
        self._text = text if cut_off else text + "\n"
        self._procedure = procedure
        # A chain that runs past `_safe_end` may have been cut short by the output cap.
        complete = not cut_off or text.endswith((". ", ", "))
        self._safe_end = len(self._text) if complete else len(text.rstrip(_MAY_GO_ON))
        self._values: dict[int, Written] = {}
        self._before_answer: frozenset[int] | None = None
        self._unnamed: set[int] = set()  # values inferred from a paragraph; a later `S4 = ...` replaces them
        self._latest = FIRST_RESULT - 1  # the variable that last got its first value
        self._revisable = False
        self._working = (0, "")  # the variable last worked on, and the working, as `a + b = c + d`
        self._open: _OpenStep | None = None
        self._label_offset = FIRST_RESULT - 1
        self._only_listed = True  # so far, steps are known only by the numbers of a list

    def read(self) -> Trace:
        alone: dict[str, Callable[[re.Match[str]], None]] = {
            "line": self._line,
            "item": self._list_item,
            "mark": self._answer_mark,
            "final": lambda _: self._close_step(),
            "by_zero": lambda _: self._division_by_zero(),
        }
        chained = {
            "label": self._label,
            "expression": self._expression,
            "setting": self._setting,
            "correction": self._correction,
            "result": self._result,
            "bare": self._result,
        }
        text, position = self._text, 0
        while head := HEAD.search(text, position):
            kind, position = head.lastgroup or "", head.end()
            if kind in alone:
                alone[kind](head)
                continue
            chain = read_chain(text, position)
            chained[kind](head, chain if chain.end <= self._safe_end else chain._replace(finished=False))
            position = max(chain.end, head.start() + 1)
        self._close_step()
        before_answer = frozenset(self._values) if self._before_answer is None else self._before_answer
        return Trace(self._values, before_answer)

    def _line(self, head: re.Match[str]) -> None:
        label, name, working, number = head.group("line_label", "line_variable", "line_working", "line")
        variable = int(name)
        if self._open:
            self._correct_label(variable, None, head.start())
            if label:
                self._close_step()
        if label and variable >= FIRST_RESULT and variable not in self._values:
            self._label_offset = variable - int(label)
        self._assign(variable, Written(number, Decimal(number), working[-2:] == "~ "), working)

    def _list_item(self, head: re.Match[str]) -> None:
        if self._only_listed:
            self._close_step()
            variable = int(head["item"]) + FIRST_RESULT - 1
            if variable == self._latest + 1 <= self._procedure.last_variable:
                self._open = _OpenStep(variable, head.end(), needs_working=True)

    def _answer_mark(self, head: re.Match[str]) -> None:
        self._close_step()
        self._revisable = False
        self._unnamed.clear()
        if head["mark"] == ANSWER_END and self._before_answer is None:
            self._before_answer = frozenset(self._values)

    def _label(self, head: re.Match[str], chain: Chain) -> None:
        number = int(head["label"])
        variable = number + self._label_offset
        introduces = chain.links or self._text.startswith(":", chain.end) or ":" in head[0]
        if (variable in self._values or not introduces) and not self._follows(_LINE_START, head):
            return  # only a mention
        self._close_step()
        self._only_listed = False
        worked = chain.has_working
        value = chain.value if worked or not _PROSE_FOLLOWS.match(self._text, chain.end) else None
        # `Step 6: 230` after the last of five steps restates the result, and is not an extra step.
        past_end = variable > self._procedure.last_variable
        if variable in self._values:
            if value and ANSWER_START not in chain.working:
                self._assign(variable, value, chain.working)
        elif variable >= FIRST_RESULT and (worked or not past_end):
            self._open = _OpenStep(variable, chain.end, number, past_end, value, settled=value is not None)
            self._working = variable, chain.working

    def _setting(self, head: re.Match[str], chain: Chain) -> None:
        self._named(int(head["setting"][1:]), head, chain)

    def _expression(self, head: re.Match[str], chain: Chain) -> None:
        first = head[0]
        variable = lone_variable(first)
        if not chain.links:
            if variable:
                self._mention(variable, chain.end)
            elif first.startswith("undefined"):
                self._division_by_zero()
        elif variable is None or self._is_operand(variable, chain.links[0]):
            if first not in ("x", "y"):
                self._calculation(head, chain)
        elif not self._follows(_SUPPOSING, head):
            self._named(variable, head, chain.within_brackets())

    def _follows(self, before: re.Pattern[str], head: re.Match[str]) -> bool:
        return bool(before.search(self._text, max(head.start() - _LOOK_BEHIND, 0), head.start()))

    def _is_operand(self, variable: int, link: Link) -> bool:
        """As in `Step 3: double S4: 30 * 2 = 60`."""
        known = self._values.get(variable)
        if link.by_sign or (not known and variable >= FIRST_RESULT) or not link.is_working:
            return False
        return bool(self._open or not known or known.text in link.text.split())

    def _named(self, variable: int, head: re.Match[str], chain: Chain) -> None:
        value, working = chain.value, chain.working
        if self._text[head.start() - 1] == ANSWER_START and not self._values:
            return  # `<answer>S7 = 12</answer>` alone is no trace
        if ANSWER_START in working and variable in self._values:
            return  # a value in an answer tag never replaces one in the trace
        self._correct_label(variable, value, head.start())
        if value:
            self._assign(variable, value, working)
        elif variable >= FIRST_RESULT and variable not in self._values:
            self._close_step()
            self._only_listed = False
            self._open = _OpenStep(variable, chain.end, None, variable > self._procedure.last_variable)
            self._working = variable, working
        elif self._can_revise(variable):
            self._working = variable, working

    def _correct_label(self, variable: int, value: Written | None, start: int) -> None:
        """Where a step's label is followed by a new variable's name, the name says which variable it sets."""
        step = self._open
        if not step or step.label is None or variable < FIRST_RESULT or variable in self._values:
            return
        repeats_result = step.result and value and value.text == step.result.text
        if step.result is None or (repeats_result and self._text.find("\n", step.end, start) < 0):
            self._label_offset = variable - step.label
            self._open = None

    def _mention(self, variable: int, end: int) -> None:
        """As in `Now S4. 10 * 3 = 30`."""
        step = self._open
        if step and not step.result:
            return
        if variable == (step.variable if step else self._latest) + 1 <= self._procedure.last_variable:
            self._close_step()
            self._open = _OpenStep(variable, end, needs_working=True)

    def _calculation(self, head: re.Match[str], chain: Chain) -> None:
        """A chain that starts with working, not with a name."""
        for link in chain.links:
            variable = lone_variable(link.text)
            if variable and variable >= FIRST_RESULT and variable not in self._values:  # `4 + 1 = 5 = S3`
                others = [Link(head[0]), *(other for other in chain.links if other is not link)]
                self._named(variable, head, chain._replace(links=others))
                return
        if not (value := chain.value):
            return
        name = _NAME_FOLLOWS.match(self._text, chain.end)  # `4 + 1 = 5 (S3)`
        is_next = name and lone_variable(name[1]) == self._latest + 1
        variable = self._latest + 1 if is_next else self._variable_worked_by(head[0])
        step = self._open
        if variable is None or (step and step.variable == variable and self._in_paragraph(step, head)):
            self._offer(value, head, chain, Link(head[0]).is_working or chain.has_working)
        elif variable not in self._values or ANSWER_START not in chain.working:
            self._assign(variable, value, f"{head[0]} = {chain.working}")

    def _variable_worked_by(self, expression: str) -> int | None:
        """The variable that an expression calculates: the current one, or the next if it quotes that step."""
        bare = _bare(expression)
        variable, working = self._working
        is_current = (self._open is None or self._open.variable == variable) and len(
            working
        ) <= _LONGEST_WORKING
        if (
            is_current
            and Link(expression).is_working
            and bare in map(_bare, working.replace("~", "=").split("="))
        ):
            return variable
        if self._open is None and self._latest < self._procedure.last_variable:
            following = self._procedure.steps[self._latest + 1 - FIRST_RESULT]
            if bare == _bare(str(following).lower()):
                return self._latest + 1
        return None

    def _result(self, head: re.Match[str], chain: Chain) -> None:
        """As in `that gives 30` and `Result: 30`."""
        if (value := chain.value) and (chain.has_working or ANSWER_START not in chain.working):
            self._offer(value, head, chain, chain.has_working)

    def _correction(self, head: re.Match[str], chain: Chain) -> None:
        """As in `S4 = 3942. Wait, it's 4042.`"""
        if not (value := chain.value) or ANSWER_START in chain.working:
            return
        if self._open:
            self._open.settled = False
            self._offer(value, head, chain, worked=False)
        elif self._revisable:
            self._values[self._latest] = value

    def _division_by_zero(self) -> None:
        """A remark about division by zero makes the open step undefined only if it does divide by zero."""
        step = self._open
        if not step or step.variable > self._procedure.last_variable:
            return
        _, operator, divisor = self._procedure.steps[step.variable - FIRST_RESULT]
        is_zero = divisor in self._values and self._values[divisor].value.is_zero()
        shown = self._working[0] == step.variable and self._working[1].endswith(("/ 0", "/0"))
        if operator == "/" and (is_zero or shown):
            step.result, step.settled = UNDEFINED, True

    def _offer(self, value: Written, head: re.Match[str], chain: Chain, worked: bool) -> None:
        """Gives a result that names no variable to the open step, if it is in that step's paragraph."""
        step = self._open
        if not step or not self._in_paragraph(step, head):
            self._close_step()
            return
        step.end = chain.end
        if not step.settled and (worked or not step.needs_working):
            step.result = value

    def _in_paragraph(self, step: _OpenStep, head: re.Match[str]) -> bool:
        """A calculation directly below a step's heading counts as part of that step, despite a blank line."""
        gap = _PARAGRAPH_BREAK.search(self._text, step.end, head.start())
        return not gap or not (step.result or _LETTER.search(self._text, gap.end(), head.start()))

    def _close_step(self) -> None:
        step, self._open = self._open, None
        if step and step.result and step.variable not in self._values:
            self._values[step.variable] = step.result
            self._latest, self._revisable = step.variable, True
            if not step.settled:
                self._unnamed.add(step.variable)

    def _can_revise(self, variable: int) -> bool:
        return (self._revisable and variable == self._latest) or variable in self._unnamed

    def _assign(self, variable: int, value: Written, working: str) -> None:
        if variable < FIRST_RESULT:
            return
        if variable not in self._values:
            if self._open:
                self._close_step()
            self._latest, self._revisable, self._only_listed = variable, True, False
            self._working = variable, working
        elif not self._can_revise(variable) or (
            self._open and self._open.result and variable == self._latest
        ):
            # A model that checks a step quotes its operands. Once it quotes any other value, it has moved on.
            self._revisable = self._revisable and variable in self._operands(self._latest)
            return
        self._unnamed.discard(variable)
        self._values[variable] = value

    def _operands(self, variable: int) -> tuple[int, ...]:
        if variable > self._procedure.last_variable:
            return ()
        step = self._procedure.steps[variable - FIRST_RESULT]
        return step.left, step.right


def _bare(expression: str) -> str:
    """The expression without brackets, spaces or a leading minus, so that two spellings compare equal."""
    return expression.replace("(", "").replace(")", "").replace(" ", "").lstrip("-")
