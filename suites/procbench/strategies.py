"""ProcBench's three settings, as strategies."""

from collections.abc import Callable
from functools import partial

from suites.base import Strategy
from suites.procbench import prompts
from suites.strategies.single_call import single_call


def makers(seed: int) -> dict[str, Callable[[], Strategy]]:
    return {"standard": _standard, "few_shot": partial(_few_shot, seed), "one_go": _one_go}


def _standard() -> Strategy:
    return single_call(prompts.prompt, {"prompt": prompts.wording(prompts.ALL_STATES)})


def _few_shot(seed: int) -> Strategy:
    wording = prompts.wording(prompts.ALL_STATES, prompts.EXAMPLE)
    return single_call(partial(prompts.few_shot_prompt, seed), {"prompt": wording, "suite.seed": seed})


def _one_go() -> Strategy:
    prompt = partial(prompts.prompt, answer_format=prompts.FINAL_ONLY)
    identity = {"prompt": prompts.wording(prompts.FINAL_ONLY)}
    return single_call(prompt, identity, {prompts.FINAL_ONLY_NOTE: True})
