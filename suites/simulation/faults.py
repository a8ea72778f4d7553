"""How a simulated model goes wrong, in terms that every suite shares. The defaults make no mistakes."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args

import msgspec

from suites.base import seeded
from suites.errors import InputError, suggest

Chance = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=0)]
Notation = Literal["chain", "values", "markdown", "latex", "table", "prose"]
# The failures of a whole generation, as opposed to errors in single steps. Each is a field of Faults.
Lapse = Literal[
    "missing_answer",
    "premature_answer",
    "self_corrected",
    "stopped_early",
    "skipped_step",
    "extra_steps",
    "no_trace",
    "wrong_answer",
    "looping",
]
LAPSES: tuple[Lapse, ...] = get_args(Lapse)


@dataclass(frozen=True)
class ErrorTypes:
    """Relative weights. Where no weighted type can happen at a step, the error is a slip."""

    arithmetic_slip: Weight = 1.0
    wrong_operand: Weight = 0.0
    wrong_operation: Weight = 0.0
    swapped_operands: Weight = 0.0


@dataclass(frozen=True)
class Faults:
    error_rate: Chance = 0.0  #: The chance of an error at the first step, at look-back 1.
    step_growth: Weight = 0.0  #: Each further step adds this share of error_rate.
    look_back_growth: Weight = 0.0  #: Each further step of look-back adds this share of the result.
    imitation_rate: Chance = 0.0  #: Added to the chance, times the share of earlier steps that are wrong.
    #: Relative weights of the suite's kinds of first error, as in {wrong_operand: 1}. Unset, all are slips.
    error_types: ErrorTypes = ErrorTypes()
    fixed_error_rate: Chance = 0.0  #: The share of steps that get the same wrong value on every draw.
    fixed_error_at: str | None = None  #: Limits those to one operator, or a workflow's steps of one name.

    # A generation has at most one lapse, drawn apart from its step errors.
    missing_answer: Chance = 0.0  #: The chance that it does every step and gives no answer.
    premature_answer: Chance = 0.0  #: The chance that it gives a wrong answer partway, and then finishes.
    self_corrected: Chance = 0.0  #: The chance that it gives a wrong answer, and then its real result.
    stopped_early: Chance = 0.0  #: The chance that it stops partway and guesses.
    skipped_step: Chance = 0.0  #: The chance that it leaves out one step, and goes on from a guess.
    extra_steps: Chance = 0.0  #: The chance that it adds 1 to 3 steps, and answers with the last.
    no_trace: Chance = 0.0  #: The chance that it gives its result and no steps.
    wrong_answer: Chance = 0.0  #: The chance that it does every step and reports another number.
    looping: Chance = 0.0  #: The chance that it repeats one sentence from partway, as if to the cap.
    lapse_growth: Weight = 0.0  #: Each step after the first adds this share of those nine chances.

    digits: Annotated[int, msgspec.Meta(ge=1, le=17)] | None = None  #: Significant digits kept; unset, all.
    notation: Notation = "chain"  #: How it writes its steps.
    reasoning: Literal["none", "inline", "apart"] = "none"  #: In think tags, or in a field apart.

    @staticmethod
    def of(settings: Mapping[str, Any]) -> "Faults":
        return _parse(msgspec.json.encode(dict(settings)))

    def error_chance(self, step: int, look_back: int = 1, wrong_before: int = 0) -> float:
        """The chance of an error at this step, counted from 1."""
        growth = (1 + self.step_growth * (step - 1)) * (1 + self.look_back_growth * (look_back - 1))
        return min(1.0, self.error_rate * growth + self.imitation_rate * wrong_before / max(step - 1, 1))

    def lapse_chances(self, steps: int) -> dict[Lapse, float]:
        chances: dict[Lapse, float] = {lapse: chance for lapse in LAPSES if (chance := getattr(self, lapse))}
        if not chances:
            return chances
        scale = min(1 + self.lapse_growth * (steps - 1), 1 / sum(chances.values()))
        return {lapse: chance * scale for lapse, chance in chances.items()}

    def draw_errors(self, rng: random.Random, steps: int, look_back: int = 1) -> list[int]:
        """The steps that go wrong, counted from 1."""
        if not self.error_rate:
            return []
        errors: list[int] = []
        for step, chance in enumerate(_error_chances(self, steps, look_back), 1):
            if rng.random() < (self.error_chance(step, look_back, len(errors)) if errors else chance):
                errors.append(step)
        return errors

    def has_fixed_error(self, kind: str, *content: object) -> bool:
        """What the step is decides it, and not the draw or the request that the step is in."""
        if not self.fixed_error_rate or self.fixed_error_at not in (None, kind):
            return False
        return seeded("fixed error", kind, *content).random() < self.fixed_error_rate

    def draw_lapse(self, rng: random.Random, steps: int) -> Lapse | None:
        draw = rng.random()
        for lapse, chance in self.lapse_chances(steps).items():
            if (draw := draw - chance) < 0:
                return lapse
        return None


@lru_cache(maxsize=4096)
def _error_chances(faults: Faults, steps: int, look_back: int) -> tuple[float, ...]:
    return tuple(faults.error_chance(step, look_back) for step in range(1, steps + 1))


@lru_cache(maxsize=256)
def _parse(encoded: bytes) -> Faults:
    settings = msgspec.json.decode(encoded)
    _refuse_unknown_keys(settings, Faults, "faults")
    if isinstance(weights := settings.get("error_types"), dict):
        _refuse_unknown_keys(weights, ErrorTypes, "faults.error_types")
        # A mix that does not name slips has none.
        settings["error_types"] = {"arithmetic_slip": 0.0, **weights}
    try:
        faults = msgspec.convert(settings, Faults)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad simulated fault: {str(error).replace('$', 'faults')}.") from error
    if (total := sum(getattr(faults, lapse) for lapse in LAPSES)) > 1 + 1e-9:
        raise InputError(f"The chances of {', '.join(LAPSES)} add up to {total:g}. Keep their sum within 1.")
    return faults


def _refuse_unknown_keys(settings: Mapping[str, Any], kind: type, where: str) -> None:
    known = [field.name for field in fields(kind)]
    for key in settings:
        if key not in known:
            raise InputError(f"{where}.{key} is not a simulated fault. {suggest(key, known)}")
