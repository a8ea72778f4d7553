"""The four ways in which `stepsweep probe` asks for one step. They need only the step-by-step contract."""

import json
import random
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from providers.messages import Message, Reply, Request
from suites.base import Item, StepView, Suite, seeded
from suites.stepping import State, StepValue

ALONE, RIGHT_HISTORY, CORRUPTED_HISTORY, AS_IT_WAS = CONDITIONS = (
    "alone",
    "right_history",
    "corrupted_history",
    "as_it_was",
)
FOLLOW_UP = "Now carry out step {number} alone, and stop there. {form}"
_CORRUPTED_SHARE = 0.5
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


class ProbedStep:
    """One step of an item, counted from 1, with every step before it right."""

    def __init__(self, suite: Suite[Any], item: Item, number: int) -> None:
        reference = suite.reference(item)  # it refuses a suite that has no stepper
        self.stepper = suite.stepper_type(item)  # type: ignore[misc]
        self.number, self.due, self.before = number, reference[number - 1], reference[: number - 1]
        self.state: State = self.stepper.state_after(reference, number - 1)
        self._rng = seeded("corruption", item.dataset, item.item_id, number)

    @property
    def kind(self) -> str:
        return self.stepper.kind(self.due)

    @property
    def corruptible(self) -> list[int]:
        """The places of the earlier steps that no later one reads, so that the right value stays the same."""
        needed = {each.label for each in self.state.known}
        return [place for place, step in enumerate(self.before) if step.label not in needed]

    def request(self, condition: str, question: Sequence[Message], own_text: str | None) -> Request:
        """`question` is the request that the model first had, and `own_text` its reply up to this step."""
        if condition == ALONE:
            return self.stepper.request(self.state, 1)
        shown = self._corrupted() if condition == CORRUPTED_HISTORY else self.before
        history = (
            own_text if condition == AS_IT_WAS and own_text else self.stepper.history(self.before, shown)
        )
        follow_up = FOLLOW_UP.format(number=self.number, form=self.stepper.step_form)
        if not self.before:
            return Request((*question[:-1], Message("user", f"{question[-1].content}\n\n{follow_up}")))
        # Several servers refuse to continue a reply, so the history is a turn that has ended.
        return Request((*question, Message("assistant", history), Message("user", follow_up)))

    def view(self, reply: Reply) -> StepView:
        title = f"Step {self.number}: {self.due.label}"
        if (given := self.stepper.value_in(self.state, self.due.label, reply)) is None:
            return StepView(title, self.due.value, None, "missing")
        shown = given.value if given.label == self.due.label else " = ".join(given)
        return StepView.judged(title, self.due.value, shown, self.stepper.agree(self.due, given))

    def _corrupted(self) -> list[StepValue]:
        places = self.corruptible
        chosen = (
            set(self._rng.sample(places, max(1, round(_CORRUPTED_SHARE * len(places))))) if places else ()
        )
        return [
            step._replace(value=_altered_text(step.value, self._rng)) if place in chosen else step
            for place, step in enumerate(self.before)
        ]


def _altered_text(value: str, rng: random.Random) -> str:
    if _NUMBER.fullmatch(value):
        # By a tenth or more, so that no tolerance hides it.
        size = rng.randint(1, 10) * max(1, int(abs(Decimal(value)) / 10))
        return f"{Decimal(value) + rng.choice((-1, 1)) * size:f}"
    try:
        return json.dumps(altered(json.loads(value), rng), ensure_ascii=False)
    except ValueError:
        return str(rng.randint(1, 10))


def altered(value: Any, rng: random.Random) -> Any:
    """Another JSON value of the same type."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        other = 2 * value + rng.randint(1, 10)
        return other + 1 if other == value else other
    if isinstance(value, list) and value:
        place = rng.randrange(len(value))
        return [*value[:place], altered(value[place], rng), *value[place + 1 :]]
    text = str(value)
    place = rng.randrange(len(text) or 1)
    return text[:place] + rng.choice("abcdefgh".replace(text[place : place + 1], "")) + text[place + 1 :]
