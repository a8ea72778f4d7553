"""The real command in a process of its own, against a real socket whose replies the test writes."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import psutil
import pytest
from aiohttp import web

from orchestrator.planning.resuming import stored_configs

COMMAND = str(Path(sys.executable).with_name("stepsweep"))
PATIENCE_S = 180
# Runs a test twice, with `placement` as the overrides that put a small sweep in its own process or on Ray.
on_both_placements = pytest.mark.parametrize(
    "placement",
    [pytest.param([], id="in_process"), pytest.param(["ray.workers=1"], id="ray", marks=pytest.mark.slow)],
)


def grid(samples, steps=5):
    """One dataset of that many items."""
    dataset = ["suite.inputs=[float_1_10]", "suite.operations=[add]", "suite.look_back=[1]"]
    return [*dataset, f"suite.steps=[{steps}]", f"suite.samples={samples}", "report=false"]


def models(server, *names, **keys):
    """Models at the test's server, each called by its name there."""
    lines = [f"model_defaults.{key.replace('__', '.')}={value}" for key, value in keys.items()]
    first, *others = names
    lines += ["models=[endpoint]", f"models.endpoint.model={first}", f"models.endpoint.base_url={server.url}"]
    return lines + [f"+models.{name}={{model:{name},base_url:{server.url}}}" for name in others]


def start(*arguments, cwd, env=None, command=(COMMAND,)):
    return subprocess.Popen(
        [*command, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"COLUMNS": "200"} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, expect=0, patience_s=PATIENCE_S):
    try:
        output = process.communicate(timeout=patience_s)[0]
    except subprocess.TimeoutExpired:
        kill(process)
        raise
    assert process.returncode == expect, output
    assert "Traceback" not in output, output
    return output


def stepsweep(*arguments, expect=0, **options):
    return finish(start(*arguments, **options), expect)


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def titled(process, title):
    found = []
    for child in family(process):
        with suppress(psutil.Error):
            found += [child] if " ".join(child.cmdline()).startswith(title) else []
    return found


def kill(process):
    """kill -9 of the sweep and everything under it."""
    for each in [psutil.Process(process.pid), *family(process)]:
        with suppress(psutil.Error):
            each.send_signal(signal.SIGKILL)
    process.communicate()


def alive(process):
    with suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE and process.is_running()
    return False


def wait_until(condition, process=None):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert process is None or process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def generations(run):
    """As a user of plain Polars reads a stopped run."""
    return pl.concat(pl.read_parquet(path, glob=False) for path in Path(run, "generations").glob("*.parquet"))


def reply(text="<answer>1</answer>", finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 20}})


class Server:
    def __init__(self, script):
        self.script = script  # async (body, request) -> a response, or None for the usual one
        self.bodies = []
        self.url = None

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for body in self.bodies]

    async def handle(self, request):
        body = await request.json()
        self.bodies.append(body)
        response = self.script and await self.script(body, request)
        return reply() if response is None else response


@contextmanager
def serving(app, host="127.0.0.1", tls=None):
    loop, runner = (
        asyncio.new_event_loop(),
        web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1),
    )
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, host, 0, ssl_context=tls).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}/v1"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def scripted(script=None):
    server, app = Server(script), web.Application()
    app.router.add_post("/v1/chat/completions", server.handle)
    with serving(app) as server.url:
        yield server


def stored_config(address, overrides, config_dir):
    """The config of the run's last sweep."""
    return stored_configs(address, overrides, config_dir)[-1]
