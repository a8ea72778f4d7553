"""A procedure's drawn cases: random ones for each length, and edge cases for what those may miss."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from suites.base import digest, seeded
from suites.errors import InputError
from suites.measures import AT_RANDOM, DRAWN_AS, EDGE_CASE, EDGE_OF
from suites.workflow_language.cases import Case, content_id
from suites.workflow_language.edges.search import EdgeSearch, Trial
from suites.workflow_language.edges.watching import Observed, Test, TestKind, Tests, Watcher
from suites.workflow_language.expressions import Evaluator
from suites.workflow_language.inputs import RecordInput
from suites.workflow_language.lookups import Lookup
from suites.workflow_language.operations import as_truth
from suites.workflow_language.parts import REQUIRE, Places
from suites.workflow_language.procedure import ExecutionProblem, ForEach, Stop, While
from suites.workflow_language.values import Inputs, Value, ValueProblem, to_json

# However few samples are wanted, this many draws show which lengths the procedure has, and try out its paths.
SURVEY_DRAWS = 300
# After this many draws in a row that add no item, drawing stops, even if a length lacks samples.
MAX_DRAWS_WITHOUT_ITEM = 2_000
_SHOWN_INPUTS = 200
_MOST_NOTES = 12
_RUN_WORK = 30  # what a run costs besides its expressions, in operations
_log = logging.getLogger("stepsweep")


@dataclass(frozen=True)
class Edges:
    cases: tuple[tuple[Case, int], ...]  # each with its length
    notes: tuple[str, ...]  # what no inputs were found for


@dataclass(frozen=True)
class Drawing:
    inputs: RecordInput
    require: str | None
    constants: Mapping[str, Value | Lookup]
    places: Places
    # Runs the procedure on an evaluator that has the constants and those inputs in scope, and gives the
    # item's length. It raises ExecutionProblem for a mistake in the file.
    solve: Callable[[Inputs, Evaluator], int]
    seed: int
    # The same in several ways, for a procedure that leaves choices. The search for edge cases uses it.
    solve_all_ways: Callable[[Inputs, Evaluator], int] | None = None
    _failures: dict[str, str] = field(default_factory=dict)  # that the search met, by their place

    def at_random(self, samples: int, lengths: Collection[int] = ()) -> Iterator[tuple[Case, int]]:
        """The first `samples` draws of each length. No two are alike: a repeat would add no evidence."""
        found: Counter[int] = Counter()
        seen = last_useful = 0
        for draw, inputs in enumerate(self._draws()):
            if inputs is not None:
                seen += 1
                steps = self._length(inputs, Evaluator({**self.constants, **inputs}))
                if found[steps] < samples:
                    yield (
                        Case(inputs, _shortened(inputs), f"{steps}-{found[steps]}", {DRAWN_AS: AT_RANDOM}),
                        steps,
                    )
                    found[steps] += 1
                    last_useful = draw
            full = all(found[steps] == samples for steps in lengths or found)
            if (full and seen >= SURVEY_DRAWS) or draw - last_useful >= MAX_DRAWS_WITHOUT_ITEM:
                break
        if not seen:
            raise InputError(
                f"{self.places.of(REQUIRE)} held for none of {MAX_DRAWS_WITHOUT_ITEM:,} draws. Loosen it, or "
                "narrow the inputs' ranges."
            )

    def length_of(self, case: Case) -> int:
        """Of a case that was given, and not drawn."""
        return self._length(case.inputs, Evaluator({**self.constants, **case.inputs}), case.source)

    @cached_property
    def edges(self) -> Edges:
        """They do not depend on the number of samples, so that a larger grid holds a smaller one.

        One that is also an early draw keeps that draw's id, and so is added only where the grid lacks it.
        """
        tests = Tests()
        search = EdgeSearch(
            self.inputs, lambda inputs: self._run(inputs, tests), tests, seeded(self.seed, "edges")
        )
        ids: dict[str, str] = {}
        found: Counter[int] = Counter()
        always: list[Trial] = []  # the first draw of each length, which every grid has
        draws = (each for each in itertools.islice(self._draws(), MAX_DRAWS_WITHOUT_ITEM) if each is not None)
        for inputs in itertools.islice(draws, SURVEY_DRAWS):
            watcher = Watcher({**self.constants, **inputs}, tests)
            self._allows(inputs, watcher)
            steps = self._length(inputs, watcher)
            search.keep(run := _run_of(inputs, steps, watcher))
            ids[content_id(inputs)] = f"{steps}-{found[steps]}"
            if not found[steps]:
                always.append(run)
            found[steps] += 1
        search.explore()
        cases = []
        for name, (run, purpose) in self._chosen(search, always).items():
            columns = {DRAWN_AS: EDGE_CASE, EDGE_OF: purpose}
            case = Case(run.inputs, _shortened(run.inputs), ids.get(name, f"edge-{name[:10]}"), columns)
            cases.append((case, run.steps or 0))
        for failure in _first_few(self._failures.values()):
            _log.warning(failure)
        return Edges(tuple(cases), _first_few(self._not_found(search)))

    def early_inputs(self, count: int) -> set[str]:
        """The inputs of its first draws, as JSON, whether or not `require` allows them."""
        return {to_json(self._draw(number)) for number in range(count)}

    def _draw(self, number: int) -> Inputs:
        return self.inputs.draw(seeded(self.seed, number))

    def _draws(self) -> Iterator[Inputs | None]:
        """None stands for a draw that repeats another, or that `require` does not allow."""
        seen: set[str] = set()
        for draw in itertools.count():
            inputs = self._draw(draw)
            is_new = (name := digest(to_json(inputs))) not in seen and self._allows(inputs)
            if is_new:
                seen.add(name)
            yield inputs if is_new else None

    def _allows(self, inputs: Inputs, evaluator: Evaluator | None = None) -> bool:
        if self.require is None:
            return True
        evaluator = evaluator or Evaluator({**self.constants, **inputs})
        try:
            return as_truth(evaluator.compute(self.require, REQUIRE))
        except ValueProblem as problem:
            raise mistake(self.places.of(REQUIRE), problem, _shortened(inputs)) from problem
        finally:
            evaluator.work = 0

    def _length(self, inputs: Inputs, evaluator: Evaluator, source: str = "") -> int:
        is_watched = isinstance(evaluator, Watcher)
        solve = self.solve_all_ways if is_watched and self.solve_all_ways else self.solve
        try:
            return solve(inputs, evaluator)
        except ExecutionProblem as problem:
            raise mistake(self.places.of(problem.part), problem, source or _shortened(inputs)) from problem

    def _run(self, inputs: Inputs, tests: Tests) -> Trial:
        """A failure here stops nothing, since these inputs need be no item. It is reported."""
        watcher, steps = Watcher({**self.constants, **inputs}, tests), None
        try:
            if self._allows(inputs, watcher):
                steps = self._length(inputs, watcher)
        except InputError as error:
            words = " ".join(str(error).splitlines())
            self._failures.setdefault(words.partition(": ")[0], f"{words} They are no item.")
        return _run_of(inputs, steps, watcher)

    def _chosen(self, search: EdgeSearch, always: list[Trial]) -> dict[str, tuple[Trial, str]]:
        """The runs that between them show every result, by content, each with what it is there for."""
        chosen: dict[str, tuple[Trial, str]] = {}
        shown = {_result(each) for run in always for each in run.outcomes}
        for test in sorted(search.reached, key=lambda test: test.kind is not TestKind.THRESHOLD):
            for held in () if search.lacking(test) else (True, False):
                if (test, held) not in search.best:
                    continue
                outcome, run = search.best[test, held]
                if test.kind is not TestKind.THRESHOLD:
                    run = search.first[test, held, outcome.masked]
                if (result := _result(outcome)) not in shown and (test, held, False, None) not in shown:
                    just = "only just " if test.kind is TestKind.THRESHOLD else ""
                    purpose = f"`{test.words}` is {just}{to_json(result[1])}"
                    chosen.setdefault(content_id(run.inputs), (run, purpose))
                    shown.update(map(_result, run.outcomes))
        return chosen

    def _not_found(self, search: EdgeSearch) -> Iterator[str]:
        if search.is_spent:
            yield "The search for edge cases reached its limit, and may have missed some."
        lacking = [(test, held) for test in search.reached for held in search.lacking(test)]
        lacking = [each for each in lacking if each not in search.before_failure]
        whole = {id(test.part) for test, _ in lacking if test.kind is TestKind.CONDITION}
        for test, held in sorted(lacking, key=lambda each: each[0].kind is not TestKind.CONDITION):
            if not test.is_in_a_step or test.words in ("true", "false", "True", "False"):
                continue
            if test.kind is TestKind.CONDITION and (held or not isinstance(test.part, ForEach | While)):
                yield f"{self.places.of(test.part)}: no inputs were found {_that_would(test, held)}."
            elif test.kind in (TestKind.THRESHOLD, TestKind.EXTREME) and id(test.part) not in whole:
                result = "" if test.kind is TestKind.EXTREME else f" is {to_json(held)}"
                yield f"{self.places.of(test.part)}: no inputs were found for which `{test.words}`{result}."


def mistake(place: str, problem: Exception, source: str) -> InputError:
    return InputError(f"{place}: {problem}\nIt happens for {source}.")


def _run_of(inputs: Inputs, steps: int | None, watcher: Watcher) -> Trial:
    return Trial(inputs, steps, watcher.outcomes, watcher.total_work + len(watcher.outcomes) + _RUN_WORK)


def _first_few(notes: Iterable[str]) -> tuple[str, ...]:
    unique = list(dict.fromkeys(notes))
    more = len(unique) - _MOST_NOTES
    return tuple(unique) if more <= 0 else (*unique[:_MOST_NOTES], f"There are {more:,} more such places.")


def _that_would(test: Test, held: bool) -> str:
    if isinstance(test.part, Stop):
        return "that stop here" if held else "that go on from here"
    if isinstance(test.part, ForEach | While):
        return "that enter this loop"
    return "that take this branch" if held else "that pass over this branch"


def _result(outcome: Observed) -> tuple[Test, bool, bool, float | None]:
    """Two runs with the same are as good as each other at showing it."""
    is_threshold = outcome.test.kind is TestKind.THRESHOLD
    return outcome.test, outcome.held, outcome.masked, abs(outcome.gap or 0) if is_threshold else None


def _shortened(inputs: Inputs) -> str:
    text = to_json(inputs)
    return f"the inputs {text[:_SHOWN_INPUTS]}{'...' if len(text) > _SHOWN_INPUTS else ''}"
