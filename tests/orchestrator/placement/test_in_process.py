"""A small sweep as a guest in the user's process."""

import json
import sys

from tests.orchestrator.harness import generations, grid, reply, scripted, stepsweep
from tests.orchestrator.sweeping import chat, sweep

# Each case is given `sweep`, which runs a managed server, and must leave the process as it was.
SCRIPT = """
import asyncio, gc, json, os, resource, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import psutil
import stepsweep

def state():
    servers = [p.pid for p in psutil.process_iter(["cmdline", "cwd"]) if p.info["cwd"] == os.getcwd()]
    return {
        "gc": [gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()],
        "environment": dict(os.environ),
        "handlers": [str(signal.getsignal(each)) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
        "limits": resource.getrlimit(resource.RLIMIT_NOFILE),
        "threads": sorted(each.name for each in threading.enumerate()),
        "processes": servers,
        "sockets": len(psutil.Process().net_connections()),
        "ray": "ray" in sys.modules,
    }

def sweep(*more):
    return stepsweep.sweep(*sys.argv[1:], *more).status()["done"]

def interrupt():
    while not Path("run/run.json").exists() or not stepsweep.open_run("run").status()["done"]:
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGINT)

async def cell():
    pressing = threading.Thread(target=interrupt)
    pressing.start()
    try:
        sweep("model_defaults.limits.rpm=120")
    except KeyboardInterrupt:
        pressing.join()
        return stepsweep.open_run("run").status()["done"]

resource.setrlimit(resource.RLIMIT_NOFILE, (512, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
states = [state()]
interrupted = asyncio.new_event_loop().run_until_complete(cell())
states.append(state())
with ThreadPoolExecutor(1) as thread:
    resumed = thread.submit(sweep).result()
states.append(state())
Path("found.json").write_text(json.dumps([interrupted, resumed, states]))
"""


def test_it_is_interrupted_in_a_running_loop_and_resumed_on_a_thread_and_leaves_nothing_changed(tmp_path):
    script = [sys.executable, "-c", SCRIPT]
    stepsweep("models=[sim_01]", *grid(60), "out=run", cwd=tmp_path, command=script)
    interrupted, resumed, (before, *after) = json.loads((tmp_path / "found.json").read_text())
    assert 0 < interrupted < resumed == len(generations(tmp_path / "run")) == 60
    assert after == [before, before] and not before["ray"]


def test_a_strategy_that_exits_ends_its_worker_and_not_the_users_program(tmp_path):
    async def leave(item, ask):
        generation = await chat(1)(item, ask)
        if generation.response == "leave":
            sys.exit(3)
        return generation

    async def say_leave(*_):
        return reply("leave")

    with scripted(say_leave) as server:
        result = sweep(tmp_path, server, run=leave)
    assert "SystemExit(3)" in result.printed and "Workers keep dying" in result.printed
    assert result.left == 4
