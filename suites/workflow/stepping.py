"""A workflow, step by step. The stepper computes no expression: the model decides each branch and loop.

A step's label is its name and passes, as in `total[2]`, and its value is JSON, so that the type is clear.
Steps that share a name are told apart as `total#1` and `total#2`, since a label must say where to go on.
"""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

import msgspec

from providers.messages import Reply, Request
from suites.base import Generation, Item
from suites.grading.answers import without_reasoning
from suites.stepping import Chunk, State, Stepper, StepValue
from suites.workflow import prompts
from suites.workflow.replies import assignments
from suites.workflow_language import dates
from suites.workflow_language.expressions import names_in
from suites.workflow_language.procedure import (
    Branch,
    Executed,
    ForEach,
    Group,
    Helper,
    Part,
    Procedure,
    Step,
    While,
    all_parts,
    all_steps,
    decoded,
    execute,
    key_of,
    label,
)
from suites.workflow_language.values import MAX_TEXT, Simple, from_json, settled, shown, to_json
from suites.workflow_language.written_values import agrees, read_answer, read_value

_FINISHED = re.compile(rf"^[ \t*`>-]*+{prompts.FINISHED}[ \t*`.\r]*+$", re.IGNORECASE | re.MULTILINE)
_ANY_DATE = "2000-01-01"
_QUOTED = re.compile(r'[\s*`]*+("(?:[^"\\]|\\.)*+")')


def reference(item: Item) -> list[StepValue]:
    procedure = with_unique_names(decoded(item.data["procedure"]))
    return list(map(step_value, execute(procedure, from_json(item.data["inputs"]))))


def step_value(executed: Executed) -> StepValue:
    return StepValue(label(executed.key), to_json(executed.value))


@lru_cache(maxsize=16)
def with_unique_names(procedure: Procedure) -> Procedure:
    uses, seen = Counter(step.name for step in all_steps(procedure.steps)), Counter[str]()

    def renamed(part: Part) -> Part:
        if isinstance(part, Step):
            seen[part.name] += 1
            name = f"{part.name}#{seen[part.name]}" if uses[part.name] > 1 else part.name
            return msgspec.structs.replace(part, name=name)
        if not isinstance(part, Group):
            return part
        part = msgspec.structs.replace(part, steps=tuple(map(renamed, part.steps)))
        if isinstance(part, Branch):
            return msgspec.structs.replace(part, otherwise=tuple(map(renamed, part.otherwise)))
        return part

    return msgspec.structs.replace(procedure, steps=tuple(map(renamed, procedure.steps)))


