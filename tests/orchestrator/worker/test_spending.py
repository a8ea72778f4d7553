"""A budget buys whole generations, and counts every kind of call."""

import asyncio
import resource

import pytest
from aiohttp import web

from providers.failures import RequestError
from tests.orchestrator.harness import Server, grid, models, on_both_placements, scripted, serving
from tests.orchestrator.sweeping import chat, sweep_with

# A reply costs $0.02, and at its cap would cost $0.04.
PRICED = {"price__input": 0, "price__output": 1000, "decoding__max_tokens": 40, "limits__rpm": 10**6}


@on_both_placements
@pytest.mark.parametrize(("calls", "covered"), [(16, 31), (40, 3), (2, 12)])
def test_a_budget_buys_about_as_many_generations_as_it_covers(tmp_path, calls, covered, placement):
    budget = covered * calls * 0.02
    with scripted() as server:
        done = sweep_with(
            tmp_path,
            [*models(server, "m", **PRICED), *grid(200), *placement, f"budget.usd={budget}"],
            chat(calls),
        )
    assert "leaves too little" in done.stopped
    assert len(done.rows) == len(done.ok) >= covered - 1
    assert done.spent.total == pytest.approx(len(server.bodies) * 0.02)
    assert done.spent.total <= budget


@on_both_placements
def test_a_gentle_stop_leaves_nothing_unconfirmed(tmp_path, placement):
    async def slowly(*_):
        await asyncio.sleep(0.3)

    with scripted(slowly) as server:
        settings = [*models(server, "m", price__input=3, price__output=15), *grid(80), "budget.usd=25"]
        settings += placement
        first = sweep_with(tmp_path, settings, stop_when=lambda: len(server.bodies) >= 1)
        assert (len(first.ok), first.spent.unconfirmed) == (len(server.bodies), 0)
        done = sweep_with(tmp_path, settings)
    assert len(done.ok) == len(server.bodies) == 80
    assert done.spent.total == pytest.approx(80 * (100 * 3 + 20 * 15) / 1e6)


def test_few_open_files_mean_fewer_requests_in_flight(tmp_path, monkeypatch):
    in_flight = [0]

    async def count(*_):
        in_flight.append(in_flight[-1] + 1)
        await asyncio.sleep(0.1)
        in_flight.append(in_flight[-1] - 1)

    monkeypatch.setattr(resource, "getrlimit", lambda _: (106, 106))
    with scripted(count) as server:
        done = sweep_with(
            tmp_path, [*models(server, "m", limits__concurrency=600, limits__rpm=10**6), *grid(30)]
        )
    assert (len(done.ok), max(in_flight)) == (30, 10)


@pytest.fixture
def searching(tmp_path):
    """Each text costs a cent to embed. The manual has two passages, and there are three cases."""
    server, app = Server(None), web.Application()
    server.embedded = []

    async def embed(request):
        texts = (await request.json())["input"]
        server.embedded += texts
        data = [{"index": at, "embedding": [len(text), 0.1]} for at, text in enumerate(texts)]
        return web.json_response({"data": data, "usage": {"prompt_tokens": 10 * len(texts)}})

    app.router.add_post("/v1/chat/completions", server.handle)
    app.router.add_post("/v1/embeddings", embed)
    (tmp_path / "manual.md").write_text("# 1 Theft\n\nAdd 1.\n\n# 2 Fraud\n\nAdd 2.\n")
    (tmp_path / "cases.csv").write_text("input,answer\na theft,1\na fraud,2\nboth,3\n")
    with serving(app) as server.url:
        server.settings = [
            *models(server, "m", price__input=0, price__output=0),
            *("suite=manual", f"suite.manual={tmp_path}/manual.md", f"suite.cases={tmp_path}/cases.csv"),
            *(f"embeddings.base_url={server.url}", "embeddings.model=e", "embeddings.price.input=1000"),
        ]
        yield server


def test_embeddings_are_paid_for_once_and_counted(tmp_path, searching):
    assert sweep_with(tmp_path / "run", searching.settings).spent.total == pytest.approx(0.05)
    again = sweep_with(tmp_path / "run", [*searching.settings, "repeats=2"])
    assert (len(again.ok), len(searching.embedded)) == (6, 5)
    assert again.spent.total == pytest.approx(0.05)


@on_both_placements
def test_embeddings_stop_at_the_budget(tmp_path, searching, placement):
    searching.settings += placement
    with pytest.raises(RequestError, match="too little for the embeddings"):
        sweep_with(tmp_path / "run", [*searching.settings, "budget.usd=0.01"])
    assert not searching.embedded
    short = sweep_with(tmp_path / "run", [*searching.settings, "budget.usd=0.049"])
    assert "too little for an embedding" in short.stopped
    assert len(searching.embedded) * 0.01 == pytest.approx(short.spent.total)
    assert 0 < short.spent.total <= 0.049
    assert len(sweep_with(tmp_path / "run", [*searching.settings, "budget.usd=1"]).ok) == 3
    assert len(searching.embedded) == 5
