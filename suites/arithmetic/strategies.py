"""The ways of asking a model for an arithmetic item."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from providers.messages import Request
from suites.arithmetic import calculator, chunked, constrained, few_shot
from suites.arithmetic.prompts import GIVE_ANSWER, ROLE, Prompt, load_prompts
from suites.arithmetic.settings import ArithmeticSettings
from suites.base import Ask, Generation, Item, Strategy

SCRATCHPAD_FORM = (
    "Write exactly one line for each step, in this form, with numbers in place of the words in brackets:\n"
    "Step n: Sk = Si op Sj = [value of Si] op [value of Sj] = [result]"
)


def makers(settings: ArithmeticSettings) -> dict[str, Callable[[], Strategy]]:
    return {
        "trace": partial(_plain, settings.prompts, "trace"),
        "answer_only": partial(_plain, settings.prompts, "answer_only"),
        "few_shot": partial(few_shot.make, settings.shots),
        "scratchpad": partial(_one_call, Prompt.ours(ROLE, SCRATCHPAD_FORM, GIVE_ANSWER)),
        "chunked": partial(chunked.make, settings.chunk_steps),
        "calculator": calculator.make,
        "constrained": constrained.make,
    }


def _plain(prompts: Path | None, name: str) -> Strategy:
    return _one_call(load_prompts(prompts)[name])


def _one_call(prompt: Prompt) -> Strategy:
    return Strategy(partial(_ask_once, prompt), {"prompt": prompt.digest})


async def _ask_once(prompt: Prompt, item: Item, ask: Ask) -> Generation:
    return Generation.of(await ask(Request.of(prompt.render(item))))
