"""Whole batch sweeps, checked against the server's own counts."""

import asyncio
import os
import signal
from pathlib import Path

import pytest
from aiohttp import web

from orchestrator.cli import main
from orchestrator.runs.run import StoredRun
from orchestrator.runs.status import status_of
from orchestrator.store.check_log import checks_so_far
from orchestrator.store.folder import Folder
from orchestrator.store.spend import spent_so_far
from providers.batch import BATCH_APIS
from providers.messages import Request
from suites.base import Generation, Strategy
from suites.strategies.catalog import SHARED, SharedStrategy
from tests.orchestrator.batch.sweeping import PROVIDERS, sweep, vendor
from tests.orchestrator.harness import generations

each_provider = pytest.mark.parametrize("provider", PROVIDERS)
each_vendor = pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
CALCULATOR = "strategies=[calculator]"


def spent(out):
    return spent_so_far(Folder.at(out))


def submit_and_leave(server, *settings):
    """Presses Ctrl-C at the first poll, which finds the batch still running."""

    async def interrupt(step, request, handler):
        if step == "poll":
            server.hook = None
            os.kill(os.getpid(), signal.SIGINT)
            return web.json_response({"error": "try later"}, status=503)
        return await handler(request)

    server.hook = interrupt
    with pytest.raises(KeyboardInterrupt):
        sweep(*settings, "model_defaults.limits.backoff=0.3")


@each_provider
def test_a_conversation_takes_a_round_for_each_turn_at_half_price(provider, tmp_path):
    with vendor() as server:
        assert sweep(*server.settings(tmp_path, provider), CALCULATOR)[0] == 0
        rows = generations(tmp_path)
        assert rows["status"].to_list() == ["ok"] * 4 and rows["latency_s"].is_null().all()
        assert server.batch_sizes == [4] * rows["calls"].max() and rows["calls"].max() > 1
        # The check of tools goes live, at the full price, and `bill` counts every token at half.
        (check,) = checks_so_far(Folder.at(tmp_path))
        assert rows["cost_usd"].sum() + check.cost_usd / 2 == pytest.approx(server.bill())
        assert rows["cost_usd"].sum() + check.cost_usd == pytest.approx(spent(tmp_path).total)


@each_vendor
def test_lost_replies_faults_and_expiry_cost_nothing_twice(provider, tmp_path):
    with vendor(lost_creates=0.6, server_errors=0.2, batch_expired=0.2, batch_s=0.03, seed=1) as server:
        left, said = sweep(*server.settings(tmp_path, provider, 12), "model_defaults.limits.attempts=30")
        assert left == 0 and "found the batch" in said
        assert len(generations(tmp_path)) == server.counts()["served"] == 12
        assert generations(tmp_path)["attempts"].sum() == sum(server.batch_sizes) > 12
        assert spent(tmp_path).total == pytest.approx(server.bill())


def test_votes_share_a_round_and_each_is_its_own_sample(tmp_path, monkeypatch):
    async def vote(item, ask):
        await asyncio.sleep(0.02)  # as when it waits for an embedding
        votes = await asyncio.gather(*(ask(Request.of("Say hello.")) for _ in range(3)))
        last = await ask(Request.of(f"Say hello after {[each.text for each in votes]}."))
        return Generation("|".join(each.text for each in (*votes, last)))

    monkeypatch.setitem(SHARED, "vote", SharedStrategy(lambda *_: Strategy(vote)))
    monkeypatch.setattr(BATCH_APIS["openai"], "most_requests", 5)
    with vendor() as server:
        settings = [*server.settings(tmp_path, samples=2), "strategies=[vote]", "decoding.temperature=1"]
        submit_and_leave(server, *settings)
        assert sweep(*settings)[0] == 0
        assert server.batch_sizes == [5, 1, 2]
    assert len(set("|".join(generations(tmp_path)["response"]).split("|"))) == 8


def test_results_that_are_cut_short_are_fetched_again_and_not_paid_for_again(tmp_path):
    kept_lines = [0, 2]

    async def cut(step, request, handler):
        response = await handler(request)
        if step == "download" and kept_lines:
            response.body = b"".join(response.body.splitlines(keepends=True)[: kept_lines.pop(0)])
        return response

    with vendor() as server:
        server.hook = cut
        assert sweep(*server.settings(tmp_path))[0] == 0
        assert server.batch_sizes == [4] and not kept_lines


