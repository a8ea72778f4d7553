"""One managed server, on the node where it was placed."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from orchestrator.config.sampling_defaults import server_of
from orchestrator.config.schema import CARDS_VARIABLE, ModelConfig
from orchestrator.config.suite_loading import SUITE_VARIABLE, suite_tree
from orchestrator.planning.model_cache import cached_revision, weights_folder
from orchestrator.planning.server_changes import file_digests
from orchestrator.servers import watchdog
from orchestrator.servers.exit_cause import exit_cause
from orchestrator.servers.filled_in import filled_in
from orchestrator.servers.probes import OWNER_VARIABLE, get, stopped_after, stranger_at
from suites.base import Suite

# Each of a server's processes may print a traceback after the one that holds the cause.
_LOG_LINES, _LONGEST_LINE = 2000, 2000
_SLOWEST_DOWNLOAD_GB_PER_S = 0.005
_STOP_S, _VERSION_S = 20, 60
_HEALTH_EVERY_S, _FAILED_CHECKS = 2.0, 3
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "OLLAMA_NO_CLOUD": "1",
    "PYTHONUNBUFFERED": "1",
}
# Unlike flags, these also reach a llama-server that a script starts. Each waiting request holds a thread.
_METRICS_ON = {"LLAMA_ARG_ENDPOINT_METRICS": "1", "LLAMA_ARG_THREADS_HTTP": "512"}
_OUR_PROBES = re.compile(r"GET /(health|metrics)\b.* 200\b")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class ServerFailed(Exception):
    pass


@dataclass(frozen=True)
class Started:
    address: str
    version: str | None
    revision: str | None
    files: dict[str, str]  # a digest of each local file of its weights
    defaults: dict[str, float]  # the sampling settings that it adds to each request


def server_environment(suite: Suite[Any], home: str | None) -> dict[str, str]:
    """What a server takes from the driver. `home` is the user's, where Ray's processes were given another."""
    passed_on = {name: os.environ[name] for name in ("HF_TOKEN", "OMP_NUM_THREADS") if name in os.environ}
    return {SUITE_VARIABLE: json.dumps(suite_tree(suite)), **passed_on, **({"HOME": home} if home else {})}


def command_words(command: str, config: ModelConfig, values: Mapping[str, object]) -> list[str]:
    # Split before filling in, so that a model's name stays one word whatever it holds.
    ourselves = [sys.executable, "-P", "-m", "orchestrator"]
    return [
        each
        for word in shlex.split(command)
        for each in (ourselves if word == "{stepsweep}" else [_filled(word, config, values)])
    ]


class ServerProcess:
    def __init__(self, config: ModelConfig, env: Mapping[str, str], loopback: bool) -> None:
        self._config, self._loopback = config, loopback
        # The server's program is usually installed beside our Python, whose folder need not be on PATH.
        path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
        # Ray limits its workers to one thread, which is not meant for a model on a CPU.
        inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        # Ray masks the other cards too, unless the node's image has told it not to.
        self._cards = _own_cards() if config.serve.gpus else []
        cards = {CARDS_VARIABLE: ",".join(self._cards)} if self._cards else {}
        ours = {"PATH": path, OWNER_VARIABLE: uuid.uuid4().hex, **cards}
        self._env = {**_QUIET, **_METRICS_ON, **inherited, **ours, **env, **config.serve.env}
        self._health_url, self._port = "", 0
        self._log: deque[str] = deque(maxlen=_LOG_LINES)
        self._exited = threading.Event()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._spawning, self._stopped = threading.Lock(), False

    def placed(self) -> list[str]:
        """Names its GPUs. On Ray, it returns only once a node has them free."""
        return self._cards

    def start(self, folder: str) -> Started:
        config, serve = self._config, self._config.serve
        host = "127.0.0.1" if self._loopback else _node_address()
        with socket.create_server((host, 0)) as probe:
            port = self._port = probe.getsockname()[1]
        values = {"host": host, "port": port}
        self._env |= {name: _filled(value, config, values) for name, value in serve.env.items()}
        download_gb = 0 if cached_revision(config, self._env) else serve.download_gb or 0
        download_s = download_gb / _SLOWEST_DOWNLOAD_GB_PER_S
        command = command_words(serve.command or "", config, values)
        if server_of(serve.command or "") == "sglang" and "--enable-metrics" not in command:
            command.append("--enable-metrics")
        spawned_at = time.time()
        self._spawn(command, folder)
        root, deadline = f"http://{host}:{port}", time.monotonic() + serve.startup_timeout + download_s
        self._health_url = root + serve.health
        while not get(self._health_url).ok:
            if self._exited.wait(0.2):
                raise ServerFailed(self._exit_message())
            if time.monotonic() > deadline:
                more = f", and {download_s:.0f} s more for its download" if download_s else ""
                raise ServerFailed(
                    f"it was not healthy within serve.startup_timeout={serve.startup_timeout:g} s{more}"
                )
        if stranger_at(port, self._env[OWNER_VARIABLE], spawned_at):
            raise ServerFailed(f"another program took its port: address already in use: {host}:{port}")
        revision = cached_revision(self._config, self._env) or self._config.revision
        files = file_digests(config.model, command, Path(folder))
        weights = weights_folder(config, self._env, Path(folder))
        defaults = filled_in(config, weights, list(self._log), get(f"{root}/props").body)
        return Started(f"{root}/v1", self._version(root), revision, files, defaults)

    def wait(self) -> str:
        """Waits until it exits, freezes or lives on without its engine, and says which."""
        failed, has_run = 0, None
        while not self._exited.wait(_HEALTH_EVERY_S):
            answer = get(self._health_url)
            # Silence alone is no sign of death: a busy server is slow, and a throttled one is often stopped.
            had_run, has_run = has_run, stopped_after(self._port) if answer.silent else None
            is_frozen = has_run is not None and has_run == had_run
            is_broken = answer.refused or (answer.status or 0) >= HTTPStatus.INTERNAL_SERVER_ERROR
            failed = failed + 1 if is_frozen or is_broken else 0
            if failed >= _FAILED_CHECKS:
                if is_frozen:
                    return "its process was stopped, as by SIGSTOP, and never continued"
                said = f"answers HTTP {answer.status}" if answer.status else "no longer answers"
                cause = exit_cause(list(self._log))
                return f"{self._config.serve.health} {said}" + (f": {cause}" if cause else "")
        return self._exit_message()

    def stop(self) -> str:
        """Returns the end of its log."""
        with self._spawning:
            self._stopped = True
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.close()
            self._exited.wait(_STOP_S)
        return "\n".join(self._log)

    def _spawn(self, command: list[str], folder: str) -> None:
        with self._spawning:
            if self._stopped:
                raise ServerFailed("it was stopped")
            self._watchdog = subprocess.Popen(
                [sys.executable, "-I", watchdog.__file__, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=self._env,
                cwd=folder if Path(folder).is_dir() else None,
                start_new_session=True,
            )
        threading.Thread(target=self._read_log, args=(self._watchdog,), daemon=True).start()

    def _read_log(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        if output := process.stdout:
            with output:
                while raw := output.readline(_LONGEST_LINE):
                    line = _ESCAPES.sub("", raw.decode(errors="replace")).strip()
                    if line and not _OUR_PROBES.search(line):
                        self._log.append(line)
                    if line.startswith(watchdog.EXIT_MARK):
                        break
        self._exited.set()

    def _exit_message(self) -> str:
        lines = list(self._log)
        status = lines.pop().split()[-1] if lines and lines[-1].startswith(watchdog.EXIT_MARK) else "unknown"
        return f"it exited with status {status}" + (f": {exit_cause(lines)}" if lines else "")

    def _version(self, root: str) -> str | None:
        if command := self._config.serve.version_command:
            with suppress(OSError, subprocess.SubprocessError):
                words = command_words(command, self._config, {})
                printed = subprocess.run(
                    words, env=self._env, capture_output=True, timeout=_VERSION_S, check=True
                )
                return printed.stdout.decode(errors="replace").strip()[-200:]
        for path, field in (("/version", "version"), ("/api/version", "version"), ("/props", "build_info")):
            with suppress(ValueError, KeyError, TypeError):
                return str(json.loads(get(root + path).body)[field])
        return None


def _filled(text: str, config: ModelConfig, values: Mapping[str, object]) -> str:
    known = {
        "python": sys.executable,
        "model": config.model,
        "revision": config.revision or "main",
        "gpus": config.serve.gpus,
        "context": config.context or "auto",
        **values,
    }
    return _PLACEHOLDER.sub(lambda match: str(known.get(match[1], match[0])), text)


def _node_address() -> str:
    import ray

    return str(ray.util.get_node_ip_address())


def _own_cards() -> list[str]:
    import ray

    return list(ray.get_runtime_context().get_accelerator_ids()["GPU"])
