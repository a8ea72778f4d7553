"""Sets what `stepsweep prescribe` chooses for simulated models beside the best that a full search finds."""

import asyncio
import random
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
import numpy as np

from analysis.answers import Prescription
from analysis.questions.piloting import LONGEST_ITEM, PilotPlanner, is_out_of_reach
from analysis.statistics.vote_planning import Pilot, cheapest, pooled
from orchestrator.planning.tokens import prompt_size
from providers.messages import Reply, Request
from providers.tokens import likely_tokens
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.stepping import ArithmeticStepper
from suites.arithmetic.suite import ArithmeticSuite
from suites.strategies import pilot
from suites.strategies.pilot import PilotNotes
from suites.strategies.stepwise import StepwiseSettings
from suites.strategies.voting import REPLIES_PER_VOTE

TRIALS = 10
# The chance of an error at a step, the item's steps and the target.
CASES = ((0.002, 200, 0.99), (0.01, 200, 0.99), (0.01, 50, 0.9), (0.03, 200, 0.99), (0.08, 100, 0.95))
_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64, 96, 128, 200)
_MOST_VOTES = 7
_SEARCH_ITEMS = 6_000
_WRONG_VALUES = 400


def _suite(seed: int) -> ArithmeticSuite:
    return ArithmeticSuite(ArithmeticSettings(("int_1_10",), ("mixed",), (1, 3), seed=seed, variant="strict"))


def prescribed(faults: Mapping[str, Any], steps: int, target: float, seed: int) -> Prescription | None:
    """The product's own pilot, planner and prediction, with no server between them."""
    suite, rng, length = _suite(seed), random.Random(seed), min(steps, LONGEST_ITEM)
    planner, draw = PilotPlanner(steps, target, length), suite.by_length().draw
    notes: dict[int, list[PilotNotes]] = {}
    tokens, calls, pilots = Counter[int](), Counter[int](), dict[int, Pilot]()

    async def ask(request: Request) -> Reply:
        reply = suite.simulate(request, faults, rng) or Reply("")
        tokens[size] += prompt_size(request).likely + likely_tokens(reply.text)
        calls[size] += 1
        return reply

    while wanted := planner.wanted(pilots, {size: len(each) for size, each in notes.items()}):
        for size, count in wanted.items():
            strategy, made = pilot.make(suite, StepwiseSettings(size)), notes.setdefault(size, [])
            for item in draw(length, range(len(made), count)):
                made.append(msgspec.convert(asyncio.run(_awaited(strategy.run(item, ask))).notes, PilotNotes))
        pilots = pooled([Pilot.of(size, each, tokens[size], calls[size]) for size, each in notes.items()])
    return None if is_out_of_reach(pilots, steps, target) else cheapest(pilots.values(), steps, target)


async def _awaited(running: Any) -> Any:
    return await running


