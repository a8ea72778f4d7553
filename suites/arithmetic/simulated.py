"""A simulated model: it reads the procedure out of a prompt and executes it with the configured faults."""

import json
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from providers.messages import Reply, Request, ToolCall
from suites.arithmetic.executor import Executor
from suites.arithmetic.procedure import FIRST_RESULT, Calculation, Procedure, procedures_in
from suites.arithmetic.prompts import GIVE_ANSWER, HIDE_STEPS, INPUTS, NUMBER
from suites.arithmetic.strategies import calculator, constrained
from suites.arithmetic.strategies.catalog import SCRATCHPAD_FORM
from suites.base import Item, seeded
from suites.errors import InputError
from suites.simulation.faults import Faults, Lapse
from suites.simulation.replies import laid_out, lapsed_trace, last_prompt

_KNOWN = re.compile(rf"^S(\d{{1,9}}) = ({NUMBER}|undefined|-?infinity)$", re.MULTILINE)
_STEP = re.compile(r"^Step \d+: S(\d{1,9}) = S(\d{1,9}) ([-+*/]) S(\d{1,9})$", re.MULTILINE)
# Our wording, then two phrases that only the authors' answer-only mode has.
_ANSWER_ONLY = (HIDE_STEPS, "Do not reveal", "Do NOT show")

# The step's number, its variable, its operands' variables around the operator, their values, and its value.
_NOTATIONS = {
    "chain": "Step {0}: S{1} = S{2} {3} S{4} = {5} {3} {6} = {7}",
    "values": "S{1} = {7}",
    "markdown": "**Step {0}:** S{1} = S{2} {3} S{4}\n- S{1} = ({5}) {3} ({6}) = **{7}**\n",
    "latex": "Step {0}: \\( S_{{{1}}} = S_{{{2}}} {3} S_{{{4}}} = {7} \\)",
    "table": "| {0} | S{1} | S{2} {3} S{4} | {7} |",
    "prose": "Step {0}: S{1} = S{2} {3} S{4}. Working that out, S{1} is {7}.\n",
}
_WORKED_DIGITS = 12
_TABLE_HEAD = "| Step | Variable | Calculation | Value |\n| --- | --- | --- | --- |"


@dataclass(frozen=True)
class _Task:
    known: Mapping[int, str]
    first_variable: int
    steps: Sequence[Calculation]
    wants_answer: bool = True

    @property
    def variables(self) -> range:
        return range(self.first_variable, self.first_variable + len(self.steps))

    def reads(self) -> Iterator[tuple[int, int]]:
        """Each variable, with each of its operands."""
        for variable, step in enumerate(self.steps, self.first_variable):
            yield variable, step.left
            yield variable, step.right

    def look_back(self) -> int:
        return max((variable - each for variable, each in self.reads() if each >= FIRST_RESULT), default=1)


def respond(request: Request, faults: Mapping[str, Any], rng: random.Random) -> Reply | None:
    prompt = last_prompt(request)
    task = _whole_procedure(prompt) or _chunk(prompt)
    if task is None:
        return None
    model = Faults.of(faults)
    if any(tool.name == calculator.TOOL.name for tool in request.tools):
        results = [message.content for message in request.messages if message.role == "tool"]
        return _ReplyBuilder(task, replace(model, digits=None), rng).with_calculator(results)
    if request.schema is not None:
        return _ReplyBuilder(task, model, rng).as_json()
    if SCRATCHPAD_FORM in prompt:
        model = replace(model, notation="chain")
    return _ReplyBuilder(task, model, rng).as_text(hidden=any(phrase in prompt for phrase in _ANSWER_ONLY))


def worked_reply(item: Item, request: Request) -> Reply | None:
    """A flawless reply in the form that the prompt asks for, and without a float's noise, as in 0.1 + 0.2."""
    answer = item.data["expected_output"]
    # The paper's scoring asks for three decimals of even the largest answer.
    needs_every_digit = answer.lstrip("-").isdigit() or abs(float(answer)) > 1e5
    reply = respond(request, {"digits": None if needs_every_digit else _WORKED_DIGITS}, seeded(item.item_id))
    if reply and "<steps>" in last_prompt(request):
        work, _, ending = reply.text.partition("\n\n")
        reply.text = f"<steps>\n{work}\n</steps>\n{ending}"
    return reply


def _whole_procedure(prompt: str) -> _Task | None:
    """The last one in the prompt, since worked examples come first."""
    if not (texts := procedures_in(prompt)):
        return None
    if not (inputs := INPUTS.search(prompt.rpartition(texts[-1])[2]) or INPUTS.search(prompt)):
        return None
    try:
        procedure = Procedure.parse(texts[-1])
    except InputError:
        return None
    return _Task({1: inputs[1], 2: inputs[2]}, FIRST_RESULT, procedure.steps)


def _chunk(prompt: str) -> _Task | None:
    known = {int(variable): text for variable, text in _KNOWN.findall(prompt)}
    lines = _STEP.findall(prompt) if known else []
    if not lines:
        return None
    first = int(lines[0][0])
    steps = [Calculation(int(left), symbol, int(right)) for _, left, symbol, right in lines]
    task = _Task(known, first, steps, wants_answer=GIVE_ANSWER in prompt)
    return task if all(each in known or first <= each < variable for variable, each in task.reads()) else None


