"""A simulated model's reply to a probe that asks for one step after a history, in any suite."""

import random
import re
from collections.abc import Mapping
from typing import Any

from providers.messages import Reply, Request
from suites.base import Generation, Suite
from suites.probing import FOLLOW_UP, ProbedStep
from suites.simulation.faults import Faults
from suites.simulation.replies import last_prompt

_ASKED = re.compile(FOLLOW_UP.format(number=r"([1-9]\d{0,5})", form=""))


def respond(
    suite: Suite[Any], request: Request, faults: Mapping[str, Any], rng: random.Random
) -> Reply | None:
    """It answers as if the step were asked alone, with the chance of error that the history gives it."""
    if not (suite.stepper_type and (asked := _ASKED.search(last_prompt(request)))):
        return suite.simulate(request, faults, rng)
    question = next(message.content for message in request.messages if message.role == "user")
    item, number = suite.logged_item(_ASKED.split(question)[0], {}), int(asked[1])
    if item is None or number > item.steps:
        return None
    history = "".join(message.content for message in request.messages if message.role == "assistant")
    wrong = sum(view.verdict == "wrong" for view in suite.explain(item, Generation(history))[: number - 1])
    chance = Faults.of(faults).error_chance(number, wrong_before=wrong)
    step = ProbedStep(suite, item, number)
    return suite.simulate(step.stepper.request(step.state, 1), {**faults, "error_rate": chance}, rng)
