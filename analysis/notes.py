"""What a reader must be told beside a run's numbers."""

import polars as pl

from analysis import rates
from analysis.display import counted, percent
from analysis.results import Results
from analysis.sample import Sample

KEY = "Rates are percentages, with 95% intervals in brackets; n counts scored generations."


def size(sample: Sample) -> str:
    parts = [f"{sample.count('ok'):,} of {counted(sample.rows.height, 'generation')} scored"]
    parts += [
        f"{sample.count(each):,} {each}" for each in ("failed", "missing", "skipped") if sample.count(each)
    ]
    return f"{sample.results.suite}, {counted(len(sample.models), 'model')}: {', '.join(parts)}."


def simulated(sample: Sample) -> list[str]:
    if not sample.simulated:
        return []
    if sample.simulated == sample.models:
        return ["Simulated: these results come from the simulator, and say nothing about any real model."]
    return [f"Simulated, and part of every average over models: {', '.join(sample.simulated)}."]


def partial(sample: Sample) -> list[str]:
    if not sample.unfinished:
        return []
    return [
        f"Partial run: {sample.count('failed'):,} failed and {sample.count('missing'):,} missing, of "
        f"{counted(sample.rows.height, 'generation')}. They are in no rate."
    ]


def early_stopping(sample: Sample) -> list[str]:
    if not sample.stopped_early:
        return []
    return [
        f"Sampling stopped at each length once accuracy on its planned items was known to "
        f"{percent(sample.results.precision)} points either way. A model's intervals by length allow for "
        "that, and pooled figures weigh each length by its planned size."
    ]


def warnings(sample: Sample) -> list[str]:
    return simulated(sample) + partial(sample) + early_stopping(sample)


def averaging(sample: Sample, strategy: str) -> list[str]:
    if len(sample.models) == 1:
        return []
    rows = sample.ok.filter(pl.col("strategy") == strategy)
    present = set(rows.select(pl.col("model").unique()).collect()["model"])
    shared = rates.cells(sample, rows)["_shared"]
    unit = "lengths" if sample.stopped_early else "cells (dataset and length)"
    note = (
        f"Averages weigh {counted(len(present), 'model')} equally, over the {unit} that they share: "
        f"{shared.sum():,} of {shared.len():,}."
    )
    if absent := [model for model in sample.models if model not in present]:
        note += f" Left out, with nothing scored: {', '.join(absent)}."
    return [note]


def departures(results: Results) -> str:
    """To stand wherever published figures stand beside the run's."""
    if not results.departures:
        return "This run records no departure from the published protocol."
    listed = "; ".join(departure.rstrip(".") for departure in results.departures)
    return f"This run departs from the published protocol: {listed}."
