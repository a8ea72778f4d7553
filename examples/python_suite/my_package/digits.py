"""A complete suite: the model adds up a row of digits."""

import random
import re
from dataclasses import dataclass

from stepsweep import Column, Generation, InputError, Item, Measures, Reply, Request, Strategy, Suite

PROMPT = "Add up these digits, one at a time. Put the total inside <answer></answer> tags.\nDigits: "
ANSWER = re.compile(r"<answer>\s*([0-9]{1,9})\s*</answer>")


@dataclass(frozen=True)
class Settings:
    """The `suite.*` keys. stepsweep checks their names and types."""

    steps: tuple[int, ...] = (5, 20)
    samples: int = 10
    seed: int = 1

    def __post_init__(self):
        if min(self.steps, default=0) < 1:
            raise InputError("suite.steps needs lengths of 1 or more.")


# A strategy is sent to other processes, so it is a module-level function. It may call `ask` many times.
async def ask_once(item, ask):
    return Generation.of(await ask(Request.of(PROMPT + item.data["digits"])))


class DigitSumSuite(Suite[Settings]):
    name = "digit_sum"
    settings_type = Settings
    default_strategies = ("plain",)
    scorer_version = "1"  # change it with `grade`, and stored replies are scored again
    measures = Measures(
        axes={},
        scores={
            "correct": Column(bool, "Correct"),
            "outcome": Column(str, "Outcome"),
            "first_error_step": Column(int, "First wrong step"),
            "first_error_type": Column(str, "First error"),
        },
        headline="correct",
        outcomes=("correct", "missing_answer", "wrong_answer"),
    )

    def identity(self):
        return {"suite.seed": self.settings.seed}

    def items(self):
        for steps in self.settings.steps:
            for sample in range(self.settings.samples):
                rng = random.Random(f"{self.settings.seed} {steps} {sample}")
                digits = " ".join(rng.choices("0123456789", k=steps))
                yield Item("digits", f"{steps}-{sample}", steps, sample, axes={}, data={"digits": digits})

    def strategies(self):
        return {"plain": lambda: Strategy(ask_once, identity={"prompt": PROMPT}, max_calls=1)}

    def grade(self, item, generation):
        answers = ANSWER.findall(generation.response)
        correct = bool(answers) and int(answers[-1]) == total(item.data["digits"])
        outcome = "correct" if correct else "wrong_answer" if answers else "missing_answer"
        return {"correct": correct, "outcome": outcome, "first_error_step": None, "first_error_type": None}

    def simulate(self, request, faults, rng):
        """Optional. It lets the sim_* models rehearse the suite."""
        if not request.messages[-1].content.startswith(PROMPT):
            return None  # not this suite's request, such as those of `stepsweep check`
        digits = request.messages[-1].content.removeprefix(PROMPT)
        slips = sum(rng.random() < faults.get("error_rate", 0) for _ in digits.split())
        return Reply(f"<answer>{total(digits) + slips}</answer>")


def total(digits):
    return sum(map(int, digits.split()))
