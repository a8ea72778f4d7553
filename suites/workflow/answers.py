"""The answers that a reply gives: in answer tags, or else as a JSON object, or else as labelled lines."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from suites.grading.answers import Answer, find_answers
from suites.grading.objects import is_one_of_several, objects
from suites.grading.qualifiers import is_hedged_label
from suites.workflow.items import Problem
from suites.workflow.json_replies import Given, StepFinder
from suites.workflow.replies import assignments
from suites.workflow_language.procedure import Executed
from suites.workflow_language.values import Simple
from suites.workflow_language.written_values import agrees, read_answer, read_value

# A value for each output, or None where it is left out. At least one is given.
Outputs = tuple[Simple | None, ...]

_ANSWER_KEYS = ("answer", "final_answer")
_CLAUSE_START = re.compile(r".*(?:\n|[.;|] )", re.DOTALL)
_CONDITION = re.compile(r"\W*+(?:if|had|were|suppose|assuming)\b", re.IGNORECASE)
_LONGEST_LABEL = 60


@dataclass
class AnswerReader:
    problem: Problem

    @cached_property
    def _finder(self) -> StepFinder:
        first, *others = self.problem.outputs
        return StepFinder(
            self.problem.procedure, {} if others else dict.fromkeys(_ANSWER_KEYS, first.step.name)
        )

    def tagged(self, text: str) -> list[Answer[Outputs]]:
        return find_answers(text, self._in_tags)

    def untagged(self, text: str, cut_off: bool) -> tuple[Answer[Outputs], dict[str, Given]] | None:
        """The last object that holds an output, or else the labelled lines, with the steps' values in it."""
        names = {each.step.name for each in self.problem.outputs}
        has_steps = False
        for start, end, content in reversed(list(objects(text))):
            given = self._finder.values(content)
            has_steps = has_steps or bool(given)
            if names & self._finder.answers(content).keys():
                outputs = None if is_one_of_several(text, start, end) else self._in_object(content)
                return (Answer(start, end, outputs), given) if outputs else None
        if cut_off or has_steps or not self.problem.procedure.has_named_outputs:
            return None
        # Lines with `=` are the working that our own prompt asks for, and so are no answer.
        given = self._labelled(text, signs=":|")
        outputs = self._outputs(given)
        return (Answer(0, len(text), outputs), given) if outputs else None

    def wrong(self, outputs: Outputs | None) -> list[str]:
        """The names of the outputs that are wrong or left out."""
        expected = self.problem.outputs
        return [
            due.step.name
            for due, given in zip(expected, outputs or [None] * len(expected), strict=True)
            if given is None or not agrees(due.step, due.value, given)
        ]

    def _in_tags(self, content: str) -> Outputs | None:
        for start, end, reply in objects(content):
            if self._finder.values(reply) and is_one_of_several(content, start, end):
                return None
            if outputs := self._in_object(reply):
                return outputs
        first, *others = self.problem.outputs
        if not others and (value := read_answer(content, first.value, first.step)) is not None:
            return (value,)
        if self.problem.procedure.has_named_outputs:
            return self._outputs(self._labelled(content, signs="=≈:|"))
        return None

    def _in_object(self, reply: dict[str, Any]) -> Outputs | None:
        found = self._finder.answers(reply).items()
        return self._outputs(
            {name: given for name, (inside, given) in found if self._is_one(name, given, inside)}
        )

    def _is_one(self, name: str, given: Given, in_envelope: bool) -> bool:
        """Whether it is one value, or the record of a step that ran several times. Any other list hedges."""
        if given.keys() == {()}:
            return True
        runs = [passes for each, passes in (step.key for step in self.problem.trace) if each == name]
        in_loops = sum(map(bool, runs))
        return bool(in_loops or (in_envelope and len(runs) > 1)) and len(given) in (len(runs), in_loops)

    def _labelled(self, text: str, signs: str) -> dict[str, Given]:
        """The last line such as `Decision: approve` for each output. Broken JSON is not read so."""
        outputs = {each.step.name: each for each in self.problem.outputs}
        found: dict[str, Given] = {}
        for each in assignments(text, outputs):
            name = each.key[0]
            quoted = text[each.offset - 1 : each.offset] in ('"', "'")
            if each.sign in signs and not quoted and not _is_set_aside(text, each.offset):
                value = read_value(each.text, outputs[name].value, outputs[name].step)
                found[name] = {(): None if value is None else str(value)}
        return found

    def _outputs(self, given: dict[str, Given]) -> Outputs | None:
        values = tuple(_last_value(due, given.get(due.step.name, {})) for due in self.problem.outputs)
        return values if any(value is not None for value in values) else None


def _is_set_aside(text: str, offset: int) -> bool:
    """As the name is in `Rejected decision: approve` and `If approved, payout: 750`."""
    label = _CLAUSE_START.sub("", text[max(offset - _LONGEST_LABEL, 0) : offset], count=1).lstrip("> ")
    return is_hedged_label(label) or bool(_CONDITION.match(label))


def _last_value(due: Executed, given: Given) -> Simple | None:
    texts = [text for _, text in sorted(given.items()) if text is not None]
    return read_answer(texts[-1], due.value, due.step) if texts else None
