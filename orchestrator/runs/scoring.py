"""Gives every stored generation its scores: from the cache, or by grading what the cache lacks."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import chain, starmap
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.runs.thinking import as_reasoning
from orchestrator.store import shards
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.index import read_rows
from orchestrator.store.items import items_of
from orchestrator.store.rows import ARROW_TYPES, generation_of, to_table
from suites.base import Suite
from suites.errors import InputError
from suites.measures import Scalar

# Runs `score_rows` on each set of arguments.
Grader = Callable[[Iterable[tuple[Any, ...]]], Iterator[pa.Table]]
_ROWS_PER_TASK = 4000
_GRADED_COLUMNS = [
    "row_id",
    "item_key",
    "generation_id",
    "response",
    "reasoning",
    "finish_reason",
    "notes",
    "turns",
]


class ScoreCache:
    """The scores' folder and columns for one version of one suite's scorer.

    Cut-off replies of models that think first are graded a second time, as reasoning, into a cache of their
    own: a model's other replies may show that it does only after these were first graded.
    """

    def __init__(self, suite: Suite[Any], thinking: bool = False) -> None:
        self.suite, self.thinking = suite, thinking
        version = re.sub(r"[^\w.-]", "_", suite.scorer_version)
        self.subfolder = f"scores/{version}-thinking" if thinking else f"scores/{version}"
        self._names = tuple(suite.measures.scores)
        columns = [(name, ARROW_TYPES[column.kind]) for name, column in suite.measures.scores.items()]
        self.schema = pa.schema([("row_id", pa.int64()), *columns])

    def record(self, row_id: int, scores: Mapping[str, Scalar]) -> tuple[Scalar, ...]:
        return (row_id, *map(scores.__getitem__, self._names))

    def read(self, folder: Folder, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """Each `row_id` that has scores, with all of them or only those `columns`."""
        names = ["row_id", *columns] if columns else self.schema.names

        def read(_name: str, file: pq.ParquetFile) -> Iterator[pa.Table]:
            if file.schema_arrow.equals(self.schema):
                yield file.read(names, use_threads=False)

        none = shards.empty_table(self.schema).select(names)
        tables = chain([none], shards.scan(folder, [self.subfolder], read))
        scores = pl.concat(map(pl.DataFrame, tables), rechunk=False)
        return scores if scores["row_id"].n_unique() == len(scores) else scores.unique("row_id")

    def grade(
        self, folder: Folder, rows: pl.DataFrame, items: pl.DataFrame, grader: Grader | None
    ) -> pl.DataFrame:
        """Scores for rows of the index, less any whose file a sweep has merged away meanwhile."""
        tasks = (
            (self, folder, file, part["position"].to_arrow(), items.join(part, "item_key", "semi").to_arrow())
            for (file,), of_file in rows.select("file", "position", "item_key").group_by("file")
            for part in of_file.sort("position").iter_slices(_ROWS_PER_TASK)
        )
        grader = grader or (_on_every_core if len(rows) > _ROWS_PER_TASK else partial(starmap, score_rows))
        tables = [shards.empty_table(self.schema), *grader(tasks)]
        # A run on a read-only or full disk can still be read.
        with suppress(StorageError):
            shards.write(folder, self.subfolder, tables)
        return pl.DataFrame(pa.concat_tables(tables))


def score_rows(
    cache: ScoreCache, folder: Folder, file: str, positions: pa.Array, items: pa.Table
) -> pa.Table:
    """Grades the rows at those positions of one file. Gives none if the file was merged away meanwhile.

    In a `thinking` cache, a row that reads no differently for a model that thinks first gets null scores.
    """
    suite, records = cache.suite, []
    no_scores: dict[str, Scalar] = dict.fromkeys(suite.measures.scores)
    by_key = dict(zip(items["item_key"].to_pylist(), items_of(items), strict=True))
    with suppress(FileNotFoundError):
        for table in read_rows(folder, file, positions, _GRADED_COLUMNS):
            for row in table.to_pylist():
                try:
                    generation = as_reasoning(generation_of(row)) if cache.thinking else generation_of(row)
                    scores = suite.grade(by_key[row["item_key"]], generation) if generation else no_scores
                    records.append(cache.record(row["row_id"], scores))
                except Exception as error:
                    raise InputError(f"The suite cannot grade {row['generation_id']}: {error!r}") from error
    try:
        return to_table(records, cache.schema)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"A score does not fit the column that the suite declares: {error}") from error


def in_window(futures: Iterable[Future[pa.Table]], width: int) -> Iterator[pa.Table]:
    """Submits lazily, so that only `width` tasks' arguments are in memory at once."""
    waiting: list[Future[pa.Table]] = []
    for future in futures:
        waiting.append(future)
        if len(waiting) >= width:
            yield waiting.pop(0).result()
    for future in waiting:
        yield future.result()


def _on_every_core(tasks: Iterable[tuple[Any, ...]]) -> Iterator[pa.Table]:
    # Unlike multiprocessing, loky does not run the user's script again in each process.
    import loky

    cores = loky.cpu_count()
    with loky.ProcessPoolExecutor(cores, env={"PYTHONSAFEPATH": "1"}) as pool:
        yield from in_window((pool.submit(score_rows, *task) for task in tasks), 2 * cores)
