"""Finds the models that think before they answer, whose cut-off replies may be reasoning with no mark."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from orchestrator.store.manifest import ModelEntry
from orchestrator.store.rows import OK
from providers.messages import FINISH_LENGTH, FINISH_LOOP
from suites.base import Generation
from suites.grading.answers import reasoning_mark, starts_inside_reasoning

SERIES = ("model", "strategy")
IS_CUT_OFF = (pl.col("status") == OK) & pl.col("finish_reason").is_in([FINISH_LENGTH, FINISH_LOOP])
_SAMPLE = 20
WithText = Callable[[pl.DataFrame, Sequence[str]], Iterable[Mapping[str, Any]]]


def thinking_series(
    rows: pl.DataFrame, models: Mapping[str, ModelEntry], with_text: WithText
) -> pl.DataFrame:
    """Each model and strategy that has cut-off replies and thinks first."""
    configured = {label: entry.config.get("thinks_first") for label, entry in models.items()}
    stated = {label: thinks for label, thinks in configured.items() if thinks is not None}
    cut = rows.lazy().filter(IS_CUT_OFF).select(SERIES).unique().collect()
    finished = (pl.col("status") == OK) & ~IS_CUT_OFF.fill_null(False)
    sample = (
        rows.lazy()
        .filter(finished, pl.col("model").is_in(list(set(cut["model"]) - set(stated))))
        .select(*SERIES, "finished_at", "row_id", "file", "position")
        .filter(pl.col("finished_at").rank("ordinal").over(SERIES) <= _SAMPLE)
        .collect()
    )
    signs: dict[tuple[str, str], list[tuple[bool, bool]]] = {}
    for row in with_text(sample, ["response", "reasoning"]):
        sign = starts_inside_reasoning(row["response"] or ""), bool(row["reasoning"])
        signs.setdefault((row["model"], row["strategy"]), []).append(sign)
    shown = {series: _thinks_first(each) for series, each in signs.items()}
    # Where every reply under a strategy was cut off, the model's other strategies tell.
    thinkers = {model for (model, _), thinks in shown.items() if thinks}
    keep = [stated.get(model, shown.get((model, name), model in thinkers)) for model, name in cut.iter_rows()]
    return cut.filter(pl.Series(keep, dtype=pl.Boolean))


def as_reasoning(generation: Generation) -> Generation | None:
    """The generation of a model that thinks first, if it was cut off before any sign that it had stopped."""
    if not generation.cut_off:
        return None
    last = generation.turns[-1] if generation.turns else generation
    if last.reasoning or not last.response or reasoning_mark(last.response):
        return None
    thought = "\n".join(filter(None, (generation.reasoning, generation.response)))
    return replace(generation, response="", reasoning=thought)


def _thinks_first(signs: list[tuple[bool, bool]]) -> bool:
    # Some reasoning parsers return a reply that never closed its reasoning as plain text.
    return 2 * sum(closes for closes, _ in signs) > len(signs) or all(apart for _, apart in signs)
