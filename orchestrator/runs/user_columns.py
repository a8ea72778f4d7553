"""The columns that come from a user's files: their cases' other columns, and a score for each output.

A suite's `measures` cannot list them, since a run must open where those files are gone.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from orchestrator.store.rows import SCHEMA
from suites.measures import EDGE_OF, OWN_AXIS, Column, Measures

_MOST_GROUPS = 20  # a column with more values than this gets no table
# Columns of items, results and tables that are not in a stored row.
_RESERVED = {
    *("sample", "data", "file", "position", "outside_grid", "usage_estimated", "job", "simulated", "metric"),
    *("value", "low", "high", "n", "items", "level", "ok", "failed", "missing", "skipped", "first", "second"),
    *("better", "worse", "p", "len", "step", "errors", "order", "page", "sort", "search", "count", "doubted"),
}


def with_plain_names(items: pl.DataFrame, measures: Measures) -> pl.DataFrame:
    """`case_region` becomes `region`. A name that results already use keeps its prefix."""
    taken = {*SCHEMA.names, *measures.scores, *measures.axes, *_RESERVED, *items.columns}
    plain = {name: name.removeprefix(OWN_AXIS) for name in items.columns if name not in measures.axes}
    return items.rename({old: new for old, new in plain.items() if new not in taken and not _is_score(new)})


def extended(measures: Measures, items: pl.DataFrame, outputs: Sequence[str]) -> Measures:
    """`items` holds the axes alone."""
    own = [name for name in items.columns if name not in measures.axes]
    most = min(_MOST_GROUPS, len(items) / 2)
    grouped = [name for name in own if name != EDGE_OF and items[name].n_unique() <= most]
    scores = {_score_name(name, measures): Column(bool, f"{name} correct") for name in outputs}
    return replace(
        measures,
        axes={**measures.axes, **{name: Column(str, name) for name in own}},
        breakdowns=(*measures.breakdowns, *grouped),
        scores={**measures.scores, **scores},
        summary=(*scores, *measures.summary),
    )


def with_log_axes(rows: pl.DataFrame, measures: Measures) -> tuple[pl.DataFrame, Measures]:
    """Makes an axis of each of the trace id, the release and the day that the run's logs gave."""
    if "logged_at" not in rows.columns:
        return rows, measures
    day = "logged_day" if "day" in rows.columns else "day"
    rows = rows.with_columns(pl.col("logged_at").str.extract(r"^(\d{4}-\d\d-\d\d)").alias(day))
    titles = {"release": "Release", day: "Day", "trace_id": "Trace id"}
    axes = {name: Column(str, title) for name, title in titles.items() if rows[name].count()}
    grouped = [name for name in axes if name != "trace_id" and 1 < rows[name].n_unique() <= _MOST_GROUPS]
    measures = replace(measures, axes={**measures.axes, **axes}, breakdowns=(*measures.breakdowns, *grouped))
    return rows.drop(name for name in titles if name not in axes), measures


def output_scores(measures: Measures, outputs: Sequence[str]) -> list[pl.Expr]:
    wrong = pl.col(measures.wrong_outputs or "").str.split(", ")
    return [(~wrong.list.contains(name)).alias(_score_name(name, measures)) for name in outputs]


def _score_name(output: str, measures: Measures) -> str:
    name = f"{output}_correct"
    return f"output_{name}" if name in measures.scores else name


def _is_score(name: str) -> bool:
    return name.endswith("_correct")
