"""The `chunked` strategy: a few steps a call, with the model's own values kept outside it and handed back."""

from dataclasses import replace
from functools import partial

from providers.messages import Reply, Request
from suites.arithmetic.procedure import FIRST_RESULT
from suites.arithmetic.prompts import GIVE_ANSWER, SHOW_STEPS
from suites.arithmetic.stepping import ArithmeticStepper
from suites.base import Ask, Generation, Growth, Item, Strategy, digest
from suites.grading.answers import ANSWER_TAG, BOX
from suites.measures import Scalar
from suites.stepping import Chunk, State, StepValue
from suites.strategies.chunks import take_in_chunks
from suites.strategies.turns import joined

_PROMPT = (
    "You are a deterministic executor. Run the steps below, which are part of a procedure, on the known "
    "values. Take them in order, and do not skip, merge, simplify or add steps. "
    f"Keep at least 8 significant digits.\n{SHOW_STEPS}\n{{ending}}\n\nKnown values:\n{{known}}\n\n{{steps}}"
)
_UNDEFINED = "Where a value depends on a division by zero, write the word undefined for it."
_LAST = f"{_UNDEFINED}\n{GIVE_ANSWER}"


def make(chunk_steps: int) -> Strategy:
    wording = digest(_PROMPT, _LAST)
    identity: dict[str, Scalar] = {"suite.chunk_steps": chunk_steps, "prompt": wording}
    growth = Growth(once=len(_LAST) + chunk_steps * ArithmeticStepper.most_bytes_a_step)
    return Strategy(partial(_run, chunk_steps), identity, partial(_chunks, chunk_steps), growth)


def _chunks(count: int, item: Item) -> int:
    return -(-item.steps // count)


async def _run(count: int, item: Item, ask: Ask) -> Generation:
    """The model's own text is graded. A step may lack a value for as long as no later chunk needs it."""
    stepper = ArithmeticStepper(item)
    replies: list[Reply] = []
    notes: dict[str, str] = {}

    async def next_chunk(state: State) -> Chunk | None:
        known = dict(state.known)
        if lacking := [label for label in stepper.operands(state, count) if label not in known]:
            notes["missing_value"] = lacking[0]
            return None
        is_last = state.steps_done + count >= item.steps
        reply = await ask(_request(stepper, state, count, is_last))
        replies.append(reply if is_last else _without_answer_marks(reply))
        if is_last or Generation.of(reply).cut_off:
            return None
        values = dict(stepper.values_in(state, count, replies[-1]))
        labels = (f"S{state.steps_done + FIRST_RESULT + place}" for place in range(count))
        return Chunk(tuple(StepValue(label, values.get(label, "")) for label in labels))

    await take_in_chunks(stepper, next_chunk, item.steps)
    return joined(replies, notes or None)


def _request(stepper: ArithmeticStepper, state: State, count: int, is_last: bool) -> Request:
    known, steps = stepper.known_lines(state, count), stepper.step_lines(state, count)
    if is_last:
        steps += f"\nFinal Step: Return S{stepper.procedure.last_variable}"
    return Request.of(_PROMPT.format(ending=_LAST if is_last else _UNDEFINED, known=known, steps=steps))


def _without_answer_marks(reply: Reply) -> Reply:
    """Models tag or box whatever they end on, and a chunk's result must not be graded as the answer."""

    def unmarked(text: str) -> str:
        return BOX.sub(r"\\mbox{", ANSWER_TAG.sub("", text))

    return replace(reply, text=unmarked(reply.text), reasoning=reply.reasoning and unmarked(reply.reasoning))
