"""The world that an attempt's calls act on. It is deterministic, so the same calls get the same results."""

import copy
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, Protocol

from providers.messages import Tool, valid_unicode
from suites.base import digest
from suites.errors import InputError
from suites.runbook.arguments import Arguments, Malformed, agree, canonical, parsed, read_arguments
from suites.runbook.computing import Computer, Values
from suites.runbook.log import Call, Log
from suites.runbook.runbook import Runbook, ToolSpec
from suites.workflow_language.operations import as_simple, as_truth
from suites.workflow_language.values import Value, ValueProblem, from_json, shown, to_json

ARGUMENTS, ATTEMPT = "args", "attempt"  # names in a tool's expressions
NOT_FOUND = "not found"


class Rules(Protocol):
    """A user's own class, for a world that expressions cannot describe. Values are plain JSON."""

    def start(self, case: dict[str, Any], seed: int) -> Any:
        """The first state, from all the inputs."""

    def call(self, state: Any, name: str, arguments: dict[str, Any]) -> tuple[Any, Any]:
        """The result and the next state. A result with an `error` is a failure."""


@dataclass(frozen=True)
class ToolAnswer:
    result: str
    state: Any
    failed: bool = False
    failed_after_effect: bool = False
    cause: str | None = None  # why nothing was found, for the runbook's author


def _failure(error: str, state: Any, after_effect: bool = False, cause: str | None = None) -> ToolAnswer:
    return ToolAnswer(to_json({"error": error}), state, True, after_effect, cause)


def _token(code: str) -> str:
    """Eight characters of a digest. A letter and a digit come first, so that it is no number and no word."""
    return f"{chr(ord('G') + int(code[0], 16))}{int(code[1], 16) % 10}{code[2:8].upper()}"


class _Declared:
    """The rules that the runbook's own `returns`, `sets` and `fails` state."""

    def __init__(self, runbook: Runbook, inputs: Values, seed: str, computer: Computer) -> None:
        self._tools, self._seed, self._computer = runbook.tools, seed, computer
        self.first_state = {**inputs, **from_json(runbook.state)}

    def may_change(self, write: str, read: str) -> bool:
        return read in self._tools[write].affects

    def described(self, state: Values) -> str:
        changeable = {name for tool in self._tools.values() for name, _, _ in tool.sets}
        return canonical({name: state.get(name, "") for name in changeable})

    def answer(self, state: Values, name: str, arguments: Arguments, attempt: int) -> ToolAnswer:
        tool = self._tools[name]
        compute = partial(self._computer.value, part=tool)
        known: Values = {ARGUMENTS: arguments, ATTEMPT: Decimal(attempt)}
        values = {**arguments, **state, **known}
        if not all(
            agree(state[key], arguments[key]) for key in tool.keys if key in arguments and key in state
        ):
            return _failure(NOT_FOUND, state)
        try:
            if tool.found and not as_truth(compute(tool.found, values)):
                return _failure(NOT_FOUND, state)
            failures = (each for each in tool.fails if attempt <= each.times)
            failure = next((each for each in failures if as_truth(compute(each.condition, values))), None)
            if failure and not failure.after_effect:
                return _failure(failure.error, state)
            after = self._changed(tool, state, values)
            if failure:
                return _failure(failure.error, after, after_effect=True)
            values = {**arguments, **after, **known}
            result = {field: compute(source, values) for field, source in tool.returns.items()}
        except ValueProblem as problem:
            return _failure(NOT_FOUND, state, cause=str(problem))
        for field, prefix in tool.tokens.items():
            # A read gives the same code each time, and a write a new one.
            code = digest(self._seed, name, field, canonical(arguments), str(attempt if tool.writes else 0))
            result[field] = prefix + _token(code)
        return ToolAnswer(to_json(result or {"ok": True}), after)

    def _changed(self, tool: ToolSpec, state: Values, values: Values) -> Values:
        if not tool.sets:
            return state
        after: dict[str, Any] = dict(state)
        for name, key, source in tool.sets:
            value = self._computer.value(source, values, tool)
            if key is not None:
                if not isinstance(after.get(name), Mapping):
                    raise ValueProblem(f"{name} is no table, so it has no entry to set.")
                value = {**after[name], shown(as_simple(self._computer.value(key, values, tool))): value}
            after[name] = value
        return after


