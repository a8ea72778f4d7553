"""A run's rows, made ready for statistics."""

import polars as pl

from analysis.results import Results
from suites.errors import InputError, suggest
from suites.measures import is_simulated

# Working columns start with an underscore, so that no suite's axis or score can clash with them.
ITEM = "_item"
WEIGHT = "_weight"
SERIES = ("model", "strategy")  # what is never pooled unasked
CELL = (*SERIES, "steps")  # what early stopping stops

IS_OK = pl.col("status") == "ok"
IS_UNFINISHED = (pl.col("status") == "failed") | (pl.col("status") == "missing")

DTYPES: dict[type, pl.DataType] = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}
STORED = {"generation_id": str, "error": str, "input_tokens": int, "output_tokens": int, "cost_usd": float}
PREFERRED_BASELINE = "trace"


class Sample:
    """Models sort with the most accurate first, and strategies with the baseline first."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.measures = results.measures
        rows = _with_every_column(results).with_columns(
            pl.col("item_key").cast(pl.String).hash().alias(ITEM), _weight(results).alias(WEIGHT)
        )
        strategies = rows["strategy"].unique(maintain_order=True).cast(pl.String).to_list()
        self.strategies: list[str] = sorted(strategies, key=lambda name: name != PREFERRED_BASELINE)
        self.models = _ranked_models(rows, self.measures.headline, self.strategies[:1])
        self.rows = rows.with_columns(
            pl.col("model").cast(pl.String).cast(pl.Enum(self.models)),
            pl.col("strategy").cast(pl.String).cast(pl.Enum(self.strategies)),
        )
        self.repeats = rows["repeat"].n_unique()
        self.simulated = [model for model in self.models if is_simulated(model)]
        self._counts: dict[str, int] = dict(rows["status"].value_counts().iter_rows())

    @property
    def ok(self) -> pl.LazyFrame:
        return self.rows.lazy().filter(IS_OK)

    @property
    def stopped_early(self) -> bool:
        return self.results.precision is not None

    @property
    def unfinished(self) -> int:
        return self.count("failed") + self.count("missing")

    def count(self, status: str) -> int:
        return self._counts.get(status, 0)

    def check_name(self, column: str, name: str) -> None:
        """Refuses a model or strategy that the run does not hold."""
        names = self.models if column == "model" else self.strategies
        if name not in names:
            raise InputError(f"{self.results.name} has no {column} {name}. {suggest(name, names)}")


def _with_every_column(results: Results) -> pl.DataFrame:
    """A run that has stored nothing may lack the columns of stored rows, or their types."""
    kinds = STORED | {name: column.kind for name, column in results.measures.scores.items()}
    schema = results.rows.schema
    return results.rows.with_columns(
        pl.lit(None, DTYPES[kind]).alias(name)
        for name, kind in kinds.items()
        if schema.get(name, pl.Null) == pl.Null
    )


def _weight(results: Results) -> pl.Expr:
    """How many planned generations a row stands for, so that a cell that stopped sooner counts no less."""
    if results.precision is None:
        return pl.lit(1.0)
    return (pl.len() / IS_OK.sum().clip(lower_bound=1)).over(CELL)


def _ranked_models(rows: pl.DataFrame, headline: str, strategies: list[str]) -> list[str]:
    weight = pl.col(WEIGHT) * (IS_OK & pl.col("strategy").cast(pl.String).is_in(strategies))
    ranked = (
        rows.lazy()
        .group_by("model")
        .agg(hits=(weight * pl.col(headline)).sum(), total=weight.sum())
        .select(
            pl.col("model").cast(pl.String), rank=(pl.col("hits") / pl.col("total")).fill_nan(-1).round(9)
        )
        .sort("rank", "model", descending=[True, False])
    )
    return ranked.collect()["model"].to_list()
