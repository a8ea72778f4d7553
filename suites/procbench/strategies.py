"""ProcBench's three settings, as strategies."""

from collections.abc import Callable
from functools import partial

from suites.base import Strategy
from suites.procbench import prompts
from suites.procbench.settings import ProcBenchSettings
from suites.strategies.single_call import single_call


def makers(settings: ProcBenchSettings) -> dict[str, Callable[[], Strategy]]:
    return {"standard": _standard, "few_shot": partial(_few_shot, settings.seed), "one_go": _one_go}


def _standard() -> Strategy:
    return single_call(prompts.prompt, {"prompt": prompts.wording(prompts.ALL_STATES)})


def _few_shot(seed: int) -> Strategy:
    identity: dict[str, str | int] = {
        "prompt": prompts.wording(prompts.ALL_STATES, prompts.EXAMPLE),
        "suite.seed": seed,
    }
    return single_call(partial(prompts.few_shot_prompt, seed), identity)


def _one_go() -> Strategy:
    identity = {"prompt": prompts.wording(prompts.FINAL_ONLY)}
    return single_call(
        partial(prompts.prompt, answer_format=prompts.FINAL_ONLY), identity, {prompts.FINAL_ONLY_NOTE: True}
    )
