"""ProcBench, step by step. A step's value is the task's state after it, as JSON.

The model is never told how many steps there are, since in several tasks knowing when to stop is the test.
"""

import json
from collections.abc import Sequence

from providers.messages import Reply, Request
from suites.base import Generation, Item
from suites.procbench import prompts
from suites.procbench.replies import as_state, read_object, read_states
from suites.procbench.tasks import TASKS
from suites.stepping import Chunk, State, Stepper, StepValue


def reference(item: Item) -> list[StepValue]:
    return [_step(number, state) for number, state in enumerate(item.data["states"], 1)]


class ProcBenchStepper(Stepper):
    wording = prompts.wording(prompts.NEXT_STEPS)
    step_form = 'Reply with the state after it, as <answer>{"intermediate": [STATE]}</answer>.'

    def __init__(self, item: Item) -> None:
        self._task = TASKS[item.dataset]
        self._opening = prompts.prompt(item, answer_format="")

    def request(self, state: State, count: int) -> Request:
        return Request.of(self._opening + prompts.next_steps(state.steps_done, state.known, count))

    def read(self, state: State, count: int, reply: Reply) -> Chunk | None:
        answer = None if Generation.of(reply).cut_off else read_object(reply.text, needs_final=False)
        if answer is None:
            return None
        task, last = self._task, "final" in answer
        states = [as_state(each, task.state_type) for each in answer.get("intermediate", [])]
        if last:
            states.append(as_state(answer["final"], task.final_type or task.state_type))
        if None in states or len(states) > count or (len(states) < count and not last):
            return None
        return Chunk(tuple(_step(*each) for each in enumerate(states, state.steps_done + 1)), last)

    def advance(self, state: State, chunk: Chunk) -> State:
        values = (*state.known, *chunk.steps)
        known = values if self._task.reads_every_state else values[-1:]
        answer = values[-1].value if chunk.last else None
        return State(state.steps_done + len(chunk.steps), known, chunk.last, answer)

    def agree(self, expected: StepValue, given: StepValue) -> bool:
        return expected == given

    def kind(self, step: StepValue) -> str:
        return self._task.name

    def value_in(self, state: State, label: str, reply: Reply) -> StepValue | None:
        given = read_states(reply.text, needs_final=False)
        kinds = filter(None, (self._task.state_type, self._task.final_type))
        # A reply that starts again from the first step has this one further on.
        place = state.steps_done if len(given) > max(state.steps_done, 1) else 0
        read = (as_state(given[place], kind) for kind in kinds) if given else ()
        return next((StepValue(label, json.dumps(each)) for each in read if each is not None), None)

    def write_up(self, steps: Sequence[StepValue], answer: str | None) -> str:
        intermediate = ", ".join(each.value for each in (steps if answer is None else steps[:-1]))
        final = "" if answer is None else f', "final": {answer}'
        return f'<answer>{{"intermediate": [{intermediate}]{final}}}</answer>'


def _step(number: int, state: object) -> StepValue:
    return StepValue(prompts.STATE_LABEL.format(number), json.dumps(state))
