"""The arithmetic suite's own strategies, by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from suites.arithmetic.prompts import GIVE_ANSWER, ROLE, Prompt, load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.strategies import calculator, chunked, constrained, few_shot
from suites.base import Strategy
from suites.grading.taxonomy import STEPS_HIDDEN_NOTE
from suites.strategies.single_call import Notes, single_call

SCRATCHPAD_FORM = (
    "Write exactly one line for each step, in this form, with numbers in place of the words in brackets:\n"
    "Step n: Sk = Si op Sj = [value of Si] op [value of Sj] = [result]"
)


def makers(settings: ArithmeticSettings) -> dict[str, Callable[[], Strategy]]:
    return {
        "trace": partial(_from_prompts, settings.prompts, "trace"),
        "answer_only": partial(_from_prompts, settings.prompts, "answer_only", {STEPS_HIDDEN_NOTE: True}),
        "few_shot": partial(few_shot.make, settings.shots),
        "scratchpad": partial(_sending, Prompt.ours(ROLE, SCRATCHPAD_FORM, GIVE_ANSWER)),
        "chunked": partial(chunked.make, settings.chunk_steps),
        "calculator": calculator.make,
        "constrained": constrained.make,
    }


def _from_prompts(prompts: Path | None, name: str, notes: Notes = None) -> Strategy:
    return _sending(load_prompts(prompts)[name], notes)


def _sending(prompt: Prompt, notes: Notes = None) -> Strategy:
    return single_call(prompt.render, {"prompt": prompt.digest}, notes)
