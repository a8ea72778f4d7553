"""Whatever stops a sweep, each generation is stored once and little is sent twice."""

import asyncio
import json
import os
import random
import signal
import time
from collections import Counter

import psutil
import pytest

import stepsweep as api
from tests.orchestrator.harness import (
    alive,
    family,
    finish,
    generations,
    grid,
    kill,
    models,
    on_both_placements,
    reply,
    scripted,
    start,
    stepsweep,
    titled,
    wait_until,
)


async def slowly(*_):
    await asyncio.sleep(0.2)


def stored_prompts(run):
    return set(api.open_run(run).generations().select("prompt").collect()["prompt"])


@pytest.mark.slow
@on_both_placements
def test_kill_9_at_random_moments_until_it_finishes(tmp_path, placement):
    moments, run, concurrency = random.Random(7), tmp_path / "run", 8
    with scripted(slowly) as server:
        command = [*models(server, "m", limits__concurrency=concurrency), *grid(240), "out=run"]
        for workers in (1, 2, 1):
            sent = len(server.bodies)
            safe = stored_prompts(run) if sent else set()
            sweep = start(*command, *([f"ray.workers={workers}"] if placement else []), cwd=tmp_path)
            enough = sent + moments.randint(50, 75)
            wait_until(lambda enough=enough: len(server.bodies) >= enough, sweep)
            kill(sweep)
            assert not safe & set(server.prompts[sent:])
            # In flight, and at five replies a second from each slot, what ended in the last second and a bit.
            assert len(set(server.prompts) - stored_prompts(run)) <= concurrency * (1 + 5 * 1.25)
        first = stepsweep(*command, cwd=tmp_path)
        rows = generations(run)
        assert len(rows) == rows["generation_id"].n_unique() == rows["item_id"].n_unique() == 240
        assert set(rows["status"]) == {"ok"}

        sent = len(server.bodies)
        again = stepsweep(*command, cwd=tmp_path)
        assert len(server.bodies) == sent
        assert again.partition("already stored.\n")[2].strip() in first


@on_both_placements
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_saves_what_finished_and_a_second_sweep_is_refused_meanwhile(tmp_path, stop, placement):
    async def stall_after_ten(*_):
        await asyncio.sleep(0 if len(server.bodies) <= 10 else 600)

    with scripted(stall_after_ten) as server:
        command = [*models(server, "m", limits__concurrency=1), *grid(20), 'out="my run"', "stop_timeout=1"]
        sweep = start(*command, *placement, cwd=tmp_path)
        wait_until(lambda: len(server.bodies) == 11, sweep)
        children = family(sweep)
        if stop == signal.SIGINT:
            os.killpg(sweep.pid, stop)  # as the terminal does
            while "waiting for 1 request in flight. Press Ctrl-C again" not in sweep.stdout.readline():
                assert sweep.poll() is None
            time.sleep(0.2)
            os.killpg(sweep.pid, stop)
        else:
            assert "Another sweep" in stepsweep(*command, cwd=tmp_path, expect=2)
            status = json.loads(stepsweep("status", "my run", "--json", cwd=tmp_path))
            assert (status["running"], status["done"], status["left"]) == (True, 10, 10)
            sweep.send_signal(stop)
        assert f"stepsweep resume '{tmp_path}/my run'" in finish(sweep, 130)
    assert len(generations(tmp_path / "my run")) == 10
    # Left to themselves, Ray's agents would stay for a minute.
    assert not [each for each in psutil.wait_procs(children, timeout=20)[1] if alive(each)]


@pytest.mark.slow
def test_a_sweep_outlives_its_worker_and_its_dispatcher(tmp_path):
    with scripted(slowly) as server:
        command = [*models(server, "m", limits__concurrency=8), *grid(200), "ray.workers=1", "out=run"]
        sweep = start(*command, cwd=tmp_path)
        for title, sent in (("ray::work", 40), ("ray::Dispatcher", 120)):
            wait_until(lambda sent=sent: len(server.bodies) >= sent, sweep)
            titled(sweep, title)[0].kill()
        output = finish(sweep)
    assert "A worker died" in output
    assert "The dispatcher died" in output
    assert generations(tmp_path / "run")["item_id"].value_counts()["count"].to_list() == [1] * 200


