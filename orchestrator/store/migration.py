"""Reads the rows of earlier releases as today's."""

import polars as pl
import pyarrow as pa

from orchestrator.store.rows import SCHEMA
from orchestrator.store.unfair import judged

VERDICT = ("status", "error", "cause", "doubt")


def is_current(schema: pa.Schema) -> bool:
    return "cause" in schema.names


def upgraded(table: pa.Table) -> pa.Table:
    """The rows with every column of VERDICT. An older table needs `unfair.JUDGED_COLUMNS`."""
    if is_current(table.schema):
        return table
    table = judged(table)
    cause = pl.Series(table["error"]).str.extract(r"^(\w+):").to_arrow().cast(pa.string())
    table = table.append_column("cause", cause).append_column("doubt", pa.nulls(len(table), pa.string()))
    return table.select([name for name in SCHEMA.names if name in table.column_names])
