"""Reads a reply's trace: the value that the model gave each variable."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal

from suites.arithmetic.procedure import FIRST_RESULT, Procedure, Value
from suites.arithmetic.reader.notation import (
    ANSWER_END,
    ANSWER_START,
    HEAD,
    LINE,
    Chain,
    Link,
    is_exact_expression,
    lone_variable,
    plain_written,
    read_chain,
)
from suites.arithmetic.reader.position import Cursor, OpenStep
from suites.arithmetic.reader.preparation import prepared, trial_bounds
from suites.arithmetic.reader.shortcuts import Skimmer
from suites.arithmetic.reader.trace import UNDEFINED, Trace, ValueDoubt
from suites.grading.answers import Answer

_LINE_START = re.compile(r"\n[-*#>0-9.)( ]*+\Z")
_SUPPOSING = re.compile(r"\b(?:if|whether|unless|suppose) \Z")
# A condition or a guess, or the name as an argument, as in `half of S4` and `ln(S4)`.
_HEDGE_BEFORE = re.compile(
    r"\b(?:if|maybe|perhaps|suppose|assuming|guess|thought)\b|(?:(?<!value)(?<!result) of |\w\()s\Z"
)
# A question, a condition, or something that the number multiplies or divides.
_HEDGE_AFTER = re.compile(
    r"\?|\(| \(if | (?:[xy]|s[0-9]++(?! ?[~:]| is)|over|or|if|maybe|yet|so far|at this point)\b(?! ?=)"
)
_PROSE_FOLLOWS = re.compile(r" (?!step|s[0-9])[a-z]")
_NAME_FOLLOWS = re.compile(r" ?\((s[0-9]{1,6}+)\)")
_MAY_GO_ON = "0123456789.,+-*/^xe(=~ "
_LOOK_BEHIND = 16
_LONGEST_SENTENCE = 120
_LONGEST_WORKING = 400


def read_trace(
    text: str,
    answers: Sequence[Answer[Decimal]],
    procedure: Procedure,
    cut_off: bool,
    inputs: tuple[Value, Value] | None = None,
) -> Trace:
    """Given the item's `inputs`, it marks the values of trial runs on other ones."""
    text = prepared(text, answers, cut_off)
    trials = list(trial_bounds(text, *inputs)) if inputs else []
    return _Reader(Cursor(Trace(text, cut_off), procedure, trials)).read()


