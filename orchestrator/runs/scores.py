"""The cache of scores. It can always be made again from the stored text."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from orchestrator.runs.thinking import as_reasoning
from orchestrator.store.folder import Folder
from orchestrator.store.index import read_rows
from orchestrator.store.items import items_of
from orchestrator.store.rows import ARROW_TYPES, generation_of, to_table
from suites.base import Suite
from suites.errors import InputError
from suites.measures import Scalar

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
        self.thinking = thinking
        self.subfolder = (
            "scores/" + re.sub(r"[^\w.-]", "_", suite.scorer_version) + ("-thinking" if thinking else "")
        )
        self._names = tuple(suite.measures.scores)
        columns = [(name, ARROW_TYPES[column.kind]) for name, column in suite.measures.scores.items()]
        self.schema = pa.schema([("row_id", pa.int64()), *columns])

    def record(self, row_id: int, scores: Mapping[str, Scalar]) -> tuple[Scalar, ...]:
        return (row_id, *map(scores.__getitem__, self._names))

    def table(self, records: Sequence[tuple[Scalar, ...]]) -> pa.Table:
        return to_table(records, self.schema)


def score_rows(
    folder: Folder, suite: Suite[Any], file: str, positions: pa.Array, items: pa.Table, thinking: bool = False
) -> pa.Table:
    """Grades the rows at those positions of one file. Gives none if the file was merged away meanwhile.

    With `thinking`, a row that reads no differently for a model that thinks first gets null scores.
    """
    cache, records = ScoreCache(suite), []
    no_scores: dict[str, Scalar] = dict.fromkeys(suite.measures.scores)
    by_key = dict(zip(items["item_key"].to_pylist(), items_of(items), strict=True))
    with suppress(FileNotFoundError):
        for table in read_rows(folder, file, positions, _GRADED_COLUMNS):
            for row in table.to_pylist():
                try:
                    generation = as_reasoning(generation_of(row)) if thinking else generation_of(row)
                    scores = suite.grade(by_key[row["item_key"]], generation) if generation else no_scores
                    records.append(cache.record(row["row_id"], scores))
                except Exception as error:
                    raise InputError(f"The suite cannot grade {row['generation_id']}: {error!r}") from error
    try:
        return cache.table(records)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"A score does not fit the column that the suite declares: {error}") from error
