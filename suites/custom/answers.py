"""The answers that a reply gives: in answer tags, or else as a JSON object, or else as labelled lines."""

from dataclasses import dataclass
from functools import cached_property

from suites.custom.items import Problem
from suites.custom.json_replies import Given, StepFinder, objects
from suites.custom.procedure import Executed
from suites.custom.replies import agrees, assignments, read_answer, read_value
from suites.custom.values import Simple
from suites.grading.answers import Answer, find_answers

# A value for each output, or None where it is left out. At least one is given.
Outputs = tuple[Simple | None, ...]

_ANSWER_KEYS = ("answer", "final_answer")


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

    def untagged(self, text: str, cut_off: bool) -> list[tuple[Answer[Outputs], dict[str, Given]]]:
        """Each answer with all the steps' values that come with it."""
        found = [(start, end, self._finder.values(content)) for start, end, content in objects(text)]
        # Lines with `=` are the working that our own prompt asks for, and so are no answer.
        if not (cut_off or any(given for *_, given in found)) and self.problem.procedure.has_named_outputs:
            found = [(0, len(text), self._labelled(text, signs=":|"))]
        return [
            (Answer(start, end, outputs), given)
            for start, end, given in found
            if (outputs := self._outputs(given))
        ]

    def wrong(self, outputs: Outputs | None) -> list[str]:
        """The names of the outputs that are wrong or left out."""
        expected = self.problem.outputs
        return [
            due.step.name
            for due, given in zip(expected, outputs or [None] * len(expected), strict=True)
            if given is None or not agrees(due.step, due.value, given)
        ]

    def _in_tags(self, content: str) -> Outputs | None:
        for *_, reply in objects(content):
            if outputs := self._outputs(self._finder.values(reply)):
                return outputs
        first, *others = self.problem.outputs
        if not others and (value := read_answer(content, first.value)) is not None:
            return (value,)
        if self.problem.procedure.has_named_outputs:
            return self._outputs(self._labelled(content, signs="=≈:|"))
        return None

    def _labelled(self, text: str, signs: str) -> dict[str, Given]:
        """The last line such as `Decision: approve` for each output. Broken JSON is not read so."""
        outputs = {each.step.name: each for each in self.problem.outputs}
        found: dict[str, Given] = {}
        for each in assignments(text, outputs):
            name = each.key[0]
            quoted = text[each.offset - 1 : each.offset] in ('"', "'")
            if each.sign in signs and not quoted:
                value = read_value(each.text, outputs[name].value)
                found[name] = {(): None if value is None else str(value)}
        return found

    def _outputs(self, given: dict[str, Given]) -> Outputs | None:
        values = tuple(_last_value(due, given.get(due.step.name, {})) for due in self.problem.outputs)
        return values if any(value is not None for value in values) else None


def _last_value(due: Executed, given: Given) -> Simple | None:
    texts = [text for _, text in sorted(given.items()) if text is not None]
    return read_answer(texts[-1], due.value) if texts else None
