"""No answered call is paid for twice, whatever the strategy does."""

import asyncio
import itertools
import json
import os
import random
import time
import tracemalloc
from collections import Counter

import pytest
from aiohttp import web

from orchestrator.runs.run import StoredRun
from orchestrator.runs.scoring import ScoreCache
from orchestrator.store.calls import StoredCall
from orchestrator.store.folder import Folder
from orchestrator.store.index import read_index
from orchestrator.store.rows import Row
from orchestrator.worker.transcript import Transcript
from providers.messages import Message, Reply, Request
from suites.base import Generation
from tests.orchestrator.harness import grid, models, on_both_placements, reply, scripted
from tests.orchestrator.sweeping import chat, simulating, sweep_with

FAST = {"limits__rpm": 10**6, "limits__backoff": 0}


@pytest.fixture
def server():
    """No two of its replies are alike, and they come in no fixed order."""
    numbers, delays = itertools.count(), random.Random(1)

    async def numbered(*_):
        await asyncio.sleep(delays.uniform(0.005, 0.03))
        return reply(f"reply {next(numbers)}")

    with scripted(numbered) as server:
        yield server


def in_two_parts(out, server, run, first_part, *overrides, samples=4):
    settings = [*models(server, "m", **FAST), *grid(samples), *overrides]
    first = sweep_with(out, settings, run, stop_when=lambda: len(server.bodies) >= first_part)
    assert len(first.ok) == len(first.rows) < samples
    return sweep_with(out, settings, run)


@on_both_placements
def test_a_stopped_conversation_goes_on_where_it_was(tmp_path, server, placement):
    done = in_two_parts(tmp_path, server, chat(8), 14, *placement)
    assert len(server.bodies) == 4 * 8
    assert done.ok.select("calls", "output_tokens").rows() == [(8, 160)] * 4
    said = [turn["response"] for turns in done.ok["turns"] for turn in json.loads(turns)]
    assert sorted(said) == sorted(f"reply {number}" for number in range(32))
    assert not list((tmp_path / "calls").iterdir())


@pytest.mark.parametrize("together", ["gather", "as_completed", "task_group"])
def test_identical_concurrent_votes_are_each_paid_once_and_each_counted_once(tmp_path, server, together):
    async def vote(item, ask):
        state = item.item_id
        for _ in range(5):
            votes = [ask(Request.of(state)) for _ in range(3)]
            if together == "gather":
                replies = await asyncio.gather(*votes, return_exceptions=True)
            elif together == "as_completed":
                replies = [await each for each in asyncio.as_completed(votes)]
            else:
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(each) for each in votes]
                replies = [task.result() for task in tasks]
            state += "".join(f"|{each.text}" for each in replies)
        return Generation(state)

    done = in_two_parts(tmp_path, server, vote, 30, "model_defaults.limits.concurrency=5", "decoding.seed=1")
    assert len(server.bodies) == 4 * 15
    assert len({vote for state in done.ok["response"] for vote in state.split("|")[1:]}) == 4 * 15
    assert (
        len({(prompt, body["seed"]) for prompt, body in zip(server.prompts, server.bodies, strict=True)})
        == 60
    )


def test_a_strategy_that_asks_differently_each_time_gets_no_reply_to_another_question(tmp_path):
    async def echo(body, _):
        await asyncio.sleep(0.01)
        return reply(body["messages"][0]["content"])

    async def erratic(item, ask):
        prompts = [item.item_id, *(os.urandom(4).hex() for _ in range(4))]
        return Generation(str([(await ask(Request.of(each))).text for each in prompts] == prompts))

    with scripted(echo) as server:
        done = in_two_parts(tmp_path, server, erratic, 10)
    assert done.ok["response"].to_list() == ["True"] * 4
    assert set(Counter(server.prompts).values()) == {1}


def test_replies_of_another_model_under_the_same_label_are_not_replayed(tmp_path, server):
    label = "models.endpoint.label=mine"
    sweep_with(
        tmp_path, [*models(server, "old", **FAST), label, *grid(2)], chat(8), lambda: len(server.bodies) > 4
    )
    sweep_with(tmp_path, [*models(server, "new", **FAST), label, *grid(2)], chat(8))
    assert Counter(body["model"] for body in server.bodies)["new"] == 16


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_tool_calls_and_signed_thinking_are_replayed_as_they_came(tmp_path, provider):
    with simulating() as server:
        settings = [
            *models(server, "sim-m", provider=provider, **FAST),
            *grid(1, 8),
            "strategies=[calculator]",
        ]
        whole = sweep_with(tmp_path / "whole", settings)
        calls, server.requests = whole.ok["calls"][0], 0
        assert not len(sweep_with(tmp_path / "parts", settings, stop_when=lambda: server.requests >= 6).rows)
        parts = sweep_with(tmp_path / "parts", settings)
    checks = sum(json.loads(path.read_text())["calls"] for path in tmp_path.glob("parts/checks/*"))
    assert server.requests == calls + checks
    assert parts.ok.select("response", "output_tokens").equals(whole.ok.select("response", "output_tokens"))


