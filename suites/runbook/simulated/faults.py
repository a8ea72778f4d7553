"""How a simulated agent goes wrong. Each error is the first wrong action at the step where it is planted."""

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any

import msgspec

from suites.errors import InputError
from suites.runbook.arguments import Arguments, well_formed
from suites.runbook.judge.foresight import Foreseen, Foresight
from suites.runbook.judge.frontier import Frontier, Leaf
from suites.runbook.judge.places import Waiting
from suites.runbook.runbook import all_calls
from suites.runbook.solving import filled
from suites.simulation.faults import Chance, Faults, Weight
from suites.workflow_language.values import Value, to_json

Move = tuple[str, Arguments]  # a tool and its arguments
# One simulated model plays every suite, so these take the weights of the errors that all suites share.
_SHARED_TYPES = {
    "arithmetic_slip": "wrong_argument",
    "wrong_operand": "invented_value",
    "wrong_operation": "wrong_branch",
    "swapped_operands": "skipped_prerequisite",
}


@dataclass(frozen=True)
class AgentErrorTypes:
    """Relative weights. Where no weighted type can happen at a step, the first that can does."""

    wrong_argument: Weight = 0.0
    invented_value: Weight = 0.0
    skipped_prerequisite: Weight = 0.0
    ignored_failure: Weight = 0.0
    wrong_branch: Weight = 0.0
    repeated_effect: Weight = 0.0
    extra_action: Weight = 0.0
    stopped_early: Weight = 0.0


@dataclass(frozen=True)
class AgentFaults:
    shared: Faults
    error_types: AgentErrorTypes
    extra_read_rate: Chance = 0.0  # before each call, the chance of reading something again
    bad_call_rate: Chance = 0.0  # and of a malformed call

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "AgentFaults":
        rest, names = dict(settings), {each.name for each in fields(AgentErrorTypes)}
        own: dict[str, Any] = {
            key: rest.pop(key) for key in ("extra_read_rate", "bad_call_rate") if key in rest
        }
        weights: dict[str, Any] = {}
        if isinstance(given := rest.get("error_types"), Mapping):
            rest["error_types"] = {name: weight for name, weight in given.items() if name not in names}
            weights = {_SHARED_TYPES.get(name) or str(name): weight for name, weight in given.items()}
        shared = Faults.of(rest)
        try:
            return msgspec.convert({"shared": shared, "error_types": weights, **own}, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"Bad simulated fault: {str(error).replace('$', 'faults')}.") from error


class Errors:
    """The wrong writes that can be made in place of one step."""

    def __init__(self, frontier: Frontier, leaf: Leaf, due: Waiting, rng: random.Random) -> None:
        self._frontier, self._leaf, self._due, self._rng = frontier, leaf, due, rng
        self._runbook = frontier.runbook

    def drawn(self, weights: AgentErrorTypes) -> Move | None:
        """None is for ending early."""
        makers: dict[str, Callable[[], Move | None]] = {
            "wrong_argument": self._wrong_argument,
            "invented_value": self._invented_value,
            "skipped_prerequisite": lambda: None if self._due.thread.after_failure else self._next_write(),
            "ignored_failure": lambda: self._next_write() if self._due.thread.after_failure else None,
            "wrong_branch": self._wrong_branch,
            "repeated_effect": self._repeated_effect,
            "extra_action": self._extra_action,
        }
        possible: dict[str, Move | None] = {
            name: move for name, make in makers.items() if (move := make()) and self._is_wrong(move)
        }
        possible["stopped_early"] = None
        chances = [getattr(weights, name) for name in possible]
        return (
            self._rng.choices(list(possible.values()), chances)[0]
            if any(chances)
            else next(iter(possible.values()))
        )

    def _is_wrong(self, move: Move) -> bool:
        tool, arguments = move
        text = to_json(filled(self._runbook, tool, arguments, {}))
        is_read = well_formed(self._runbook.tools[tool], text) is not None
        return is_read and not self._frontier.permits(tool, text)

    def _changed(self, change: Callable[[str, Value], Value | None]) -> Move | None:
        for name, value in reversed(list(self._due.arguments.items())) if self._due.writes else ():
            if (other := change(name, value)) is not None:
                return self._due.step.tool, {**self._due.arguments, name: other}
        return None

    def _wrong_argument(self) -> Move | None:
        declared = self._runbook.tools[self._due.step.tool].parameters["properties"]

        def change(name: str, value: Value) -> Value | None:
            if others := [
                each for each in declared[name].get("enum", ()) if isinstance(each, str) and each != value
            ]:
                return self._rng.choice(others)
            if isinstance(value, Decimal):
                return value + self._rng.randint(1, 9)
            return f"other {self._rng.choice('abcdefghij')}" if isinstance(value, str) else not value

        return self._changed(change)

    def _invented_value(self) -> Move | None:
        return self._changed(
            lambda _, value: f"X{self._rng.randrange(10**7)}" if isinstance(value, str) else None
        )

    def _next_write(self) -> Move | None:
        return _first(Foresight(self._frontier).after(self._leaf))

    def _wrong_branch(self) -> Move | None:
        """Only right after the condition, whose values are then still those of the step that is due."""
        for parts, values in self._frontier.walker.ruled_out[-1:]:
            if values is self._due.thread.values:
                return _first(Foresight(self._frontier).writes(parts, dict(values)))
        return None

    def _repeated_effect(self) -> Move | None:
        made = (each for each in reversed(self._frontier.reads.actions) if each.kind == "write")
        return next(((call.name, arguments or {}) for call, _, arguments in made if not call.failed), None)

    def _extra_action(self) -> Move | None:
        """A write of a tool that is neither due nor next, on what the due step is about."""
        near = {
            self._due.step.tool,
            *(move[0] for move in (self._next_write(), self._wrong_branch()) if move),
        }
        tools = sorted({step.tool for step in all_calls(self._runbook.steps)} - near)
        if not (writing := [name for name in tools if self._runbook.tools[name].writes]):
            return None
        declared = self._runbook.tools[tool := self._rng.choice(writing)].parameters["properties"]
        return tool, {name: value for name, value in self._due.arguments.items() if name in declared}


def _first(writes: Iterable[Foreseen]) -> Move | None:
    return next(((each.tool, each.arguments) for each in writes), None)
