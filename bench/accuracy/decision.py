"""How often `stepsweep prescribe` takes a model that is short of the target, choosing among several."""

from pathlib import Path

import numpy as np
import polars as pl

from analysis.answers import Advice, Measured, PrescribeQuestion
from analysis.questions.deciding import decide
from analysis.questions.prescribe import Adviser
from analysis.results import Results
from analysis.statistics.vote_planning import Pilot
from suites.workflow.grading import MEASURES

TRIALS, _DECISIONS = 1_000, 10_000
_ASKED = PrescribeQuestion(
    steps=10, target=0.9, plain="trace", pilot_steps=10, largest_chunk=1, confirm=True, volume=1
)
_JUST_SHORT, _GOOD = 0.899, 0.995
# The worst case: the pilot saw no error, so every model goes on to its confirmations.
_PILOTS, _PILOT_ITEMS = {1: Pilot(1, 1000, [], 1.0)}, 100
_ROW = {"model": "m", "dataset": "d", "steps": 10, "repeat": 0, "status": "ok", "cause": None}
_ROW |= {"cost": 1.0, "waiting": False, "elapsed_s": 1.0}


_known_results: dict[tuple[int, str, int, int], Measured | None] = {}


class _QuickAdviser(Adviser):
    """Works out each count's interval only once."""

    def _measured(self, strategy: str) -> Measured | None:
        right = self._rows.filter(strategy=strategy)["right"]
        if (key := (self._contenders, strategy, int(right.sum()), len(right))) not in _known_results:
            _known_results[key] = super()._measured(strategy)
        return _known_results[key]


class _Planted:
    """The product's own rounds, on a model that gets each item right by chance under every setting."""

    def __init__(self, contenders: int) -> None:
        self._contenders = contenders
        self._known: dict[tuple[tuple[str, int, int], ...], tuple[Advice, list[tuple[str, int]]]] = {}

    def advice(self, accuracy: float, rng: np.random.Generator) -> Advice:
        tally = {"pilot@chunk_steps=1": (_PILOT_ITEMS, _PILOT_ITEMS)}
        while True:
            # The advice depends on the counts alone, and few of them ever occur.
            if (key := tuple((name, *counts) for name, counts in tally.items())) not in self._known:
                self._known[key] = self._advise(key)
            advice, wanted = self._known[key]
            if not wanted:
                return advice
            for name, count in wanted:
                right, items = tally.get(name, (0, 0))
                tally[name] = right + int(rng.binomial(count, accuracy)), items + count

    def _advise(self, tally: tuple[tuple[str, int, int], ...]) -> tuple[Advice, list[tuple[str, int]]]:
        rows = [
            _ROW | {"strategy": name, "item_key": str(at), MEASURES.headline: at < right}
            for name, right, items in tally
            for at in range(items)
        ]
        results = Results("planted", "custom", MEASURES, pl.DataFrame(rows), lambda _: NotImplemented)
        advice, wanted = _QuickAdviser(
            _ASKED, results, _PILOTS, lambda _, count: count, self._contenders
        ).advise("m", "usd")
        return advice, [(each.strategy, len(each.places)) for each in wanted]


def prescribed(contenders: int, accuracy: float) -> list[Advice]:
    planted, rng = _Planted(contenders), np.random.default_rng(0)
    return [planted.advice(accuracy, rng) for _ in range(TRIALS)]


def taken(pool: list[Advice], models: int) -> float:
    """The share of decisions that take a model, among so many drawn from the pool."""
    draws = np.random.default_rng(0).integers(len(pool), size=(_DECISIONS, models))
    return sum(decide([pool[at] for at in each], 1).take is not None for each in draws) / _DECISIONS


def run(_scratch: Path) -> None:
    print(f"Planted models and a target of 90%. Each cell draws its models from {TRIALS:,} prescriptions.")
    print("models  one of 89.9% is taken: uncorrected  corrected  a model of 99.5% passes")
    alone = prescribed(1, _JUST_SHORT)
    for models in (1, 3, 10):
        among = alone if models == 1 else prescribed(models, _JUST_SHORT)
        shares = taken(alone, models), taken(among, models), taken(prescribed(models, _GOOD), 1)
        print(f"{models:6}  {shares[0]:34.1%}  {shares[1]:9.1%}  {shares[2]:23.1%}", flush=True)