class WorkflowStepper(Stepper):
    wording = prompts.wording(prompts.NEXT_STEPS)
    step_form = "Reply with one line of the form `name = value`, with text in double quotes."

    def __init__(self, item: Item) -> None:
        self._procedure = with_unique_names(decoded(item.data["procedure"]))
        self._inputs = from_json(item.data["inputs"])
        self._steps = {step.name: step for step in all_steps(self._procedure.steps)}
        loops = (part for part in all_parts(self._procedure.steps) if isinstance(part, ForEach | While))
        self._depths = Counter(step.name for loop in loops for step in all_steps(loop.steps))
        # `assignments` reads only names that are words, so it is given total__2 for total#2.
        self._names = {name.replace("#", "__"): name for name in self._steps}
        shared = {step.variable for step in self._steps.values() if step.variable != step.name}
        self._marks = re.compile(rf"\b({'|'.join(sorted(shared)) or '(?!)'})#(?=\d)", re.IGNORECASE)
        self._names |= {name: name for name in shared}
        helpers = (part for part in all_parts(self._procedure.steps) if isinstance(part, Helper))
        self._read_by_helpers = {name for each in helpers for name in names_in(each.expression)}

    def request(self, state: State, count: int) -> Request:
        return Request.of(prompts.next_steps(self._procedure, self._inputs, state.known, count))

    def read(self, state: State, count: int, reply: Reply) -> Chunk | None:
        if Generation.of(reply).cut_off:
            return None
        text = self._marks.sub(r"\1__", without_reasoning(reply.text))
        known = dict(state.known)
        values = {}
        for written in assignments(text, self._names):
            name, passes = self._names[written.key[0]], written.key[1]
            if not written.has_equals_sign or label((name, passes)) in known:
                continue  # a remark, or a value repeated from the request
            is_one_step = name in self._steps and len(passes) == self._depths[name]
            if not is_one_step or (value := _value(written.text)) is None:
                return None
            values[label((name, passes))] = to_json(value)
        last = len(values) <= count and bool(_FINISHED.search(text))
        if len(values) < count and not last:
            return None
        return Chunk(tuple(StepValue(*each) for each in values.items())[:count], last)

    def advance(self, state: State, chunk: Chunk) -> State:
        """Keeps the latest value of each name, in the order in which they were set.

        A helper has no line of its own, so every value that one may have been worked out from is kept.
        """
        kept: dict[str, StepValue] = {}
        for each in (*state.known, *chunk.steps):
            variable = self.kind(each)
            key = each.label if variable in self._read_by_helpers else variable
            kept.pop(key, None)
            kept[key] = each
        done, known = state.steps_done + len(chunk.steps), tuple(kept.values())
        return State(done, known, chunk.last, self._answer(known) if chunk.last and known else None)

    def _answer(self, known: Sequence[StepValue]) -> str | None:
        """As JSON: one value, or an object with those of the outputs that have a value."""
        wanted, latest = self._procedure.answer, {self.kind(each): each.value for each in known}
        if isinstance(wanted, tuple):
            values = {name: from_json(latest[name]) for name in wanted if name in latest}
            return to_json(self._procedure.json_object(values)) if values else None
        return latest.get(wanted) if wanted else known[-1].value

    def agree(self, expected: StepValue, given: StepValue) -> bool:
        due = from_json(expected.value)
        value = _as_graded(from_json(given.value), due)
        return expected.label == given.label and agrees(self._step(expected), due, value)

    def write_up(self, steps: Sequence[StepValue], answer: str | None) -> str:
        lines = [
            f"{label((self.kind(each), key_of(each.label)[1]))} = {_shown(each.value)}" for each in steps
        ]
        return "\n".join(lines if answer is None else [*lines, f"<answer>{_shown(answer)}</answer>"])

    def kind(self, step: StepValue) -> str:
        return self._step(step).variable

    def value_in(self, state: State, label: str, reply: Reply) -> StepValue | None:
        """After a history, a model writes a shared name without its number. Another step is a wrong one."""
        text = self._marks.sub(r"\1__", without_reasoning(reply.text))
        text = text.rpartition("\n")[0] if Generation.of(reply).cut_off else text
        due, known = key_of(label), {(self.kind(each), each.value) for each in state.known}
        for written in assignments(text, self._names):
            name, value = self._names[written.key[0]], _value(written.text)
            variable = name.partition("#")[0]
            if value is None or not written.has_equals_sign:
                continue
            if variable == self._steps[due[0]].variable and written.key[1] in ((), due[1]):
                return StepValue(label, to_json(value))
            if (variable, to_json(value)) not in known:
                return StepValue(name, to_json(value))
        return None

    def _step(self, value: StepValue) -> Step:
        return self._steps[key_of(value.label)[0]]


def _value(text: str) -> Simple | None:
    """The type comes from how the value is written, since the reference is not at hand to give it."""
    if quoted := _QUOTED.match(text):
        try:
            return msgspec.json.decode(quoted[1], type=str) if len(quoted[1]) <= 2 * MAX_TEXT else None
        except ValueError:
            return None
    if dates.is_date(date := read_value(text, _ANY_DATE)) and not text.strip().isdigit():
        return date
    readings = (read_value(text, True), read_value(text, Decimal(0)), read_answer(text, ""))
    return next((value for value in readings if value is not None), None)


def _as_graded(value: Simple, due: Simple) -> Simple:
    """The value as the grader would read it from the write-up."""
    if isinstance(value, str):
        return read_answer(value, due if dates.is_date(due) else value) or ""
    return settled(value) if isinstance(value, Decimal) else value


def _shown(value: str) -> str:
    return value if value.startswith("{") else shown(from_json(value)) or repr("")
