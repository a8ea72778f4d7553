"""Counts how often the gate passes planted models, good and bad. No model or server is involved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from analysis.gate import Rule, judge
from analysis.results import Detail, Results
from suites.measures import Column, Measures

TRIALS = 500
MEASURES = Measures({}, {"correct": Column(bool, "accuracy")}, "correct", ("correct",))
_AT_ONCE = 20  # trials in one run, each as a model of its own

Lengths = Mapping[int, tuple[int, float]]  # at each length, the items and the chance that a reply is right


@dataclass(frozen=True)
class Planted:
    title: str
    lengths: Lengths
    baseline: Lengths = field(default_factory=dict)  # with none, the gate asks for 90%
    times_logged: int = 0  # how often a log saw each item; 0 stands for a sweep


def _rare(chance: float, count: int = 5) -> Lengths:
    return dict.fromkeys(range(10, 10 + count), (10, chance))


BAD = (
    *(Planted(f"89.9% on {n:,} items", {5: (n, 0.899)}) for n in (35, 100, 1000)),
    Planted("85% on 100 items", {5: (100, 0.85)}),
    Planted("89.9% on ten lengths of 10 items", _rare(0.899, 10)),
    Planted("89.9% on 100 items, each logged 10 times", {5: (100, 0.899)}, times_logged=10),
    *(
        Planted(f"99% on 1,000 items, and {chance:.0%} on a length of 10", {5: (1000, 0.99), 9: (10, chance)})
        for chance in (0.8, 0.5)
    ),
    Planted("95% falls to 92.9% on 2,000 items", {5: (2000, 0.929)}, {5: (2000, 0.95)}),
    *(
        Planted(
            f"99% on 4,000 items, and a path of {n} falls from 99% to {chance:.0%}",
            {5: (4000, 0.99), 9: (n, chance)},
            {5: (4000, 0.99), 9: (n, 0.99)},
        )
        for n, chance in ((30, 0.9), (30, 0.7), (10, 0.5), (3, 0.0))
    ),
)
GOOD = (
    *(Planted(f"97% on {n} items", {5: (n, 0.97)}) for n in (100, 300)),
    Planted("97% on 300 items, each logged 10 times", {5: (300, 0.97)}, times_logged=10),
    *(
        Planted(f"{chance:.0%} on 300 items and five lengths of 10", {5: (300, chance), **_rare(chance)})
        for chance in (1, 0.99, 0.97)
    ),
    *(
        Planted(f"{chance:.0%} before and after, on 4,000 items and five paths of 10", lengths, lengths)
        for chance in (0.99, 0.95)
        for lengths in [{5: (4000, chance), **_rare(chance)}]
    ),
)


def _drawn(lengths: Lengths, times_logged: int, rng: np.random.Generator) -> Results:
    """Every reply is right or wrong by its own draw, which is the noisiest that two runs can be."""
    sizes, chances = zip(*lengths.values(), strict=True)
    items = pl.DataFrame({"steps": np.repeat(list(lengths), sizes), "chance": np.repeat(chances, sizes)})
    models = [f"trial-{number}" for number in range(_AT_ONCE)]
    rows = (
        pl.DataFrame({"model": models})
        .join(pl.DataFrame({"repeat": range(max(1, times_logged))}), how="cross")
        .join(items.with_row_index("item_key"), how="cross")
        .with_columns(strategy=pl.lit("trace"), dataset=pl.lit("planted"), status=pl.lit("ok"))
    )
    rows = rows.with_columns(correct=pl.Series(rng.random(len(rows))) < pl.col("chance"))
    imported = tuple(models) if times_logged else ()
    return Results("planted", "planted", MEASURES, rows, lambda _: Detail("", "", "", []), imported=imported)


def passes(planted: Planted, trials: int, rng: np.random.Generator) -> int:
    count = 0
    for _ in range(trials // _AT_ONCE):
        baseline = _drawn(planted.baseline, 0, rng) if planted.baseline else None
        verdicts = judge(_drawn(planted.lengths, planted.times_logged, rng), Rule(baseline=baseline))
        count += sum(verdict.passed for verdict in verdicts)
    return count


def run(_scratch: Path) -> None:
    rng = np.random.default_rng(0)
    print(f"Simulated, with {TRIALS:,} trials each, at --min 0.9 or --max-drop 0.02")
    print("Bad models that passed")
    for planted in BAD:
        print(f"{passes(planted, TRIALS, rng) / TRIALS:7.1%}  {planted.title}", flush=True)
    print("Good models that failed")
    for planted in GOOD:
        print(f"{1 - passes(planted, TRIALS, rng) / TRIALS:7.1%}  {planted.title}", flush=True)