class _Programmed:
    """The rules of a user's class."""

    def __init__(self, rules: Rules, inputs: Values, seed: str) -> None:
        self._rules = rules
        try:
            self.first_state = rules.start(_plain(inputs), int(seed, 16))
        except Exception as error:
            raise InputError(f"suite.world raised {error!r} in start.") from error

    def may_change(self, write: str, read: str) -> bool:
        return True

    def described(self, state: Any) -> str:
        try:
            return json.dumps(state, sort_keys=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"The state of suite.world must be plain JSON: {error}.") from error

    def answer(self, state: Any, name: str, arguments: Arguments, attempt: int) -> ToolAnswer:
        try:
            result, after = self._rules.call(copy.deepcopy(state), name, _plain(arguments))
            text = json.dumps(result, ensure_ascii=False)
        except LookupError as error:
            return _failure(NOT_FOUND, state, cause=f"suite.world raised {error!r}.")
        except Exception as error:
            # As a real tool would, on arguments that its author did not foresee.
            return _failure("internal error", state, cause=f"suite.world raised {error!r}.")
        failed = isinstance(result, dict) and bool(result.get("error"))
        return ToolAnswer(text, after, failed, failed and after != state)


def _plain(value: Value) -> Any:
    return json.loads(to_json(value))


class World:
    """One attempt's tools. Forbidden writes succeed, since refusing them would reveal the procedure."""

    def __init__(
        self,
        runbook: Runbook,
        inputs: Values,
        most_calls: int,
        rules: Rules | None = None,
        computer: Computer | None = None,
    ) -> None:
        seed = digest(canonical(inputs))
        self._rules = (
            _Programmed(rules, inputs, seed)
            if rules
            else _Declared(runbook, inputs, seed, computer or Computer(runbook))
        )
        self._state = self._rules.first_state
        self.specs = runbook.tools
        self._attempts: Counter[tuple[str, str]] = Counter()
        # By tool, the reads whose answers still hold: their places, arguments and numbers of attempt.
        self._reads: dict[str, list[tuple[int, Arguments, int]]] = {}
        self.most_calls = most_calls
        self.calls: list[Call] = []
        self.out_of_calls = False
        self.last_cause: str | None = None

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tools_of(self.specs)

    def call(self, name: str, arguments: str, turn: int | None = None) -> Call:
        """Carries out and logs one call. Past `most_calls`, it does neither, and sets `out_of_calls`."""
        name, arguments = valid_unicode(name), valid_unicode(arguments)
        if len(self.calls) >= self.most_calls:
            self.out_of_calls = True
            return Call(name, arguments, to_json({"error": "No more calls are allowed."}), True, turn)
        before, outcome = self._state, self._outcome(name, arguments)
        self._state, self.last_cause = outcome.state, outcome.cause
        changes = outcome.state is not before and self.specs[name].writes and outcome.state != before
        outdates = self._outdated(name) if changes else ()
        result = valid_unicode(outcome.result)
        self.calls.append(
            Call(name, arguments, result, outcome.failed, turn, outcome.failed_after_effect, outdates)
        )
        return self.calls[-1]

    def log(self) -> Log:
        return Log(tuple(self.calls), self.out_of_calls, digest(self._rules.described(self._state)))

    def _outcome(self, name: str, text: str) -> ToolAnswer:
        if name not in self.specs:
            return _failure(f"There is no tool {name[:60]}.", self._state)
        try:
            arguments = read_arguments(text, self.specs[name].parameters)
        except Malformed as error:
            return _failure(str(error), self._state)
        self._attempts[key := (name, canonical(arguments))] += 1
        if not self.specs[name].writes:
            self._reads.setdefault(name, []).append((len(self.calls), arguments, self._attempts[key]))
        return self._rules.answer(self._state, name, arguments, self._attempts[key])

    def _outdated(self, write: str) -> tuple[int, ...]:
        """Asks again each read that the write may have changed, and gives the places of those that differ."""
        outdated = set()
        for tool, reads in self._reads.items():
            if self._rules.may_change(write, tool):
                for place, arguments, attempt in reads:
                    now = self._rules.answer(self._state, tool, arguments, attempt).result
                    if parsed(now) != parsed(self.calls[place].result or ""):
                        outdated.add(place)
                reads[:] = [read for read in reads if read[0] not in outdated]
        return tuple(sorted(outdated))


def tools_of(specs: Mapping[str, ToolSpec]) -> tuple[Tool, ...]:
    """The tools as a model is offered them."""
    return tuple(
        Tool(name, spec.description or name.replace("_", " ").capitalize() + ".", spec.parameters)
        for name, spec in specs.items()
    )
