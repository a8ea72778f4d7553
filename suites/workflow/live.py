"""Reads a workflow's answer in production, where no reference says what type each output has."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from suites.base import Generation, Item
from suites.grading.answers import without_reasoning
from suites.workflow.answers import AnswerReader
from suites.workflow.items import Problem

_EXAMPLES = 200


class LiveReader:
    """The workflow's own items show which types its outputs can have."""

    def __init__(self, examples: Iterable[Item]) -> None:
        by_types: dict[tuple[type, ...], Problem] = {}
        for problem in map(Problem.of, islice(examples, _EXAMPLES)):
            by_types.setdefault(tuple(type(each.value) for each in problem.outputs), problem)
        # Anything can be read as text, so that is tried last.
        self._readers = [
            AnswerReader(by_types[key]) for key in sorted(by_types, key=lambda key: key.count(str))
        ]

    def answer(self, generation: Generation) -> Any:
        """One value, or several by name. None if any is left out."""
        text = without_reasoning(generation.response)
        for reader in self._readers:
            found = reader.tagged(text)[-1:] or (reader.untagged(text, cut_off=False) or ())[:1]
            if found and None not in (values := found[0].value):
                names = [each.step.name for each in reader.problem.outputs]
                is_named = reader.problem.procedure.has_named_outputs
                return dict(zip(names, values, strict=True)) if is_named else values[0]
        return None
