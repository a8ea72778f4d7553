"""How far a runbook has been carried out, as a tree whose leaves are the calls that may come next.

Orders are never listed. Steps in any order are the members of one `Together`, and a choice stays open
until a write settles it.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from suites.runbook.arguments import Arguments, Malformed, call_text, parsed, typed
from suites.runbook.computing import Computer, Values
from suites.runbook.log import Call
from suites.runbook.runbook import (
    MAX_CALLS,
    AnyOrder,
    CallStep,
    ForEachInAnyOrder,
    Group,
    OneOf,
    Optional,
    Part,
    Runbook,
)
from suites.workflow_language.operations import as_list, as_truth
from suites.workflow_language.procedure import Branch, ForEach, Stop, While
from suites.workflow_language.values import Value, ValueProblem

MAX_WIDTH = 200  # steps, or passes of a loop, in any order
_MOST_PARTS_AT_ONCE = 50 * MAX_CALLS


class Rest(NamedTuple):
    """What is left to do: `steps` from `at` on, and then `outer`."""

    steps: tuple[Part, ...]
    at: int
    outer: "Rest | None"
    optional: bool = False
    passes: int = 0  # of the loop at `at`, that have begun
    elements: tuple[Value, ...] = ()  # that it goes through
    alone: bool = False  # only the step at `at` is meant, as one of several options or members

    def onward(self) -> "Rest":
        return Rest(self.steps, len(self.steps) if self.alone else self.at + 1, self.outer, self.optional)

    def outwards(self) -> "Iterator[Rest]":
        """Itself, and each one around it."""
        rest: Rest | None = self
        while rest:
            yield rest
            rest = rest.outer

    def entering(self, steps: tuple[Any, ...], optional: bool = False) -> "Rest":
        return Rest(steps, 0, self, self.optional or optional)


class Thread(NamedTuple):
    """What one line of steps knows."""

    values: Values
    since: int = -1  # the place in the log of the latest call that it waited for
    after_failure: bool = False  # its last call failed


@dataclass(eq=False, slots=True)
class Waiting:
    step: CallStep
    arguments: Arguments
    writes: bool
    thread: Thread
    rest: Rest  # after this step
    failures: int = 0
    after: "dict[int, Place]" = field(default_factory=dict)  # by the place of the call that it took

    def __str__(self) -> str:
        return call_text(self.step.tool, self.arguments)

    def is_required(self, call: Call) -> bool:
        """Whether the call counts towards the length, as a failure does only if the runbook foresees it."""
        foreseen = self.failures < self.step.retries or bool(self.step.on_failure)
        return not self.rest.optional and (foreseen or not call.failed)


@dataclass(eq=False, slots=True)
class Together:
    members: "tuple[Place, ...]"
    thread: Thread
    rest: Rest


@dataclass(eq=False, slots=True)
class Fork:
    options: "tuple[Place, ...]"


@dataclass(eq=False, slots=True)
class Later:
    """One option of a choice, which is worked out only when it is needed."""

    thread: Thread
    rest: Rest
    place: "Place | None" = None


@dataclass(eq=False, slots=True)
class Done:
    thread: Thread


@dataclass(eq=False, slots=True)
class Stuck:
    """An expression could not be computed, as where a logged result lacks a field."""

    part: Part
    cause: str


Place = Waiting | Together | Fork | Later | Done | Stuck


def position(place: Place) -> Hashable:
    """The same for two places that have the same steps left."""
    if isinstance(place, Fork):
        return tuple(map(position, place.options))
    if isinstance(place, Done | Stuck):
        return type(place).__name__
    frames = [(id(rest.steps), rest.at, rest.passes) for rest in place.rest.outwards()]
    inner = tuple(map(position, place.members)) if isinstance(place, Together) else None
    return type(place).__name__, tuple(frames), place.failures if isinstance(place, Waiting) else inner


def result_of(call: Call) -> Value | None:
    """A result that is no JSON is text."""
    if call.result is None:
        return None
    return call.result if (value := parsed(call.result)) is None else value


class Walker:
    """Moves from place to place through one runbook."""

    def __init__(self, runbook: Runbook, computer: Computer | None = None) -> None:
        self.runbook = runbook
        self.computer = computer or Computer(runbook)
        # The steps that a condition ruled out, each with the values at that time.
        self.ruled_out: list[tuple[tuple[Part, ...], Values]] = []
        self.allow_more()

    def allow_more(self) -> None:
        """Renews the limit on work, by which loops within loops cannot go on without a call."""
        self._parts_left = _MOST_PARTS_AT_ONCE

    def start(self, shown: Values) -> Place:
        return self.settle(Thread(shown), Rest(self.runbook.steps, 0, None))

    def after(self, waiting: Waiting, call: Call, at: int) -> Place:
        """The place once the step has taken this call, which stands `at` that place in the log."""
        if at not in waiting.after:
            waiting.after[at] = self._after(waiting, call, at)
        return waiting.after[at]

    def _after(self, waiting: Waiting, call: Call, at: int) -> Place:
        step, values = waiting.step, dict(waiting.thread.values)
        if step.result:
            values.pop(step.result, None)
            if (result := result_of(call)) is not None:
                values[step.result] = result
        thread = Thread(values, max(waiting.thread.since, at), call.failed)
        if not call.failed:
            return self.settle(thread, waiting.rest)
        if step.on_failure and waiting.failures >= step.retries:
            return self.settle(thread, waiting.rest.entering(step.on_failure))
        return Waiting(step, waiting.arguments, waiting.writes, thread, waiting.rest, waiting.failures + 1)

    def opened(self, later: Later) -> Place:
        later.place = later.place or self.settle(later.thread, later.rest)
        return later.place

    def joined(self, together: Together, ends: tuple[Thread, ...]) -> Place:
        """The place after all the members, which ended in these threads."""
        before = together.thread.values
        values = dict(before)
        for end in ends:
            values |= {name: value for name, value in end.values.items() if before.get(name) is not value}
        since = max([together.thread.since, *(end.since for end in ends)])
        return self.settle(Thread(values, since), together.rest)

    def arguments(self, step: CallStep, values: Values) -> Arguments:
        declared = self.runbook.tools[step.tool].parameters.get("properties", {})
        expected = {name: self.computer.value(source, values, step) for name, source in step.arguments}
        try:
            return {
                name: value
                if isinstance(value, dict | list | tuple)
                else typed(value, declared.get(name), name)
                for name, value in expected.items()
            }
        except Malformed as error:
            raise ValueProblem(f"the tool would refuse this: {error}") from error

    def report(self, end: Done) -> Values:
        """What the final message must give."""
        runbook, values = self.runbook, end.thread.values
        return {key: self.computer.value(source, values, runbook) for key, source in runbook.report}

    def settle(self, thread: Thread, rest: Rest) -> Place:
        """Goes through all that needs no call."""
        while True:
            while rest.at == len(rest.steps):
                if rest.outer is None:
                    return Done(thread)
                rest = rest.outer
            part = rest.steps[rest.at]
            self._parts_left -= 1
            if self._parts_left < 0:
                return Stuck(part, "the loops around it go on too long without a call.")
            try:
                moved = self._enter(part, thread, rest)
            except ValueProblem as problem:
                return Stuck(part, str(problem))
            if not isinstance(moved, tuple):
                return moved
            thread, rest = moved

    def _enter(self, part: Part, thread: Thread, rest: Rest) -> Place | tuple[Thread, Rest]:
        onward, values = rest.onward(), thread.values
        match part:
            case CallStep():
                writes = self.runbook.tools[part.tool].writes
                return Waiting(part, self.arguments(part, values), writes, thread, onward)
            case AnyOrder():
                alone = [
                    Rest(part.steps, index, None, rest.optional, alone=True)
                    for index in range(len(part.steps))
                ]
                return Together(tuple(self.settle(thread, each) for each in alone), thread, onward)
            case OneOf():
                first = onward.entering(part.steps)._replace(alone=True)
                return Fork(
                    tuple(Later(thread, first._replace(at=index)) for index in range(len(part.steps)))
                )
            case Optional():
                return Fork(
                    (Later(thread, onward), Later(thread, onward.entering(part.steps, optional=True)))
                )
            case Group():
                return thread, onward.entering(part.steps)
            case Branch():
                holds = as_truth(self.computer.value(part.expression, values, part))
                self.ruled_out.append((part.otherwise if holds else part.steps, values))
                return thread, onward.entering(part.steps if holds else part.otherwise)
            case ForEach():
                return self._next_element(part, thread, rest)
            case Stop():
                if not as_truth(self.computer.value(part.expression, values, part)):
                    return thread, onward
                self.ruled_out += [(each.steps[each.at :], values) for each in onward.outwards()]
                return Done(thread)
            case While():
                if not as_truth(self.computer.value(part.expression, values, part)):
                    self.ruled_out.append((part.steps, values))
                    return thread, onward
                if rest.passes >= part.max_passes:
                    raise ValueProblem(
                        f"it still holds after {rest.passes} passes. Mend it, or raise max_passes."
                    )
                return thread, rest._replace(passes=rest.passes + 1).entering(part.steps)
        value = self.computer.value(part.expression, values, part)
        return thread._replace(values={**values, part.name: value}), onward

    def _next_element(self, loop: ForEach, thread: Thread, rest: Rest) -> Place | tuple[Thread, Rest]:
        values = thread.values
        elements = rest.elements or tuple(as_list(self.computer.value(loop.expression, values, loop)))

        def with_element(element: Value) -> Thread:
            return thread._replace(values={**values, loop.variable: element})

        if isinstance(loop, ForEachInAnyOrder):
            if len(elements) > MAX_WIDTH:
                raise ValueProblem(f"a loop in any order may have {MAX_WIDTH} passes, not {len(elements):,}.")
            alone = Rest(loop.steps, 0, None, rest.optional)
            members = tuple(self.settle(with_element(each), alone) for each in elements)
            return Together(members, thread, rest.onward())
        if rest.passes == len(elements):
            return thread, rest.onward()
        begun = rest._replace(passes=rest.passes + 1, elements=elements)
        return with_element(elements[rest.passes]), begun.entering(loop.steps)
