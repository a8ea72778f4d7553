"""The generations of a study that have no verdict, which every answer accounts for."""

from collections.abc import Mapping

import polars as pl

WHY_UNMEASURED = (
    pl.when(status="failed")
    .then(pl.col("cause").cast(pl.String).fill_null("other"))
    .when(status="ok")
    .then(pl.lit("not scored"))
    .otherwise("status")
)


def by_cause(rows: pl.DataFrame) -> dict[str, int]:
    """Counts the column `unmeasured`, commonest first. It is null in a row that has a verdict."""
    counts = rows["unmeasured"].drop_nulls().value_counts()
    return dict(counts.sort("count", "unmeasured", descending=[True, False]).iter_rows())


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in counts.items())
