"""Plants each cause of errors in a simulated model, and counts what `stepsweep probe` would name."""

import asyncio
import random
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from analysis.answers import Cause
from analysis.statistics.causes import diagnose
from orchestrator.config.schema import ProbeConfig
from orchestrator.config.suite_loading import suite_tree
from orchestrator.studies.probe import text_before
from orchestrator.studies.probe_suite import ProbeCase, ProbeSettings, ProbeSuite
from providers.messages import Reply, Request
from suites.arithmetic.settings import ArithmeticSettings
from suites.arithmetic.suite import ArithmeticSuite
from suites.base import Generation, Item, Strategy
from suites.probing import CORRUPTED_HISTORY

TRIALS = 20
PLANTED: Mapping[Cause, Mapping[str, float]] = {
    "hard_step": {"error_rate": 0.005, "fixed_error_rate": 0.02},
    "long_context": {"error_rate": 0.002, "step_growth": 5},
    "imitation": {"error_rate": 0.03, "imitation_rate": 0.3},
    "chance": {"error_rate": 0.03},
}


def probed(faults: Mapping[str, Any], seed: int, config: ProbeConfig) -> list[Cause]:
    """The product's own requests, simulated model, reader and statistics, with no server between them."""
    settings = ArithmeticSettings(
        ("int_10_100",), ("mixed",), (1, 3), (30,), 4 * config.steps, seed, "strict"
    )
    suite, rng = ArithmeticSuite(settings), random.Random(seed)
    probe = ProbeSuite(ProbeSettings(suite_tree(suite)))
    requests: list[Request] = []

    async def ask(request: Request) -> Reply:
        requests.append(request)
        return probe.simulate(request, faults, rng) or Reply("")

    async def replies() -> list[tuple[str, str, bool | None]]:
        trace, rows, cases = suite.strategies()["trace"](), [], 0
        conditions = {name: make() for name, make in probe.strategies().items()}
        for item in sorted(suite.items(), key=lambda item: item.sample):
            generation = await trace.run(item, ask)
            if not isinstance(number := suite.grade(item, generation)["first_error_step"], int):
                continue
            own_text = text_before(suite, item, generation, number)
            case = ProbeCase(item, number, list(requests[-1].messages), own_text)
            step = probe.item_of(case, "")
            for name, strategy in conditions.items():
                if name != CORRUPTED_HISTORY or probe.step(case).corruptible:
                    rows += [(str(cases), name, await is_right(strategy, step)) for _ in range(config.draws)]
            if (cases := cases + 1) == config.steps:
                break
        return rows

    async def is_right(strategy: Strategy, step: Item) -> bool | None:
        generation: Generation = await strategy.run(step, ask)
        return {"correct": True, "step_error": False}.get(str(probe.grade(step, generation)["outcome"]))

    rows = pl.DataFrame(asyncio.run(replies()), ["item_key", "strategy", "right"], orient="row")
    return diagnose(rows).causes


def run(_scratch: Path) -> None:
    print(f"Simulated models on strict items of 30 steps, {TRIALS} probes a row, at the default settings")
    print("planted       " + "".join(f"{name:>14}" for name in (*PLANTED, "unclear")))
    for planted, faults in PLANTED.items():
        named = Counter[str]()
        for seed in range(TRIALS):
            named.update(list(map(str, probed(faults, seed, ProbeConfig()))) or ["unclear"])
        print(f"{planted:14}" + "".join(f"{named[name]:14}" for name in (*PLANTED, "unclear")), flush=True)
