"""Tallies what a probe's replies gave, for each step and each way of asking."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from analysis.answers import Study
from analysis.marking import Marked
from analysis.questions.probe_words import CONDITIONS
from analysis.statistics.sample import IS_OK, Sample
from analysis.tables.display import Row

# As in the probe's own rates, a reply that cannot be read is neither right nor wrong.
_TALLY = {
    "right": (pl.col("outcome") == "correct").sum(),
    "readable": (pl.col("outcome") != "unreadable").sum(),
}


@dataclass(frozen=True)
class Way:
    """One way of asking for one step."""

    title: str
    right: int
    readable: int
    values: list[dict[str, Any]]  # each that was given, commonest first, with its count and one generation
    example: Marked


def values_given(rows: pl.DataFrame, reply: Row) -> dict[str, pl.DataFrame]:
    """For each way in which that reply's step was asked for, the replies grouped by what they gave."""
    grouped = (
        rows.filter(model=reply["model"], item_key=reply["item_key"])
        .sort("repeat")
        .group_by("strategy", "status", "outcome", "given", maintain_order=True)
        .agg(pl.first("generation_id"), count=pl.len(), **_TALLY)
        .sort(IS_OK, "count", descending=True, maintain_order=True)
    )
    parts = {name: grouped.filter(pl.col("strategy").cast(pl.String) == name) for name in CONDITIONS}
    return {name: part for name, part in parts.items() if len(part)}


def way(name: str, values: pl.DataFrame, example: Marked) -> Way:
    right, readable = (int(values[each].sum()) for each in _TALLY)
    return Way(CONDITIONS[name], right, readable, values.to_dicts(), example)


def by_step(rows: pl.DataFrame) -> list[dict[str, Any]]:
    """A row for each step that was probed, with its tally under each way of asking."""
    step = ("model", "dataset", "steps", "item_id", "item_key", "kind")
    tallies = rows.group_by(*step, "strategy").agg(pl.first("generation_id"), **_TALLY)
    steps: dict[tuple[str, str], dict[str, Any]] = {}
    for row in tallies.sort(*step, "strategy").to_dicts():
        steps.setdefault((row["model"], row["item_key"]), row | {"ways": {}})["ways"][row["strategy"]] = row
    return list(steps.values())


def is_original(reply: Row, study: Study | None) -> pl.Expr:
    """The rows of the probed run that have the error which this reply was asked about."""
    # The `source` axis alone will not do: two models that went wrong alike share an item, and so its axes.
    wanted = {
        "model": reply["model"],
        "strategy": _probed_strategy(reply["model"], study),
        "dataset": reply["dataset"],
        "item_id": reply["item_id"].rpartition("@")[0],
    }
    is_alike = pl.all_horizontal(pl.col(name).cast(pl.String) == value for name, value in wanted.items())
    is_source = is_alike & (pl.col("generation_id") == reply["source"])
    is_alike &= pl.col("first_error_step") == reply["steps"]
    return pl.when(is_source.any()).then(is_source).otherwise(is_alike)


def reply_to(original: Row, probes: Sample) -> str | None:
    """The id of one reply about this generation's first error, if that was probed."""
    if original["strategy"] != _probed_strategy(original["model"], probes.results.study):
        return None
    name = f"{original['item_id']}@{original['first_error_step']}"
    wanted = {"model": original["model"], "dataset": original["dataset"], "item_id": name}
    replies = probes.rows.filter(pl.col(key).cast(pl.String) == value for key, value in wanted.items())
    return next(iter(replies["generation_id"].drop_nulls()), None)


def _probed_strategy(model: str, study: Study | None) -> str:
    return next((each.strategy or "" for each in (study.probes if study else ()) if each.model == model), "")
