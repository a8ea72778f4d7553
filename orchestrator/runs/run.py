"""Reads a run, finished or not. It takes no lock, and so works beside a sweep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from orchestrator.config.approvals import importing
from orchestrator.config.suite_loading import load_suite
from orchestrator.runs import user_columns
from orchestrator.runs.scoring import Grader, ScoreCache
from orchestrator.runs.thinking import IS_CUT_OFF, SERIES, thinking_series
from orchestrator.store.folder import Folder
from orchestrator.store.index import read_index, read_rows, winners
from orchestrator.store.items import item_files, items_of, read_items
from orchestrator.store.manifest import MANIFEST_FILE, Manifest
from orchestrator.store.rows import OK
from orchestrator.store.trust import check_suite
from suites.base import Item, Suite
from suites.errors import InputError
from suites.measures import Column, Measures

MISSING, SKIPPED = "missing", "skipped"
UNKNOWN = "unknown"
_TO_GRADE = ("row_id", "file", "position", "item_key")


class StoredRun:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        # Each model and strategy whose cut-off replies `scored` last took for reasoning.
        self.thinking = pl.DataFrame(schema=dict.fromkeys(SERIES, pl.String))

    @classmethod
    def open(cls, address: str | Path) -> "StoredRun":
        folder = Folder.at(address)
        if folder.local_path and folder.local_path.is_file():
            raise InputError(f"{address} is a file. Name a run's folder, the one that holds {MANIFEST_FILE}.")
        manifest = Manifest.load(folder)
        if manifest is None:
            raise InputError(f"There is no run at {address}: it has no {MANIFEST_FILE}.")
        return cls(folder, manifest)

    @property
    def name(self) -> str:
        return self.folder.address.rpartition("/")[2]

    @cached_property
    def suite(self) -> Suite[Any]:
        check_suite(self.manifest.suite, self.folder)
        suite = load_suite(self.manifest.suite)
        suite.may_run_code = all(importing(file).approved for file in suite.code_files().values())
        return suite

    def items(self, without: Sequence[str] = ()) -> pl.DataFrame:
        frames = {
            name: pl.DataFrame(read_items(self.folder, name, without)) for name in item_files(self.folder)
        }
        if not frames:
            raise InputError(f"{self.folder.address} has no items yet. Run its sweep again.")
        # An item's axes may change between sweeps, and a suite may gain some.
        replaced = {each.items for entry in self.manifest.models.values() for each in entry.earlier}
        replaced -= {each.items for each in self.manifest.planned}
        best_first = sorted(frames, key=lambda name: (name in replaced, -frames[name].width))
        axes = {name: axis for name, axis in self.suite.measures.axes.items() if name not in without}
        items = pl.concat((_with_axes(frames[name], axes) for name in best_first), how="diagonal_relaxed")
        items = items.unique("item_key", keep="first", maintain_order=True)
        return user_columns.with_plain_names(items, self.suite.measures)

    def grids(self) -> Iterator[list[Item]]:
        """The items of each of its files. A damaged one is passed over, since a sweep writes it again."""
        from suites.importing import is_known  # it brings in the table readers, which `status` does not need

        for name in item_files(self.folder):
            with suppress(InputError):
                yield list(filter(is_known, items_of(read_items(self.folder, name))))

    def restate_identity(self, suite: Suite[Any]) -> None:
        """Brings the identity that an earlier release stored up to date, so that the run can go on."""
        manifest = self.manifest
        if manifest.identity.get("suite") == suite.name:
            manifest.identity = dict(suite.restated_identity(manifest.identity, manifest.suite, self.grids()))

    @cached_property
    def measures(self) -> Measures:
        """The suite's, with the columns that come from the user's own files."""
        axes = self.items(without=["data", "sample", "dataset", "item_id", "steps"]).drop("item_key")
        return user_columns.extended(self.suite.measures, axes, self._outputs)

    @cached_property
    def _outputs(self) -> tuple[str, ...]:
        names = item_files(self.folder) if self.suite.measures.wrong_outputs else []
        return self.suite.outputs(*items_of(read_items(self.folder, names[0]).slice(0, 1))) if names else ()

    def stored(self, columns: Sequence[str] = ()) -> pl.DataFrame:
        """Each generation that counts, once, with where it stands on disk."""
        return self.without_withdrawn(self.every_stored(columns))

    def every_stored(self, columns: Sequence[str] = ()) -> pl.DataFrame:
        """`stored`, and the generations of cases that were withdrawn."""
        return winners(read_index(self.folder, columns))

    def without_withdrawn(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Leaves out what was asked about cases that have since been changed or removed. Imports stay."""
        if not (withdrawn := self.manifest.withdrawn):
            return rows
        return rows.filter(
            ~pl.col("item_key").is_in(withdrawn) | pl.col("model").is_in(self.manifest.imported)
        )

    def scored(self, columns: Sequence[str] = (), grader: Grader | None = None) -> pl.DataFrame:
        """`stored`, with the suite's scores."""
        while True:
            rows = self.stored([*columns, "finish_reason"])
            self.thinking = thinking_series(rows, self.manifest.models, self.each_with_text)
            cut_off = rows.filter(IS_CUT_OFF).join(self.thinking, on=SERIES, how="semi")
            scores = self._scores(rows.select(*_TO_GRADE, "status").filter(status=OK), grader, thinking=False)
            as_thought = self._scores(cut_off, grader, thinking=True)
            if scores is None or as_thought is None:
                continue
            as_thought = as_thought.filter(pl.any_horizontal(pl.exclude("row_id").is_not_null()))
            if len(as_thought):
                scores = pl.concat([scores.join(as_thought, on="row_id", how="anti"), as_thought])
            scores = scores.with_columns(user_columns.output_scores(self.suite.measures, self._outputs))
            return rows.join(scores, on="row_id", how="left")

    def _scores(self, rows: pl.DataFrame, grader: Grader | None, thinking: bool) -> pl.DataFrame | None:
        """The scores of these rows alone, or None if a sweep merged some away before they were graded."""
        cache = ScoreCache(self.suite, thinking)
        scores = cache.read(self.folder).join(rows.select("row_id"), on="row_id", how="semi")
        if len(scores) < len(rows):
            unscored = rows.join(scores.select("row_id"), on="row_id", how="anti")
            scores = pl.concat([scores, cache.grade(self.folder, unscored, self.items(), grader)])
        return scores if len(scores) >= len(rows) else None

    def with_text(self, rows: pl.DataFrame, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """`rows` a few at a time, with more of their columns from the disk."""
        left = rows
        while len(left):
            read = [left["row_id"].clear()]
            try:
                for (file,), part in left.sort("file", "position").group_by("file", maintain_order=True):
                    done = 0
                    for table in read_rows(self.folder, str(file), part["position"].to_arrow(), columns):
                        batch = part.slice(done, table.num_rows)
                        done += table.num_rows
                        read.append(batch["row_id"])
                        yield batch.hstack(pl.DataFrame(table))
                return
            except FileNotFoundError:
                # A sweep merged the file away, so look up where the rest now stand.
                places = self.stored().select("row_id", "file", "position")
                left = left.filter(~pl.col("row_id").is_in(pl.concat(read).implode()))
                left = left.drop("file", "position").join(places, on="row_id")

    def each_with_text(self, rows: pl.DataFrame, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
        """`with_text`, a row at a time."""
        return (row for batch in self.with_text(rows, columns) for row in batch.iter_rows(named=True))


def _with_axes(items: pl.DataFrame, axes: Mapping[str, Column]) -> pl.DataFrame:
    lacking = {name: axis for name, axis in axes.items() if name not in items.columns}
    return items.with_columns(
        pl.lit(UNKNOWN if axis.kind is str else None).alias(name) for name, axis in lacking.items()
    )