def test_a_request_that_keeps_expiring_fails_after_its_attempts(tmp_path):
    with vendor(batch_expired=1) as server:
        assert sweep(*server.settings(tmp_path), "model_defaults.limits.attempts=3")[0] == 4
        assert server.batch_sizes == [4, 4, 4]
    assert set(generations(tmp_path)["error"]) == {'server_error: its batch ended as "expired"'}
    assert spent(tmp_path).total == 0


def test_a_filtered_reply_is_a_failed_row_that_keeps_its_text_and_its_cost(tmp_path):
    with vendor(filtered=1) as server:
        sweep(*server.settings(tmp_path))
        rows = generations(tmp_path)
        assert server.batch_sizes == [4] and rows["error"].str.starts_with("filtered").all()
        assert (rows["response"].str.len_chars() > 0).all()
        assert rows["cost_usd"].sum() == pytest.approx(server.bill()) == spent(tmp_path).total


def test_a_spent_quota_stops_the_model(tmp_path):
    with vendor(out_of_quota=True) as server:
        left, said = sweep(*server.settings(tmp_path))
        assert (left, server.batch_sizes) == (4, [4])
    assert "sim-m stopped" in said and "tokens per day" in said


def test_a_server_with_no_batch_api_is_named(tmp_path):
    with vendor() as server:
        left, said = sweep(*server.settings(tmp_path), f"models.endpoint.base_url={server.url}beta")
    assert left == 4 and "has no batch API" in said


@pytest.mark.parametrize(("limit", "value"), [("most_requests", 3), ("most_bytes", None)])
def test_batches_are_split_by_the_vendors_limits(limit, value, tmp_path, monkeypatch):
    sizes = []

    async def measure(step, request, handler):
        sizes.extend([request.content_length] * (step == "create"))
        return await handler(request)

    with vendor() as server:
        server.hook = measure
        if value is None:
            sweep(*server.settings(tmp_path / "whole", "anthropic", 7))
            value = sizes.pop() // 2
        monkeypatch.setattr(BATCH_APIS["anthropic"], limit, value)
        assert sweep(*server.settings(tmp_path / "split", "anthropic", 7))[0] == 0
        assert server.batch_sizes[-3:] == [3, 3, 1]


def test_a_request_too_large_for_any_batch_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(BATCH_APIS["openai"], "most_bytes", 100)
    with vendor() as server:
        assert sweep(*server.settings(tmp_path))[0] == 4 and not server.batch_sizes
    assert generations(tmp_path)["error"].str.contains("larger than a batch").all()


@each_vendor
def test_a_full_queue_means_smaller_batches(provider, tmp_path):
    with vendor(batch_queue=3, batch_s=0.03) as server:
        assert sweep(*server.settings(tmp_path, provider, 10))[0] == 0
        assert sum(server.batch_sizes) == 10 and set(generations(tmp_path)["attempts"]) == {1}


def test_a_create_call_that_took_no_effect_is_repeated_only_after_a_wait(tmp_path):
    steps = []

    async def fail_once(step, request, handler):
        steps.append(step)
        return web.Response(status=502) if steps == ["upload", "create"] else await handler(request)

    with vendor() as server:
        server.hook = fail_once
        assert sweep(*server.settings(tmp_path), "model_defaults.limits.timeout=0.5")[0] == 0
        assert server.batch_sizes == [4] and steps.count("list") > 1
        assert spent(tmp_path).total == pytest.approx(server.bill())


