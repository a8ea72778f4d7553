"""The writes that lie ahead in a runbook, as far as the logged results tell."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from suites.runbook.arguments import Arguments
from suites.runbook.computing import Values
from suites.runbook.judge.frontier import Frontier, Leaf
from suites.runbook.judge.places import Rest, Waiting, result_of
from suites.runbook.runbook import MAX_CALLS, CallStep, Group, OneOf, Optional
from suites.workflow_language.operations import as_list, as_truth
from suites.workflow_language.procedure import Branch, ForEach, Stop, While
from suites.workflow_language.values import Value, ValueProblem

_MOST_PARTS = 20 * MAX_CALLS
Known = dict[str, Value]


class Foreseen(NamedTuple):
    tool: str
    arguments: Arguments  # those that can be computed
    complete: bool  # all of them could


class Foresight:
    """Goes through steps as if each call that the log lacks had been made, with an unknown result."""

    def __init__(self, frontier: Frontier) -> None:
        self._walker, self._reads = frontier.walker, frontier.reads
        self._parts, self._has_stopped = 0, False
        self._doubts = 0  # the branches around the current step whose conditions are unknown
        self.certain = True  # no choice, and no condition or loop that could not be computed, was met

    def after(self, leaf: Leaf) -> Iterator[Foreseen]:
        """The writes that follow a step that is due."""
        if isinstance(waiting := leaf.place, Waiting):
            known = dict(waiting.thread.values)
            known.pop(waiting.step.result or "", None)
            for rest in (waiting.rest, *(together.rest for together, _ in leaf.within)):
                yield from self._left(rest, known)

    def _left(self, inner: Rest, known: Known) -> Iterator[Foreseen]:
        for rest in inner.outwards():
            steps = rest.steps[rest.at :]
            if rest.passes and isinstance(loop := steps[0], ForEach):
                yield from self._passes(loop, list(rest.elements[rest.passes :]), known)
            elif rest.passes and isinstance(loop, While):
                yield from self.writes(loop.steps, known)
            yield from self.writes(rest.steps[rest.onward().at :] if rest.passes else steps, known)

    def writes(self, parts: tuple[Any, ...], known: Known) -> Iterator[Foreseen]:
        """The writes among these steps. `known` gains and loses values on the way."""
        for part in parts:
            if self._has_stopped:
                return
            self._parts += 1
            if self._parts > _MOST_PARTS:
                self.certain = False
                return
            if isinstance(part, CallStep):
                yield from self._call(part, known)
            elif isinstance(part, Group):
                self.certain &= not isinstance(part, OneOf | Optional)
                yield from self.writes(part.steps, known)
            elif isinstance(part, Branch | While):
                yield from self._branch(part, known)
            elif isinstance(part, ForEach):
                yield from self._passes(part, self._computed(part.expression, known, as_list), known)
            elif isinstance(part, Stop):
                holds = self._computed(part.expression, known)
                self.certain &= holds is not None
                self._has_stopped = holds is True and not self._doubts
            else:
                self._set(known, part.name, self._computed(part.expression, known))

    def _call(self, step: CallStep, known: Known) -> Iterator[Foreseen]:
        computed = {name: self._computed(source, known) for name, source in step.arguments}
        arguments = {name: value for name, value in computed.items() if value is not None}
        complete, result = len(arguments) == len(computed), None
        self.certain &= not step.on_failure
        if self._walker.runbook.tools[step.tool].writes:
            yield Foreseen(step.tool, arguments, complete)
        elif (
            complete
            and (at := self._reads.find(step.tool, arguments, self._reads.visible - 1, 0)) is not None
        ):
            call = self._reads.actions[at].call
            result = None if call.failed else result_of(call)
        self._set(known, step.result or "", result)

    def _branch(self, part: Branch | While, known: Known) -> Iterator[Foreseen]:
        holds = self._computed(part.expression, known, as_truth)
        otherwise = part.otherwise if isinstance(part, Branch) else ()
        if holds is False or (holds and isinstance(part, Branch)):
            yield from self.writes(part.steps if holds else otherwise, known)
            return
        self.certain = False
        first, second = dict(known), dict(known)
        self._doubts += 1
        yield from self.writes(part.steps, first)
        yield from self.writes(otherwise, second)
        self._doubts -= 1
        known.clear()
        known |= {name: value for name, value in first.items() if second.get(name) == value}

    def _passes(self, loop: ForEach, elements: list[Value] | None, known: Known) -> Iterator[Foreseen]:
        self.certain &= elements is not None
        for element in [None] if elements is None else elements:
            self._set(known, loop.variable, element)
            yield from self.writes(loop.steps, known)

    def _computed(
        self, source: str, values: Values, required: Callable[[Any], Any] = lambda value: value
    ) -> Any:
        """None where it cannot be computed, or is not what is `required`."""
        with suppress(ValueProblem):
            return required(self._walker.computer.value(source, values))
        return None

    @staticmethod
    def _set(known: Known, name: str, value: Value | None) -> None:
        if value is None:
            known.pop(name, None)
        else:
            known[name] = value
