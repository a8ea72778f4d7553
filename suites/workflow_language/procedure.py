"""A workflow's steps, and the one way of executing them that the reference, grader and simulator share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Any, TypeVar

import msgspec

from suites.workflow_language.expressions import Evaluator
from suites.workflow_language.lookups import Lookup
from suites.workflow_language.operations import as_list, as_simple, as_truth
from suites.workflow_language.values import Inputs, Simple, Value, ValueProblem, from_json, shown, to_json

MAX_STEPS = 1_000
T = TypeVar("T")


class Step(msgspec.Struct, frozen=True, tag="step"):
    name: str
    instruction: str
    expression: str
    tolerance: Decimal | None = None
    match_case: bool = False

    @property
    def variable(self) -> str:
        """The name that expressions use. Taken step by step, `total` may be named `total#2`."""
        return self.name.partition("#")[0]


class Branch(msgspec.Struct, frozen=True, tag="if"):
    instruction: str
    expression: str
    steps: "tuple[Part, ...]"
    otherwise: "tuple[Part, ...]"


class ElseIf(Branch, frozen=True, tag="elif"):
    """It stands alone in the `otherwise` of the branch before it."""


class ForEach(msgspec.Struct, frozen=True, tag="for"):
    instruction: str
    expression: str
    steps: "tuple[Part, ...]"
    variable: str


class While(msgspec.Struct, frozen=True, tag="while"):
    instruction: str
    expression: str
    steps: "tuple[Part, ...]"
    max_passes: int


class Helper(msgspec.Struct, frozen=True, tag="let"):
    """A value that later expressions use, and that the model is not asked for."""

    name: str
    instruction: str  # empty where the model is not told of it
    expression: str


class Stop(msgspec.Struct, frozen=True, tag="stop"):
    """Ends the whole procedure where its condition holds."""

    instruction: str
    expression: str


Group = Branch | ElseIf | ForEach | While
Part = Step | Helper | Stop | Group
# A step's name and which pass of each loop around it, counted from 1.
Key = tuple[str, tuple[int, ...]]


class Procedure(msgspec.Struct, frozen=True, omit_defaults=True):
    """All of a workflow that prompts and grading need. Every item carries it, as JSON text.

    That text is part of the item's key, so a new field needs a default, which is left out of it.
    """

    description: str
    tables: str  # JSON text, which keeps the digits of numbers
    steps: tuple[Part, ...]
    # The step or steps whose last values are the answer; by default, the last step that runs.
    answer: str | tuple[str, ...] | None
    json_keys: tuple[tuple[str, str], ...] = ()  # steps that a JSON reply gives under another key or path
    input_notes: tuple[tuple[str, str], ...] = ()  # what the model is told of an input, by its path
    lookups: tuple[Lookup, ...] = ()  # in an item, only the rows that it shows

    @property
    def has_named_outputs(self) -> bool:
        return isinstance(self.answer, tuple)

    @property
    def outputs(self) -> tuple[str | None, ...]:
        return self.answer if isinstance(self.answer, tuple) else (self.answer,)

    def json_object(self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Steps' values under the keys that a JSON reply has for them."""
        laid_out: dict[str, Any] = {}
        paths = dict(self.json_keys)
        for name, value in values.items():
            *outer, key = paths.get(name, name).split(".")
            reduce(lambda inner, each: inner.setdefault(each, {}), outer, laid_out)[key] = value
        return laid_out

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True, slots=True)
class Executed:
    step: Step
    passes: tuple[int, ...]
    value: Simple

    @property
    def key(self) -> Key:
        return self.step.name, self.passes


class ExecutionProblem(Exception):
    """`part` is the step, or whatever else has a place in the file."""

    def __init__(self, part: object, cause: str) -> None:
        super().__init__(cause)
        self.part = part


@lru_cache(maxsize=16)
def decoded(encoded: str) -> Procedure:
    return msgspec.json.decode(encoded, type=Procedure)


@lru_cache(maxsize=16)
def tables_of(procedure: Procedure) -> Mapping[str, Value]:
    return dict(from_json(procedure.tables))


def constants_of(procedure: Procedure) -> dict[str, Value | Lookup]:
    return {**tables_of(procedure), **{each.name: each for each in procedure.lookups}}


def evaluator_for(procedure: Procedure, inputs: Inputs) -> Evaluator:
    return Evaluator({**constants_of(procedure), **inputs})


def label(key: Key) -> str:
    name, passes = key
    return name + "".join(f"[{number}]" for number in passes)


def key_of(text: str) -> Key:
    """The inverse of `label`."""
    name, *passes = text.replace("]", "").split("[")
    return name, tuple(map(int, passes))


def all_parts(parts: tuple[Part, ...]) -> Iterator[Part]:
    """In the order of the file."""
    for part in parts:
        yield part
        if isinstance(part, Group):
            yield from all_parts(part.steps + (part.otherwise if isinstance(part, Branch) else ()))


def all_steps(parts: tuple[Part, ...]) -> Iterator[Step]:
    return (part for part in all_parts(parts) if isinstance(part, Step))