def test_submit_look_and_collect(tmp_path, capsys, monkeypatch):
    key = "sk-a-secret-of-some-length"
    monkeypatch.setenv("BATCH_KEY", key)
    with vendor(api_key=key) as server:
        settings = [*server.settings(tmp_path), "models.endpoint.api_key_env=BATCH_KEY"]
        submit_and_leave(server, *settings)
        (batch,) = status_of(StoredRun.open(tmp_path))["models"]["sim-m"]["batches"]
        assert batch["requests"] == 4 and batch["held_usd"] == spent(tmp_path).unconfirmed > server.bill()
        assert main(["status", str(tmp_path)]) == 0
        assert f"4 requests wait in the batch {batch['id']}" in capsys.readouterr().out
        assert not any(key.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        assert main(["resume", str(tmp_path)]) == 0
        assert server.batch_sizes == [4] and len(generations(tmp_path)) == 4


def test_replies_for_a_narrowed_grid_are_kept(tmp_path):
    with vendor() as server:
        submit_and_leave(server, *server.settings(tmp_path))
        assert sweep(*server.settings(tmp_path, samples=1))[0] == 0
        assert sweep(*server.settings(tmp_path))[0] == 0
        assert server.batch_sizes == [4] and len(generations(tmp_path)) == 4


def test_a_batch_that_the_vendor_does_not_know_is_not_given_up_unasked(tmp_path):
    with vendor() as server:
        submit_and_leave(server, *server.settings(tmp_path))
    with vendor() as server:
        left, said = sweep(*server.settings(tmp_path))
        (record,) = Path(tmp_path, "batches").iterdir()
        assert left == 4 and f"delete batches/{record.name}" in said and not server.batch_sizes
        record.unlink()
        assert sweep(*server.settings(tmp_path))[0] == 0


@pytest.mark.parametrize(
    ("strategy", "covered"), [("trace", 40), pytest.param("calculator", 20, marks=pytest.mark.slow)]
)
def test_a_budget_is_kept_and_buys_finished_generations(strategy, covered, tmp_path):
    """What is left unspent is about the hold of one call, which is several times its cost."""
    options = f"strategies=[{strategy}]", "decoding.max_tokens=200"
    with vendor() as server:
        sweep(*server.settings(tmp_path / "free", samples=2), *options)
        budget = server.bill() / 2 * covered
    with vendor() as server:
        _, said = sweep(*server.settings(tmp_path / "held", samples=60), *options, f"budget.usd={budget}")
        assert server.bill() <= budget and "leaves too little" in said
        assert len(generations(tmp_path / "held")) >= 0.8 * covered


def test_early_stopping_sends_only_what_each_look_needs(tmp_path):
    with vendor() as server:
        assert sweep(*server.settings(tmp_path, samples=400), "savers.precision=0.1")[0] == 0
        assert sum(server.batch_sizes) == len(generations(tmp_path)) < 400


@pytest.mark.slow
def test_switching_batch_off_abandons_nothing_and_shares_the_budget(tmp_path):
    with vendor() as server:
        submit_and_leave(server, *server.settings(tmp_path), CALCULATOR)
        # A check goes live, at the full price, and `bill` counts every token at half.
        first_turns = server.bill() - sum(each.cost_usd for each in checks_so_far(Folder.at(tmp_path))) / 2
        other = f"+models.other={{model:sim-other,base_url:{server.url},batch:true}}"
        settings = [*server.settings(tmp_path, samples=6), CALCULATOR, other, "budget.usd=5"]
        assert sweep(*settings, "models.endpoint.batch=false")[0] == 0
        rows = generations(tmp_path)
        (live,) = (each for each in checks_so_far(Folder.at(tmp_path)) if each.model == "sim-other")
        assert len(rows) == 12
        assert server.counts("sim-other")["served"] == sum(server.batch_sizes[1:]) + live.calls
        checks = sum(
            each["calls"] for each in status_of(StoredRun.open(tmp_path))["models"]["sim-m"]["checks"]
        )
        assert server.counts()["served"] == rows.filter(model="sim-m")["calls"].sum() + checks
        bill = server.bill(factor=1) - first_turns + server.bill("sim-other") + live.cost_usd / 2
        assert spent(tmp_path).total == pytest.approx(bill)


@pytest.mark.slow
def test_live_and_batch_models_spend_one_budget_between_them(tmp_path):
    budget = 0.05
    with vendor(batch_s=0.2) as server:
        other = f"+models.other={{model:sim-other,base_url:{server.url}}}"
        options = [other, "decoding.max_tokens=200", f"budget.usd={budget}"]
        assert sweep(*server.settings(tmp_path, samples=100), *options)[0] > 0
        bill = server.bill() + server.bill("sim-other", factor=1)
        assert 0.85 * budget < bill <= budget and spent(tmp_path).total == pytest.approx(bill)
        assert generations(tmp_path)["model"].value_counts()["count"].min() >= 10


def test_after_a_resume_the_accuracy_so_far_covers_what_was_stored_before(tmp_path):
    with vendor() as server:
        sweep(*server.settings(tmp_path, samples=5))
        said = sweep(*server.settings(tmp_path, samples=7))[1]
        assert "7/7 done, 0 failed, 100% of 7 correct so far" in said
        narrowed = sweep(*server.settings(tmp_path, samples=2), "repeats=2")[1]
    assert "4/4 done, 0 failed, 100% of 4 correct so far" in narrowed
