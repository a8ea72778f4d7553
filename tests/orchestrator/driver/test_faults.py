"""Servers that throttle, stall, refuse and send awkward replies."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import time
from collections import Counter

import pytest
from aiohttp import web

import stepsweep as api
from orchestrator.config.compose import compose_tree
from orchestrator.config.resolve import resolve_suite
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app
from tests.orchestrator.harness import (
    COMMAND,
    Server,
    finish,
    generations,
    grid,
    models,
    on_both_placements,
    reply,
    scripted,
    serving,
    start,
    stepsweep,
    titled,
    wait_until,
)

KEY = "sk-sentinel-7f3a9c1e5b"


@pytest.mark.parametrize(
    "placement", [[], pytest.param(["ray.workers=2"], marks=pytest.mark.slow)], ids=["in_process", "ray"]
)
@pytest.mark.slow
def test_retry_after_pauses_every_worker_and_fails_nothing(tmp_path, placement):
    arrivals = []

    async def throttle(*_):
        arrivals.append(time.monotonic())
        if len(arrivals) > 20 and arrivals[-1] < arrivals[20] + 2:
            return web.json_response(
                {"error": {"message": "slow down"}}, status=429, headers={"Retry-After": "2"}
            )
        await asyncio.sleep(0.2)

    with scripted(throttle) as server:
        limits = {"limits__concurrency": 4, "limits__attempts": 1}
        stepsweep(*models(server, "m", **limits), *grid(50), *placement, "out=run", cwd=tmp_path)
    assert generations(tmp_path / "run")["status"].to_list() == ["ok"] * 50
    # Only what was in flight met the refusal.
    assert 50 < len(arrivals) <= 50 + 2 * 4


@pytest.mark.slow
def test_awkward_replies_are_results_and_a_hung_one_fails_alone(tmp_path):
    long_text = "The answer is " + "é€" * 400_000

    async def by_model(body, request):
        match body["model"]:
            case "queued":
                hung = (
                    body["messages"] == next(b for b in server.bodies if b["model"] == "queued")["messages"]
                )
                await asyncio.sleep(600 if hung and hanging else 1)
            case "thinker":
                return reply(None, "length", reasoning="still thinking")
            case "surrogate":
                return reply("a\ud83db")
            case "long":
                response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                await response.prepare(request)
                event = {"choices": [{"delta": {"content": long_text}, "finish_reason": "stop"}]}
                line = f"data: {json.dumps(event, ensure_ascii=False)}\n\ndata: [DONE]\n\n".encode()
                for at in range(0, len(line), 99_999):
                    await response.write(line[at : at + 99_999])
                return response

    with scripted(by_model) as server:
        hanging = True
        chosen = models(server, "queued", "thinker", "surrogate", "long", limits__attempts=1)
        limits = ["models.endpoint.limits={concurrency:1,timeout:2.5}", "+models.long.stream=true"]
        output = stepsweep(*chosen, *limits, *grid(5), "out=run", cwd=tmp_path, expect=1)
        assert "queued: 1 failed with timeout" in output
        run = api.open_run(tmp_path / "run")
        rows = run.generations().collect()
        assert Counter(rows.filter(model="queued")["status"]) == {"ok": 4, "failed": 1}
        assert rows.filter(status="failed").select("response", "paper_first_correct").rows() == [(None, None)]
        thinker = rows.filter(model="thinker").select(
            "status", "truncated", "reasoning", "output_tokens", "attempts"
        )
        assert thinker.rows() == [("ok", True, "still thinking", 20, 1)] * 5
        assert rows.filter(model="surrogate")["response"].to_list() == ["a\ufffdb"] * 5
        assert rows.filter(model="long")["response"].to_list() == [long_text] * 5

        hanging, sent = False, len(server.bodies)
        stepsweep("resume", "run", cwd=tmp_path)
        assert len(server.bodies) == sent + 1
    assert generations(tmp_path / "run")["status"].to_list() == ["ok"] * 20


@pytest.mark.slow
def test_each_model_that_cannot_run_says_why_and_the_others_carry_on_and_no_key_leaks(tmp_path):
    async def by_model(body, request):
        if body["model"] == "echo":
            return web.json_response(
                {"error": {"message": f"Bad key {request.headers['Authorization']}"}}, status=401
            )
        if body["model"] == "unknown":
            return web.json_response(
                {"error": {"message": "The model `unknown` does not exist."}}, status=404
            )
        while not logs_read:
            await asyncio.sleep(0.05)
        return reply(f"You sent {request.headers['Authorization']}")

    with socket.socket() as unused, scripted(by_model) as server:
        unused.bind(("127.0.0.1", 0))
        logs_read = False
        chosen = models(server, "good", "echo", "unknown", "keyless", "nowhere")
        sweep = start(
            *chosen,
            "models.endpoint.api_key_env=THE_KEY",
            "+models.echo={api_key_env:THE_KEY,limits:{pool:own}}",
            "+models.keyless.api_key_env=UNSET_KEY",
            f"+models.nowhere.base_url=http://127.0.0.1:{unused.getsockname()[1]}/v1",
            "+models.big={model:big,serve:{command:vllm,gpus:8}}",
            "+models.broken={model:b,serve:{command:'{python} -c \"raise MemoryError(42)\"'}}",
            "+models.absent={model:b,serve:{command:no-such-server}}",
            *grid(3),
            "ray.gpus=0",
            "out=run",
            cwd=tmp_path,
            env={"THE_KEY": KEY},
        )
        wait_until(
            lambda: server.bodies and "echo" in api.open_run(tmp_path / "run").status()["models"], sweep
        )
        wait_until(lambda: api.open_run(tmp_path / "run").status()["models"]["echo"]["failed"], sweep)
        ray_home = titled(sweep, "ray::work")[0].cwd()
        assert subprocess.run(["grep", "-rl", "-D", "skip", KEY, ray_home], check=False).returncode == 1
        logs_read = True
        output = finish(sweep, 1)
    status = api.open_run(tmp_path / "run").status()["models"]
    assert status["good"]["done"] == 3
    for label, cause in {
        "echo": "401",
        "unknown": "does not exist",
        "keyless": "UNSET_KEY is not set",
        "nowhere": "127.0.0.1",
        "big": "needs 8 GPU(s), and there is none",
        "broken": "MemoryError: 42",
        "absent": "no-such-server, which is not installed",
    }.items():
        assert cause in status[label]["stopped"]
        assert cause in output
    assert KEY not in output + generations(tmp_path / "run").write_csv()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_stormy_server_leaves_every_generation_whole_and_once(tmp_path):
    suite = resolve_suite(compose_tree([]))
    storm = Behaviour(server_errors=0.1, resets=0.03, stalls=0.02, cut_streams=0.05, errors_in_200=0.05)
    server = Server(None)
    with serving(make_app(suite.simulate, storm)) as server.url:
        names = ["sim-a", "sim-b", "sim-c", "sim-d"]
        limits = {"limits__timeout": 3, "limits__attempts": 12, "limits__backoff": 0.01, "stream": True}
        protocols = ["+models.sim-b.stream=false", "+models.sim-c.provider=anthropic"]
        protocols += [f"+models.sim-d={{provider:gemini,base_url:{server.url}beta}}"]
        stepsweep(*models(server, *names, **limits), *protocols, *grid(60, 25), "out=run", cwd=tmp_path)
    rows = api.open_run(tmp_path / "run").generations().collect()
    assert Counter(rows["model"]) == dict.fromkeys(names, 60)
    assert rows["attempts"].sum() > 280
    # The simulator is flawless, so any text that was cut short would be marked wrong.
    assert rows["outcome"].to_list() == ["correct"] * 240
    assert rows["response"].str.ends_with("</answer>").all()


def test_a_looping_stream_is_stopped_and_marked(tmp_path):
    async def endless(_, request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        event = {"choices": [{"delta": {"content": "Let me check the previous step once more.\n"}}]}
        for _ in range(100_000):
            await response.write(f"data: {json.dumps(event)}\n\n".encode())
            await asyncio.sleep(0)
        return response

    with scripted(endless) as server:
        stepsweep(*models(server, "m"), *grid(2), "savers.stop_loops=true", "out=run", cwd=tmp_path)
    rows = api.open_run(tmp_path / "run").scores()
    assert rows.select("status", "finish_reason", "looping").rows() == [("ok", "loop", True)] * 2


def can_mount():
    return shutil.which("unshare") and not subprocess.run(["unshare", "-rm", "true"], check=False).returncode


@pytest.mark.skipif(not can_mount(), reason="needs a mount namespace, to make a small disk")
@pytest.mark.slow
@on_both_placements
def test_a_full_disk_stops_the_sweep_and_keeps_what_was_stored(tmp_path, placement):
    async def large(*_):
        await asyncio.sleep(0.2)
        return reply(os.urandom(30_000).hex())

    (tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=700k none disk && "$@"; status=$?; cp -r disk/run run; exit $status'
    with scripted(large) as server:
        command = [*models(server, "m", limits__concurrency=1), *grid(40), *placement, "out=disk/run"]
        on_small_disk = ["unshare", "-rm", "sh", "-c", script, "sh", COMMAND]
        output = stepsweep(*command, cwd=tmp_path, command=on_small_disk, expect=1)
        assert "No space left on device" in output
        kept, sent = api.open_run(tmp_path / "run").status()["done"], len(server.bodies)
        assert 10 < kept < 40
        stepsweep("resume", "run", "model_defaults.limits.concurrency=8", cwd=tmp_path)
        assert len(server.bodies) == sent + 40 - kept
