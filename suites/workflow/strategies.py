"""The ways of asking a model to carry out a workflow."""

from collections.abc import Callable
from functools import partial

from suites.base import Strategy
from suites.grading.taxonomy import STEPS_HIDDEN_NOTE
from suites.strategies.single_call import Notes, single_call
from suites.workflow.prompts import HIDE_STEPS, SHOW_STEPS, prompt, wording


def makers() -> dict[str, Callable[[], Strategy]]:
    return {
        "trace": partial(_strategy, SHOW_STEPS),
        "answer_only": partial(_strategy, HIDE_STEPS, {STEPS_HIDDEN_NOTE: True}),
    }


def _strategy(steps_rule: str, notes: Notes = None) -> Strategy:
    return single_call(partial(prompt, steps_rule=steps_rule), {"prompt": wording(steps_rule)}, notes)
