"""A reward for training, between 0 and 1: half for the steps before the first error, half for the answer."""

from itertools import takewhile
from typing import Any

from suites.base import Generation, Item, Suite
from suites.grading.answers import answer_tags, boxes, without_reasoning

_ANSWER_SHARE = 0.5


def reward(suite: Suite[Any], item: Item, generation: Generation) -> float:
    # The step views credit only what was read as right. `first_error_step` also spares what was unclear.
    right = sum(1 for _ in takewhile(lambda view: view.verdict == "ok", suite.explain(item, generation)))
    steps = min(right, item.steps) / max(item.steps, 1)
    return (1 - _ANSWER_SHARE) * steps + _ANSWER_SHARE * _answers_rightly(suite, item, generation)


def _answers_rightly(suite: Suite[Any], item: Item, generation: Generation) -> bool:
    visible = without_reasoning(generation.response)
    answers = {each.value.strip() for each in answer_tags(visible) or boxes(visible)}
    if generation.cut_off or len(answers) > 1:
        return False
    scores = suite.grade(item, generation)
    # The paper's headline credits the first answer, even one inside the reasoning.
    return bool(scores.get("final_correct", scores[suite.measures.headline]))
