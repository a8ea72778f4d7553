"""Runs a command or a callable for one attempt, under the watchdog that ends it however the sweep dies."""

import asyncio
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO

from orchestrator.agents import call_function
from orchestrator.agents.ending import Crashed, Finished
from orchestrator.config.agents import Agent, Kind
from orchestrator.servers import watchdog
from providers.failures import Failure, RequestError

_MESSAGE_BYTES, _ERROR_BYTES = 2**20, 2**16
_EXIT_MARK = f"\n{watchdog.EXIT_MARK} ".encode()
# The watchdog gives a process this long, less a little, before it kills it.
_STOP_S = 15
_WATCHDOG = (sys.executable, "-I", "-S", watchdog.__file__, watchdog.INPUT)
_NO_PROXY = "127.0.0.1,localhost"


class _Tail(asyncio.Protocol):
    """Keeps the end of what comes through a pipe."""

    def __init__(self, most_bytes: int) -> None:
        self.kept, self._most = bytearray(), most_bytes
        self.closed = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.kept += data
        del self.kept[: -self._most]

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()


def _command_of(agent: Agent) -> list[str]:
    if agent.kind is Kind.CALLABLE:
        return [sys.executable, "-P", call_function.__file__, agent.target]
    return shlex.split(agent.target)


async def run_process(agent: Agent, env: Mapping[str, str], task: str, url: str) -> Finished:
    """Runs the agent on the task. However that ends, the agent and all that it started have been ended."""
    task_out, task_in = os.pipe()
    with os.fdopen(task_in, "wb", buffering=0) as task_pipe:
        try:
            process = subprocess.Popen(
                [*_WATCHDOG, str(task_out), *_command_of(agent)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[task_out],
                env=_environment(env, url),
                cwd=agent.folder,
                start_new_session=True,
            )
        except OSError as error:
            raise RequestError(Failure.FATAL, f"the agent cannot be started: {error}") from None
        finally:
            os.close(task_out)
        output, errors = await _communicate(process, task_pipe, task.encode())
    message, found, status = output.rpartition(_EXIT_MARK)
    code = status.decode().strip() if found else "unknown"
    if code == "0":
        return Finished(message.decode(errors="replace").strip())
    last_words = (errors.strip() or message.strip()).decode(errors="replace").rpartition("\n")[2]
    if code == str(call_function.CANNOT_START):
        raise RequestError(Failure.FATAL, f"the agent cannot be started: {last_words}")
    raise Crashed(f"it exited with status {code}" + (f": {last_words}" if last_words else ""))


async def _communicate(
    process: subprocess.Popen[bytes], task_pipe: IO[bytes], task: bytes
) -> tuple[bytearray, bytearray]:
    """The ends of its output and of its errors."""
    loop, output, errors = asyncio.get_running_loop(), _Tail(_MESSAGE_BYTES), _Tail(_ERROR_BYTES)
    pipes: list[asyncio.BaseTransport] = []
    try:
        pipes.append((await loop.connect_read_pipe(lambda: output, process.stdout))[0])
        pipes.append((await loop.connect_read_pipe(lambda: errors, process.stderr))[0])
        writer, _ = await loop.connect_write_pipe(asyncio.Protocol, task_pipe)
        writer.write(task)
        writer.close()
        await output.closed.wait()
        await errors.closed.wait()
        return output.kept, errors.kept
    finally:
        if process.stdin:
            process.stdin.close()
        if pipes:
            await asyncio.wait([asyncio.ensure_future(output.closed.wait())], timeout=_STOP_S)
        for pipe in pipes:
            pipe.close()
        process.wait()  # the watchdog's first process, which ends as soon as it has forked


def _environment(env: Mapping[str, str], url: str) -> dict[str, str]:
    # The agent's program may be installed beside our Python, whose folder need not be on PATH.
    path = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    # No proxy can reach the tools, and none may learn their address.
    direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), _NO_PROXY]))
    ours = {call_function.URL_VARIABLE: url, "PATH": path, "no_proxy": direct, "NO_PROXY": direct}
    return {**env, **ours}
