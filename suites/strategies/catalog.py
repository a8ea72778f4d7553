"""Every strategy that a suite can run: its own, and those that all suites share."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from suites.base import Strategy, Suite
from suites.strategies import stepwise
from suites.strategies.call_by_call import has_steps
from suites.strategies.stepwise import StepwiseSettings


class SharedStrategy(NamedTuple):
    make: Callable[[Suite[Any], StepwiseSettings], Strategy]
    needs_stepper: bool = False  # only suites that meet the step-by-step contract get it


# An entry here gives the strategy to every suite, users' own included.
SHARED = {stepwise.NAME: SharedStrategy(stepwise.make, needs_stepper=True)}


def strategies_of(
    suite: Suite[Any], settings: StepwiseSettings | None = None
) -> dict[str, Callable[[], Strategy]]:
    """A suite's own strategy wins over a shared one of that name, so a new entry changes no stored run."""
    makers = dict(suite.strategies())
    for name, shared in SHARED.items():
        if has_steps(suite) or not shared.needs_stepper:
            makers.setdefault(name, partial(shared.make, suite, settings or StepwiseSettings()))
    return makers