@pytest.mark.slow
@on_both_placements
def test_a_run_grows_and_moves_and_keeps_each_repeat(tmp_path, placement):
    letters = iter("ABCDEFGHIJKLMNOP")

    async def lettered(*_):
        return reply(next(letters))

    with scripted(lettered) as server:
        sampled = ["decoding.temperature=1", "decoding.seed=5", "repeats=3", *placement]
        stepsweep(*models(server, "m"), *grid(1), *sampled, "out=run", cwd=tmp_path)
        assert sorted(body["seed"] for body in server.bodies) == [5, 6, 7]
        before = generations(tmp_path / "run")
        (tmp_path / "run").rename(tmp_path / "moved")

        for change, named in [
            ("decoding.temperature=0.5", "decoding.temperature=1.0, and would be mixed with 0.5"),
            ("decoding.max_tokens=9", "decoding.max_tokens=32000, and would be mixed with 9"),
            ("suite.seed=1", "suite.seed=434, and would be mixed with 1"),
            (f"suite.prompts={authors_prompts(tmp_path)}", "prompt"),
        ]:
            assert named in stepsweep("resume", "moved", change, cwd=tmp_path, expect=2)
        stepsweep("resume", "moved", "suite.samples=2", "model_defaults.limits.concurrency=1", cwd=tmp_path)
        stepsweep("resume", "moved", "suite.samples=1", "repeats=1", cwd=tmp_path)
    after = generations(tmp_path / "moved")
    assert len(server.bodies) == 6
    assert sorted(after["response"]) == list("ABCDEF")
    assert after.filter(item_id=before["item_id"][0]).sort("repeat").equals(before.sort("repeat"))


def authors_prompts(folder):
    mode = {"behavior": "Go.", "output_rules": "Use <answer>."}
    template = "{behavior} {output_rules}\n{algo}\nx = {x}, y = {y}"
    path = folder / "prompts.json"
    path.write_text(json.dumps({"base": template, "modes": {"reasoning": mode, "no_reasoning": mode}}))
    return path


@on_both_placements
def test_a_budget_stops_the_run_and_counts_what_a_killed_attempt_had_in_flight(tmp_path, placement):
    async def stall_for_a_while(*_):
        await asyncio.sleep(600 if stalling and len(server.bodies) > 6 else 0)

    # A reply costs $0.02, and at its cap would cost $0.04.
    priced = {"price__input": 0, "price__output": 1000, "decoding__max_tokens": 40, "limits__concurrency": 4}
    with scripted(stall_for_a_while) as server:
        stalling = True
        command = [*models(server, "m", **priced), *grid(40), *placement, "budget.usd=0.5", "out=run"]
        sweep = start(*command, cwd=tmp_path)
        wait_until(lambda: len(server.bodies) == 10, sweep)
        kill(sweep)
        stalling = False
        assert "budget.usd=0.5 leaves too little" in stepsweep("resume", "run", cwd=tmp_path, expect=1)
        worst_bill = (len(server.bodies) - 4) * 0.02 + 4 * 0.04
        assert 0.4 < worst_bill <= 0.5
        stepsweep("resume", "run", "budget.usd=2", cwd=tmp_path)
    assert generations(tmp_path / "run")["cost_usd"].to_list() == [0.02] * 40


@pytest.mark.slow
@on_both_placements
def test_early_stopping_skips_what_is_not_needed_and_can_be_undone(tmp_path, placement):
    with scripted() as server:
        command = [*models(server, "m", limits__rpm=6000), *grid(600), *placement, "out=run"]
        stepsweep(*command, "savers.precision=0.1", cwd=tmp_path)
        status = api.open_run(tmp_path / "run").status()
        assert status["finished"]
        assert status["done"] == len(server.bodies) == 600 - status["skipped"] < 400
        assert "0 generations to make" in stepsweep("resume", "run", cwd=tmp_path)
        stepsweep("resume", "run", "savers.precision=null", "model_defaults.limits.rpm=null", cwd=tmp_path)
    assert Counter(Counter(server.prompts).values()) == {1: 600}
