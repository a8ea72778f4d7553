"""Sweeps are killed in each state of a batch until they finish."""

import asyncio
import itertools
import multiprocessing
import os
import random
import signal
from collections import Counter

import pytest
from aiohttp import web

from orchestrator.store.batches import batch_records
from orchestrator.store.folder import Folder
from orchestrator.store.spend import spent_so_far
from tests.orchestrator.batch.sweeping import sweep, vendor
from tests.orchestrator.harness import PATIENCE_S, generations

pytestmark = pytest.mark.slow
SAMPLES, BUDGET = 3, 0.25
# Each is a call to the vendor or a write to the run, and whether the kill comes before or after its effect.
MOMENTS = [
    ("create", "before"),
    ("create", "after"),
    ("list", "after"),
    ("poll", "after"),
    ("batches/intent", "before"),
    ("batches/intent", "after"),
    ("batches/id", "before"),
    ("batches/id", "after"),
    ("calls/", "before"),
    ("calls/", "after"),
    ("batches/collected", "before"),
    ("batches/collected", "after"),
]
LAST_MOMENTS = [("shards/", "before"), ("shards/", "after")]
OWN_MOMENTS = {"openai": [("upload", "after"), ("download", "after")], "anthropic": [("download", "after")]}


def sweep_until(settings, place, when):
    """In a process of its own, which kills itself at a write."""
    write = Folder.write

    def write_or_die(folder, name, content):
        kind = name
        if name.startswith("batches/"):
            state = "collected" if b'"lines":[]' in content else "intent" if b'"id":null' in content else "id"
            kind = f"batches/{state}"
        if when == "after" or not kind.startswith(place):
            write(folder, name, content)
        if kind.startswith(place):
            os.kill(os.getpid(), signal.SIGKILL)

    Folder.write = write_or_die
    assert sweep(*settings)[0] == 0


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_kills_lose_nothing_repeat_nothing_and_keep_the_budget(provider, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "orchestrator.driver.batching"])
    moments = MOMENTS + OWN_MOMENTS.get(provider, [])
    random.Random(provider).shuffle(moments)
    # Only a batch in doubt is looked for in the list.
    moments.remove(("list", "after"))
    moments.insert(moments.index(("create", "after")) + 1, ("list", "after"))
    killed, process, moment = Counter(), None, None

    async def kill_at_call(step, request, handler):
        if step != moment[0]:
            return await handler(request)
        if moment[1] == "after":
            await handler(request)
        await asyncio.to_thread(os.kill, process.pid, signal.SIGKILL)
        return web.Response(status=502)

    with vendor(batch_s=0.02) as server:
        options = ["strategies=[calculator]", f"budget.usd={BUDGET}", "model_defaults.limits.timeout=1"]
        settings = [*server.settings(tmp_path, provider, SAMPLES, steps=14), *options, "score=false"]
        for moment in itertools.chain(moments, LAST_MOMENTS, [("never", "")]):
            process = context.Process(target=sweep_until, args=(settings, *moment))
            server.hook = kill_at_call
            process.start()
            process.join(PATIENCE_S)
            server.hook = None
            killed[moment] += process.exitcode == -signal.SIGKILL
            # The record on disk covers all that the vendor has taken on, at whatever moment the sweep died.
            billed = server.bill() if server.batch_sizes else 0
            assert billed - 1e-9 <= spent_so_far(Folder.at(tmp_path)).total <= BUDGET + 1e-9
        assert process.exitcode == 0 and set(+killed) == {*moments, *LAST_MOMENTS}
        rows = generations(tmp_path)
        assert rows["status"].to_list() == ["ok"] * SAMPLES and rows["generation_id"].n_unique() == SAMPLES
        assert sum(server.batch_sizes) == rows["calls"].sum()
        # The checks of tools go live, at the full price, and `bill` counts every token at half.
        in_batches = sum(record.confirmed_usd for record in batch_records(Folder.at(tmp_path)))
        live = spent_so_far(Folder.at(tmp_path)).total - in_batches
        assert in_batches == pytest.approx(rows["cost_usd"].sum()) == server.bill() - live / 2
