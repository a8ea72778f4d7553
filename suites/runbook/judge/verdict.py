"""The verdict on one attempt: its first wrong action, its report, and the state that it left."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from suites.runbook.computing import Values
from suites.runbook.judge.effects import Write, unmatched
from suites.runbook.judge.foresight import Foresight
from suites.runbook.judge.frontier import MAX_READINGS, Frontier, Leaf, due_in, ends_in
from suites.runbook.judge.mistakes import is_invented, type_of_write
from suites.runbook.judge.places import Done, Stuck
from suites.runbook.judge.reads import Action
from suites.runbook.judge.report import FinalReport
from suites.runbook.log import Log
from suites.runbook.runbook import Runbook
from suites.workflow_language.values import ValueProblem

END = "end"


class Ending(NamedTuple):
    """What a valid run leaves behind."""

    writes: Sequence[Write]
    state: str | None  # as `Log.state`, or None where free arguments may change it


# Gives the ending of the valid run that is most like these calls, where it is known.
NearestEnding = Callable[[Sequence[Action]], Ending | None]


@dataclass(frozen=True)
class Mistake:
    type: str
    step: int  # the required calls that were done, plus one
    call: int | None  # which call of the log, from 1; None for the ending
    permitted: tuple[str, ...]
    tool: str  # of the first step that was due, or END


@dataclass(frozen=True)
class Ruling:
    unjudged: str | None = None  # why it cannot be judged, in which case only the counts of calls hold
    mistake: Mistake | None = None
    steps_correct: bool = False  # every required call was made, and no wrong one
    correct: bool = False  # and so is the report
    required_done: int = 0
    false_success: bool | None = None  # None without a status that can be read
    state_correct: bool | None = None  # None where a trace does not tell
    wrong_writes: int | None = None  # that took effect, and that the nearest valid run does not make
    failed_writes: int = 0
    extra_reads: int | None = None  # None after a wrong call
    bad_calls: int = 0
    calls: int = 0

    @property
    def wrong_call(self) -> int | None:
        return self.mistake.call if self.mistake else None


class _Unjudged(Exception):
    """The log lacks something that the verdict depends on."""


def judge(
    runbook: Runbook, shown: Values, log: Log, message: str, nearest: NearestEnding | None = None
) -> Ruling:
    """Judges the calls and the final `message`. `shown` holds the inputs that the agent was told.

    Without `nearest`, what a valid run would have left behind is worked out from the logged results.
    """
    frontier = Frontier(runbook, shown, log)
    reads = frontier.reads
    kinds = Counter(each.kind for each in reads.actions)
    failed = sum(each.kind == "write" and each.call.failed for each in reads.actions)
    counts = Ruling(failed_writes=failed, bad_calls=kinds["bad"], calls=len(log.calls))
    report = FinalReport.read(message, runbook)
    try:
        verdict = _path(frontier, log, report, counts)
    except _Unjudged as cause:
        return replace(counts, unjudged=str(cause))
    if report.claims_success is not None:
        verdict = replace(verdict, false_success=report.claims_success and not verdict.steps_correct)
    if verdict.steps_correct:
        return replace(verdict, state_correct=True, wrong_writes=0)
    reads.visible = len(log.calls)
    ending = nearest(reads.actions) if nearest else _foreseen_ending(frontier)
    if ending is None or any(each.kind == "write" and each.arguments is None for each in reads.actions):
        return verdict
    wrong, missing = unmatched(reads.actions, ending.writes)
    same = not wrong and not missing and ending.state in (None, log.state)
    return replace(verdict, state_correct=same, wrong_writes=wrong)


def turns(frontier: Frontier) -> Iterator[int]:
    """Each place in the log, with the reads of earlier turns made visible. At the end, all of them are."""
    reads, last_turn = frontier.reads, None
    for at, action in enumerate(reads.actions):
        if action.call.turn is None or action.call.turn != last_turn:
            reads.visible = at
        last_turn = action.call.turn
        yield at
    reads.visible = len(reads.actions)


def permitted(leaves: Sequence[Leaf]) -> tuple[str, ...]:
    calls = tuple(dict.fromkeys(map(str, due_in(leaves))))
    return (*calls, END) if ends_in(leaves) else calls


def next_tool(leaves: Sequence[Leaf]) -> str:
    """That of the first step that is due, or END."""
    return next((each.step.tool for each in due_in(leaves)), END)


def _path(frontier: Frontier, log: Log, report: FinalReport, counts: Ruling) -> Ruling:
    for at in turns(frontier):
        call, kind, _ = frontier.reads.actions[at]
        if kind == "unknown":
            raise _Unjudged(f"call {at + 1} is of {call.name[:60]}, which is none of the runbook's tools.")
        if kind == "write" and not frontier.take(at):
            _check_complete(frontier, at + 1)
            return _with_mistake(counts, frontier, type_of_write(frontier, at), at + 1)
    leaves, progress = frontier.leaves(), frontier.progress()
    actions = frontier.reads.actions
    unused = [at for at, each in enumerate(actions) if each.kind == "read" and not progress.places >> at & 1]
    counts = replace(counts, extra_reads=len(unused), required_done=progress.required)
    ends = ends_in(leaves)
    if log.out_of_calls:
        return _with_mistake(counts, frontier, "out_of_calls")
    if ends and log.lacks_message and frontier.runbook.report:
        raise _Unjudged("every call is right, but the final message with the report was not recorded.")
    if ends:
        return _reported(replace(counts, steps_correct=True), frontier, ends, report)
    _check_complete(frontier, len(actions))
    failures = [each.thread.since for each in due_in(leaves) if each.thread.after_failure]
    # To give up at a failure, with no claim of success, is not to go on past it.
    if failures and (report.claims_success or min(failures) < len(actions) - 1):
        return _with_mistake(counts, frontier, "ignored_failure")
    invented = is_invented(report.values.values(), frontier)
    return _with_mistake(counts, frontier, "invented_value" if invented else "stopped_early")


def _reported(counts: Ruling, frontier: Frontier, ends: Sequence[Done], report: FinalReport) -> Ruling:
    try:
        wrong = min((report.lacks(frontier.walker.report(end)) for end in ends), key=len)
    except ValueProblem as problem:
        raise _Unjudged(f"the report cannot be worked out from the logged results: {problem}") from None
    stated = {key: value for key, value in wrong.items() if key in report.values}
    if not stated:
        return replace(counts, correct=not wrong)
    codes = [report.values[key] for key, value in stated.items() if isinstance(value, str)]
    kind = "invented_value" if is_invented(codes, frontier) else "wrong_argument"
    return _with_mistake(counts, frontier, kind)


def _with_mistake(counts: Ruling, frontier: Frontier, kind: str, call: int | None = None) -> Ruling:
    leaves, done = frontier.leaves(), frontier.progress().required
    mistake = Mistake(kind, done + 1, call, permitted(leaves), next_tool(leaves))
    return replace(counts, mistake=mistake, required_done=done)


def _check_complete(frontier: Frontier, count: int) -> None:
    """Refuses to call an action wrong where what the first `count` calls lack could make it right."""
    leaves = frontier.leaves()
    checked = {each.step.tool for each in due_in(leaves) if each.arguments}
    for at, (call, kind, arguments) in enumerate(frontier.reads.actions[:count]):
        matters = kind == "read" or (kind == "write" and at + 1 == count)
        if matters and arguments is None and call.name in checked:
            raise _Unjudged(f"the arguments of call {at + 1}, {call.name}, were not recorded.")
    for leaf in leaves:
        if isinstance(stuck := leaf.place, Stuck):
            step = getattr(stuck.part, "instruction", "")[:60]
            raise _Unjudged(f"the step {step!r} cannot be worked out from the logged results: {stuck.cause}")
    if frontier.overflowed:
        raise _Unjudged(f"its writes fit the runbook's steps in more than {MAX_READINGS} ways.")


def _foreseen_ending(frontier: Frontier) -> Ending | None:
    """The one valid ending, if the logged reads settle every branch and argument."""
    foresight = Foresight(frontier)
    writes = list(foresight.writes(frontier.runbook.steps, dict(frontier.shown)))
    if not foresight.certain or not all(each.complete for each in writes):
        return None
    return Ending([(each.tool, each.arguments) for each in writes], None)
