"""Follows a reply through the workflow, judging each step against the model's own earlier values."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from suites.workflow.items import Problem
from suites.workflow.json_replies import Given
from suites.workflow.replies import Assignment
from suites.workflow_language.procedure import (
    Executed,
    Execution,
    ExecutionProblem,
    Key,
    evaluator_for,
)
from suites.workflow_language.values import Simple
from suites.workflow_language.written_values import agrees, read_answer, read_value

_NOT_DONE = re.compile(r"\W*+(?:n/?a|none|null|skip\w*+|not)\b|\W*+$", re.IGNORECASE)
_MAX_PATHS = 4


@dataclass(frozen=True)
class Judged:
    due: Executed  # with the value that follows from the model's earlier ones
    given: Simple | None = None
    offset: int | None = None
    matched: Simple | None = None  # the due or reference value that the given one agrees with

    @property
    def faithful(self) -> bool:
        return self.matched is not None

    @property
    def kept(self) -> Simple:
        """The value that later steps use. Text that differs only in letter case takes the workflow's form."""
        if isinstance(self.matched, str):
            return self.matched
        return self.due.value if self.given is None else self.given


@dataclass(frozen=True)
class Followed:
    steps: list[Judged]  # along the path that the model's own values lead
    extra: list[Assignment]  # values for steps that are not on that path
    complete: bool = True  # False where those values make a later step impossible
    stopped: bool = False  # those values lead to a `stop`


def replay(problem: Problem, written: list[Assignment], first_answer: int | None) -> Followed:
    follower = _Follower(problem, written, first_answer)
    execution = Execution(problem.procedure, evaluator_for(problem.procedure, problem.inputs), follower.keep)
    # The model's own wrong values may lead to a look-up that fails, or a loop without end.
    with suppress(ExecutionProblem):
        deque(execution.steps(), maxlen=0)
        extra = sorted(follower.extra(), key=lambda each: each.offset)
        return Followed(follower.steps, extra, stopped=execution.stopped_at is not None)
    return Followed(follower.steps, [], complete=False)


def replay_object(problem: Problem, given: dict[str, Given], offset: int) -> Followed:
    """The same for the values of a JSON object, which says nothing of their order.

    Which run of a step a value belongs to depends on the path, and the path on the values. So it starts from
    the reference's path, and tries again along the one that results.
    """
    path, tries = [each.key for each in problem.trace], list[Followed]()
    while len(tries) < _MAX_PATHS:
        tries.append(_along(path, problem, given, offset))
        taken = [each.due.key for each in tries[-1].steps]
        if taken == path or not tries[-1].complete:
            return tries[-1]
        path = taken
    return tries[0]


def _along(path: list[Key], problem: Problem, given: dict[str, Given], offset: int) -> Followed:
    runs: defaultdict[str, list[Key]] = defaultdict(list)
    for key in path:
        runs[key[0]].append(key)
    texts: defaultdict[Key, deque[str | None]] = defaultdict(deque)
    extra = []
    for name, values in given.items():
        by_run, unused = _by_run([passes for _, passes in runs[name]], values)
        for key, text in zip(runs[name], by_run, strict=True):
            texts[key].append(text)
        extra += [Assignment((name, places), text, offset, "=") for places, text in unused.items() if text]
    references = values_by_key(problem.trace)
    steps: list[Judged] = []

    def keep(due: Executed) -> Simple:
        right = [due.value, references[due.key].popleft()] if references[due.key] else [due.value]
        text = texts[due.key].popleft() if texts[due.key] else None
        if text is None or (value := read_answer(text, due.value, due.step)) is None:
            steps.append(Judged(due))
        else:
            matched = next((each for each in right if agrees(due.step, each, value)), None)
            steps.append(Judged(due, value, offset, matched))
        return steps[-1].kept

    execution = Execution(problem.procedure, evaluator_for(problem.procedure, problem.inputs), keep)
    with suppress(ExecutionProblem):
        deque(execution.steps(), maxlen=0)
        done = [each for each in extra if not _NOT_DONE.match(each.text)]
        return Followed(steps, done, stopped=execution.stopped_at is not None)
    return Followed(steps, [], complete=False)


