"""ProcBench's three settings, as strategies."""

from collections.abc import Callable
from functools import partial

from suites.base import Strategy
from suites.procbench.prompts import (
    ALL_STATES,
    EXAMPLE,
    FINAL_ONLY,
    FINAL_ONLY_NOTE,
    few_shot_prompt,
    prompt,
    wording,
)
from suites.procbench.settings import ProcBenchSettings
from suites.strategies.single_call import single_call


def makers(settings: ProcBenchSettings) -> dict[str, Callable[[], Strategy]]:
    return {"standard": _standard, "few_shot": partial(_few_shot, settings.seed), "one_go": _one_go}


def _standard() -> Strategy:
    return single_call(prompt, {"prompt": wording(ALL_STATES)})


def _few_shot(seed: int) -> Strategy:
    identity: dict[str, str | int] = {"prompt": wording(ALL_STATES, EXAMPLE), "suite.seed": seed}
    return single_call(partial(few_shot_prompt, seed), identity)


def _one_go() -> Strategy:
    identity = {"prompt": wording(FINAL_ONLY)}
    return single_call(partial(prompt, answer_format=FINAL_ONLY), identity, {FINAL_ONLY_NOTE: True})