class _ReplyBuilder:
    """Builds one reply."""

    def __init__(self, task: _Task, faults: Faults, rng: random.Random) -> None:
        self.task = task
        self.faults = faults
        self.rng = rng
        self.executor = Executor(task.known, faults.digits, rng)
        self.look_back = task.look_back() if faults.look_back_growth else 1
        self.lapse: Lapse | None = faults.draw_lapse(rng, len(task.steps))
        # How many steps come before the lapse. It never falls after the last one.
        self.before_lapse = rng.randrange(1, len(task.steps)) if self.lapse and len(task.steps) > 1 else 0

    def as_text(self, hidden: bool) -> Reply:
        steps = self._execute()
        return self._reply([] if hidden else self._lines(steps))

    def as_json(self) -> Reply:
        """Under a JSON schema, the only possible lapse is a wrong answer."""
        if self.lapse != "wrong_answer":
            self.lapse = None
        self._execute()
        values = {f"S{variable}": self.executor.texts[variable] for variable in self.task.variables}
        values[constrained.ANSWER_KEY] = self._wrong_answer() if self.lapse else self._result()
        return Reply(json.dumps(values).replace("Infinity", "1e999"))

    def with_calculator(self, results: list[str]) -> Reply:
        """Asks for the next step that has no result, or writes them all up. The tool makes no slips."""
        unused = iter(results)
        texts = self.executor.texts
        for variable, step in zip(self.task.variables, self.task.steps, strict=True):
            if "undefined" in (texts[step.left], texts[step.right]):
                self.executor.set(variable, "undefined")
            elif (result := next(unused, None)) is not None:
                self.executor.set(variable, "undefined" if result.startswith("Error") else result)
            else:
                return self._call(variable, step)
        return self._reply(self._lines(list(self.task.steps)))

    def _call(self, variable: int, step: Calculation) -> Reply:
        if self.rng.random() < self.faults.error_chance(variable - FIRST_RESULT + 1, self.look_back):
            step = self.executor.misread(variable, step, self.faults.error_types) or step
        left, right = self.executor.texts[step.left], self.executor.texts[step.right]
        arguments = f'{{"left": {left}, "operator": "{step.operator}", "right": {right}}}'
        call = ToolCall(f"call_{variable}", calculator.TOOL.name, arguments)
        return Reply("", finish_reason="tool_calls", tool_calls=(call,))

    def _execute(self) -> list[Calculation]:
        """Returns the steps as they were done."""
        task, executor = self.task, self.executor
        errors = self.faults.draw_errors(self.rng, len(task.steps), self.look_back)
        faulty = {task.first_variable + number - 1 for number in errors}
        guessed = task.first_variable + self._skipped() if self.lapse == "skipped_step" else None
        done = list(task.steps)
        for variable, step in enumerate(task.steps, task.first_variable):
            if wrong := self._fixed_error(variable, step):
                executor.set(variable, wrong)
            elif variable == guessed:
                executor.slip(variable, step)
            elif variable not in faulty:
                executor.do(variable, step)
            elif misread := executor.misread(variable, step, self.faults.error_types):
                executor.do(variable, misread)
                done[variable - task.first_variable] = misread
            else:
                executor.slip(variable, step)
        return done

    def _fixed_error(self, variable: int, step: Calculation) -> str | None:
        left, right = self.executor.texts[step.left], self.executor.texts[step.right]
        if not self.faults.has_fixed_error(step.operator, variable, left, right):
            return None
        alone = Executor({step.left: left, step.right: right}, self.faults.digits, seeded(left, right))
        alone.slip(variable, step)
        return alone.texts[variable]

    def _skipped(self) -> int:
        return max(self.before_lapse - 1, 0)

    def _lines(self, steps: list[Calculation]) -> list[str]:
        if self.lapse == "extra_steps" and self.task.wants_answer:
            last = self.task.variables[-1]
            for variable in range(last + 1, last + self.rng.randint(2, 4)):
                steps.append(Calculation(variable - 1, "+", variable - 1))
                self.executor.do(variable, steps[-1])
        write, texts = _NOTATIONS[self.faults.notation].format, self.executor.texts
        return [
            write(variable - 2, variable, left, symbol, right, texts[left], texts[right], texts[variable])
            for variable, (left, symbol, right) in enumerate(steps, self.task.first_variable)
        ]

    def _reply(self, lines: list[str]) -> Reply:
        right, place = self._tag(self._result()), self.before_lapse
        lines, ending = lapsed_trace(self.lapse, lines, place, right, lambda: self._tag(self._wrong_answer()))
        head = [_TABLE_HEAD] if lines and self.faults.notation == "table" else []
        return laid_out("\n".join(head + lines), ending, self.faults)

    def _result(self) -> str:
        return self.executor.texts[max(self.executor.texts)]

    def _wrong_answer(self) -> str:
        wrong = self.executor.wrong(self._result(), [])
        return "1" if wrong == self._result() else wrong

    def _tag(self, value: str) -> str:
        return f"<answer>{value}</answer>" if self.task.wants_answer else ""
