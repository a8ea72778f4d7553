"""A run's rows, made ready for statistics."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from analysis.answers import Horizon
from analysis.results import Results
from suites.errors import InputError, suggest
from suites.measures import is_simulated
from suites.ordering import natural, with_numbered_together

# Working columns start with an underscore, so that no suite's axis or score can clash with them.
ITEM = "_item"
# An item weighs 1, and more where early stopping has it stand for others. Its rows share that weight.
ITEM_WEIGHT = "_item_weight"
WEIGHT = "_weight"
SHARED = "_shared"
SERIES = ("model", "strategy")  # what is never pooled unasked
CELL = (*SERIES, "steps")  # what early stopping stops

HAS_LENGTH = pl.col("steps") > 0  # a length of 0 stands for one that is not known
IS_OK = pl.col("status") == "ok"
IS_UNFINISHED = (pl.col("status") == "failed") | (pl.col("status") == "missing")
IS_DOUBTED = pl.col("doubt").is_not_null()

DTYPES: dict[type, pl.DataType] = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}
STORED = {
    "finish_reason": str,
    "input_tokens": int,
    "output_tokens": int,
    "cost_usd": float,
    "usage_estimated": bool,
    "latency_s": float,
    "elapsed_s": float,
    "logged_at": str,
    "attempts": int,
    "error": str,
    "cause": str,
    "doubt": str,
    "served_model": str,
    "generation_id": str,
}
PREFERRED_BASELINE = "trace"


class Sample:
    """Models sort with the most accurate first, and strategies with the baseline first.

    Names that differ only in their numbers, as those of checkpoints do, stand together in their own order.
    """

    def __init__(self, results: Results) -> None:
        self.results = results
        self.measures = results.measures
        rows = _with_every_column(results).with_columns(pl.col("item_key").cast(pl.String).hash().alias(ITEM))
        # A reply that scored right leaves nothing in doubt.
        is_wrong = ~pl.col(self.measures.headline).fill_null(False)
        rows = rows.with_columns(doubt=pl.when(IS_OK & is_wrong).then("doubt"))
        self.repeats = _most_tries(rows)
        rows = self.weighed(rows.lazy(), IS_OK).collect()
        study = results.study
        self.searches: dict[tuple[str, str], Horizon] = {
            (each.model, each.strategy): each for each in (study.horizons if study else ())
        }
        self.searched_for = study.searched_for if study else None
        self.searched_score = self.searched_for.score if self.searched_for else None
        self.judged_by = self.searched_score or self.measures.headline  # the score that failures go by
        self.is_searched = study.is_searched() if study else pl.lit(False)
        self.is_pilot = study.is_pilot() if study else pl.lit(False)
        strategies = rows["strategy"].unique(maintain_order=True).cast(pl.String).to_list()
        strategies.sort(key=lambda name: name != PREFERRED_BASELINE)
        self.strategies: list[str] = strategies[:1] + with_numbered_together(strategies[1:])
        self.ranked = _ranked_models(rows, self.measures.headline, strategies[:1])
        if self.searches:
            self.ranked = _ranked_by_horizon(self.ranked, list(self.searches.values()))
        self.models = results.axis.in_order(with_numbered_together(self.ranked))
        worded = [name for name, axis in self.measures.axes.items() if axis.kind is str]
        self.rows = rows.with_columns(
            pl.col("model").cast(pl.String).cast(pl.Enum(self.models)),
            pl.col("strategy").cast(pl.String).cast(pl.Enum(self.strategies)),
            *(_in_reading_order(rows, name) for name in ("dataset", *worded)),
        )
        self.has_lengths: bool = rows.select(HAS_LENGTH.any()).item()
        self.simulated = [model for model in self.models if is_simulated(model)]
        self._counts: dict[str, int] = dict(rows["status"].value_counts().iter_rows())

    @property
    def ok(self) -> pl.LazyFrame:
        return self.rows.lazy().filter(IS_OK)

    def weighed(self, rows: pl.LazyFrame, counted: pl.Expr, by: Sequence[str] = ()) -> pl.LazyFrame:
        """Weighs the `counted` ones of a run's planned rows, so that every item counts alike in each group.

        A length that stopped early keeps the weight of all its planned items.
        """
        item_weight = pl.lit(1.0)
        if self.stopped_early:
            seen = pl.col(ITEM).filter(counted).n_unique().clip(lower_bound=1)
            item_weight = (pl.col(ITEM).n_unique() / seen).over(CELL)
        tries = counted.sum().clip(lower_bound=1).over(*SERIES, ITEM, *by) if self.repeats > 1 else 1
        weighed = rows.with_columns(item_weight.alias(ITEM_WEIGHT))
        return weighed.with_columns((pl.col(ITEM_WEIGHT) * counted / tries).alias(WEIGHT))

    def reweighed(self, rows: pl.LazyFrame, by: Sequence[str] = ()) -> pl.LazyFrame:
        """Gives each item its whole weight again in each group, after some of its scored rows have gone."""
        if self.repeats == 1:
            return rows
        return rows.with_columns((pl.col(ITEM_WEIGHT) / pl.len().over(*SERIES, ITEM, *by)).alias(WEIGHT))

    def poolable(self, by: Sequence[str] = ()) -> pl.LazyFrame:
        """The scored rows that may be grouped so. A search chose its lengths, so they are never pooled."""
        return self.ok if "steps" in by else self.ok.filter(~self.is_searched)

    @cached_property
    def by_content(self) -> pl.DataFrame:
        """The rows, with each item known by its inputs and reference, as it is in any other run."""
        content = pl.col("item_key").cast(pl.String).replace(self.results.content_keys())
        return self.rows.with_columns(content.hash().alias(ITEM))

    @cached_property
    def unscored(self) -> dict[str, pl.Expr]:
        """For each score of success that some scored rows lack, those rows. They count as wrong.

        A strategy under which no row has the score, as one that asks for no steps, has no such rate at all.
        """
        found = {}
        for name, column in self.measures.scores.items():
            is_share = column.kind is float and name in self.measures.summary
            if name in self.measures.flags or not (column.kind is bool or is_share):
                continue
            values = self.rows[name]
            if 0 < values.count() < self.count("ok") and values.cast(pl.Float64).is_between(0, 1).all():
                having = self.rows["strategy"].filter(values.is_not_null()).unique().to_list()
                found[name] = IS_OK & pl.col(name).is_null() & pl.col("strategy").is_in(having)
        return found

    @cached_property
    def has_uneven_items(self) -> bool:
        """Whether some model has more rows for some of its items than for others."""
        if self.repeats == 1:
            return False
        tries = self.rows.group_by(*SERIES, ITEM).len()
        return bool(tries.select((pl.col("len").n_unique().over(SERIES) > 1).any()).item())

    @cached_property
    def paths(self) -> pl.DataFrame:
        """For each `item_key` whose procedure has branches or loops, the steps in them that it `reached`."""
        found = [
            (key, [name for name in steps if steps[name]])
            for key, steps in self.results.optional_steps()
            if steps
        ]
        return pl.DataFrame(found, {"item_key": pl.String, "reached": pl.List(pl.String)}, orient="row")

    @property
    def stopped_early(self) -> bool:
        return self.results.precision is not None

    @property
    def unfinished(self) -> int:
        return self.count("failed") + self.count("missing")

    @cached_property
    def grid(self) -> pl.DataFrame:
        """Every combination of dataset and axes that the run has."""
        return self.rows.lazy().select("dataset", *self.measures.axes).unique().collect()

    @cached_property
    def cells(self) -> pl.DataFrame:
        return self.cells_of(self.ok)

    def cells_of(self, rows: pl.LazyFrame) -> pl.DataFrame:
        """Each strategy's cells. One is SHARED if every model with rows under the strategy has some there."""
        # Early stopping draws from all of a length's datasets at random, so there the length is the cell.
        keys = ["strategy", "steps"] if self.stopped_early else ["strategy", "dataset", "steps"]
        present = rows.select(*keys, "model").unique().collect()
        everywhere = pl.len().over(keys) == pl.col("model").n_unique().over("strategy")
        return present.select(*keys, everywhere.alias(SHARED)).unique()

    def count(self, status: str) -> int:
        return self._counts.get(status, 0)

    def check_name(self, column: str, name: str) -> None:
        """Refuses a model or strategy that the run does not hold."""
        names = self.models if column == "model" else self.strategies
        if name not in names:
            raise InputError(f"{self.results.name} has no {column} {name}. {suggest(name, names)}")


