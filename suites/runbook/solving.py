"""Carries out a runbook without a mistake, in a world of its own."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, cast

from suites.runbook.arguments import Arguments
from suites.runbook.computing import Computer, Values
from suites.runbook.judge.frontier import MAX_READINGS, Frontier, Leaf, due_in
from suites.runbook.judge.places import MAX_WIDTH, Done, Stuck, Waiting
from suites.runbook.judge.reads import Action
from suites.runbook.judge.report import DONE, STATUS
from suites.runbook.judge.verdict import Ending, permitted
from suites.runbook.log import Log
from suites.runbook.runbook import MAX_CALLS, Runbook
from suites.runbook.world import Rules, World
from suites.workflow_language.procedure import ExecutionProblem
from suites.workflow_language.values import Value, ValueProblem, from_json, to_json

# Picks what to do next, and may give the arguments to do it with.
Chooser = Callable[[Sequence[Leaf]], tuple[Leaf, str | None]]
_FILLERS: dict[str, Value] = {"integer": Decimal(1), "number": Decimal(1), "boolean": True, "array": []}


@dataclass(frozen=True)
class Solution:
    log: Log
    due: list[Waiting]  # the step for which each call was made
    message: str
    required: int

    @property
    def ending(self) -> Ending:
        pairs = zip(self.due, self.log.calls, strict=True)
        writes = [(due.step.tool, due.arguments) for due, call in pairs if due.writes and call.took_effect]
        return Ending(writes, self.log.state)


def first_choice(leaves: Sequence[Leaf]) -> tuple[Leaf, None]:
    """Takes the steps as they are written, with the first of each `one_of`, and nothing optional."""
    ends = (leaf for leaf in leaves if isinstance(leaf.place, Done))
    required = (leaf for leaf in leaves if isinstance(leaf.place, Waiting) and not leaf.place.rest.optional)
    return next(ends, None) or next(required, leaves[0]), None


def random_choice(rng: random.Random) -> Chooser:
    return lambda leaves: (rng.choice(leaves), None)


def choice_like(actions: Sequence[Action]) -> Chooser:
    """Makes these writes wherever it may choose, in their order and with their free arguments."""
    writes = [each for each in actions if each.kind == "write"]

    def choose(leaves: Sequence[Leaf]) -> tuple[Leaf, str | None]:
        for leaf in leaves:
            if isinstance(due := leaf.place, Waiting) and not due.writes and due.failures <= due.step.retries:
                return leaf, None
        for place, (call, _, arguments) in enumerate(writes):
            for leaf in leaves:
                if leaf.permits(call.name, arguments):
                    del writes[place]
                    return leaf, call.arguments
        return first_choice(leaves)

    return choose


def solve(
    runbook: Runbook,
    inputs: Values,
    rules: Rules | None = None,
    choose: Chooser = first_choice,
    computer: Computer | None = None,
) -> Solution:
    world = World(runbook, inputs, MAX_CALLS, rules, computer)
    frontier = Frontier(runbook, shown_of(runbook, inputs), computer=computer)
    steps: list[Waiting] = []
    while True:
        leaves = frontier.leaves()
        for stuck in (leaf.place for leaf in leaves if isinstance(leaf.place, Stuck)):
            raise ExecutionProblem(stuck.part, stuck.cause)
        if len(leaves) > MAX_WIDTH + 1 and len(permitted(leaves)) > MAX_WIDTH + 1:
            crowded = due_in(leaves)[0].step
            raise ExecutionProblem(crowded, f"at most {MAX_WIDTH} calls may be permitted at one time.")
        leaf, arguments = choose(leaves)
        if not isinstance(due := leaf.place, Waiting):
            break
        call = world.call(
            due.step.tool, arguments or to_json(filled(runbook, due.step.tool, due.arguments, inputs))
        )
        if world.out_of_calls:
            raise ExecutionProblem(due.step, f"one item may take {MAX_CALLS:,} calls. Shorten the loops.")
        if call.failed and not due.step.on_failure and due.failures >= due.step.retries:
            advice = world.last_cause or "Mend the call, or give the step `retries` or `on_failure`."
            raise ExecutionProblem(
                due.step, f"{due} gives {call.result}, and no step deals with that. {advice}"
            )
        if not frontier.follow(call):
            raise ExecutionProblem(
                due.step, f"the tool reads {due} as another call. Check its parameters' types."
            )
        if frontier.overflowed:
            raise ExecutionProblem(
                due.step,
                f"the calls fit the steps in over {MAX_READINGS} ways. Tell the steps apart in `with`.",
            )
        steps.append(due)
    try:
        message = final_message(frontier, cast(Done, due))
    except ValueProblem as problem:
        raise ExecutionProblem(runbook, str(problem)) from problem
    return Solution(world.log(), steps, message, leaf.spent.required)


def final_message(frontier: Frontier, end: Done) -> str:
    return to_json({STATUS: DONE, **frontier.walker.report(end)})


def shown_of(runbook: Runbook, inputs: Values) -> Values:
    return {name: inputs[name] for name in runbook.shown if name in inputs}


def filled(runbook: Runbook, tool: str, arguments: Arguments, inputs: Values) -> Arguments:
    """With some value for each required argument that is free. One that names a record gets its input."""
    spec = runbook.tools[tool]
    keys = {name: inputs[name] for name in spec.keys if name in inputs}
    return _filled({**keys, **arguments}, spec.parameters)  # type: ignore[return-value]


def _filled(value: Value | None, schema: Mapping[str, Any]) -> Value:
    if isinstance(value, list):
        return [_filled(each, schema.get("items", {})) for each in value]
    if schema.get("type") == "object" and isinstance(given := value or {}, Mapping):
        declared = schema.get("properties", {})
        names = dict.fromkeys([*given, *schema.get("required", ())])
        return {name: _filled(given.get(name), declared.get(name, {})) for name in names}
    if value is not None:
        return value
    if choices := [each for each in schema.get("enum", ()) if each is not None]:
        return choices[0] if isinstance(choices[0], str | bool) else from_json(str(choices[0]))
    return _FILLERS.get(str(schema.get("type")), "none")
