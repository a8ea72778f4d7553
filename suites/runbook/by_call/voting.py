"""`stepwise` for a runbook: several replies vote on each call, and only then is it made, once."""

from dataclasses import replace
from functools import partial
from itertools import count

from providers.messages import Reply, Request
from suites.base import Ask, Generation, Item, Strategy
from suites.errors import InputError
from suites.runbook.arguments import canonical, well_formed
from suites.runbook.attempt import Worlds, attempt
from suites.runbook.case import RunbookCase
from suites.runbook.judge.report import FinalReport
from suites.runbook.judge.verdict import END
from suites.runbook.runbook import Runbook, all_calls
from suites.stepping import Chunk, StepValue
from suites.strategies.stepwise import CHUNK_NOTE, VOTES_NOTE, StepwiseSettings
from suites.strategies.voting import most_draws, vote


class Ballots:
    """Reads a reply as a vote for its first call, or for ending. Free arguments do not split the vote."""

    def __init__(self, runbook: Runbook) -> None:
        self._runbook = runbook
        self._checked = {(step.tool, name) for step in all_calls(runbook.steps) for name, _ in step.arguments}

    def of(self, reply: Reply) -> Chunk | None:
        """None for a reply that is cut off, or whose call is malformed."""
        if Generation.of(reply).cut_off:
            return None
        if not reply.tool_calls:
            report = FinalReport.read(reply.text, self._runbook)
            return Chunk((StepValue(END, canonical(report.values)),), last=True)
        first = reply.tool_calls[0]
        if (arguments := well_formed(self._runbook.tools.get(first.name), first.arguments)) is None:
            return None
        checked = {name: value for name, value in arguments.items() if (first.name, name) in self._checked}
        return Chunk((StepValue(first.name, canonical(checked)),))

    def chunks_agree(self, expected: Chunk, given: Chunk) -> bool:
        return expected == given


def first_call_only(reply: Reply) -> Reply:
    # The server's own form of the turn would still hold the other calls.
    return (
        reply if len(reply.tool_calls) < 2 else replace(reply, tool_calls=reply.tool_calls[:1], native=None)
    )


def make(worlds: Worlds, plain: Strategy, settings: StepwiseSettings) -> Strategy:
    if settings.chunk_steps > 1:
        raise InputError("A runbook is voted on one call at a time. Leave stepwise.chunk_steps at 1.")
    calls = partial(most_requests, worlds, most_draws(settings.votes, settings.redraws))
    identity = {**plain.identity, **settings.identity()}
    return replace(plain, run=partial(_run, worlds, settings), identity=identity, max_calls=calls)


def most_requests(worlds: Worlds, draws: int, item: Item) -> int:
    return worlds.most_turns(item) * draws


async def _run(worlds: Worlds, settings: StepwiseSettings, item: Item, ask: Ask) -> Generation:
    ballots = Ballots(RunbookCase.of(item).runbook)
    votes: list[list[int | None]] = []

    async def ask_by_vote(request: Request) -> Reply:
        """Valid orders can split a vote for good, so where none leads by enough, the leader is taken."""
        sampled = replace(request, temperature_if_zero=settings.temperature)
        drawn: list[tuple[int, Reply]] = []
        asked = count()

        async def draw(before: int) -> Chunk | None:
            place = next(asked)
            drawn.append((place, reply := await ask(sampled if before or settings.votes > 1 else request)))
            return ballots.of(reply)

        result = await vote(ballots, draw, settings.votes, settings.redraws)
        votes.append(result.ranks)
        leading = [each for each, rank in zip(drawn, result.ranks, strict=True) if rank == 0] or drawn
        # By the order of asking, so that a replay picks the same reply.
        _, reply = min(leading, key=lambda each: (len(each[1].tool_calls), each[0]))
        return first_call_only(reply)

    generation = await attempt(worlds, item, ask_by_vote)
    return replace(generation, notes={**(generation.notes or {}), VOTES_NOTE: votes, CHUNK_NOTE: 1})
