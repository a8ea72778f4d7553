"""The pilot of `stepsweep prescribe` on a runbook. A wrong call is drawn again, and is never made."""

from dataclasses import replace
from functools import partial

import msgspec

from providers.messages import Reply, Request, ToolCall
from suites.base import Ask, Generation, Item, Strategy
from suites.runbook.attempt import Worlds, attempt
from suites.runbook.by_call import voting
from suites.runbook.by_call.conversation import calls_in, tool_call
from suites.runbook.by_call.voting import Ballots, first_call_only
from suites.runbook.case import RunbookCase
from suites.runbook.judge.frontier import ends_in
from suites.runbook.judge.places import Done, Waiting
from suites.runbook.judge.report import FinalReport
from suites.runbook.judge.verdict import END
from suites.runbook.log import Call, Log
from suites.runbook.solving import filled, final_message, first_choice
from suites.stepping import Chunk
from suites.strategies.pilot import DRAWS_A_CHUNK, MOST_DISPUTED, Disputed, PilotNotes, draw_again
from suites.strategies.stepwise import StepwiseSettings
from suites.strategies.voting import VoteTally
from suites.workflow_language.values import to_json

_RIGHT = Chunk(())  # every reply that does no harm votes for this


def make(worlds: Worlds, plain: Strategy, settings: StepwiseSettings) -> Strategy:
    calls = partial(voting.most_requests, worlds, max(DRAWS_A_CHUNK, settings.redraws + 1))
    return replace(voting.make(worlds, plain, settings), run=partial(_run, worlds, settings), max_calls=calls)


async def _run(worlds: Worlds, settings: StepwiseSettings, item: Item, ask: Ask) -> Generation:
    """What is graded is the first replies up to the first wrong one, as one vote would have given them."""
    pilot = _Pilot(RunbookCase.of(item), settings, ask)
    generation = await attempt(worlds, item, pilot.ask_until_right)
    if Log.of(generation).out_of_calls:
        pilot.notes.chunks += 1
        pilot.notes.disputed.append(Disputed(0, (1,), "out_of_calls"))
    if pilot.first_wrong:
        done, reply = pilot.first_wrong
        world = worlds.start(item)
        calls: list[Call | ToolCall] = [*Log.of(generation).calls[:done], *reply.tool_calls]
        for call in calls:
            world.call(call.name, call.arguments or "")
        generation = replace(Generation.of(reply), notes=world.log().notes())
    return replace(generation, notes={**(generation.notes or {}), **msgspec.to_builtins(pilot.notes)})


class _Pilot:
    def __init__(self, case: RunbookCase, settings: StepwiseSettings, ask: Ask) -> None:
        self._runbook, self._settings, self._ask = case.runbook, settings, ask
        self._frontier, self._ballots = case.frontier(), Ballots(case.runbook)
        self._inputs = case.inputs
        self.notes = PilotNotes()
        self.first_wrong: tuple[int, Reply] | None = None  # after how many calls, and what it was

    async def ask_until_right(self, request: Request) -> Reply:
        if len(self.notes.disputed) >= MOST_DISPUTED:
            return Reply("")
        for call in calls_in(request.messages[-1:]):
            self._frontier.follow(call)
        sampled = replace(request, temperature_if_zero=self._settings.temperature)
        tally, reply = VoteTally(self._ballots), Reply("")

        async def draw() -> Chunk | None:
            return self._ballot(await self._ask(sampled))

        while not tally.readable and tally.unreadable <= self._settings.redraws:
            tally.add(self._ballot(reply := first_call_only(await self._ask(sampled))))
        if tally.readable and tally.candidates()[0][0] == _RIGHT:
            self.notes.chunks += self._is_due(reply)
        else:
            self.first_wrong = self.first_wrong or (len(self._frontier.reads.actions), reply)
            await draw_again(tally, draw)
            reply = self._right_reply()
            wrong = tuple(votes for chunk, votes in tally.candidates() if chunk != _RIGHT)
            kind = reply.tool_calls[0].name if reply.tool_calls else END
            self.notes.chunks += 1
            self.notes.disputed.append(Disputed(tally.readable - sum(wrong), wrong, kind))
        self.notes.unreadable += tally.unreadable
        return reply

    def _ballot(self, reply: Reply) -> Chunk | None:
        if (ballot := self._ballots.of(reply)) is None:
            return None
        if reply.tool_calls:
            is_right = not self._runbook.tools[reply.tool_calls[0].name].writes or self._is_due(reply)
        else:
            report, ends = FinalReport.read(reply.text, self._runbook), ends_in(self._frontier.leaves())
            is_right = any(not report.lacks(self._frontier.walker.report(end)) for end in ends)
        return _RIGHT if is_right else ballot

    def _is_due(self, reply: Reply) -> bool:
        return any(self._frontier.permits(call.name, call.arguments) for call in reply.tool_calls[:1])

    def _right_reply(self) -> Reply:
        leaf, _ = first_choice(self._frontier.leaves())
        if not isinstance(due := leaf.place, Waiting):
            return Reply(final_message(self._frontier, due) if isinstance(due, Done) else "")
        arguments = to_json(filled(self._runbook, due.step.tool, due.arguments, self._inputs))
        return Reply("", tool_calls=(tool_call(len(self._frontier.reads.actions), due.step.tool, arguments),))
