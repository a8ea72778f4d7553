"""The calls that are permitted next, given the writes so far and the reads that have come back."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from suites.runbook.arguments import Arguments, agree, well_formed
from suites.runbook.computing import Computer, Values
from suites.runbook.judge.places import (
    Done,
    Fork,
    Later,
    Place,
    Stuck,
    Thread,
    Together,
    Waiting,
    Walker,
    position,
)
from suites.runbook.judge.reads import Reads
from suites.runbook.log import Call, Log
from suites.runbook.runbook import Runbook

MAX_READINGS = 64
# Choices between reads can lead to one step in very many ways, which differ only in the reads left over.
_MOST_WAYS = 8


class Spent(NamedTuple):
    """The calls that steps have taken."""

    places: int = 0  # as bits
    required: int = 0  # how many count towards the length

    def plus(self, waiting: Waiting, call: Call, at: int) -> "Spent":
        return Spent(self.places | 1 << at, self.required + waiting.is_required(call))


class Leaf(NamedTuple):
    place: Waiting | Done | Stuck
    spent: Spent
    # Each `Together` around it, innermost first, with which of its members this is.
    within: tuple[tuple[Together, int], ...] = ()

    def permits(self, tool: str, arguments: Arguments | None) -> bool:
        due = self.place
        return isinstance(due, Waiting) and due.step.tool == tool and agree(due.arguments, arguments or {})


def due_in(leaves: Iterable[Leaf]) -> list[Waiting]:
    """The steps that wait for a call."""
    return [leaf.place for leaf in leaves if isinstance(leaf.place, Waiting)]


def ends_in(leaves: Iterable[Leaf]) -> list[Done]:
    return [leaf.place for leaf in leaves if isinstance(leaf.place, Done)]


class Frontier:
    """Writes move it. Reads are taken only as a write needs them, so none is spent on the wrong step."""

    def __init__(
        self, runbook: Runbook, shown: Values, log: Log | None = None, computer: Computer | None = None
    ) -> None:
        """An attempt that is still going on has no `log`, and its calls are given to `follow`."""
        self.runbook, self.shown = runbook, shown
        self.walker, self.reads = Walker(runbook, computer), Reads(runbook, log)
        # There are several where a write fitted more than one step.
        self.readings: list[tuple[Place, Spent]] = [(self.walker.start(shown), Spent())]
        self.overflowed = False

    def follow(self, call: Call) -> bool:
        """Logs a call that has come back. False if it is a write that no step permits."""
        self.reads.add(call)
        fits = self.reads.actions[-1].kind != "write" or self.take(len(self.reads.actions) - 1)
        self.reads.visible = len(self.reads.actions)
        return fits

    def leaves(self) -> list[Leaf]:
        """The writes that are permitted, the reads that are still due, and the end if it is reached."""
        self.walker.allow_more()
        self.readings = [self._past_reads(*reading) for reading in self.readings]
        return [leaf for place, spent in self.readings for leaf in self._reach(place, spent)]

    def permits(self, tool: str, text: str) -> bool:
        """Whether a call with these arguments, as JSON text, is well formed and is due."""
        arguments = well_formed(self.runbook.tools.get(tool), text)
        return arguments is not None and any(leaf.permits(tool, arguments) for leaf in self.leaves())

    def _past_reads(self, place: Place, spent: Spent) -> tuple[Place, Spent]:
        """Reads that are all that is due can serve no other step, so they are taken for good."""
        while True:
            if isinstance(place, Waiting) and (at := self._read_for(place, spent)) is not None:
                call = self.reads.actions[at].call
                spent = spent.plus(place, call, at)
                place = self.walker.after(place, call, at)
            elif isinstance(place, Together) and (end := self._only_end(place, spent)):
                place, spent = self.walker.joined(place, end[0]), end[1]
            else:
                return place, spent

    def _only_end(self, together: Together, spent: Spent) -> tuple[tuple[Thread, ...], Spent] | None:
        ends = self._ends(together, spent)
        return ends[0] if len(ends) == 1 and not any(self._within(together, spent)) else None

    def take(self, at: int) -> bool:
        """Moves past the write at that place in the log, unless no step permits it."""
        call, _, arguments = self.reads.actions[at]
        moved = [self.past(leaf, call, at) for leaf in self.leaves() if leaf.permits(call.name, arguments)]
        if len(moved) > 1:
            is_new = partial(_is_among_first, Counter[Hashable]())
            distinct = {(position(place), spent): (place, spent) for place, spent in moved}
            moved = [reading for (where, _), reading in distinct.items() if is_new(where)]
            self.overflowed |= len(moved) > MAX_READINGS
        self.readings = moved[:MAX_READINGS] or self.readings
        return bool(moved)

    def past(self, leaf: Leaf, call: Call, at: int) -> tuple[Place, Spent]:
        """The reading in which that step has taken that call."""
        if not isinstance(waiting := leaf.place, Waiting):
            return waiting, leaf.spent
        place = self.walker.after(waiting, call, at)
        for together, index in leaf.within:
            members = (*together.members[:index], place, *together.members[index + 1 :])
            place = Together(members, together.thread, together.rest)
        return place, leaf.spent.plus(waiting, call, at)

    def progress(self) -> Spent:
        """The most calls that can be credited to steps so far."""
        return max((self._furthest(*reading) for reading in self.readings), key=_extent)

    def _furthest(self, place: Place, spent: Spent) -> Spent:
        best, entered = spent, dict[tuple[int, Spent], tuple[Together, Spent]]()

        def note(together: Together, total: Spent) -> None:
            entered[id(together), total] = together, total

        for leaf in self._reach(place, spent, note):
            best = max(best, leaf.spent, key=_extent)
        for together, total in entered.values():
            for member in together.members:
                total = self._furthest(member, total)
            best = max(best, total, key=_extent)
        return best

    def _reach(
        self, start: Place, spent: Spent, entering: Callable[[Together, Spent], None] | None = None
    ) -> Iterator[Leaf]:
        """Where `entering` is given, it is told of each `Together` in place of that one's leaves."""
        pending, has_forked, visits = [(start, spent)], False, Counter[Hashable]()
        while pending:
            place, spent = pending.pop()
            if has_forked and not _is_among_first(visits, position(place)):
                continue
            if isinstance(place, Later):
                pending.append((self.walker.opened(place), spent))
            elif isinstance(place, Fork):
                has_forked = True
                pending += [(option, spent) for option in reversed(place.options)]
            elif isinstance(place, Together):
                if entering:
                    entering(place, spent)
                else:
                    yield from self._within(place, spent)
                ends = self._ends(place, spent)
                has_forked |= len(ends) > 1
                pending += [(self.walker.joined(place, threads), total) for threads, total in ends]
            elif isinstance(place, Waiting) and (at := self._read_for(place, spent)) is not None:
                call = self.reads.actions[at].call
                pending.append((self.walker.after(place, call, at), spent.plus(place, call, at)))
            else:
                yield Leaf(place, spent)

    def _read_for(self, waiting: Waiting, spent: Spent) -> int | None:
        if waiting.writes:
            return None
        return self.reads.find(waiting.step.tool, waiting.arguments, waiting.thread.since, spent.places)

    def _within(self, together: Together, spent: Spent) -> Iterator[Leaf]:
        # Members that each need the same read share none, so one that the others leave without is still due.
        left, taken_in_turn = [], spent
        for index, member in enumerate(together.members):
            if isinstance(member, Done):
                continue
            leaves = list(self._reach(member, spent))
            for leaf in leaves:
                if not isinstance(leaf.place, Done):
                    yield leaf._replace(within=(*leaf.within, (together, index)))
            if len(leaves) == 1 and isinstance(leaves[0].place, Done):
                left.append((index, member))
        for index, member in left if len(left) > 1 else ():
            for leaf in list(self._reach(member, taken_in_turn)):
                taken_in_turn = leaf.spent
                if not isinstance(leaf.place, Done):
                    yield leaf._replace(within=(*leaf.within, (together, index)))

    def _ends(self, together: Together, spent: Spent) -> list[tuple[tuple[Thread, ...], Spent]]:
        """The ways in which all the members can end with no further call."""
        if any(isinstance(member, Waiting) and member.writes for member in together.members):
            return []
        ends: list[tuple[tuple[Thread, ...], Spent]] = [((), spent)]
        for member in together.members:
            longer = (
                ((*threads, leaf.place.thread), leaf.spent)
                for threads, total in ends
                for leaf in self._reach(member, total)
                if isinstance(leaf.place, Done)
            )
            if not (ends := list(islice(longer, _MOST_WAYS))):
                break
        return ends


def _is_among_first(visits: Counter[Hashable], where: Hashable) -> bool:
    visits[where] += 1
    return visits[where] <= _MOST_WAYS


def _extent(spent: Spent) -> tuple[int, int]:
    return spent.required, spent.places.bit_count()
