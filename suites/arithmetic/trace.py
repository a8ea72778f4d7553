"""Reads the value that a model gave each variable."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from suites.answers import Answer
from suites.arithmetic.notation import (
    ANSWER_END,
    ANSWER_START,
    STATEMENT,
    Link,
    Written,
    chain_value,
    is_working,
    links_of,
    lone_variable,
    within_brackets,
)
from suites.arithmetic.procedure import FIRST_RESULT, Procedure
from suites.arithmetic.tabular import without_tables
from suites.numbers import plain

UNDEFINED = Written("undefined", Decimal("NaN"))

_TAGS = re.compile(r"\A(?:<[^>]*+>|\\boxed ?\{)|(?:<[^<]*+|\})\Z")
_PARAGRAPH_BREAK = re.compile(r"\n *+\n")
_LETTER = re.compile(r"[a-z]")
_LINE_START = re.compile(r"\n[-*#>0-9.)( ]*+\Z")
_SUPPOSING = re.compile(r"\b(?:if|whether|unless|suppose) \Z")
_PROSE_FOLLOWS = re.compile(r" [a-z]")
_NOT_EXPRESSION = re.compile(r"[() ]|^-")
_LINK_SIGN = re.compile(r"[=~]")
_MAY_GO_ON = "0123456789.,+-*/^xe(=~ "
_LOOK_BEHIND = 16
_LONGEST_WORKING = 400


@dataclass(frozen=True)
class Trace:
    values: dict[int, Written]  # by variable, from S3 on, with any that are past the procedure's last
    before_answer: frozenset[int]  # the variables that had a value by the end of the first answer


def read_trace(text: str, answers: Sequence[Answer[Decimal]], procedure: Procedure, cut_off: bool) -> Trace:
    marked = _with_answers_marked(text, answers)
    prepared = without_tables("\n" + plain(marked).lower().replace('"', " ").replace("negative ", "-"))
    return _Reader(prepared, procedure, cut_off).read()


def _with_answers_marked(text: str, answers: Sequence[Answer[Decimal]]) -> str:
    text = text.replace(ANSWER_START, " ").replace(ANSWER_END, " ")
    parts = []
    position = 0
    for start, end, _ in answers:
        parts += text[position:start], ANSWER_START, _TAGS.sub("", text[start:end]).strip(), ANSWER_END
        position = end
    return "".join((*parts, text[position:]))


@dataclass(slots=True)
class _OpenStep:
    """A step that was restated, labelled or mentioned, and that waits for a value."""

    variable: int
    end: int  # how far its paragraph is known to run
    label: int | None = None  # its number, where a label alone opened it
    needs_working: bool = False  # it is too uncertain to take a bare result
    result: Written | None = None  # the last calculated result in its paragraph
    settled: bool = False  # the result ended the label's own chain, so later sums are only checks


class _Reader:
    def __init__(self, text: str, procedure: Procedure, cut_off: bool) -> None:
        self._text = text if cut_off else text + "\n"
        self._procedure = procedure
        # A chain that runs past here may have been going on when the cap fell.
        complete = not cut_off or text.endswith((". ", ", "))
        self._safe_end = len(self._text) if complete else len(text.rstrip(_MAY_GO_ON))
        self._values: dict[int, Written] = {}
        self._before_answer: frozenset[int] | None = None
        self._unnamed: set[int] = set()  # values taken from a paragraph, which a named one outranks
        self._latest = FIRST_RESULT - 1  # the variable that last got its first value
        self._revisable = False
        self._working = (0, "")  # the variable last worked on, and the working, as `a + b = c + d`
        self._open: _OpenStep | None = None
        self._label_offset = FIRST_RESULT - 1
        self._only_listed = True  # so far, steps are known only by the numbers of a list

    def read(self) -> Trace:
        handlers = {
            "line": self._line,
            "item": self._list_item,
            "mark": self._answer_mark,
            "final": lambda _: self._close_step(),
            "label": self._label,
            "setting": self._setting,
            "chain": self._chain,
            "correction": self._correction,
            "by_zero": self._division_by_zero,
            "result": self._result,
            "bare": self._result,
        }
        for match in STATEMENT.finditer(self._text):
            handlers[str(match.lastgroup)](match)
        self._close_step()
        before_answer = frozenset(self._values) if self._before_answer is None else self._before_answer
        return Trace(self._values, before_answer)

    def _line(self, match: re.Match[str]) -> None:
        label, name, working, number = match.group("line_label", "line_variable", "line_working", "line")
        variable = int(name)
        if label:
            self._close_step()
            if variable >= FIRST_RESULT and variable not in self._values:
                self._label_offset = variable - int(label)
        self._assign(variable, Written(number, Decimal(number), working.endswith("~ ")), working)

    def _list_item(self, match: re.Match[str]) -> None:
        number = int(match["item"])
        if self._only_listed:
            self._close_step()
            if number + FIRST_RESULT - 2 == self._latest < self._procedure.last_variable:
                self._open = _OpenStep(self._latest + 1, match.end(), needs_working=True)

    def _answer_mark(self, match: re.Match[str]) -> None:
        self._close_step()
        self._revisable = False
        self._unnamed.clear()
        if match["mark"] == ANSWER_END and self._before_answer is None:
            self._before_answer = frozenset(self._values)

    def _label(self, match: re.Match[str]) -> None:
        number, start, end = int(match["number"]), match.start(), match.end()
        variable = number + self._label_offset
        heads_line = _LINE_START.search(self._text, max(start - _LOOK_BEHIND, 0), start)
        introduces = match["label"] or self._text.startswith(":", end) or ":" in match[0]
        if not heads_line and (variable in self._values or not introduces):
            return  # only a mention
        self._close_step()
        self._only_listed = False
        links = links_of(match["label"])
        worked = any(map(is_working, links))
        value = self._value(links, end) if worked or not _PROSE_FOLLOWS.match(self._text, end) else None
        # `Step 6: 230` after the last of five steps only hands the result back.
        past_end = variable > self._procedure.last_variable
        if variable in self._values:
            if value and ANSWER_START not in match[0]:
                self._assign(variable, value, _working_of(links))
        elif variable >= FIRST_RESULT and (worked or not past_end):
            self._open = _OpenStep(variable, end, number, past_end, value, settled=value is not None)
            self._working = variable, _working_of(links)

    def _setting(self, match: re.Match[str]) -> None:
        self._named(int(match["set_variable"][1:]), links_of(match["setting"]), match)

    def _chain(self, match: re.Match[str]) -> None:
        first = match["first"]
        variable = lone_variable(first)
        if not match["chain"]:
            if variable:
                self._mention(variable, match.end())
            elif first.startswith("undefined"):
                self._division_by_zero(match)
            return
        links = links_of(match["chain"])
        if first in ("x", "y") or not links:
            return
        if variable is None or self._is_operand_of_open_step(variable, links):
            self._calculation([Link("", first), *links], match)
        elif not _SUPPOSING.search(self._text, max(match.start() - _LOOK_BEHIND, 0), match.start()):
            self._named(variable, within_brackets(links), match)

    def _is_operand_of_open_step(self, variable: int, links: list[Link]) -> bool:
        """As in `Step 3: double S4: 30 * 2 = 60`."""
        known = variable in self._values or variable < FIRST_RESULT
        return self._open is not None and known and not links[0].by_sign and is_working(links[0])

    def _named(self, variable: int, links: list[Link], match: re.Match[str]) -> None:
        value = self._value(links, match.end())
        in_tag = self._text[match.start() - 1] == ANSWER_START
        if in_tag and not self._values:
            return  # `<answer>S7 = 12</answer>` alone is no trace
        if ANSWER_START in match[0] and variable in self._values:
            return  # an answer revises nothing
        self._outrank_label(variable, value, match.start())
        if value:
            self._assign(variable, value, _working_of(links))
        elif variable >= FIRST_RESULT and (variable not in self._values or self._can_revise(variable)):
            self._working = variable, _working_of(links)
            if variable not in self._values:
                self._close_step()
                self._only_listed = False
                self._open = _OpenStep(variable, match.end(), None, variable > self._procedure.last_variable)

    def _outrank_label(self, variable: int, value: Written | None, start: int) -> None:
        """A new variable that is named on a label's line is what the label meant."""
        step = self._open
        if not step or step.label is None or variable < FIRST_RESULT or variable in self._values:
            return
        same_line = self._text.find("\n", step.end, start) < 0
        if step.result is None or (same_line and value and value.text == step.result.text):
            self._label_offset = variable - step.label
            self._open = None

    def _mention(self, variable: int, end: int) -> None:
        """As in `Now S4. 10 * 3 = 30`."""
        waiting = self._open
        following = waiting.variable + 1 if waiting and waiting.result else self._latest + 1
        if variable == following <= self._procedure.last_variable and (not waiting or waiting.result):
            self._close_step()
            self._open = _OpenStep(variable, end, needs_working=True)

    def _calculation(self, links: list[Link], match: re.Match[str]) -> None:
        """A chain that starts with working, not with a name."""
        for place, link in enumerate(links[1:], 1):
            variable = lone_variable(link.text)
            if variable and variable >= FIRST_RESULT and variable not in self._values:
                self._named(variable, links[:place] + links[place + 1 :], match)  # `4 + 1 = 5 = S3`
                return
        value = self._value(links[1:], match.end())
        if not value:
            return
        variable = self._variable_worked_by(links[0].text)
        step = self._open
        if variable is None or (step and step.variable == variable and self._in_paragraph(step, match)):
            self._offer(value, match, worked=any(map(is_working, links)))
        elif variable not in self._values or ANSWER_START not in match[0]:
            self._assign(variable, value, _working_of(links))

    def _variable_worked_by(self, expression: str) -> int | None:
        """The variable whose own working this is: the one in hand, or the next step in its own words."""
        expression = _NOT_EXPRESSION.sub("", expression)
        variable, working = self._working
        in_hand = self._open is None or self._open.variable == variable
        if in_hand and len(working) <= _LONGEST_WORKING:
            earlier = (_NOT_EXPRESSION.sub("", link.strip("( ")) for link in _LINK_SIGN.split(working))
            if expression in earlier and is_working(Link("", expression)):
                return variable
        if self._open is None and self._latest < self._procedure.last_variable:
            following = self._procedure.steps[self._latest + 1 - FIRST_RESULT]
            if expression == str(following).lower().replace(" ", ""):
                return self._latest + 1
        return None

    def _result(self, match: re.Match[str]) -> None:
        """As in `that gives 30` and `Result: 30`."""
        if self._open:
            links = links_of(match[str(match.lastgroup)])
            worked = any(map(is_working, links))
            if (value := self._value(links, match.end())) and (worked or ANSWER_START not in match[0]):
                self._offer(value, match, worked)

    def _correction(self, match: re.Match[str]) -> None:
        """As in `S4 = 3942. Wait, it's 4042.`"""
        value = self._value(links_of(match["correction"]), match.end())
        if not value or ANSWER_START in match[0]:
            return
        if self._open:
            self._open.settled = False
            self._offer(value, match, worked=False)
        elif self._revisable:
            self._values[self._latest] = value

    def _division_by_zero(self, match: re.Match[str]) -> None:
        """Words to that effect are the open step's result only where it does divide by zero."""
        step = self._open
        if not step or step.variable > self._procedure.last_variable:
            return
        _, operator, divisor = self._procedure.steps[step.variable - FIRST_RESULT]
        is_zero = divisor in self._values and self._values[divisor].value.is_zero()
        shown = self._working[0] == step.variable and self._working[1].endswith(("/ 0", "/0"))
        if operator == "/" and (is_zero or shown):
            step.result, step.settled = UNDEFINED, True

    def _value(self, links: list[Link], end: int) -> Written | None:
        return chain_value(links, self._text, end) if end <= self._safe_end else None

    def _offer(self, value: Written, match: re.Match[str], worked: bool) -> None:
        step = self._open
        if not step:
            return
        if not self._in_paragraph(step, match):
            self._close_step()
            return
        step.end = match.end()
        if not step.settled and (worked or not step.needs_working):
            step.result = value

    def _in_paragraph(self, step: _OpenStep, match: re.Match[str]) -> bool:
        """A heading's paragraph takes in a calculation that is set straight below it."""
        gap = _PARAGRAPH_BREAK.search(self._text, step.end, match.start())
        return not gap or not (step.result or _LETTER.search(self._text, gap.end(), match.start()))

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
            # Quoting the operands of the step in hand is part of checking it. Any other value ends it.
            self._revisable = self._revisable and variable in self._operands(self._latest)
            return
        self._unnamed.discard(variable)
        self._values[variable] = value

    def _operands(self, variable: int) -> tuple[int, ...]:
        if variable > self._procedure.last_variable:
            return ()
        step = self._procedure.steps[variable - FIRST_RESULT]
        return step.left, step.right


def _working_of(links: list[Link]) -> str:
    return " = ".join(link.text.strip() for link in links)
