"""How often `stepsweep prescribe` takes a model that is short of the target, choosing among several."""

from pathlib import Path

import numpy as np
import polars as pl

from analysis.answers import Advice, PrescribeQuestion
from analysis.questions.deciding import decide
from analysis.questions.prescribe import Adviser
from analysis.results import Results
from analysis.statistics.vote_planning import Pilot
from suites.workflow.grading import MEASURES

TRIALS = 4_000
_ASKED = PrescribeQuestion(
    steps=10, target=0.9, plain="trace", pilot_steps=10, largest_chunk=1, confirm=True, volume=1
)
_JUST_SHORT, _GOOD = 0.899, 0.995
# The worst case: the pilot saw no error, so every model goes on to its confirmations.
_PILOTS, _PILOT_ITEMS = {1: Pilot(1, 1000, [], 1.0)}, 100
_ROW = {"model": "m", "dataset": "d", "steps": 10, "repeat": 0, "status": "ok", "cause": None}
_ROW |= {"cost": 1.0, "waiting": False, "elapsed_s": 1.0}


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
        advice, wanted = Adviser(_ASKED, results, _PILOTS, lambda _, count: count, self._contenders).advise(
            "m", "usd"
        )
        return advice, [(each.strategy, len(each.places)) for each in wanted]


def taken(planted: _Planted, accuracy: float, models: int) -> float:
    rng = np.random.default_rng(0)
    decisions = (decide([planted.advice(accuracy, rng) for _ in range(models)], 1) for _ in range(TRIALS))
    return sum(each.take is not None for each in decisions) / TRIALS


def run(_scratch: Path) -> None:
    print(f"Planted models, a target of 90%, {TRIALS:,} decisions a cell.")
    print("models  one of 89.9% is taken: uncorrected  corrected  a model of 99.5% passes")
    alone = _Planted(1)
    for models in (1, 3, 10):
        among = alone if models == 1 else _Planted(models)
        shares = taken(alone, _JUST_SHORT, models), taken(among, _JUST_SHORT, models), taken(among, _GOOD, 1)
        print(f"{models:6}  {shares[0]:34.1%}  {shares[1]:9.1%}  {shares[2]:23.1%}", flush=True)
