"""How near a sweep comes to the time that its simulated servers need, from first request to last reply.

Set STEPSWEEP_BASELINE to a checkout of another version to measure it in the same run.
"""

import heapq
from pathlib import Path

import polars as pl

import stepsweep
from bench.measure import checkouts, grid, measure, simulator, stepsweep_of

_STEPS = 62


def run(scratch: Path) -> None:
    for name, checkout in checkouts().items():
        print(f"{name.capitalize()}:")
        (scratch / name).mkdir()
        _both_cases(checkout, scratch / name)


def _both_cases(checkout: Path, scratch: Path) -> None:
    with simulator("latency_s=2") as server:
        wide = [
            *server.models("sim-a"),
            "model_defaults.limits.concurrency=1000",
            *grid(3000, _STEPS),
            "repeats=10",
        ]
        took, ideal = _span(_timings(checkout, wide, scratch / "wide")), 30_000 / 1000 * 2
        print("2 s latency, 1,000 in flight, 30,000 generations")
        print(f"  {took:.1f} s, {took / ideal:.3f} times the ideal {ideal:.0f} s")

    latencies = {f"sim-{number:02}": 0.02 * 100 ** (number / 13) for number in range(14)}
    concurrency, items = 64, 2500
    with simulator("latency_spread=1") as server:
        mixed = [*server.models(*latencies), *grid(items, _STEPS)]
        for name, key in zip(latencies, ["endpoint", *list(latencies)[1:]], strict=True):
            mixed.append(f"+models.{key}.extra_body.simulate.latency_s={latencies[name]:.3f}")
        rows = _timings(checkout, mixed, scratch / "mixed")
    slowest = rows.filter(model=max(latencies)).sort("began")["latency_s"]
    took, ideal = _span(rows), _with_no_gaps(slowest.to_list(), concurrency)
    print(f"14 models at 0.02 to 2 s, long-tailed, {len(rows):,} generations")
    print(f"  {took:.1f} s, {took / ideal:.3f} times the slowest model's ideal {ideal:.1f} s")


def _timings(checkout: Path, overrides: list[str], out: Path) -> pl.DataFrame:
    measure([*stepsweep_of(checkout), *overrides, "report=false", f"out={out}"], out.parent)
    ended = pl.col("finished_at").dt.epoch("us") / 1e6
    rows = stepsweep.open_run(out).generations()
    return rows.select("model", "latency_s", ended=ended, began=ended - pl.col("latency_s")).collect()


def _span(rows: pl.DataFrame) -> float:
    return float(rows.select(pl.col("ended").max() - pl.col("began").min()).item())


def _with_no_gaps(latencies: list[float], slots: int) -> float:
    """The time for these latencies, in this order, if every slot is refilled at once."""
    free_at = [0.0] * slots
    for latency in latencies:
        heapq.heapreplace(free_at, free_at[0] + latency)
    return max(free_at)
