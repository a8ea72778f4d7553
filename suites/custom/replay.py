"""Follows a reply through the workflow, judging each step against the model's own earlier values."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from suites.custom.items import Problem
from suites.custom.procedure import Executed, ExecutionProblem, Key, execute
from suites.custom.reading import Written, agrees, read_value
from suites.custom.values import Simple

_NOT_DONE = re.compile(r"\W*+(?:n/?a|none|null|skip\w*+|not)\b|\W*+$", re.IGNORECASE)


@dataclass(frozen=True)
class Judged:
    due: Executed  # with the value that follows from the model's earlier ones
    given: Simple | None = None
    offset: int | None = None
    faithful: bool = False


@dataclass(frozen=True)
class Replay:
    steps: list[Judged]  # along the path that the model's own values lead
    extra: list[Written]  # values for steps that are not on that path
    complete: bool = True  # False where those values make a later step impossible


def replay(problem: Problem, written: list[Written], first_answer: int | None) -> Replay:
    follower = _Follower(problem, written, first_answer)
    # The model's own wrong values may lead to a look-up that fails, or a loop without end.
    with suppress(ExecutionProblem):
        deque(execute(problem.procedure, problem.inputs, follower.keep), maxlen=0)
        return Replay(follower.steps, sorted(follower.extra(), key=lambda each: each.offset))
    return Replay(follower.steps, [], complete=False)


class _Follower:
    def __init__(self, problem: Problem, written: list[Written], first_answer: int | None) -> None:
        self.steps: list[Judged] = []
        self._first_answer = first_answer
        self._reference: defaultdict[Key, deque[Simple]] = defaultdict(deque)
        for executed in problem.trace:
            self._reference[executed.key].append(executed.value)
        self._numbered = {name for name, passes in (each.key for each in written) if passes}
        self._runs = Counter(self._written_key(each.key) for each in problem.trace)
        self._unused: defaultdict[Key, deque[tuple[int, Written]]] = defaultdict(deque)
        for place, each in enumerate(written):
            self._unused[each.key].append((place, each))

    def keep(self, due: Executed) -> Simple:
        """The value that later steps build on: the model's, where it gave one."""
        references = self._reference[due.key]
        reference = references.popleft() if references else None
        if (taken := self._take(self._written_key(due.key), due.value)) is None:
            self.steps.append(Judged(due))
            return due.value
        given, offset = taken
        right = next((each for each in (due.value, reference) if self._agrees(due, each, given)), None)
        self.steps.append(Judged(due, given, offset, faithful=right is not None))
        # Text that is right but for its case goes on as the workflow spells it.
        return given if right is None or isinstance(given, Decimal) else right

    def extra(self) -> Iterator[Written]:
        runs = Counter(self._written_key(each.due.key) for each in self.steps)
        done = {each.due.step.name: each for each in self.steps}
        for (name, passes), unused in self._unused.items():
            for _, written in unused:
                if not written.firm or _NOT_DONE.match(written.text):
                    continue
                off_path = name not in done or (passes and not runs[name, passes])
                if off_path or (not passes and runs[name, ()] > 1 and self._is_new(written, done[name])):
                    yield written

    @staticmethod
    def _is_new(written: Written, last: Judged) -> bool:
        """Without pass numbers, only a new value tells one more pass from a summary."""
        return read_value(written.text, last.due.value) not in (None, last.given)

    @staticmethod
    def _agrees(due: Executed, expected: Simple | None, given: Simple) -> bool:
        return expected is not None and agrees(due.step, expected, given)

    def _written_key(self, key: Key) -> Key:
        """Where a model numbers no pass of a step, its values are taken in order."""
        name, _ = key
        return key if name in self._numbered else (name, ())

    def _take(self, key: Key, like: Simple) -> tuple[Simple, int] | None:
        """The first value for the step, or its revision if nothing else comes between them."""
        unused = self._unused[key]
        taken, last_place = None, 0
        while unused:
            place, written = unused[0]
            if taken and not (place == last_place + 1 and self._may_revise(key, taken[1], written)):
                break
            unused.popleft()
            last_place = place
            if (value := read_value(written.text, like)) is not None:
                taken = value, written.offset
        return taken

    def _may_revise(self, key: Key, offset: int, revision: Written) -> bool:
        answer_between = self._first_answer is not None and offset < self._first_answer < revision.offset
        return self._runs[key] <= 1 and not answer_between
