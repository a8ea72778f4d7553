"""Searches for a simulated agent's horizon in generated runbooks, with the real loop, world and judge."""

import asyncio
import random
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from analysis.statistics.horizon_curves import Tally
from analysis.statistics.horizon_search import Estimate, HorizonSearch
from providers.messages import Reply, Request
from suites.runbook.generated import LONGEST
from suites.runbook.settings import RunbookSettings
from suites.runbook.suite import RunbookSuite

SEARCHES = 200
ERROR_RATE, HORIZON = 0.02, 34  # 0.98 ** 34 is just over a half


def searched(seed: int, faults: Mapping[str, Any], precision: float = 1.25) -> tuple[Estimate, int]:
    """One search with no server, and how many attempts it took."""
    suite, rng = RunbookSuite(RunbookSettings(seed=seed)), random.Random(seed)
    search, source = HorizonSearch(range(1, LONGEST + 1), precision=precision), suite.by_length()
    strategy, tallies = suite.strategies()["tools"](), dict[int, Tally]()

    async def ask(request: Request) -> Reply:
        return suite.simulate(request, faults, rng) or Reply("")

    async def rounds() -> None:
        while wanted := search.next_round(tallies):
            for length, count in wanted.items():
                before = tallies.get(length, Tally(0, 0))
                items = source.draw(length, range(before.n, before.n + count))
                right = [suite.grade(item, await strategy.run(item, ask))["correct"] for item in items]
                tallies[length] = Tally(before.right + right.count(True), before.n + count)

    asyncio.run(rounds())
    return search.estimate(tallies), sum(each.n for each in tallies.values())


def run(_scratch: Path) -> None:
    print(f"A simulated agent with {ERROR_RATE:.0%} errors a call, whose horizon is {HORIZON} calls")
    covered = attempts = 0
    for seed in range(SEARCHES):
        estimate, made = searched(seed, {"error_rate": ERROR_RATE})
        covered += estimate.low <= HORIZON <= estimate.high
        attempts += made
        if (seed + 1) % 20 == 0:
            print(f"covered in {covered} of {seed + 1} searches, with {attempts:,} attempts", flush=True)
