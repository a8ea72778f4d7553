"""A stored run, as the analysis and the export want it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import polars as pl

from analysis.results import Detail, Results
from orchestrator.runs.early_stopping import cells_of
from orchestrator.runs.expected import OUTSIDE_GRID, against_plan
from orchestrator.runs.positions import axis_of_run
from orchestrator.runs.protocol_differences import departures
from orchestrator.runs.run import SKIPPED, StoredRun
from orchestrator.runs.stopped_loops import with_estimated_usage
from orchestrator.runs.study import study_of
from orchestrator.runs.thinking import as_reasoning
from orchestrator.runs.user_columns import with_log_axes
from orchestrator.store.items import items_of
from orchestrator.store.pool_log import pool_records
from orchestrator.store.rows import OK, SCHEMA, TEXT_COLUMNS, generation_of
from orchestrator.store.spend import spent_so_far
from suites.base import Item, Suite
from suites.errors import InputError
from suites.importing import is_known
from suites.locating import locate
from suites.strategies.ballots import candidates

_MEASURED = (
    "generation_id",
    "error",
    "finish_reason",
    "input_tokens",
    "output_tokens",
    "latency_s",
    "elapsed_s",
    "attempts",
    "cost_usd",
)
_LOGGED = ("trace_id", "logged_at", "release")
_PLACE = ("file", "position", "row_id")
# The keys of a run's identity that draw other items of the same kind, or change how a model is asked.
_NOT_THE_TASK = ("command", "suite.seed", "savers.", "prompt.", "temperature", "reasoning_effort")
_ALLOWANCES = ("tolerance", "max_calls", "max_steps")  # `suite.*` keys that decide what counts as right


def grid_rows(run: StoredRun) -> pl.DataFrame:
    """A row for each generation that is planned or stored, with scores and no text."""
    logged = _LOGGED if run.manifest.imported else ()
    rows = against_plan(run, run.scored((*_MEASURED, *logged)))
    rows = rows.join(run.items(without=["data", "sample"]), on="item_key", how="left", maintain_order="left")
    if run.manifest.precision:
        rows = _mark_skipped(rows, run)
    return rows


def results_of(run: StoredRun) -> Results:
    rows = with_estimated_usage(run, grid_rows(run))
    rows, measures = with_log_axes(rows, run.measures)
    places = rows.select(
        "generation_id",
        "model",
        "strategy",
        "item_key",
        "status",
        "finish_reason",
        "first_error_step",
        *_PLACE,
    )
    details = partial(_details, run, places, cache(run.items))
    return Results(
        name=run.name,
        suite=run.suite.name,
        measures=measures,
        rows=rows.drop(*_PLACE, OUTSIDE_GRID),
        detail=lambda generation_id: details([generation_id])[generation_id],
        details=details,
        departures=departures(run.suite.measures.published, run.manifest),
        facts=_facts(run),
        precision=run.manifest.precision,
        study=study_of(run, rows),
        task=_task(run),
        axis=axis_of_run(run.manifest),
        address=run.folder.address,
        imported=run.manifest.imported,
        pools=partial(pool_records, run.folder),
        content_keys=partial(_content_keys, run),
        optional_steps=partial(_optional_steps, run),
        step_names=partial(_step_names, run),
    )


def results_of_each(runs: list[StoredRun]) -> list[Results]:
    """Runs whose folders have one name are told apart by their whole address."""
    clash = len({run.name for run in runs}) < len(runs)
    return [replace(results_of(run), name=run.folder.address if clash else run.name) for run in runs]


def export_batches(run: StoredRun) -> Iterator[pl.DataFrame]:
    """Every stored generation with its scores and text. The first batch is empty, and gives the columns."""
    scored = run.scored()
    axes = run.items(without=["data", "sample", "dataset", "item_id", "steps"])
    rows = scored.join(axes, on="item_key", how="left")
    on_disk = [name for name in SCHEMA.names if name not in (*rows.columns, "supersedes")]
    short = [name for name in SCHEMA.names if name not in (*TEXT_COLUMNS, "row_id", "supersedes")]
    order = [*short, *axes.drop("item_key").columns, *run.measures.scores, *TEXT_COLUMNS]
    yield rows.clear().hstack(pl.DataFrame(SCHEMA.empty_table().select(on_disk))).select(order)
    for batch in run.with_text(rows, on_disk):
        yield batch.select(order)


def _keyed_items(run: StoredRun) -> Iterator[tuple[str, Item]]:
    for batch in run.items().iter_slices(1000):
        keyed = zip(batch["item_key"], items_of(batch.to_arrow()), strict=True)
        yield from ((key, item) for key, item in keyed if is_known(item))


def _content_keys(run: StoredRun) -> dict[str, str]:
    return {key: run.suite.content_key(item) for key, item in _keyed_items(run)}


def _optional_steps(run: StoredRun) -> Iterator[tuple[str, Mapping[str, bool]]]:
    # Every summary asks, and the items of a large run are slow to read.
    if type(run.suite).optional_steps is not Suite.optional_steps:
        for key, item in _keyed_items(run):
            yield key, run.suite.optional_steps(item)


def _step_names(run: StoredRun) -> Iterator[tuple[str, list[str]]]:
    suite = run.suite
    if suite.stepper_type and "first_error_name" in suite.measures.scores:
        for key, item in _keyed_items(run):
            yield key, list(map(suite.stepper_type(item).kind, suite.reference(item)))


def _details(
    run: StoredRun, places: pl.DataFrame, items: Callable[[], pl.DataFrame], ids: Sequence[str]
) -> dict[str, Detail]:
    rows = run.each_with_text(places.filter(pl.col("generation_id").is_in(ids)), TEXT_COLUMNS)
    found = {row["generation_id"]: _detail(run, items(), row) for row in rows}
    if lost := [each for each in ids if each not in found]:
        raise InputError(f"{run.name} no longer holds the generation {lost[0]}.")
    return found


def _detail(run: StoredRun, items: pl.DataFrame, row: dict[str, Any]) -> Detail:
    generation, (item,) = generation_of(row), items_of(items.filter(item_key=row["item_key"]).to_arrow())
    if len(run.thinking.filter(model=row["model"], strategy=row["strategy"])):
        generation = as_reasoning(generation) or generation
    steps = run.suite.explain(item, generation) if row["status"] == OK else []
    number = row["first_error_step"]
    is_wrong = number and any(step.verdict == "wrong" for step in steps[number - 1 : number])
    place = locate(run.suite, item, generation, number - 1) if is_wrong else None
    return Detail(
        row["prompt"],
        row["response"],
        row["reasoning"],
        steps,
        generation.turns,
        run.suite.shown_notes(generation, row["prompt"]),
        place,
        candidates(run.suite, item, generation),
    )


def _mark_skipped(rows: pl.DataFrame, run: StoredRun) -> pl.DataFrame:
    rows = rows.with_row_index("job")
    headline = run.suite.measures.headline
    cells = [
        cell
        for label, entry in run.manifest.models.items()
        if entry.precision
        for cell in cells_of(rows.filter(model=label), headline, entry.precision, entry.sampling_since)
    ]
    skipped = [job for cell in cells for job in cell.jobs[cell.needed :] if job not in cell.results]
    status = pl.when(pl.col("job").is_in(skipped)).then(pl.lit(SKIPPED)).otherwise("status")
    return rows.with_columns(status=status).drop("job")


def _task(run: StoredRun) -> dict[str, Any]:
    identity, settings = run.manifest.identity, run.manifest.suite
    task = {key: value for key, value in identity.items() if not key.startswith(_NOT_THE_TASK)}
    allowances = {f"suite.{key}": settings.get(key) for key in _ALLOWANCES}
    return task | allowances | {"the grader": run.suite.scorer_version}


def _facts(run: StoredRun) -> dict[str, str]:
    manifest = run.manifest
    facts = {"stepsweep": ", ".join(manifest.versions), "scorer": run.suite.scorer_version}
    facts |= {key: str(value) for key, value in manifest.identity.items()}
    for label in dict.fromkeys(each.model for each in manifest.planned):
        settings = manifest.models[label].identity | manifest.models[label].server | {"files": None}
        facts[label] = ", ".join(
            f"{key}={value}" for key, value in settings.items() if value not in (None, [], {})
        )
    if (spent := spent_so_far(run.folder)).total:
        facts["spent"] = str(spent)
    return facts