def test_a_failed_call_keeps_the_replies_before_it_and_beside_it(tmp_path):
    async def refuse_one(body, _):
        if refusing and body["messages"][0]["content"] == "b":
            return web.json_response({"error": {"message": "not this one"}}, status=400)
        await asyncio.sleep(0.1)

    async def branches(_, ask):
        await ask(Request.of("first"))
        return Generation.of((await asyncio.gather(*(ask(Request.of(each)) for each in "abc")))[0])

    with scripted(refuse_one) as server:
        settings, refusing = [*models(server, "m", **FAST), *grid(1)], True
        assert sweep_with(tmp_path, settings, branches).rows["status"].to_list() == ["failed"]
        refusing = False
        assert sweep_with(tmp_path, settings, branches).ok["calls"].to_list() == [4]
    assert Counter(server.prompts) == {"first": 1, "a": 1, "b": 2, "c": 1}


def test_votes_that_a_strategy_cancels_give_their_slots_back(tmp_path, server):
    async def first_wins(item, ask):
        for turn in range(3):
            tasks = [asyncio.create_task(ask(Request.of(f"{item.item_id} {turn}"))) for _ in range(4)]
            done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in pending:
                task.cancel()
        return Generation.of(done.pop().result())

    settings = [*models(server, "m", limits__concurrency=3, **FAST), *grid(5)]
    assert len(sweep_with(tmp_path, settings, first_wins).ok) == 5


def test_a_strategy_that_raises_after_its_reply_stops_and_its_replies_serve_once_it_is_mended(
    tmp_path, server
):
    async def broken(item, ask):
        await chat(1)(item, ask)
        raise KeyError("oops")

    settings = [*models(server, "m", limits__concurrency=4, **FAST), *grid(40)]
    assert "KeyError('oops')" in sweep_with(tmp_path, settings, broken).stopped
    assert len(server.bodies) <= 12
    assert len(sweep_with(tmp_path, settings, chat(1)).ok) == len(server.bodies) == 40


def test_one_call_generations_write_no_call_log(tmp_path, server):
    assert len(sweep_with(tmp_path, [*models(server, "m", **FAST), *grid(10)]).ok) == 10
    assert not (tmp_path / "calls").exists()


def test_each_reply_is_on_disk_before_it_is_graded(tmp_path, server):
    on_disk = []

    def grade(_item, generation):
        on_disk.append(generation.response in read_index(Folder.at(tmp_path), ["response"])["response"])
        time.sleep(0.01)
        raise ValueError

    sweep_with(tmp_path, [*models(server, "m", **FAST), *grid(8)], grade=grade)
    assert on_disk == [True] * 8


def test_merging_the_files_of_scores_keeps_them(tmp_path, server):
    for samples in (2, 4, 6):
        sweep_with(tmp_path, [*models(server, "m", **FAST), *grid(samples)])
    run = StoredRun.open(tmp_path)
    assert len(list(tmp_path.glob("scores/*/*.parquet"))) == 1
    assert set(ScoreCache(run.suite).read(run.folder)["row_id"]) == set(run.stored()["row_id"])


def test_the_call_log_grows_with_the_new_text_alone(tmp_path):
    async def noise(*_):
        return reply(os.urandom(1000).hex())

    with scripted(noise) as server:
        settings = [*models(server, "m", **FAST), *grid(1)]
        sweep_with(tmp_path, settings, chat(100), stop_when=lambda: len(server.bodies) >= 30)
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("calls/*")) < 2000 * len(server.bodies)


def test_a_transcript_holds_the_new_text_alone():
    def peak(turns):
        transcript, texts = Transcript(), []
        tracemalloc.start()
        for turn in range(turns):
            # As a strategy that builds its whole history afresh does.
            messages = [
                Message("user" if at % 2 == 0 else "assistant", each * 100) for at, each in enumerate(texts)
            ]
            texts += [f"ask {turn}", f"say {turn}"]
            request = Request((*messages, Message("user", texts[-2] * 100)))
            transcript.add(request, 9, StoredCall("g", "k", Reply(texts[-1] * 100)))
        transcript.fill_in(Row("g", "m", "s", "d", "i", "k", 1, "s", 0))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(120) < 5 * peak(30)


def test_a_resume_takes_up_conversations_that_were_paid_for_in_part_before_new_ones(tmp_path, server):
    settings = [*models(server, "m", limits__concurrency=1, **FAST), *grid(2)]
    sweep_with(tmp_path, settings, chat(50), stop_when=lambda: len(server.bodies) >= 3)
    begun, sent = {body["messages"][0]["content"] for body in server.bodies}, len(server.bodies)
    # The shorter items would otherwise be sent among these, or before them.
    wider = [*settings, "suite.steps=[2,3,4,5]", "suite.samples=6"]
    sweep_with(tmp_path, wider, chat(50), stop_when=lambda: len(server.bodies) > sent)
    assert server.bodies[sent]["messages"][0]["content"] in begun
    assert len(server.bodies[sent]["messages"]) > 1
