"""Starts three model servers that we did not write, on loopback and with no download."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from orchestrator.servers.llamacpp.prepare import server_path

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OLLAMA_MODEL = "smol"
LLAMACPP_MODEL = f"{MODEL}:Q8_0"
STARTUP_S = 300
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OLLAMA_NO_CLOUD": "1"}
# `ollama create` does not take a chat template from a Hugging Face folder.
MODELFILE = '''FROM {folder}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
'''


def snapshot():
    hub = pytest.importorskip("huggingface_hub", reason="needs the `local` extra")
    weights = hub.try_to_load_from_cache(MODEL, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"{MODEL} is not in the Hugging Face cache; `make run` downloads it")
    return Path(weights).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5):
            return True
    except OSError:
        return False


@contextmanager
def started(command, environment, health_url, log):
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + STARTUP_S
        while not answers(health_url):
            if server.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.5)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def transformers_serve(folder):
    snapshot()
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "bfloat16"]
    with started(command, os.environ | OFFLINE, f"http://127.0.0.1:{port}/health", folder / "log"):
        yield f"http://127.0.0.1:{port}/v1", MODEL


def require_llamacpp():
    snapshot()
    if not server_path().exists():
        pytest.skip("llama.cpp is not built; `make llamacpp` builds it")


@contextmanager
def llamacpp(folder):
    require_llamacpp()
    port = free_port()
    command = [sys.executable, "-m", "orchestrator.servers.llamacpp", LLAMACPP_MODEL, "--port", str(port)]
    command += ["--context", "2048", "--parallel", "2"]
    with started(command, os.environ | OFFLINE, f"http://127.0.0.1:{port}/health", folder / "log"):
        yield f"http://127.0.0.1:{port}/v1", LLAMACPP_MODEL


@contextmanager
def ollama(folder):
    program = os.environ.get("OLLAMA") or shutil.which("ollama")
    if not program:
        pytest.skip("ollama is not on PATH, and $OLLAMA does not name it")
    # Ollama refuses the cache's symbolic links, which lead out of the folder.
    weights = shutil.copytree(snapshot(), folder / "weights")
    (folder / "Modelfile").write_text(MODELFILE.format(folder=weights))
    host = f"127.0.0.1:{free_port()}"
    private = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models"), "OLLAMA_HOST": host}
    environment = os.environ | OFFLINE | private
    try:
        with started([program, "serve"], environment, f"http://{host}/api/version", folder / "log"):
            create = [program, "create", OLLAMA_MODEL, "-f", folder / "Modelfile"]
            made = subprocess.run(create, env=environment, capture_output=True, text=True, timeout=STARTUP_S)
            if made.returncode:
                pytest.fail(f"ollama create failed:\n{made.stderr[-2000:]}")
            yield f"http://{host}/v1", OLLAMA_MODEL
    finally:
        for large in (weights, folder / "models"):
            shutil.rmtree(large, ignore_errors=True)
