"""The four ways in which `stepsweep probe` asks again for the call at which an attempt first went wrong."""

import json
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from providers.messages import Message, Reply, Request
from suites.base import Generation, Item, StepView, seeded
from suites.probing import ALONE, AS_IT_WAS, CORRUPTED_HISTORY, altered
from suites.runbook.by_call.conversation import messages_of
from suites.runbook.case import RunbookCase
from suites.runbook.judge.places import Done, Waiting, result_of
from suites.runbook.judge.reads import action_of, places_in
from suites.runbook.judge.verdict import END, next_tool, permitted
from suites.runbook.log import Call, Log
from suites.runbook.runbook import all_calls
from suites.runbook.world import tools_of

RECAP = (
    "You have already made the first {count} call(s) of this runbook, all of them rightly. These are the "
    "last, and those whose results you may still need:\n{calls}\n"
    "Go on from there, and make only the next call."
)
_LAST_CALLS = 2


def calls_before(item: Item, generation: Generation) -> str:
    """The calls before the first wrong action, as JSON, less the reads that were sent together with it."""
    case, calls = RunbookCase.of(item), Log.of(generation).calls
    if wrong := case.verdict(generation).wrong_call:
        turn = calls[wrong - 1].turn
        calls = tuple(
            each
            for each in calls[: wrong - 1]
            if turn is None or each.turn != turn or action_of(case.runbook, each).kind == "write"
        )
    return msgspec.json.encode(calls).decode()


class ProbedCall:
    def __init__(self, item: Item, number: int, history: str | None) -> None:
        self._case, self._number = RunbookCase.of(item), number
        self._own = msgspec.json.decode(history or "[]", type=tuple[Call, ...])
        self._frontier = self._case.frontier(self._own)
        self._leaves = self._frontier.leaves()
        self.kind = next_tool(self._leaves)
        # Where the calls that steps took stand among the model's own, which also has spare and bad ones.
        self._right = list(places_in(self._frontier.progress().places))
        self._rng = seeded("corruption", item.dataset, item.item_id, number)
        self._checked: dict[str, str] = {}
        for step in all_calls(self._case.runbook.steps):
            if step.arguments and self._case.runbook.tools[step.tool].writes:
                self._checked.setdefault(step.tool, step.arguments[-1][0])

    @property
    def corruptible(self) -> list[int]:
        """The places of the earlier writes that have no bearing on the next call."""
        needed, own = self._needed(), self._own
        return [
            at
            for at in self._right
            if at not in needed and own[at].name in self._checked and not own[at].failed
        ]

    def _needed(self) -> set[int]:
        """The calls that show where the attempt stands, and those whose results later steps can name."""
        needed = set(self._right[-_LAST_CALLS:])
        for leaf in self._leaves:
            if isinstance(leaf.place, Waiting | Done):
                values = list(leaf.place.thread.values.values())
                alike = {self._own[at].result: at for at in self._right if result_of(self._own[at]) in values}
                needed.update(alike.values())
            for together, _ in leaf.within:
                needed.update(at for at in self._right if at > together.thread.since)
        return needed

    def request(self, condition: str, question: Sequence[Message], own_text: str | None) -> Request:
        tools = tools_of(self._case.runbook.tools)
        if condition == ALONE and self._right:
            asking = Message("user", f"{question[-1].content}\n\n{self._recap()}")
            return Request((*question[:-1], asking), tools)
        calls = {at: msgspec.structs.replace(self._own[at], turn=None) for at in self._right}
        if condition == CORRUPTED_HISTORY and (places := self.corruptible):
            calls |= {
                at: self._corrupted(calls[at]) for at in self._rng.sample(places, (len(places) + 1) // 2)
            }
        history = self._own if condition == AS_IT_WAS else list(calls.values())
        return Request((*question, *messages_of(history)), tools)

    def _recap(self) -> str:
        needed = self._needed()
        shown = ((number, self._own[at]) for number, at in enumerate(self._right, 1) if at in needed)
        lines = (f"Call {number}: {call.name} {call.arguments} gave {call.result}" for number, call in shown)
        return RECAP.format(count=len(self._right), calls="\n".join(lines))

    def _corrupted(self, call: Call) -> Call:
        arguments, name = json.loads(call.arguments or "{}"), self._checked[call.name]
        arguments[name] = altered(arguments.get(name, ""), self._rng)
        return msgspec.structs.replace(call, arguments=json.dumps(arguments, ensure_ascii=False))

    def view(self, reply: Reply) -> StepView:
        """A reply that only reads what is not due is neither right nor wrong."""
        given = "\n".join(f"{call.name} {call.arguments}" for call in reply.tool_calls) or END
        view = StepView(
            f"Step {self._number}: {self.kind}", "\n".join(permitted(self._leaves)), given, "missing"
        )
        if Generation.of(reply).cut_off:
            return replace(view, given=None)
        if not reply.tool_calls:
            return replace(view, verdict="ok" if END in permitted(self._leaves) else "wrong")
        frontier = self._case.frontier(self._own)
        for sent in reply.tool_calls:
            kind = action_of(self._case.runbook, Call(sent.name, sent.arguments, failed=True)).kind
            if self._frontier.permits(sent.name, sent.arguments):
                view = replace(view, verdict="ok")
            if kind == "write" and not frontier.follow(Call(sent.name, sent.arguments)):
                return replace(view, verdict="wrong")
        return view
