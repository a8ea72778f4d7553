"""The pilot of `stepsweep prescribe`: it measures how often a chunk goes wrong, and whether errors repeat.

Unlike `stepwise`, it uses the reference: each chunk is asked from the right state, and one whose first reply
is wrong is drawn again. What is graded is the first replies up to the first wrong one, which is what
`stepwise` with one vote would have given.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from suites.base import Ask, Generation, Item, Strategy, Suite
from suites.stepping import Chunk, State, Stepper, StepValue
from suites.strategies import stepwise
from suites.strategies.call_by_call import CallByCall
from suites.strategies.stepwise import StepwiseSettings
from suites.strategies.voting import VoteTally

NAME = "pilot"
_MORE_DRAWS, _MOST_DRAWS, _DECISIVE_LEAD = 6, 25, 4
DRAWS_A_CHUNK = _MOST_DRAWS + _MORE_DRAWS
# A model that errs this often in one item has shown enough, and the rest of the item is not paid for.
MOST_DISPUTED = 8


class Disputed(msgspec.Struct, frozen=True):
    """A chunk whose first readable reply was wrong, or that had none."""

    right: int
    wrong: tuple[int, ...]  # the replies for each wrong result, most first
    kind: str  # of the step at which the commonest wrong result departs

    @property
    def repeats(self) -> bool:
        """Whether more votes would only make the wrong result surer."""
        return self.right <= max(self.wrong, default=0)


class PilotNotes(msgspec.Struct):
    chunks: int = 0
    unreadable: int = 0
    disputed: list[Disputed] = []


def make(suite: Suite[Any], settings: StepwiseSettings) -> Strategy:
    if isinstance(suite, CallByCall):
        return suite.piloting(settings)
    run, calls = partial(_run, suite, settings), partial(_most_calls, settings)
    return replace(stepwise.make(suite, settings), run=run, max_calls=calls)


def _most_calls(settings: StepwiseSettings, item: Item) -> int:
    return -(-item.steps // settings.chunk_steps) * max(DRAWS_A_CHUNK, settings.redraws + 1)


async def _run(suite: Suite[Any], settings: StepwiseSettings, item: Item, ask: Ask) -> Generation:
    reference, count = suite.reference(item), settings.chunk_steps
    stepper: Stepper = suite.stepper_type(item)  # type: ignore[misc]
    state, notes, flawless = stepper.start(), PilotNotes(), True
    graded: list[StepValue] = []

    async def draw(state: State) -> Chunk | None:
        request = replace(stepper.request(state, count), temperature_if_zero=settings.temperature)
        return stepper.read(state, count, await ask(request))

    while not state.finished and len(notes.disputed) < MOST_DISPUTED:
        done = state.steps_done
        due = Chunk(tuple(reference[done : done + count]), last=done + count >= len(reference))
        tally = VoteTally(stepper)
        while not tally.readable and tally.unreadable <= settings.redraws:
            tally.add(await draw(state))
        first = tally.candidates()[0][0] if tally.readable else Chunk(())
        if flawless:
            graded += first.steps
        if not stepper.chunks_agree(due, first):
            flawless = False
            await draw_again(tally, partial(draw, state))
            notes.disputed.append(_disputed(stepper, due, tally))
        notes.chunks += 1
        notes.unreadable += tally.unreadable
        state = stepper.advance(state, due)
    response = stepper.write_up(graded, state.answer if flawless else None)
    return Generation(response, notes=msgspec.to_builtins(notes))


async def draw_again(tally: VoteTally, draw: Callable[[], Awaitable[Chunk | None]]) -> None:
    """Draws a disputed chunk until one result clearly leads, or for long enough."""
    while tally.readable and tally.lead < _DECISIVE_LEAD and tally.readable + tally.unreadable < _MOST_DRAWS:
        for chunk in await asyncio.gather(*(draw() for _ in range(_MORE_DRAWS))):
            tally.add(chunk)


def _disputed(stepper: Stepper, due: Chunk, tally: VoteTally) -> Disputed:
    wrong = [(chunk, votes) for chunk, votes in tally.candidates() if not stepper.chunks_agree(due, chunk)]
    pairs = zip(due.steps, wrong[0][0].steps if wrong else (), strict=False)
    step = next((step for step, given in pairs if not stepper.agree(step, given)), due.steps[-1])
    votes = tuple(count for _, count in wrong)
    return Disputed(tally.readable - sum(votes), votes, stepper.kind(step))
