"""Draws replies to one request until one result leads every other by enough votes."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from suites.stepping import Chunk

# A vote that needs a lead of k ends undecided after k times this many readable replies.
REPLIES_PER_VOTE = 10


class Comparer(Protocol):
    """As much of a `Stepper` as a vote needs."""

    def chunks_agree(self, expected: Chunk, given: Chunk) -> bool: ...


class VoteTally:
    """Groups results that agree within the suite's tolerance, so that 0.5 and 1/2 are one candidate."""

    def __init__(self, stepper: Comparer) -> None:
        self._stepper = stepper
        self._groups: list[list[Chunk]] = []
        self._places: dict[Chunk, int] = {}
        self.unreadable = 0

    def add(self, chunk: Chunk | None) -> None:
        if chunk is None:
            self.unreadable += 1
            return
        if chunk not in self._places:
            alike = (place for place, group in enumerate(self._groups) if self._same(group[0], chunk))
            self._places[chunk] = next(alike, len(self._groups))
        if self._places[chunk] == len(self._groups):
            self._groups.append([])
        self._groups[self._places[chunk]].append(chunk)

    @property
    def readable(self) -> int:
        return sum(map(len, self._groups))

    @property
    def lead(self) -> int:
        first, second, *_ = *sorted(map(len, self._groups), reverse=True), 0, 0
        return first - second

    def candidates(self) -> list[tuple[Chunk, int]]:
        """Each with its votes, most first. A candidate is written as most of its voters wrote it."""
        ranked = sorted(self._groups, key=len, reverse=True)
        return [(Counter(group).most_common(1)[0][0], len(group)) for group in ranked]

    def ranks(self, chunks: Iterable[Chunk | None]) -> list[int | None]:
        """The place of each among the candidates, from 0. They must all have been added."""
        order = sorted(range(len(self._groups)), key=lambda place: -len(self._groups[place]))
        return [None if chunk is None else order.index(self._places[chunk]) for chunk in chunks]

    def _same(self, one: Chunk, other: Chunk) -> bool:
        return self._stepper.chunks_agree(one, other) and self._stepper.chunks_agree(other, one)


@dataclass(frozen=True)
class Vote:
    winner: Chunk | None
    ranks: list[int | None]  # of each reply, in the order in which they came
    out_of_redraws: bool


async def vote(
    stepper: Comparer, draw: Callable[[int], Awaitable[Chunk | None]], lead: int, redraws: int
) -> Vote:
    """Holds one vote. `draw` is told how many replies came before, and gives None for an unreadable one."""
    tally = VoteTally(stepper)
    arrived: list[Chunk | None] = []

    async def drawn(before: int) -> Chunk | None:
        arrived.append(chunk := await draw(before))
        return chunk

    most_readable, most_unreadable = lead * REPLIES_PER_VOTE, lead * redraws
    # No fewer replies than the missing lead could decide, so asking for them at once wastes none.
    while 0 < (missing := lead - tally.lead) <= most_readable - tally.readable:
        if tally.unreadable > most_unreadable:
            break
        # They are counted in the order of asking, so that a replay picks the same winner.
        for chunk in await asyncio.gather(*(drawn(len(arrived)) for _ in range(missing))):
            tally.add(chunk)
    winner = tally.candidates()[0][0] if tally.lead >= lead else None
    return Vote(winner, tally.ranks(arrived), tally.unreadable > most_unreadable)


def most_draws(lead: int, redraws: int) -> int:
    return lead * ((REPLIES_PER_VOTE if lead > 1 else 1) + redraws)
