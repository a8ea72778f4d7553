"""Plays an agent. It knows the runbook, the shown inputs and the results in its conversation."""

import random
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from providers.messages import Reply, Request
from suites.base import Item, seeded
from suites.runbook.by_call.conversation import calls_in, tool_call
from suites.runbook.by_call.probing import RECAP
from suites.runbook.case import RunbookCase
from suites.runbook.judge.frontier import Frontier, Leaf
from suites.runbook.judge.places import Done, Waiting
from suites.runbook.judge.report import DONE, STATUS
from suites.runbook.log import Call
from suites.runbook.simulated.faults import AgentFaults, Errors
from suites.runbook.solving import Solution, filled, final_message, first_choice
from suites.simulation.replies import laid_out, lapsed_ending
from suites.workflow_language.procedure import ExecutionProblem
from suites.workflow_language.values import ValueProblem, to_json

_RECAP = re.compile(re.escape(RECAP.partition(",")[0]).replace(r"\{count\}", r"(\d{1,4})"))
_CLAIM = to_json({STATUS: DONE})
_MOST_KEPT, _MOST_SKIPPED = 512, 3


@dataclass
class _Progress:
    """One conversation so far."""

    frontier: Frontier
    calls: int = 0
    wrong: int = 0

    def follow(self, call: Call) -> None:
        """After a wrong write it carries on as if that had been right, as a model would."""
        self.calls += 1
        frontier = self.frontier
        if frontier.follow(call):
            return
        self.wrong += 1
        before, at = frontier.readings, len(frontier.reads.actions) - 1
        for _ in range(_MOST_SKIPPED + 1):
            due = [leaf for leaf in frontier.leaves() if isinstance(leaf.place, Waiting)]
            if same := [leaf for leaf in due if leaf.place.step.tool == call.name]:  # type: ignore[union-attr]
                frontier.readings = [frontier.past(same[0], Call(call.name, call.arguments, call.result), at)]
                return
            if due:
                frontier.readings = [frontier.past(due[0], Call("", None), at)]
        frontier.readings = before


@dataclass
class SimulatedAgent:
    # The items that a task's text may be of, and an item's run as written.
    find: Callable[[str], Iterable[Item]]
    right_run: Callable[[Item], Solution]
    # Conversations by their messages, so that a turn costs no more in a long one.
    _kept: dict[int, _Progress] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def respond(self, request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
        texts = [message.content for message in request.messages if message.role in ("system", "user")]
        answered = [message for message in request.messages if message.answers]
        marks = (
            *texts,
            *((each.answers.name, each.answers.arguments, each.content) for each in answered if each.answers),
        )
        with self._lock:
            progress = self._kept.pop(hash(marks), None) or self._kept.pop(hash(marks[:-1]), None)
        if progress:
            new = answered[progress.calls :]
        elif progress := self._started("\n".join(texts)):
            new = answered
        else:
            return None
        if not request.tools:
            return Reply("I have no tools to do this with.")
        for call in calls_in(new):
            progress.follow(call)
        reply = _reply(progress, AgentFaults.of(faults), rng)
        with self._lock:
            self._kept[hash(marks)] = progress
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        return reply

    def _started(self, task: str) -> _Progress | None:
        """A probe may say that some calls have been made, and list the last of them."""
        recap = _RECAP.search(task)
        for item in self.find(task):
            try:
                made = self.right_run(item).log.calls[: int(recap[1])] if recap else ()
            except ExecutionProblem:  # its hidden inputs are not known
                continue
            if all(f"{call.arguments} gave {call.result}" in task for call in made[-1:]):
                return _Progress(RunbookCase.of(item).frontier(made))
        return None


def _reply(progress: _Progress, faults: AgentFaults, rng: random.Random) -> Reply:
    frontier, shared = progress.frontier, faults.shared
    leaf, _ = first_choice(frontier.leaves())
    if not isinstance(due := leaf.place, Waiting):
        return _ending(progress, leaf, faults, rng)

    def call(tool: str, arguments: str) -> Reply:
        return replace(laid_out("", "", shared), tool_calls=(tool_call(progress.calls, tool, arguments),))

    if faults.bad_call_rate and rng.random() < faults.bad_call_rate:
        return call(due.step.tool, "{")
    if faults.extra_read_rate and rng.random() < faults.extra_read_rate:
        for read in [each.call for each in frontier.reads.actions if each.kind == "read"][-1:]:
            return call(read.name, read.arguments or "")
    # Only what the conversation holds makes a step harder, so a step that is asked alone is a first one.
    chance = shared.error_chance(progress.calls + 1, wrong_before=progress.wrong)
    is_fixed = shared.has_fixed_error(due.step.tool, str(due), due.failures)
    move: tuple[str, Any] | None = due.step.tool, due.arguments
    if is_fixed or rng.random() < chance:
        move = Errors(frontier, leaf, due, seeded(str(due)) if is_fixed else rng).drawn(faults.error_types)
    if move is None:
        return laid_out("", _CLAIM, shared)
    return call(move[0], to_json(filled(frontier.runbook, *move, frontier.shown)))


def _ending(progress: _Progress, leaf: Leaf, faults: AgentFaults, rng: random.Random) -> Reply:
    right = _CLAIM
    if isinstance(leaf.place, Done):
        with suppress(ValueProblem):
            right = final_message(progress.frontier, leaf.place)
    wrong = to_json({STATUS: DONE} | {key: "X00000" for key, _ in progress.frontier.runbook.report})
    lapse = faults.shared.draw_lapse(rng, max(1, progress.calls))
    return laid_out("", lapsed_ending(lapse, right, lambda: wrong), faults.shared)
