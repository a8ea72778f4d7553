"""The commonest value of a text score, with its count and with any that tie."""

from collections.abc import Sequence

import polars as pl

from analysis.statistics.sample import SERIES, WEIGHT
from analysis.tables.display import Row

_MOST_NAMED = 3


def commonest(rows: pl.LazyFrame, column: str, by: Sequence[str] = SERIES) -> dict[tuple[str, ...], Row]:
    """For each group: the `names` that lead, the `count` of each, and the `total` that have any value."""
    counts = rows.drop_nulls(column).group_by(*by, column).agg(pl.len(), pl.col(WEIGHT).sum().round(9))
    leads = pl.col(WEIGHT) == pl.col(WEIGHT).max()
    found = counts.group_by(by).agg(
        names=pl.col(column).cast(pl.String).filter(leads).sort(),
        count=pl.col("len").filter(leads).min(),
        total=pl.col("len").sum(),
    )
    return {tuple(row[key] for key in by): row for row in found.collect().to_dicts()}


def tally(row: Row) -> str:
    """Such as `step_error (12 of 30)`, or `a tie of fee and vat (4 each of 11)`."""
    names: Sequence[str] = row["names"]
    if len(names) == 1:
        return f"{names[0]} ({row['count']:,} of {row['total']:,})"
    named = names[:_MOST_NAMED]
    *first, last = named if len(names) == len(named) else [*named, f"{len(names) - len(named):,} more"]
    return f"a tie of {', '.join(first)} and {last} ({row['count']:,} each of {row['total']:,})"