class _Reader:
    def __init__(self, progress: Cursor) -> None:
        self._progress = progress
        self._skimmer = Skimmer(progress)
        self._text = text = progress.trace.text
        self._values = progress.trace.values
        self._last_variable = progress.procedure.last_variable
        # A chain that runs past `_safe_end` may have been cut short by the output cap.
        complete = not progress.trace.cut_off or text.endswith((". ", ", "))
        self._safe_end = len(text) if complete else len(text.rstrip(_MAY_GO_ON))

    def read(self) -> Trace:
        # These may give the offset that they read up to.
        alone: dict[str, Callable[[re.Match[str]], int | None]] = {
            "line": self._lines,
            "restated": self._restated,
            "item": self._list_item,
            "mark": lambda head: self._progress.pass_answer_mark(head[0] == ANSWER_END),
            "final": lambda _: self._progress.close_step(),
            "by_zero": self._division_by_zero,
        }
        chained = {
            "label": self._label,
            "expression": self._expression,
            "setting": self._setting,
            "correction": self._correction,
            "result": self._result,
            "bare": self._result,
        }
        text, position, skim = self._text, 0, self._skimmer.skim
        while head := HEAD.search(text, skim(position)):
            kind = head.lastgroup or ""
            if kind in alone:
                position = alone[kind](head) or head.end()
            else:
                chain = self._chain(head.end())
                chained[kind](head, chain)
                position = chain.end if chain.end > head.start() else chain.end + 1
        return self._progress.finish()

    def _chain(self, position: int, first: str | None = None) -> Chain:
        chain = read_chain(self._text, position, first)
        if chain.end > self._safe_end:
            chain.finished = False
        return chain

    def _lines(self, first: re.Match[str]) -> int:
        """Reads a whole line and, quickly, each line straight after it that gives the next variable."""
        progress = self._progress
        label, name, working, number = first.group("line_label", "line_variable", "line_working", "line")
        variable, end = int(name), first.end()
        if progress.open:
            progress.correct_label(variable, None, first.start())
            if label:
                progress.close_step()
        is_new = progress.is_new(variable)
        if label and is_new:
            progress.label_offset = variable - int(label)
        progress.assign(variable, plain_written(number, working[-2] == "~"), working[2:], first.span())
        if not is_new or progress.trials:
            return end
        text, values, spans, labelled = self._text, self._values, progress.trace.spans, None
        while line := LINE.match(text, end):
            label, name, working, number = line.groups()
            if int(name) != variable + 1 or variable + 1 in values:
                break
            variable += 1
            values[variable] = plain_written(number, working[-2] == "~")
            _, end = spans[variable] = line.span()
            progress.latest, progress.working = variable, (variable, working[2:])
            labelled = line if label else labelled
        if labelled:
            progress.label_offset = int(labelled["line_variable"]) - int(labelled["line_label"])
        return end

    def _restated(self, head: re.Match[str]) -> int:
        """As in `Step 2: S4 = S3 * S2`, with or without more to its chain."""
        progress = self._progress
        label, name, first = head.group("restated_label", "restated_variable", "restated")
        variable, end = int(name), head.end()
        progress.close_step()
        progress.only_listed = False
        if (
            self._text.startswith("\n", end)
            and (last := self._skimmer.past_restated_steps(head.start())) >= end
        ):
            return last
        if is_new := progress.is_new(variable):
            progress.label_offset = variable - int(label)
            progress.open_named(variable, end, first)
            if concluded := self._skimmer.conclude(end):
                return concluded
        chain = self._chain(end, first)
        if chain.end > end or not is_new:
            self._named(variable, head, chain.within_brackets())
        return chain.end

    def _list_item(self, head: re.Match[str]) -> None:
        progress = self._progress
        if progress.only_listed:
            progress.close_step()
            variable = int(head["item"]) + FIRST_RESULT - 1
            if variable == progress.latest + 1 <= self._last_variable:
                progress.open = OpenStep(variable, head.end(), needs_working=True)

    def _label(self, head: re.Match[str], chain: Chain) -> None:
        progress, number = self._progress, int(head["label"])
        variable = number + progress.label_offset
        introduces = chain.links or self._text.startswith(":", chain.end) or ":" in head[0]
        if (variable in self._values or not introduces) and not self._follows(_LINE_START, head):
            return  # only a mention
        progress.close_step()
        progress.only_listed = False
        worked, span = chain.has_working, (head.start(), chain.end)
        value = chain.value if worked or not _PROSE_FOLLOWS.match(self._text, chain.end) else None
        # `Step 6: 230` after the last of five steps restates the result, and is not an extra step.
        past_end = variable > self._last_variable
        if variable in self._values:
            if value and ANSWER_START not in chain.working:
                progress.assign(variable, value, chain.working, span)
        elif variable >= FIRST_RESULT and (worked or not past_end):
            progress.open = OpenStep(variable, chain.end, number, past_end, value, value is not None, span)
            progress.working = variable, chain.working
            self._note_expression(variable, chain)

    def _setting(self, head: re.Match[str], chain: Chain) -> None:
        self._named(int(head["setting"][1:]), head, chain)

    def _expression(self, head: re.Match[str], chain: Chain) -> None:
        first = head[0]
        variable = lone_variable(first)
        if not chain.links:
            if variable:
                self._mention(variable, chain.end)
            elif first.startswith("undefined"):
                self._division_by_zero(head)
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
        return bool(self._progress.open or not known or known.text in link.text.split())

    def _named(self, variable: int, head: re.Match[str], chain: Chain) -> None:
        if variable < FIRST_RESULT:
            return
        progress, value, working = self._progress, chain.value, chain.working
        if self._text[head.start() - 1] == ANSWER_START and not self._values:
            return  # `<answer>S7 = 12</answer>` alone is no trace
        if ANSWER_START in working and variable in self._values:
            return  # a value in an answer tag never replaces one in the trace
        progress.correct_label(variable, value, head.start())
        if value:
            span = head.start(), chain.end
            progress.assign(
                variable, value, working, span, ValueDoubt.HEDGED if self._is_hedged(*span) else None
            )
        elif variable not in self._values:
            progress.open_named(variable, chain.end, working)
            self._note_expression(variable, chain)
        elif progress.can_revise(variable):
            progress.working = variable, working
            # `S5 = 4. So S5 = 4 * S3` shows that 4 was only a coefficient.
            if chain.links and chain.links[-1].text.startswith(f"{self._values[variable].text} *"):
                progress.doubt(variable, ValueDoubt.HEDGED)

    def _is_hedged(self, start: int, end: int) -> bool:
        before = self._text[max(start - _LONGEST_SENTENCE, 0) : start + 1]
        sentence = before.rpartition("\n")[2].rpartition(". ")[2].rpartition("? ")[2]
        return bool(_HEDGE_AFTER.match(self._text, end) or _HEDGE_BEFORE.search(sentence))

    def _note_expression(self, variable: int, chain: Chain) -> None:
        if chain.links and chain.finished and is_exact_expression(chain.links[-1].text):
            self._progress.trace.expressions[variable] = chain.links[-1].text

    def _mention(self, variable: int, end: int) -> None:
        """As in `Now S4. 10 * 3 = 30`."""
        progress = self._progress
        step = progress.open
        if step and not step.result:
            return
        if variable == (step.variable if step else progress.latest) + 1 <= self._last_variable:
            progress.close_step()
            progress.open = OpenStep(variable, end, needs_working=True)

    def _calculation(self, head: re.Match[str], chain: Chain) -> None:
        """A chain that starts with working, not with a name."""
        progress = self._progress
        for link in chain.links:
            if (variable := lone_variable(link.text)) and progress.is_new(variable):  # `4 + 1 = 5 = S3`
                others = [Link(head[0]), *(other for other in chain.links if other is not link)]
                self._named(variable, head, Chain(others, chain.end, chain.finished))
                return
        if not (value := chain.value):
            return
        name = _NAME_FOLLOWS.match(self._text, chain.end)  # `4 + 1 = 5 (S3)`
        is_next = name and lone_variable(name[1]) == progress.latest + 1
        variable = progress.latest + 1 if is_next else self._variable_worked_by(head[0])
        step, span = progress.open, (head.start(), chain.end)
        if variable is None or (step and step.variable == variable and progress.in_paragraph(step, span[0])):
            progress.offer(value, span, Link(head[0]).is_working or chain.has_working)
        elif variable not in self._values or ANSWER_START not in chain.working:
            progress.assign(variable, value, f"{head[0]} = {chain.working}", span)

    def _variable_worked_by(self, expression: str) -> int | None:
        """The variable that an expression calculates: the current one, or the next if it quotes that step."""
        progress, bare = self._progress, _bare(expression)
        variable, working = progress.working
        is_current = progress.open is None or progress.open.variable == variable
        if is_current and len(working) <= _LONGEST_WORKING:
            links = _bare(working).replace("~", "=").replace("=-", "=").split("=")
            if bare in links and Link(expression).is_working:
                return variable
        if progress.open is None and progress.latest < self._last_variable and "s" in bare:
            following = progress.procedure.steps[progress.latest + 1 - FIRST_RESULT]
            if bare == _bare(str(following).lower()):
                return progress.latest + 1
        return None

    def _result(self, head: re.Match[str], chain: Chain) -> None:
        """As in `that gives 30` and `Result: 30`."""
        if (value := chain.value) and (chain.has_working or ANSWER_START not in chain.working):
            self._progress.offer(value, (head.start(), chain.end), chain.has_working)

    def _correction(self, head: re.Match[str], chain: Chain) -> None:
        """As in `S4 = 3942. Wait, it's 4042.`"""
        if not (value := chain.value) or ANSWER_START in chain.working:
            return
        progress, span = self._progress, (head.start(), chain.end)
        if progress.open:
            progress.open.settled = False
            progress.offer(value, span, worked=False)
        elif progress.revisable:
            progress.assign(progress.latest, value, chain.working, span)

    def _division_by_zero(self, head: re.Match[str]) -> None:
        """A remark about division by zero makes the open step undefined only if it does divide by zero."""
        step, (variable, working) = self._progress.open, self._progress.working
        if not step or step.variable > self._last_variable:
            return
        _, operator, divisor = self._progress.procedure.steps[step.variable - FIRST_RESULT]
        is_zero = divisor in self._values and self._values[divisor].value.is_zero()
        shown = variable == step.variable and working.endswith(("/ 0", "/0"))
        if operator == "/" and (is_zero or shown):
            step.result, step.settled, step.span = UNDEFINED, True, head.span()


def _bare(expression: str) -> str:
    """The expression without brackets, spaces or a leading minus, so that two spellings compare equal."""
    return expression.replace("(", "").replace(")", "").replace(" ", "").lstrip("-")
