"""The `chunked` strategy: a few steps a call, with the model's own values kept outside it and handed back."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from providers.messages import Reply, Request
from suites.arithmetic.faithfulness import with_inherited
from suites.arithmetic.items import unpack
from suites.arithmetic.notation import Written
from suites.arithmetic.procedure import FIRST_RESULT, MAX_DIGITS, Procedure
from suites.arithmetic.prompts import GIVE_ANSWER, SHOW_STEPS
from suites.arithmetic.replies import Trace, read_trace
from suites.arithmetic.turns import joined
from suites.base import Ask, Generation, Item, Strategy, digest
from suites.grading.answers import ANSWER_TAG, whole_text, without_reasoning

_PROMPT = (
    "You are a deterministic executor. Run the steps below, which are part of a procedure, on the known "
    "values. Take them in order, and do not skip, merge, simplify or add steps. "
    f"Keep at least 8 significant digits.\n{SHOW_STEPS}\n{{ending}}\n\nKnown values:\n{{known}}\n\n{{steps}}"
)
_UNDEFINED = "Where a value depends on a division by zero, write the word undefined for it."
_LAST = f"{_UNDEFINED}\n{GIVE_ANSWER}"
_LONGEST_VALUE = 2 * MAX_DIGITS  # past any exact integer with its separators, so a run of digits


def make(chunk_steps: int) -> Strategy:
    wording = digest(_PROMPT, _LAST)
    return Strategy(partial(_run, chunk_steps), {"suite.chunk_steps": chunk_steps, "prompt": wording})


async def _run(chunk_steps: int, item: Item, ask: Ask) -> Generation:
    procedure, x, y = unpack(item)
    known = {1: str(x), 2: str(y)}
    written: dict[int, Written] = {}
    replies: list[Reply] = []
    end = procedure.last_variable + 1
    for first in range(FIRST_RESULT, end, chunk_steps):
        chunk = range(first, min(first + chunk_steps, end))
        needed = _needed(procedure, chunk)
        # Nothing stands in for a value that the model did not give, so the attempt ends without an answer.
        if lacking := [variable for variable in needed if variable not in known]:
            return joined(replies, {"missing_value": f"S{lacking[0]}"})
        reply = await ask(Request.of(_prompt(procedure, chunk, {each: known[each] for each in needed})))
        replies.append(reply if chunk.stop == end else _without_answer_marks(reply))
        if chunk.stop == end or Generation.of(reply).cut_off:
            break
        written |= _values(replies[-1], procedure, chunk)
        inherited = with_inherited(Trace(written, frozenset()), procedure).values
        known |= {variable: inherited[variable].text for variable in chunk if variable in inherited}
    return joined(replies, None)


def _needed(procedure: Procedure, chunk: range) -> list[int]:
    steps = procedure.steps[chunk.start - FIRST_RESULT : chunk.stop - FIRST_RESULT]
    return sorted({each for step in steps for each in (step.left, step.right) if each < chunk.start})


def _prompt(procedure: Procedure, chunk: range, known: Mapping[int, str]) -> str:
    lines = [procedure.instruction(variable - FIRST_RESULT + 1) for variable in chunk]
    if is_last := procedure.last_variable in chunk:
        lines.append(f"Final Step: Return S{procedure.last_variable}")
    return _PROMPT.format(
        ending=_LAST if is_last else _UNDEFINED,
        known="\n".join(f"S{variable} = {text}" for variable, text in known.items()),
        steps="\n".join(lines),
    )


def _without_answer_marks(reply: Reply) -> Reply:
    """Models tag or box whatever they end on. A chunk's result is not their answer to the procedure."""

    def unmarked(text: str) -> str:
        return ANSWER_TAG.sub("", text).replace("\\boxed", "\\fbox")

    return replace(reply, text=unmarked(reply.text), reasoning=reply.reasoning and unmarked(reply.reasoning))


def _values(reply: Reply, procedure: Procedure, chunk: range) -> dict[int, Written]:
    """The model's values for these variables. What it tells the caller outranks its reasoning."""
    values: dict[int, Written] = {}
    for text in dict.fromkeys((whole_text(Generation.of(reply)), without_reasoning(reply.text))):
        values |= read_trace(text, (), procedure, cut_off=False).values
    return {
        each: values[each] for each in chunk if each in values and len(values[each].text) <= _LONGEST_VALUE
    }
