"""Estimates the usage of loops that we hung up on. Servers send token counts last, so these have none."""

import polars as pl

from orchestrator.runs.run import StoredRun
from orchestrator.store.rows import OK
from providers.messages import FINISH_LOOP
from providers.tokens import likely_tokens

_TEXT = ("prompt", "response", "reasoning")


def with_estimated_usage(run: StoredRun, rows: pl.DataFrame) -> pl.DataFrame:
    """Fills in their tokens and cost from their text, and marks them in `usage_estimated`."""
    uncounted = (pl.col("finish_reason") == FINISH_LOOP) & pl.col("output_tokens").is_null()
    rows = rows.with_columns(usage_estimated=(uncounted & (pl.col("status") == OK)).fill_null(False))
    loops = rows.filter("usage_estimated").select("model", "row_id", "file", "position")
    prices = {label: entry.config.get("price", {}) for label, entry in run.manifest.models.items()}
    estimates = []
    for row in run.each_with_text(loops, _TEXT):
        sent, *written = (likely_tokens(row[name] or "") for name in _TEXT)
        price, cost = prices.get(row["model"], {}), None
        if price.get("input") is not None:
            cost = (sent * price["input"] + sum(written) * price["output"]) / 1e6
        estimates.append((row["row_id"], sent, sum(written), cost))
    if not estimates:
        return rows
    schema = {name: rows.schema[name] for name in ("row_id", "input_tokens", "output_tokens", "cost_usd")}
    return rows.update(pl.DataFrame(estimates, schema, orient="row"), on="row_id")
