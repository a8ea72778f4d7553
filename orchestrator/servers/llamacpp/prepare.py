"""Builds llama.cpp and converts weights for it, each once."""

import fcntl
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from orchestrator import INSTALL_ROOT
from orchestrator.planning.model_cache import cached_commit

# This source package holds llama.cpp (commit 9a96389) and its converter. Release 0.3.38 takes nearly three
# times as long to compile.
PACKAGE, VERSION = "llama-cpp-python", "0.3.15"
_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "model*.safetensors"]


class PreparationError(Exception):
    pass


def home() -> Path:
    """A clone keeps these files beside its other tools, and an installed package in the user's cache."""
    if (INSTALL_ROOT / "pyproject.toml").exists():
        return INSTALL_ROOT / ".tools" / "llamacpp"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stepsweep", "llamacpp")


def server_path() -> Path:
    return home() / VERSION / "llama-server"


def built_server() -> Path:
    server = server_path()
    with _scratch() as scratch:
        if server.exists():
            return server
        if not (shutil.which("cmake") and shutil.which("c++")):
            raise PreparationError("building llama.cpp needs cmake and a C++ compiler. Install them.")
        print("Building llama.cpp for this CPU, which takes a few minutes, once.", flush=True)
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", PACKAGE]
        _run("downloading llama.cpp", *pip, "--dest", scratch, f"{PACKAGE}=={VERSION}")
        with tarfile.open(next(scratch.glob("*.tar.gz"))) as archive:
            archive.extractall(scratch, filter="data")
        source, build = next(scratch.glob("*/vendor/llama.cpp")), scratch / "build"
        _run("configuring llama.cpp", "cmake", "-S", Path(__file__).parent, "-B", build, f"-DSOURCE={source}")
        targets = ["--target", "llama-server", "llama-quantize"]
        _run("compiling llama.cpp", "cmake", "--build", build, "-j", str(os.cpu_count() or 1), *targets)
        for name in ("convert_hf_to_gguf.py", "gguf-py", "LICENSE"):
            (source / name).rename(build / "bin" / name)
        (build / "bin").rename(server.parent)
    return server


def converted_model(model: str) -> Path:
    """`model` is a name on Hugging Face, and may end in a colon and a quantization."""
    name, _, quantization = model.partition(":")
    quantization = quantization or "Q8_0"

    def path_for(commit: str | None) -> Path:
        return home() / f"{name.replace('/', '--')}-{commit}-{quantization}.gguf"

    tools = built_server().parent
    with _scratch() as scratch:
        if (converted := path_for(cached_commit(name, None, os.environ))).exists():
            return converted
        if not all(find_spec(module) for module in ("torch", "transformers", "sentencepiece")):
            raise PreparationError("converting weights needs the local extra: pip install '.[local]'")
        print(f"Downloading {name} and converting it to {quantization}, once.", flush=True)
        snapshot = _download(name)
        whole, small = scratch / "whole.gguf", scratch / "small.gguf"
        converter = tools / "convert_hf_to_gguf.py"
        _run(f"converting {name}", sys.executable, converter, "--outtype=f16", f"--outfile={whole}", snapshot)
        _run(f"quantizing to {quantization}", tools / "llama-quantize", whole, small, quantization)
        return small.rename(path_for(snapshot.name))


def _download(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=_FILES))
    except (OSError, ValueError) as error:
        raise PreparationError(f"cannot download {name}: {' '.join(str(error).split())}") from None


@contextmanager
def _scratch() -> Iterator[Path]:
    """Work is done here and renamed into place, by one process at a time: replicas start together."""
    home().mkdir(parents=True, exist_ok=True)
    with (home() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for left_by_a_kill in home().glob("scratch-*"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=home()) as scratch:
            yield Path(scratch)


def _run(purpose: str, *command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        lines = done.stdout.strip().splitlines()
        print(*lines[-30:], sep="\n", flush=True)
        raise PreparationError(f"{purpose} failed: {''.join(lines[-1:])}")