def last_run(trace: list[Executed], name: str | None) -> Executed | None:
    """Of the step with that name or, with None, of any step."""
    return next((each for each in reversed(trace) if name in (None, each.step.name)), None)


def answer_text(procedure: Procedure, outputs: Sequence[Executed]) -> str:
    """As it stands inside the answer tags."""
    if procedure.has_named_outputs:
        return to_json(procedure.json_object({each.step.name: each.value for each in outputs}))
    return shown(outputs[0].value)


def execute(
    procedure: Procedure, inputs: Inputs, kept: Callable[[Executed], Simple] | None = None
) -> Iterator[Executed]:
    """Each step as it runs. `kept` may replace the computed value, for all the steps that follow."""
    return Execution(procedure, evaluator_for(procedure, inputs), kept).steps()


def resume(
    procedure: Procedure, inputs: Inputs, known: Mapping[Key, Simple], kept: Callable[[Executed], Simple]
) -> Iterator[Executed]:
    """As `execute`, from the step that follows the last of those `known`. Step names must be unique."""
    evaluator, after = evaluator_for(procedure, inputs), list(known)[-1]
    if helpers := [part.name for part in all_parts(procedure.steps) if isinstance(part, Helper)]:
        # No request shows a helper's value, so the procedure is run again to that step.
        earlier = Evaluator(evaluator.scope)
        with suppress(ExecutionProblem):
            again = Execution(procedure, earlier, lambda due: known.get(due.key, due.value)).steps()
            next((each for each in again if each.key == after), None)
        evaluator.scope.update({name: earlier.scope[name] for name in helpers if name in earlier.scope})
    evaluator.scope.update({name.partition("#")[0]: value for (name, _), value in known.items()})
    return Execution(procedure, evaluator, kept).steps(after)


def _holds(parts: tuple[Part, ...], name: str) -> bool:
    return any(step.name == name for step in all_steps(parts))


class _Stopped(Exception):
    pass


@dataclass
class Execution:
    """One run of a procedure, on the values in the evaluator's scope."""

    procedure: Procedure
    evaluator: Evaluator
    kept: Callable[[Executed], Simple] | None = None
    count: int = 0
    stopped_at: Stop | None = None

    def steps(self, after: Key | None = None) -> Iterator[Executed]:
        parts = self.procedure.steps
        with suppress(_Stopped):
            yield from self._resume(parts, (), after) if after else self._run(parts, ())

    def _run(self, parts: tuple[Part, ...], passes: tuple[int, ...]) -> Iterator[Executed]:
        for part in parts:
            if isinstance(part, Step):
                yield self._step(part, passes)
            elif isinstance(part, Helper):
                self.evaluator.scope[part.name] = self._compute(part, lambda value: value)
            elif isinstance(part, Stop):
                if self._compute(part, as_truth):
                    self.stopped_at = part
                    raise _Stopped
            elif isinstance(part, Branch):
                yield from self._run(part.steps if self._compute(part, as_truth) else part.otherwise, passes)
            else:
                for number in self._passes(part):
                    yield from self._run(part.steps, (*passes, number))

    def _resume(self, parts: tuple[Part, ...], passes: tuple[int, ...], after: Key) -> Iterator[Executed]:
        name, all_passes = after
        place = next(place for place, part in enumerate(parts) if _holds((part,), name))
        part = parts[place]
        if isinstance(part, Branch):
            yield from self._resume(part.steps if _holds(part.steps, name) else part.otherwise, passes, after)
        elif isinstance(part, ForEach | While):
            current = all_passes[len(passes)]
            for number in self._passes(part, begun=current):
                inner = (*passes, number)
                if number == current:
                    yield from self._resume(part.steps, inner, after)
                else:
                    yield from self._run(part.steps, inner)
        yield from self._run(parts[place + 1 :], passes)

    def _step(self, step: Step, passes: tuple[int, ...]) -> Executed:
        self.count += 1
        if self.count > MAX_STEPS:
            raise ExecutionProblem(step, f"one item may run {MAX_STEPS:,} steps. Shorten the loops.")
        executed = Executed(step, passes, self._compute(step, as_simple))
        if self.kept:
            executed = Executed(step, passes, self.kept(executed))
        self.evaluator.scope[step.variable] = executed.value
        return executed

    def _passes(self, loop: ForEach | While, begun: int = 0) -> Iterator[int]:
        """The number of each pass as it starts, from the first or from the one that has already `begun`."""
        if isinstance(loop, ForEach):
            for number, value in enumerate(self._compute(loop, as_list), 1):
                if number >= begun:
                    self.evaluator.scope[loop.variable] = value
                    yield number
            return
        if number := begun:
            yield number
        while self._compute(loop, as_truth):
            if (number := number + 1) > loop.max_passes:
                raise ExecutionProblem(
                    loop, f"it still holds after {loop.max_passes} passes. Mend it, or raise max_passes."
                )
            yield number

    def _compute(self, part: Part, required: Callable[[object], T]) -> T:
        try:
            return required(self.evaluator.compute(part.expression, part))
        except ValueProblem as problem:
            raise ExecutionProblem(part, str(problem)) from problem
