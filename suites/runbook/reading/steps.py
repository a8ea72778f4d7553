"""Reads the steps that a runbook has besides a workflow's: calls, and groups of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from suites.errors import suggest
from suites.runbook.judge.places import MAX_WIDTH
from suites.runbook.runbook import (
    AnyOrder,
    CallStep,
    ForEachInAnyOrder,
    Group,
    OneOf,
    Optional,
    Part,
    ToolSpec,
    all_parts,
)
from suites.workflow_language.document import Node
from suites.workflow_language.expressions import names_in
from suites.workflow_language.parts import PartReader, instruction
from suites.workflow_language.procedure import ForEach, Helper, Stop

_MOST_RETRIES = 20


@dataclass
class RunbookReader(PartReader):
    tools: Mapping[str, ToolSpec] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()  # the names that only tools may use
    used: set[str] = field(default_factory=set)

    def readers(self) -> dict[str, Callable[[Node, str], Any]]:
        shared = {key: read for key, read in super().readers().items() if key != "name"}
        groups = {"any_order": AnyOrder, "one_of": OneOf, "optional": Optional, "in_order": Group}
        return {"call": self._call, **shared} | {
            key: partial(self._group, key, kind) for key, kind in groups.items()
        }

    def expression(self, node: Node, what: str) -> str:
        source = super().expression(node, what)
        if unseen := names_in(source) & self.hidden:
            raise node.error(
                f"{what} uses {min(unseen)}, which the agent cannot see, so the runbook cannot be solved. "
                "Use a tool's result, or list the input in `shown`."
            )
        self.used |= names_in(source)
        return source

    def _call(self, node: Node, what: str) -> CallStep:
        given = node.fields(what, ["call", "instruction"], ["with", "as", "retries", "on_failure"])
        if (tool := given["call"].text(what)) not in self.tools:
            raise given["call"].error(f"there is no tool {tool[:64]}. {suggest(tool, self.tools)}")
        parameters, arguments = self.tools[tool].parameters.get("properties", {}), []
        for name, source in given["with"].entries(f"{what}, `with`").items() if "with" in given else ():
            if name not in parameters:
                raise source.error(f"{tool} has no parameter {name[:40]}. {suggest(name, parameters)}")
            arguments.append((name, self.expression(source, f"{what}, `with`, {name}")))
        if result := given["as"].text(f"{what}, `as`") if "as" in given else None:
            self.declare(result, "a step", given["as"])
        retries = given["retries"].whole(f"{what}, `retries`", 0, _MOST_RETRIES) if "retries" in given else 0
        on_failure = self.parts(given["on_failure"], f"{what}, `on_failure`") if "on_failure" in given else ()
        words = instruction(given, what)
        if retries:
            words += (
                f" If it fails, try again, at most {'once' if retries == 1 else f'{retries} more times'}."
            )
        return CallStep(tool, words, tuple(arguments), result, retries, on_failure)

    def _group(self, key: str, kind: type[Group], node: Node, what: str) -> Group:
        given = node.fields(what, [key], ["instruction"])
        steps = self.parts(given[key], what)
        if kind in (AnyOrder, OneOf) and len(steps) > MAX_WIDTH:
            raise node.error(f"{what} may have {MAX_WIDTH} steps, not {len(steps):,}.")
        if kind is AnyOrder:
            self._refuse_stopping(steps, node, what)
            self._refuse_dependence(steps, node)
        return kind(steps, instruction(given, what) if "instruction" in given else "")

    def _for_each(self, node: Node, what: str) -> ForEach:
        entries = dict(node.entries(what))
        any_order = entries.pop("any_order", None)
        loop = super()._for_each(replace(node, content=entries), what)
        if any_order is None or not any_order.truth(f"{what}, `any_order`"):
            return loop
        steps: Any = loop.steps
        self._refuse_stopping(steps, node, what)
        if carried := _needs(steps) & _gives(steps):
            raise node.error(f"{what} carries {min(carried)} from pass to pass, so its order is not free.")
        return ForEachInAnyOrder(loop.instruction, loop.expression, steps, loop.variable)

    def _refuse_stopping(self, steps: tuple[Part, ...], node: Node, what: str) -> None:
        if any(isinstance(part, Stop) for part in all_parts(steps)):
            raise node.error(f"{what} cannot hold `stop`, since its steps have no order. Stop after it.")

    def _refuse_dependence(self, steps: tuple[Part, ...], node: Node) -> None:
        givers: dict[str, set[int]] = {}
        for place, step in enumerate(steps):
            for name in _gives((step,)):
                givers.setdefault(name, set()).add(place)
        for place, step in enumerate(steps):
            if names := [name for name in _needs((step,)) if givers.get(name, set()) - {place}]:
                raise node.error(
                    f"one step of `any_order` uses {min(names)}, which another gives. Put both in `in_order`."
                )


def _given_by(part: Part) -> str | None:
    return part.result if isinstance(part, CallStep) else part.name if isinstance(part, Helper) else None


def _gives(steps: tuple[Part, ...]) -> set[str]:
    return set(filter(None, map(_given_by, all_parts(steps))))


def _needs(steps: tuple[Part, ...]) -> set[str]:
    """The names that the steps use before any of them gives it."""
    needed, given = set[str](), set[str | None]()
    for part in all_parts(steps):
        if isinstance(part, CallStep):
            needed |= {name for _, source in part.arguments for name in names_in(source)} - given
        elif not isinstance(part, Group):
            needed |= names_in(part.expression) - given
        given.add(_given_by(part))
    return needed
