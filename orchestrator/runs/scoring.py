"""Gives every stored generation its scores: from the cache, or by grading what the cache lacks."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import polars as pl
import pyarrow as pa

from orchestrator.runs.scores import ScoreCache, score_rows
from orchestrator.store import shards
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.index import to_frame
from suites.base import Suite

# Runs `score_rows` on each set of arguments.
Grader = Callable[[Iterable[tuple[Any, ...]]], Iterator[pa.Table]]
_ROWS_PER_TASK = 4000


def cached_scores(folder: Folder, cache: ScoreCache) -> pl.DataFrame:
    tables = shards.scan(folder, [cache.subfolder], shards.row_groups)
    frames = [to_frame(table) for table in tables if table.schema.equals(cache.schema)]
    scores = pl.concat([to_frame(cache.schema.empty_table()), *frames], rechunk=False)
    return scores if scores["row_id"].n_unique() == len(scores) else scores.unique("row_id")


def grade(
    folder: Folder,
    suite: Suite[Any],
    rows: pl.DataFrame,
    items: pl.DataFrame,
    grader: Grader | None = None,
    thinking: bool = False,
) -> pl.DataFrame:
    """Scores for rows of the index, less any whose file a sweep has merged away meanwhile."""
    cache = ScoreCache(suite, thinking)
    tasks = (
        (
            folder,
            suite,
            file,
            part["position"].to_arrow(),
            items.join(part, on="item_key", how="semi").to_arrow(),
            thinking,
        )
        for (file,), of_file in rows.select("file", "position", "item_key").group_by("file")
        for part in of_file.sort("position").iter_slices(_ROWS_PER_TASK)
    )
    grader = grader or (_on_every_core if len(rows) > _ROWS_PER_TASK else _here)
    tables = [cache.schema.empty_table(), *grader(tasks)]
    # A run on a read-only or full disk can still be read.
    with suppress(StorageError):
        shards.write(folder, cache.subfolder, tables)
    return to_frame(pa.concat_tables(tables))


def in_window(futures: Iterable[Future[pa.Table]], width: int) -> Iterator[pa.Table]:
    """Submits lazily, so that only `width` tasks' arguments are in memory at once."""
    waiting: list[Future[pa.Table]] = []
    for future in futures:
        waiting.append(future)
        if len(waiting) >= width:
            yield waiting.pop(0).result()
    for future in waiting:
        yield future.result()


def _here(tasks: Iterable[tuple[Any, ...]]) -> Iterator[pa.Table]:
    return (score_rows(*task) for task in tasks)


def _on_every_core(tasks: Iterable[tuple[Any, ...]]) -> Iterator[pa.Table]:
    # Unlike multiprocessing, loky does not run the user's script again in each process.
    import loky

    cores = loky.cpu_count()
    with loky.ProcessPoolExecutor(cores, env={"PYTHONSAFEPATH": "1"}) as pool:
        yield from in_window((pool.submit(score_rows, *task) for task in tasks), 2 * cores)
