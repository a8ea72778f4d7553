"""Searches for inputs under which each test comes out each way, as narrowly as it can.

It changes one input at a time, led by how far the test was from coming out otherwise (Korel's alternating
variable method). Its effort is counted in runs and operations, so every machine finds the same inputs.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import inf

from suites.workflow_language.edges.axes import InputAxis, axes_of
from suites.workflow_language.edges.sliding import positions_to_try
from suites.workflow_language.edges.watching import Observed, Test, TestKind, Tests
from suites.workflow_language.inputs import RecordInput
from suites.workflow_language.parts import REQUIRE
from suites.workflow_language.procedure import ForEach
from suites.workflow_language.values import Inputs

MOST_WORK = 3_000_000
_QUICK_RUNS, _NARROWING_RUNS, _THOROUGH_RUNS = 200, 150, 1_200
_THOROUGH_WORK = 400_000
_MOST_AXES = 40
_MOST_CHOICES = 60
_STARTS = 8
_REPAIRS = 3
_NEAR = 50
_FINEST = 3


@dataclass(eq=False)
class Trial:
    inputs: Inputs
    steps: int | None  # None where the inputs are not allowed, or the procedure fails on them
    outcomes: Sequence[Observed]
    work: int


@dataclass(frozen=True)
class _Aim:
    """That a test come out one way or, with no `held`, that its two sides be equal."""

    test: Test
    held: bool | None
    heeds_mask: bool = False
    turn: int | None = None  # which of the test's outcomes in a run; by default, any

    def nearest(self, run: Trial) -> Observed | None:
        if run.steps is None and self.test.part != REQUIRE:
            return None
        found = [each for each in run.outcomes if each.test is self.test]
        return min(found if self.turn is None else found[self.turn :][:1], key=self._miss, default=None)

    def distance(self, run: Trial) -> tuple[float, ...]:
        return (inf,) if (outcome := self.nearest(run)) is None else self._miss(outcome)

    def is_met(self, run: Trial) -> bool:
        return not any(self.distance(run))

    def _miss(self, outcome: Observed) -> tuple[float, ...]:
        masked, gap = self.heeds_mask and outcome.masked, inf if outcome.gap is None else abs(outcome.gap)
        if self.held is None:
            return masked, gap
        return (masked, 0, 0) if outcome.held == self.held else (masked, 1, gap)


class _Spent(Exception):
    """The runs that one task may take are used up."""


@dataclass
class EdgeSearch:
    declared: RecordInput
    run: Callable[[Inputs], Trial]  # it adds what it meets to `tests`
    tests: Tests
    rng: random.Random
    # For each test and result, the narrowest outcome so far. Of equal ones, the first stays.
    best: dict[tuple[Test, bool], tuple[Observed, Trial]] = field(default_factory=dict)
    first: dict[tuple[Test, bool, bool], Trial] = field(default_factory=dict)  # also by whether it was masked
    before_failure: set[tuple[Test, bool]] = field(default_factory=set)  # met in runs that then failed
    _starts: defaultdict[Test, list[Trial]] = field(default_factory=lambda: defaultdict(list))
    _work: int = 0
    _runs_left: int = 0
    _enumerated: set[object] = field(default_factory=set)  # the paths whose choices this task has runs for

    def keep(self, run: Trial) -> None:
        if run.steps is None:
            self.before_failure.update(each[:2] for each in run.outcomes)
            return
        for outcome in run.outcomes:
            self.first.setdefault((outcome.test, outcome.held, outcome.masked), run)
            known = self.best.get(key := (outcome.test, outcome.held))
            if known is None or _width(outcome) < _width(known[0]):
                self.best[key] = outcome, run
            if len(starts := self._starts[outcome.test]) < _STARTS and run not in starts:
                starts.append(run)

    def lacking(self, test: Test) -> list[bool]:
        sides = (True,) if test.kind is TestKind.EXTREME else (True, False)
        return [held for held in sides if (test, held) not in self.best]

    @property
    def reached(self) -> list[Test]:
        return [test for test in self._starts if test.part != REQUIRE]

    @property
    def is_spent(self) -> bool:
        return self._work > MOST_WORK

    def explore(self) -> None:
        """Does the cheap tasks first, so that a branch which cannot be reached starves no other."""
        stages = [
            (self._turn_quickly, _QUICK_RUNS, set[Test]()),
            (self._narrow, _NARROWING_RUNS, set[Test]()),
            (self._turn_thoroughly, _THOROUGH_RUNS, set[Test]()),
        ]
        while not self.is_spent:
            tasks = (
                (task, runs, done, test)
                for task, runs, done in stages
                for test in self.reached
                if test not in done and (task == self._narrow) != bool(self.lacking(test))
            )
            if (found := next(tasks, None)) is None:
                return
            task, self._runs_left, done, test = found
            done.add(test)
            self._enumerated.clear()
            with suppress(_Spent):
                task(test)

    def _turn_quickly(self, test: Test) -> None:
        # A condition turns when the tests inside it do. Only a `for` has a gap of its own: its passes.
        if test.kind is not TestKind.CONDITION or isinstance(test.part, ForEach):
            aim = _Aim(test, self.lacking(test)[0])
            self._descend(aim, self._nearest_run(aim))

    def _turn_thoroughly(self, test: Test) -> None:
        if test.kind is TestKind.CONDITION or not test.is_in_a_step:
            return
        aim = _Aim(test, self.lacking(test)[0])
        tactics: list[Callable[[_Aim, Trial], object]] = [
            self._turn_earlier_tests,
            self._move_in_pairs,
            partial(self._descend, patient=True),
            self._start_again,
        ]
        # A short procedure can afford more runs.
        share = max(self._runs_left, _THOROUGH_WORK // self._nearest_run(aim).work) // len(tactics)
        for tactic in tactics:
            self._runs_left = share
            with suppress(_Spent):
                if self.lacking(test):
                    tactic(aim, self._nearest_run(aim))

    def _narrow(self, test: Test) -> None:
        """Finds the threshold itself, and the nearest values on either side of it."""
        for held in (True, False):
            if (known := self.best.get((test, held))) and known[0].masked:
                self._descend(_Aim(test, held, heeds_mask=True), known[1])
        if test.kind is not TestKind.THRESHOLD:
            return
        aim = _Aim(test, None, heeds_mask=True)
        run = self._descend(aim, self._nearest_run(aim), related_only=True)
        for start in self._starts[test][:2]:
            if not aim.is_met(run):
                run = min(run, self._descend(aim, start, related_only=True), key=aim.distance)
        self._runs_left = _NARROWING_RUNS
        for axis in self._axes(test, run, related_only=True):
            for direction in (1, -1) if axis.is_ordered else ():
                self._step_off(aim, run, axis, direction)

    def _step_off(self, aim: _Aim, run: Trial, axis: InputAxis, direction: int) -> None:
        """Takes ever longer steps until the gap changes, since rounding may hide the first few."""
        step, end = direction, axis.last if direction > 0 else 0
        while 0 <= axis.here + step <= axis.last:
            if aim.distance(self._moved(run, axis, axis.here + step)) != aim.distance(run):
                return
            if step == direction and aim.distance(self._moved(run, axis, end)) == aim.distance(run):
                return
            step *= 4

    def _descend(self, aim: _Aim, run: Trial, related_only: bool = False, patient: bool = False) -> Trial:
        """Slides along each axis in turn, for as long as that brings the aim nearer."""
        while not aim.is_met(run):
            start = run
            for planned in self._axes(aim.test, run, related_only):
                if (axis := self._again(planned, run)) and not aim.is_met(run):
                    run = self._slide(aim, run, axis, patient=patient)
            if run is start:
                break
        return run

    def _slide(
        self, aim: _Aim, run: Trial, axis: InputAxis, partner: InputAxis | None = None, patient: bool = False
    ) -> Trial:
        """The best run along the axis. A `partner` moves too, so that the path to the test stays the same."""
        best, gaps = run, {axis.here: _gap(aim, run)}
        if axis.is_ordered and gaps[axis.here] is not None:
            positions = positions_to_try(axis.here, axis.last, gaps, patient)
        elif axis.last < _MOST_CHOICES // 4 or not axis.is_ordered:
            positions = self._choices(axis)
        else:
            positions = iter((0, axis.last, self.rng.randint(0, axis.last)))
        for position in positions:
            if position in gaps or not 0 <= position <= axis.last:
                continue
            moved = self._moved(run, axis, position)
            if partner:
                moved = self._repaired(aim, moved, run, partner)
            gaps[position], best = _gap(aim, moved), min(best, moved, key=aim.distance)
            if aim.is_met(best):
                break
        return best

    def _choices(self, axis: InputAxis) -> Iterator[int]:
        every = range(axis.last + 1)
        if len(every) > _MOST_CHOICES and axis.path not in self._enumerated:
            self._enumerated.add(axis.path)
            # Each may be the one that a test names, so all are tried, whatever else the task has to do.
            self._runs_left += len(every)
        return iter(every)

    def _repaired(self, aim: _Aim, run: Trial, model: Trial, partner: InputAxis) -> Trial:
        """Moves the partner until the run takes the model's path again, as far as the aim's test."""
        for _ in range(_REPAIRS):
            pairs = enumerate(zip(run.outcomes, model.outcomes, strict=False))
            place = next((at for at, (one, other) in pairs if one[:2] != other[:2]), None)
            if aim.nearest(run) or place is None or (axis := self._again(partner, run)) is None:
                break
            run = self._slide(_aim_at(model, place, model.outcomes[place].held), run, axis)
        return run

    def _move_in_pairs(self, aim: _Aim, run: Trial) -> None:
        """For a test behind another that ties two inputs together, such as a + b == 1000."""
        axes = [axis for axis in self._axes(aim.test, run) if axis.is_ordered]
        for first, partner in product(axes, repeat=2):
            if (axis := self._again(first, run)) and not aim.is_met(run):
                run = self._slide(aim, run, axis, partner, patient=True)

    def _turn_earlier_tests(self, aim: _Aim, run: Trial) -> None:
        """For a test of a flag, a label or a count, whose own gap shows no way to go."""
        while not aim.is_met(run):
            start, names = run, self.tests.names_behind(aim.test)
            end = max(at for at, each in enumerate(run.outcomes) if each.test is aim.test)
            places = [
                at for at in reversed(range(end)) if start.outcomes[at].test.kind is not TestKind.CONDITION
            ]
            for place in sorted(places, key=lambda at: names.isdisjoint(start.outcomes[at].test.names)):
                other = _aim_at(start, place, not start.outcomes[place].held)
                if other.nearest(run) and not aim.is_met(run):
                    run = min(run, self._descend(other, run, related_only=True), key=aim.distance)
            if run is start:
                return

    def _start_again(self, aim: _Aim, run: Trial) -> None:
        """From other runs, and then from around the best, since a sum of whole multiples may just miss."""
        for start in list(self._starts[aim.test])[: _STARTS // 2]:
            run = min(run, self._descend(aim, start, related_only=True), key=aim.distance)
        while not aim.is_met(run) and (axes := self._axes(aim.test, run)):
            nudged, partner = self.rng.choices(axes, k=2)
            slid = self.rng.choice(self._axes(aim.test, run, related_only=True)[:_FINEST])
            reach = self.rng.choice((_NEAR, nudged.last))
            position = self.rng.randint(max(nudged.here - reach, 0), min(nudged.here + reach, nudged.last))
            start = self._repaired(aim, self._moved(run, nudged, position), run, partner)
            if aim.nearest(start) and (axis := self._again(slid, start)):
                run = min(
                    self._slide(aim, start, axis, self.rng.choice((None, partner))), run, key=aim.distance
                )

    def _axes(self, test: Test, run: Trial, related_only: bool = False) -> list[InputAxis]:
        """Those of the inputs that the test is computed from come first, and the finest of them first."""
        names = self.tests.names_behind(test)
        axes = [axis for axis in axes_of(self.declared, run.inputs) if axis.last]
        self.rng.shuffle(axes)
        axes.sort(key=lambda axis: (axis.path[0] not in names, -axis.last))
        related = [axis for axis in axes if axis.path[0] in names]
        return (related if related and related_only else axes)[:_MOST_AXES]

    def _again(self, axis: InputAxis, run: Trial) -> InputAxis | None:
        """The same axis for other inputs, unless they lack it."""
        name = axis.path[0]
        own = RecordInput({str(name): self.declared.fields[str(name)]}, self.declared.optional)
        alike = (each for each in axes_of(own, run.inputs) if each.path == axis.path)
        return next(
            (each for each in alike if (each.last, each.is_ordered) == (axis.last, axis.is_ordered)), None
        )

    def _moved(self, run: Trial, axis: InputAxis, position: int) -> Trial:
        self._runs_left -= 1
        if self._runs_left < 0 or self.is_spent:
            raise _Spent
        moved = self.run(axis.moved(run.inputs, position, self.declared))
        self._work += moved.work
        self.keep(moved)
        return moved

    def _nearest_run(self, aim: _Aim) -> Trial:
        runs = [self.best[aim.test, held][1] for held in (True, False) if (aim.test, held) in self.best]
        return min(runs, key=aim.distance)


def _aim_at(run: Trial, place: int, held: bool) -> _Aim:
    test = run.outcomes[place].test
    return _Aim(test, held, turn=sum(each.test is test for each in run.outcomes[:place]))


def _gap(aim: _Aim, run: Trial) -> float | None:
    return outcome.gap if (outcome := aim.nearest(run)) else None


def _width(outcome: Observed) -> tuple[bool, float]:
    return outcome.masked, abs(outcome.gap or 0)
