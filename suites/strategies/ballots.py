"""Reads, from a stored generation of `stepwise`, which results competed in each vote."""

from collections.abc import Iterator
from typing import Any

from suites.base import Generation, Item, Suite
from suites.strategies.stepwise import CHUNK_NOTE, VOTES_NOTE
from suites.turns import Turn


def candidates(suite: Suite[Any], item: Item, generation: Generation) -> list[list[str]]:
    """For each vote, its results in the order of their ranks. Empty under any other strategy."""
    if suite.stepper_type is None:
        return [[_action(turn) for turn in voters] for voters in _first_voters(generation)]
    if not (votes := list(_first_voters(generation))):
        return []
    stepper, count = suite.stepper_type(item), (generation.notes or {})[CHUNK_NOTE]
    state, found = stepper.start(), []
    for voters in votes:
        chunks = [stepper.read(state, count, turn.reply()) for turn in voters]
        found.append([", ".join(map(" = ".join, each.steps)) if each else "" for each in chunks])
        if chunks and chunks[0]:
            state = stepper.advance(state, chunks[0])
    return found


def _first_voters(generation: Generation) -> Iterator[list[Turn]]:
    """For each vote, the first turn that gave each result."""
    notes, turns = generation.notes or {}, iter(generation.turns)
    for ranks in notes.get(VOTES_NOTE, ()) if CHUNK_NOTE in notes else ():
        first: dict[int, Turn] = {}
        for rank, turn in zip(ranks, turns, strict=False):
            if rank is not None:
                first.setdefault(rank, turn)
        yield [first[rank] for rank in sorted(first)]


def _action(turn: Turn) -> str:
    return next((f"{call.name} {call.arguments}" for call in turn.tool_calls), turn.response)
