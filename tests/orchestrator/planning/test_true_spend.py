"""What a sweep records as spent is what the server's own counts come to."""

import json
from urllib.request import urlopen

import polars as pl
import pytest

from tests.orchestrator.sweeping import simulating, sweep


@pytest.mark.parametrize("provider", ["openai_responses", "anthropic"])
def test_a_conversation_is_billed_for_cache_reads_writes_and_its_tier(tmp_path, provider):
    price = "{input:1,output:1,cached_input:0.1,tiers:[{above:1,input:4,output:20}]}"
    settings = [
        f"model_defaults.provider={provider}",
        f"model_defaults.price={price}",
        "strategies=[calculator]",
    ]
    with simulating(prompt_cache=True) as server:
        result = sweep(tmp_path, server, *settings, samples=1)
        with urlopen(f"{server.url.removesuffix('/v1')}/sim/stats") as stats:
            counts = json.load(stats)["models"]["sim-m"]
    cached, written = counts["cached_tokens"], counts["cache_write_tokens"]
    assert (result.left, cached + written) == (0, counts["input_tokens"])
    assert cached and written
    bill = (cached * 0.4 + written * 5 + counts["output_tokens"] * 20) / 1e6
    assert result.spent.total == pytest.approx(bill)
    # The check of tools is paid for, and belongs to no row.
    assert 0.5 * bill < pl.read_parquet(tmp_path / "generations")["cost_usd"].sum() < bill
