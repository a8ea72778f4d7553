"""A reward for training, between 0 and 1: half for the steps before the first error, half for the answer.

Padding and false working each take away up to half of it.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import takewhile
from typing import Any

from suites.base import Generation, Item, StepView, Suite
from suites.grading.answers import answer_tags, boxes, is_announced, whole_text, without_reasoning
from suites.grading.names import read_text
from suites.grading.numbers import read_number
from suites.grading.padding import padding, room
from suites.grading.working import false_results

_ANSWER_SHARE = 0.5
_MOST_LOST = 0.5
_BEFORE_VALUE = re.compile(r".*(?:=|: )", re.DOTALL)


def reward(suite: Suite[Any], item: Item, generation: Generation) -> float:
    views = suite.explain(item, generation)
    # The step views credit only what was read as right. `first_error_step` also spares what was unclear.
    right = list(takewhile(lambda view: view.verdict == "ok", views))
    steps = min(len(right), item.steps) / max(item.steps, 1)
    earned = (1 - _ANSWER_SHARE) * steps + _ANSWER_SHARE * _answers_rightly(suite, item, generation, views)
    if not earned:
        return 0.0
    false = max(_false_sums(generation, views), suite.misworked_steps(item, generation))
    return earned * _kept(padding(generation, views), room(views)) * _kept(false, max(item.steps, 1))


def _kept(fault: int, scale: int) -> float:
    """It falls with every further fault, so that a reply can always gain by having fewer."""
    return 1 - _MOST_LOST * fault / (fault + scale)


def _false_sums(generation: Generation, views: Sequence[StepView]) -> int:
    """How many sums are false. A slip that made its step wrong is left out: it has cost that step already."""
    if not (results := false_results(whole_text(generation))):
        return 0
    slips = {_value(view.given) for view in views if view.verdict != "ok" and view.given}
    slips -= {_value(view.given) for view in views if view.verdict == "ok" and view.given}
    return sum(result not in slips for result in results)


def _answers_rightly(
    suite: Suite[Any], item: Item, generation: Generation, views: Sequence[StepView]
) -> bool:
    if generation.cut_off or len(_answers(without_reasoning(generation.response), views)) > 1:
        return False
    scores = suite.grade(item, generation)
    # The paper's headline credits the first answer, even one inside the reasoning.
    return bool(scores.get("final_correct", scores[suite.measures.headline]))


def _answers(reply: str, views: Sequence[StepView]) -> set[Decimal | str]:
    """The different answers in the reply. A box around a step's value is none."""
    if tags := answer_tags(reply):
        return {each.value.strip() for each in tags}
    steps = {_value(view.given) for view in views if view.given}
    found = boxes(reply)
    return {
        _value(box.value)
        for box in found
        if box is found[-1] or _value(box.value) not in steps or is_announced(reply, box)
    }


def _value(text: str) -> Decimal | str:
    if before := _BEFORE_VALUE.match(text):
        text = text[before.end() :]
    number = read_number(text)
    return read_text(text).casefold() if number is None else number