def _by_run(runs: list[tuple[int, ...]], values: Given) -> tuple[list[str | None], Given]:
    """The value for each run of a step, from the passes of each, and the values that belong to none."""
    places = sorted(values)
    in_loops = [run for run, passes in enumerate(runs) if passes]
    if len(places) == len(runs):
        owners = dict(enumerate(places))
    elif places == [()] or not in_loops:
        # A name that is given once is judged on its last value.
        owners = {len(runs) - 1: places[-1]} if runs else {}
        values = {places[-1]: values[places[-1]]}
    elif len(places) == len(in_loops):
        owners = dict(zip(in_loops, places, strict=True))
    else:
        last_runs = {passes: run for run, passes in enumerate(runs)}
        owners = {last_runs[each]: each for each in places if each in last_runs}
    used = set(owners.values())
    by_run = [values[owners[run]] if run in owners else None for run in range(len(runs))]
    return by_run, {each: text for each, text in values.items() if each not in used}


def values_by_key(trace: list[Executed]) -> defaultdict[Key, deque[Simple]]:
    values: defaultdict[Key, deque[Simple]] = defaultdict(deque)
    for executed in trace:
        values[executed.key].append(executed.value)
    return values


class _Follower:
    def __init__(self, problem: Problem, written: list[Assignment], first_answer: int | None) -> None:
        self.steps: list[Judged] = []
        self._first_answer = first_answer
        self._reference = values_by_key(problem.trace)
        self._numbered = {name for name, passes in (each.key for each in written) if passes}
        self._runs = Counter(self._written_key(each.key) for each in problem.trace)
        self._done: Counter[Key] = Counter()
        self._latest: dict[str, Judged] = {}
        self._unused: defaultdict[Key, deque[tuple[int, Assignment]]] = defaultdict(deque)
        for place, each in enumerate(written):
            self._unused[each.key].append((place, each))

    def keep(self, due: Executed) -> Simple:
        """The value that later steps build on: the model's, where it gave one."""
        references = self._reference[due.key]
        right = [due.value, references.popleft()] if references else [due.value]
        key = self._written_key(due.key)
        self._done[key] += 1
        judged, last_place = Judged(due), 0
        while unused := self._unused[key]:
            place, written = unused[0]
            if judged.given is not None and not self._replaces(written, judged, place == last_place + 1):
                break
            last_place = unused.popleft()[0]
            if (given := read_value(written.text, due.value, due.step)) is not None:
                matched = next((value for value in right if agrees(due.step, value, given)), None)
                judged = Judged(due, given, written.offset, matched)
        self.steps.append(judged)
        self._latest[due.step.name] = judged
        return judged.kept

    def extra(self) -> Iterator[Assignment]:
        for key, unused in self._unused.items():
            for _, written in unused:
                is_a_step = written.has_equals_sign and not _NOT_DONE.match(written.text)
                if is_a_step and self._is_off_path(key, written):
                    yield written

    def _is_off_path(self, key: Key, written: Assignment) -> bool:
        name, passes = key
        if (latest := self._latest.get(name)) is None:
            return True
        if passes:
            return not self._done[key]
        # Without pass numbers, a repeated value is taken for a summary, and a new one for an extra pass.
        value = read_value(written.text, latest.due.value, latest.due.step)
        return self._done[key] > 1 and value not in (None, latest.given)

    def _written_key(self, key: Key) -> Key:
        """Where a model numbers no pass of a step, its values are taken in order."""
        name, _ = key
        return key if name in self._numbered else (name, ())

    def _replaces(self, written: Assignment, judged: Judged, adjacent: bool) -> bool:
        """Whether the next value under the same name still belongs to this step."""
        key = written.key
        if self._runs[key] <= 1:
            answered = (
                self._first_answer is not None and (judged.offset or 0) < self._first_answer < written.offset
            )
            return adjacent and not answered
        # It may belong to the next pass. It replaces the first value only if that one is wrong, and if enough
        # values remain for the later passes.
        earlier = self._latest.get(judged.due.step.name)
        restated = earlier is not None and earlier.given == judged.given
        spare = len(self._unused[key]) > self._runs[key] - self._done[key]
        return spare and not judged.faithful and (adjacent or restated)
