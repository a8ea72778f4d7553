"""The `stepwise` strategy: a few steps a call, each chunk settled by a vote, and the state kept outside."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from suites.base import Ask, Generation, Growth, Item, Strategy, Suite
from suites.errors import InputError
from suites.measures import Scalar
from suites.stepping import Chunk, State, Stepper
from suites.strategies.call_by_call import CallByCall
from suites.strategies.chunks import take_in_chunks
from suites.strategies.voting import most_draws, vote

NAME = "stepwise"
# For each chunk, the rank of the result in each of its turns: 0 has most votes, and null is unreadable.
VOTES_NOTE = "votes"
CHUNK_NOTE = "chunk_steps"
# Why a generation has no answer: unreadable, undecided or too_many_steps.
STOPPED_NOTE = "stopped"
# Where a state may hold any earlier reply. JSON can write one token of it as several escapes.
_ANY_REPLY = Growth(each_turn=100, reply_factor=6)


@dataclass(frozen=True)
class StepwiseSettings:
    """The `stepwise.*` keys."""

    chunk_steps: Annotated[int, Meta(ge=1, le=10_000)] = 1  #: The steps in each call.
    votes: Annotated[int, Meta(ge=1, le=100)] = 2  #: The lead that settles a chunk.
    redraws: Annotated[int, Meta(ge=0, le=100)] = 8  #: Unreadable replies borne, for each vote of the lead.
    temperature: Annotated[float, Meta(gt=0, le=2)] = 0.7  #: Used for votes where the model's own is 0.

    def identity(self) -> dict[str, Scalar]:
        return {f"{NAME}.{key}": value for key, value in asdict(self).items()}


def make(suite: Suite[Any], settings: StepwiseSettings) -> Strategy:
    if isinstance(suite, CallByCall):
        return suite.voting(settings)
    if (kind := suite.stepper_type) is None:
        raise InputError(f"The {suite.name} suite cannot be taken step by step.")
    size = kind.most_bytes_a_step
    growth = _ANY_REPLY if size is None else Growth(once=size * settings.chunk_steps)
    run, calls = partial(_run, kind, settings), partial(_most_calls, settings)
    return Strategy(run, settings.identity() | {"prompt": kind.wording}, calls, growth)


def _most_steps(item: Item) -> int:
    """A wrong branch can lead to more steps than the right one. A model that never stops is stopped here."""
    return 2 * item.steps + 10 if item.steps else 1000


def _most_calls(settings: StepwiseSettings, item: Item) -> int:
    return -(-_most_steps(item) // settings.chunk_steps) * most_draws(settings.votes, settings.redraws)


async def _run(kind: type[Stepper], settings: StepwiseSettings, item: Item, ask: Ask) -> Generation:
    """What is graded is the winning steps and the answer in the last state, and no single reply."""
    stepper, count = kind(item), settings.chunk_steps
    votes: list[list[int | None]] = []
    stopped, finish_reason = "too_many_steps", "stop"

    async def next_chunk(state: State) -> Chunk | None:
        nonlocal stopped, finish_reason
        plain = stepper.request(state, count)
        sampled = replace(plain, temperature_if_zero=settings.temperature)
        cut_off: list[str] = []

        async def draw(before: int) -> Chunk | None:
            reply = await ask(sampled if before or settings.votes > 1 else plain)
            if Generation.of(reply).cut_off:
                cut_off.append(reply.finish_reason)
            return stepper.read(state, count, reply)

        result = await vote(stepper, draw, settings.votes, settings.redraws)
        votes.append(result.ranks)
        if result.winner is None:
            stopped = "unreadable" if result.out_of_redraws else "undecided"
            if 2 * len(cut_off) > len(result.ranks):
                finish_reason = cut_off[-1]
        return result.winner

    steps, state = await take_in_chunks(stepper, next_chunk, _most_steps(item))
    notes = {VOTES_NOTE: votes, CHUNK_NOTE: count} | ({} if state.finished else {STOPPED_NOTE: stopped})
    return Generation(stepper.write_up(steps, state.answer), None, finish_reason, notes)