class FullSearch:
    """Plays out every vote of many items, for each chunk size and lead. It uses none of the predictions.

    A reply is stood for by its first wrong step and that step's value, drawn from those that the
    simulated model gives there. Replies with further errors agree with no other.
    """

    def __init__(self, error_rate: float, steps: int) -> None:
        self._error_rate, self._steps, self._rng = error_rate, steps, np.random.default_rng(0)
        self._suite = _suite(0)
        self._items = self._suite.by_length().draw(steps, range(8))
        self.measured = cache(self._measured)
        self._wrong_values = np.array([self._slips(place) for place in range(60)])

    def best(self, target: float) -> tuple[int, int, float]:
        """Settings that cost more than the best so far, on a few items, are not played out in full."""
        best = (0, 0, np.inf)
        every = [
            (size, votes) for size in _SIZES if size <= self._steps for votes in range(1, _MOST_VOTES + 1)
        ]
        rough = {each: self.measured(*each, 60) for each in every}
        for each in sorted(
            (each for each in every if rough[each][0] > target - 0.15), key=lambda e: rough[e][1]
        ):
            if rough[each][1] < 1.1 * best[2]:
                success, cost = self.measured(*each, _SEARCH_ITEMS)
                best = (*each, cost) if success >= target and cost < best[2] else best
        return best

    def _slips(self, place: int) -> list[int]:
        item, rng = self._items[place % len(self._items)], random.Random(place)
        stepper, reference = ArithmeticStepper(item), self._suite.reference(item)
        state = stepper.state_after(reference, rng.randrange(len(reference)))
        replies = (
            self._suite.simulate(stepper.request(state, 1), {"error_rate": 1}, rng)
            for _ in range(_WRONG_VALUES)
        )
        numbers: dict[str, int] = {}
        return [numbers.setdefault(reply.text if reply else "", len(numbers) + 1) for reply in replies]

    def _measured(self, size: int, votes: int, items: int) -> tuple[float, float]:
        """The share of items with no wrong chunk, and the mean tokens of one."""
        right, cost = np.ones(items, dtype=bool), 0.0
        whole, rest = divmod(self._steps, size)
        for length, count in ((size, whole), (rest, int(rest > 0))):
            if count:
                won, replies = self._votes(length, votes, items * count)
                right &= won.reshape(items, count).all(axis=1)
                cost += replies * count * self._tokens(length)
        return float(right.mean()), cost

    def _votes(self, size: int, lead: int, chunks: int) -> tuple[Any, float]:
        rng, most = self._rng, lead * (REPLIES_PER_VOTE if lead > 1 else 1)
        won, replies = np.zeros(chunks, dtype=bool), 0
        open_, step_kinds = np.arange(chunks), rng.integers(len(self._wrong_values), size=chunks)
        drawn, counts = np.zeros((chunks, 0), dtype=np.int64), np.zeros((chunks, 0), dtype=np.int8)
        for _ in range(most):
            errors, place = (
                rng.binomial(size, self._error_rate, len(open_)),
                rng.integers(size, size=len(open_)),
            )
            kind = (step_kinds[open_] + place) % len(self._wrong_values)
            value = self._wrong_values[kind, rng.integers(_WRONG_VALUES, size=len(open_))] + 1000 * place
            result = np.select([errors == 0, errors == 1], [0, value], -rng.integers(1, 2**60, len(open_)))
            replies += len(open_)
            # Only a result's latest reply holds its count.
            same = drawn == result[:, None]
            drawn, counts = np.c_[drawn, result], np.c_[counts * ~same, same.sum(axis=1) + 1].astype(np.int8)
            ranked = np.sort(np.c_[counts, np.zeros(len(open_), dtype=np.int8)], axis=1)
            ended = ranked[:, -1] - ranked[:, -2] >= lead
            won[open_[ended]] = result[ended] == 0
            open_, drawn, counts = open_[~ended], drawn[~ended], counts[~ended]
        return won, replies / chunks

    def _tokens(self, size: int) -> float:
        sizes, rng = [], random.Random(0)
        for item in self._items:
            stepper, reference = ArithmeticStepper(item), self._suite.reference(item)
            request = stepper.request(
                stepper.state_after(reference, rng.randrange(self._steps - size + 1)), size
            )
            reply = self._suite.simulate(request, {}, rng) or Reply("")
            sizes.append(prompt_size(request).likely + likely_tokens(reply.text))
        return float(np.mean(sizes))


def run(_scratch: Path) -> None:
    print(f"Simulated models on strict items, {TRIALS} pilots a row. Costs are in tokens, over the best's.")
    print("errors  steps  target  best (chunk, votes)  reached  within 25%  median  worst")
    for error_rate, steps, target in CASES:
        search = FullSearch(error_rate, steps)
        *best, least = search.best(target)
        chosen = [
            prescribed({"error_rate": error_rate}, steps, target, seed) for seed in range(1, TRIALS + 1)
        ]
        found = [search.measured(each.chunk_steps, each.votes, _SEARCH_ITEMS) for each in chosen if each]
        ratios = [cost / least for _, cost in found]
        print(
            f"{error_rate:6.1%}  {steps:5}  {target:6.0%}  {best!s:19}"
            f"  {sum(each >= target for each, _ in found):7}"
            f"  {sum(each <= 1.25 for each in ratios):10}  {median(ratios):6.2f}  {max(ratios):5.2f}",
            flush=True,
        )
    faults = {"error_rate": 0.01, "fixed_error_rate": 0.1, "fixed_error_at": "/"}
    refused = sum(prescribed(faults, 200, 0.99, seed) is None for seed in range(TRIALS))
    print(f"With fixed errors in a tenth of divisions, {refused} of {TRIALS} pilots found 99% out of reach.")
