"""Takes a second look at a value that does not follow, since the fault may be the reader's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from suites.arithmetic.procedure import FIRST_RESULT, Procedure, Value
from suites.arithmetic.reader.notation import ANSWER_START, Written, written_value
from suites.arithmetic.reader.step_checks import calculate, is_near, written_steps
from suites.arithmetic.reader.trace import Trace, ValueDoubt
from suites.grading.numbers import NUMBER

_LONGEST_PASSAGE = 4_000
_LONGEST_NAME = 8
_USES_CHECKED = 3
_RESULTS_CHECKED = 8
_DISTINCTIVE_LENGTH = 4  # a shorter number may turn up anywhere by chance
# A number that no operator follows. One that ends a remark in brackets is left out.
_RESULT = re.compile(
    r"(?:s(?P<name>[0-9]{1,6}+) (?:is (?=[ar]))?)?"
    r"(?:(?P<rough>~|about|approximately|roughly|around)|[=:→>]|\b(?:is|be|gives|gets?|equals|total|so|or))"
    rf" ?(?P<value>-?{NUMBER}(?: ?/ ?-?{NUMBER})?+)(?! ?[-+*/^(] ?[-(\w]|[\w)])(?=[^0-9]{{2}}|\n)"
)
_NEXT_STEP = re.compile(rf"step ?[0-9]|final step|{ANSWER_START}")
_CALCULATION = re.compile(r"[0-9)] ?(?:[-+*/^x]|times|plus|minus|divided by|multiplied by) ?[-(]*+[0-9]")
_ENDED = re.compile(r" *+\n|\.\s| \(|[,;] s(?:[0-9]|tep|\Z)")
_UNFINISHED_SENTENCE = re.compile(r"[^\n.,;=~]{0,80}+\Z")
_SECOND_THOUGHTS = re.compile(
    rf"\b(?:wait|hmm|but|actually|let me|let['’]s|check|verify|precise|accurate)|{_CALCULATION.pattern}"
)
_TRAILS_OFF = re.compile(r",(?:\?|\.\.)")
_THOUSAND = 1000


class Review(NamedTuple):
    """With neither field set, the step has a value, and the reader cannot tell what it is."""

    value: Written | None = None  # the value that the model meant
    unfinished: bool = False


class Reviewer:
    def __init__(
        self, trace: Trace, procedure: Procedure, references: Sequence[Value], answers: Sequence[Decimal]
    ) -> None:
        self._trace = trace
        self._procedure = procedure
        self._references = references
        self._answers = answers

    def review(self, variable: int, own: Sequence[Decimal], follows: Decimal, exact: bool) -> Review:
        """`own` holds the model's values of all earlier variables, S1 first."""
        trace, written = self._trace, self._trace.values[variable]
        if variable not in trace.spans:
            return Review(written)
        end = trace.spans[variable][1]
        unfinished = self._is_cut_short(variable, own) or _is_abandoned(
            written, trace.text[end : end + 3], follows
        )
        unclear = self._is_unclear(variable, own)
        others = [each for each in self._results(variable) if each.value != written.value]
        if not unfinished and (not (unclear or others) or self._is_carried_on(variable, written, follows)):
            return Review(written)
        # A right number earns nothing by standing among others, or a list of guesses would pass.
        right = [each for each in others if is_near(each, follows, exact)]
        if meant := self._used(variable, right[:1] + others, follows):
            return Review(meant)
        is_unwitnessed = trace.cut_off or not any(user in trace.values for user in self._users[variable])
        return Review(None if unfinished or unclear or (right and is_unwitnessed) else written, unfinished)

    def find(self, variable: int, follows: Decimal) -> Written | None:
        """For a step that was only restated, a result in its scratch work that a later step builds on."""
        spans = self._trace.spans
        if variable + 1 not in spans:
            return None
        end = spans[variable + 1][0]
        start = max(spans.get(variable - 1, (0, 0))[1], end - _LONGEST_PASSAGE)
        named = self._trace.text.find(f"s{variable} = s", start, end)
        if named < 0 or self._trace.text[named - 1].isalnum():
            return None
        spans[variable] = named, named + 1
        return self._used(variable, list(self._results(variable)), follows)

    def passage(self, variable: int) -> str:
        """The text from where a step is taken up to its value."""
        return self._trace.text[self._passage_start(variable) : self._trace.spans.get(variable, (0, 0))[1]]

    def _passage_start(self, variable: int) -> int:
        text, spans = self._trace.text, self._trace.spans
        start, end = spans.get(variable, (0, 0))
        earliest = max(min(spans.get(variable - 1, (0, 0))[1], start), end - _LONGEST_PASSAGE)
        named = text.find(f"s{variable}", earliest, max(end, start + _LONGEST_NAME))
        return max(named if named >= 0 else text.rfind("step", earliest, end), earliest)

    def _results(self, variable: int) -> Iterator[Written]:
        """Each number that a step's text gives as a result, the last first."""
        text, end = self._trace.text, self._trace.spans[variable][1]
        limit = end + _LONGEST_PASSAGE
        label = _NEXT_STEP.search(text, end, limit)
        limit = label.start() if label else limit
        if (named := text.find(f"s{variable + 1}", end, limit)) >= 0:
            limit = named
        for result in reversed(list(_RESULT.finditer(text, self._passage_start(variable), limit))):
            is_division = "/" in result["value"] and not result[0].startswith("=")
            is_quoted = result["name"] and int(result["name"]) != variable
            written = written_value(result["value"], bool(result["rough"]))
            if written and not (is_division or is_quoted):
                yield written

    def _used(self, variable: int, results: list[Written], follows: Decimal) -> Written | None:
        used = (each for each in results[:_RESULTS_CHECKED] if self._is_carried_on(variable, each, follows))
        return next(used, None)

    def _is_unclear(self, variable: int, own: Sequence[Decimal]) -> bool:
        doubt = self._trace.doubts.get(variable)
        return self._is_scratch_work(variable, own) if doubt is ValueDoubt.UNNAMED else doubt is not None

    def _is_scratch_work(self, variable: int, own: Sequence[Decimal]) -> bool:
        """Its chain ends in a calculation on other numbers than the model's values."""
        chain = self._trace.text[slice(*self._trace.spans[variable])]
        rests = [rest for _, rest in written_steps(chain, own, self._step(variable))]
        return bool(_CALCULATION.search(rests[-1] if rests else chain))

    def _step(self, variable: int) -> tuple[int, str, int]:
        return self._procedure.steps[variable - FIRST_RESULT]

    def _is_cut_short(self, variable: int, own: Sequence[Decimal]) -> bool:
        """The cap fell within the value's own sentence, or while the model was still working on it."""
        trace = self._trace
        end = trace.spans[variable][1]
        if not trace.cut_off:
            return False
        if variable != trace.in_progress:
            return bool(_UNFINISHED_SENTENCE.match(trace.text, end))
        return bool(
            variable in trace.doubts
            or not _ENDED.match(trace.text, end)
            or _SECOND_THOUGHTS.search(trace.text, end)
            or self._is_scratch_work(variable, own)
        )

    def _is_carried_on(self, variable: int, written: Written, follows: Decimal) -> bool:
        """A later step or an answer builds on the value, which shows that the model meant it."""
        values = self._trace.values
        is_right = is_near(written, follows, exact=False)
        if variable == self._procedure.last_variable:
            answers = self._answers[:1] if is_right else self._answers
            return any(is_near(written, answer, exact=False) for answer in answers)
        for user in self._users[variable][:_USES_CHECKED]:
            if user not in values or self._trace.doubts.get(user) is ValueDoubt.HEDGED:
                continue
            is_new = written.text not in (*self._operand_texts(variable), values[user].text)
            is_telling = is_new and not is_right and len(written.text) >= _DISTINCTIVE_LENGTH
            if is_telling and written.text in self.passage(user):
                return True
            as_written, as_due = (self._redone(user, variable, each) for each in (written.value, follows))
            given = values[user]
            is_nearer = abs(given.value - as_written) < abs(given.value - as_due)
            is_no_farther = is_nearer or as_written.is_nan() or is_right
            if is_no_farther and is_near(given, as_written, exact=False):
                return True
        return False

    def _operand_texts(self, variable: int) -> list[str]:
        left, _, right = self._step(variable)
        values = self._trace.values
        return [
            values[each].text if each in values else str(self._references[each - 1]) for each in (left, right)
        ]

    def _redone(self, user: int, variable: int, value: Decimal) -> Decimal:
        """The step that sets `user`, with this value for `variable` and the model's for its other operand."""

        def operand(each: int) -> Decimal:
            if each == variable:
                return value
            written = self._trace.values.get(each)
            return written.value if written else Decimal(self._references[each - 1])

        left, operator, right = self._step(user)
        return calculate(operator, operand(left), operand(right))

    @cached_property
    def _users(self) -> defaultdict[int, list[int]]:
        users = defaultdict(list)
        for variable, (left, _, right) in enumerate(self._procedure.steps, FIRST_RESULT):
            for operand in {left, right}:
                users[operand].append(variable)
        return users


def _is_abandoned(written: Written, after: str, follows: Decimal) -> bool:
    """As in `1147 * 735 = 843, or ...`, where the right value is 843,045."""
    if not after.startswith(",") or "." in written.text or not (follows.is_finite() and written.value):
        return False
    groups = (follows.adjusted() - written.value.adjusted()) // 3
    leads = groups > 0 and abs(follows / Decimal(_THOUSAND) ** groups - written.value) < 1
    return leads or bool(_TRAILS_OFF.match(after))