def _with_every_column(results: Results) -> pl.DataFrame:
    """A run that has stored nothing may lack the columns of stored rows, or their types."""
    kinds = (
        {"finished_at": int}
        | STORED
        | {name: column.kind for name, column in results.measures.scores.items()}
    )
    schema = results.rows.schema
    return results.rows.with_columns(
        pl.lit(None, DTYPES[kind]).alias(name)
        for name, kind in kinds.items()
        if schema.get(name, pl.Null) == pl.Null
    )


def _most_tries(rows: pl.DataFrame) -> int:
    if rows["repeat"].n_unique() <= 1:
        return 1
    return int(rows.group_by(*SERIES, ITEM).len().select(pl.max("len")).item())


def _in_reading_order(rows: pl.DataFrame, name: str) -> pl.Expr:
    """Names for bands of lengths sort by length, and any others by their words and numbers."""
    pairs = rows.lazy().select(name, "steps").unique().drop_nulls().sort("steps").collect()
    values = pairs[name].cast(pl.String).unique(maintain_order=True).to_list()
    if not pairs["steps"].is_unique().all():
        values.sort(key=natural)
    return pl.col(name).cast(pl.String).cast(pl.Enum(values))


def _ranked_by_horizon(models: list[str], searches: list[Horizon]) -> list[str]:
    """By each model's first search. Those that had none keep their order, at the end."""
    reach: dict[str, float] = {}
    for each in searches:
        reach.setdefault(each.model, each.horizon or each.low)
    return sorted(models, key=lambda model: (-reach[model], model) if model in reach else (1, ""))


def _ranked_models(rows: pl.DataFrame, headline: str, strategies: list[str]) -> list[str]:
    """On the cells that they share, if any, so that none leads for having had only the short items."""
    counts = IS_OK & pl.col("strategy").cast(pl.String).is_in(strategies)
    cells = rows.lazy().filter(counts).select("dataset", "steps", "model").unique().collect()
    shared = cells.filter(pl.len().over("dataset", "steps") == pl.col("model").n_unique())
    counted = rows.lazy()
    if 0 < len(shared) < len(cells):
        marks = shared.select("dataset", "steps", pl.lit(True).alias(SHARED)).unique()
        counted = counted.join(marks.lazy(), on=["dataset", "steps"], how="left")
        counts &= pl.col(SHARED).is_not_null()
    weight = pl.col(WEIGHT) * counts
    ranked = (
        counted.group_by("model")
        .agg(hits=(weight * pl.col(headline)).sum(), total=weight.sum())
        .select(
            pl.col("model").cast(pl.String), rank=(pl.col("hits") / pl.col("total")).fill_nan(-1).round(9)
        )
        .sort("rank", "model", descending=[True, False])
    )
    return ranked.collect()["model"].to_list()
