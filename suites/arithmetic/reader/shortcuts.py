"""Saves the reader time by passing over restatements, prose, and scratch work that ends in a named value."""

import re

from suites.arithmetic.procedure import FIRST_RESULT
from suites.arithmetic.reader.notation import (
    ANSWER_END,
    ANSWER_START,
    PLAIN_NUMBER,
    SHORT_WORKING,
    plain_written,
    read_chain,
)
from suites.arithmetic.reader.position import Cursor

# A variable, a step's label or an answer. Between two of them lies only prose or scratch work.
_LANDMARK = re.compile(
    rf"[s{ANSWER_START}{ANSWER_END}]"
    r"(?:(?<!s)|(?P<variable>[0-9]{1,6}+)|tep[ #:]{0,3}+(?P<label>[0-9]{1,6}+))"
)
# As in `So S4 is 30.`, which replaces whatever the scratch work before it came to.
_CONCLUDING = re.compile(
    r"(?:(?<=\n)|(?<=\n- )|(?<=\. )|(?<=\. so )|(?<=\nso )|(?<=\. so, )|(?<=\nso, )|(?<=thus ))s[0-9]++"
)
_PLAIN_ENDING = re.compile(
    rf" ?(?P<working>[=~] ?{SHORT_WORKING}|is (?:(?P<rough>approximately|about|roughly) )?)"
    rf"(?P<value>{PLAIN_NUMBER})(?=\.\s| *+\n\s{{0,120}}+(?:[-*] )?+[^=~<←:])"
)
_FIRST_NUMBER = re.compile(r"(?:^|[=~])[-( ]*+([0-9s][0-9.,]*+)[) ]*+[-+*/^xtpmd]")
_RESTATING = r"\n\s{0,16}+step ?[0-9]++: s[0-9]++ = s[0-9]++ [-+*/] s[0-9]++"
_RESTATED_STEPS = re.compile(rf"(?:{_RESTATING}\.?+ *+(?={_RESTATING}))*+")
_QUOTING = re.compile(rf" [-+*/] | (?:is|=) ({PLAIN_NUMBER})(?=[.,]\s| and |\n)")
_CORRECTING = re.compile(r"wait|no[,.! ]|actually|sorry|oops|should be|i mean|make that|correction")
_DIGIT_OR_MARK = re.compile(rf"[0-9{ANSWER_START}{ANSWER_END}]")
_WORDS_THAT_COUNT = ("undefined", "nan", "inf", "zero", "return", "final step")
_LONGEST_LEAD_IN = 60  # from a chain's first word to its first digit
_LONGEST_WORKING = 400


class Skimmer:
    """Each method gives the offset to read on from."""

    def __init__(self, progress: Cursor) -> None:
        self._progress = progress
        self._text = progress.trace.text
        self._skimmed = -1  # looking at no text twice keeps the time linear
        self._next_digit = -1

    def skim(self, position: int) -> int:
        progress = self._progress
        while position > self._skimmed and not progress.only_listed:
            if not (progress.open or progress.revisable):
                return self._past_restatements(position)
            if (concluded := self.conclude(position)) is None:
                position = self._past_afterthoughts(position)
                break
            position = concluded
        return self._past_prose(position) if position > self._next_digit else position

    def conclude(self, position: int) -> int | None:
        """Where the current variable is next named to be given its value, takes that value or goes there."""
        if position <= self._skimmed:
            return None
        progress, text = self._progress, self._text
        current = progress.open.variable if progress.open else progress.latest
        began, self._skimmed = position, len(text)
        while landmark := _LANDMARK.search(text, position):
            variable = int(landmark["variable"] or 0)
            if variable == current or not (progress.open and self._is_only_quoted(variable, landmark.end())):
                self._skimmed = start = landmark.start()
                break
            position = landmark.end()
        if not (landmark and variable == current and (name := _CONCLUDING.match(text, start))):
            return None
        if not (ending := _PLAIN_ENDING.match(text, name.end())):
            is_worth_it = (
                progress.open
                and start - began > _LONGEST_LEAD_IN
                and text.find("\n", start, start + _LONGEST_WORKING) >= 0
            )
            return start if is_worth_it and read_chain(text, name.end()).within_brackets().value else None
        working, rough, number = ending.groups()
        value = plain_written(number, bool(rough) or working.rstrip().endswith("~"))
        progress.correct_label(current, value, start)
        progress.assign(current, value, working[1:] if working[0] in "=~" else number, (start, ending.end()))
        return ending.end()

    def past_restated_steps(self, position: int) -> int:
        """Of several steps that are restated one after another, only the last can go on to get a value."""
        run = _RESTATED_STEPS.match(self._text, position)
        return run.end() if run else position

    def _is_only_quoted(self, variable: int, end: int) -> bool:
        """As S3 and S2 are in `S4 = S3 * S2. S3 is 10 and S2 is 3.`"""
        progress = self._progress
        known = progress.trace.values.get(variable)
        if not (known and progress.can_revise(variable)):
            return bool(known) or 0 < variable < FIRST_RESULT
        quoting = _QUOTING.match(self._text, end)
        return quoting is not None and quoting[1] in (None, known.text)

    def _past_afterthoughts(self, position: int) -> int:
        """After a value, only a correction or a fresh go at its working can change it."""
        progress, text = self._progress, self._text
        if progress.open or self._skimmed - position < _LONGEST_LEAD_IN:
            return position
        working = progress.working[1]
        if len(working) > _LONGEST_WORKING or _CORRECTING.search(text, position, self._skimmed):
            return position
        if any(text.find(number, position, self._skimmed) >= 0 for number in _FIRST_NUMBER.findall(working)):
            return position
        return max(position, text.rfind("\n", position, self._skimmed))

    def _past_restatements(self, position: int) -> int:
        """With no step being worked on, what is said of variables that have their values changes nothing."""
        progress = self._progress
        values, replaceable = progress.trace.values, progress.replaceable
        next_operands = progress.operands(progress.latest + 1)
        for landmark in _LANDMARK.finditer(self._text, position):
            name, label = landmark.groups()
            if name or label:
                variable = int(name) if name else int(label) + progress.label_offset
                is_known = variable < FIRST_RESULT or (variable in values and variable not in replaceable)
                if is_known and variable not in next_operands:
                    continue
            elif progress.answered and not replaceable:
                continue
            self._skimmed = landmark.start()
            return max(position, self._text.rfind("\n", position, self._skimmed))
        return len(self._text)

    def _past_prose(self, position: int) -> int:
        found = _DIGIT_OR_MARK.search(self._text, position)
        self._next_digit = found.start() if found else len(self._text)
        end = self._next_digit - _LONGEST_LEAD_IN
        if end <= position:
            return position
        counting = (self._text.find(word, position, self._next_digit) for word in _WORDS_THAT_COUNT)
        return max(position, min([end, *(at - _LONGEST_LEAD_IN for at in counting if at >= 0)]))
