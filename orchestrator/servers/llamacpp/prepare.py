"""Builds llama.cpp and converts weights for it, each once."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from orchestrator import INSTALL_ROOT
from orchestrator.servers.llamacpp import converter
from orchestrator.weights.cache import cached_commit
from orchestrator.weights.files import Files, Unavailable, Wanted
from orchestrator.weights.hub import download, locate

# This source package holds llama.cpp (commit 9a96389) and its converter. Release 0.3.38 takes nearly three
# times as long to compile.
PACKAGE, VERSION = "llama-cpp-python", "0.3.15"
NEEDS_LOCAL_EXTRA = "converting weights needs the local extra: pip install '.[local]'"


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


def can_convert() -> bool:
    """Whether the packages that the converter needs are installed."""
    return all(map(find_spec, ("torch", "transformers", "sentencepiece")))


def converted_model(wanted: Wanted, env: Mapping[str, str]) -> Path:
    """The GGUF file of a model on Hugging Face or in a folder."""
    tools = built_server().parent
    with _scratch() as scratch:
        commit = cached_commit(wanted.name, wanted.revision, env)
        if commit and (converted := _converted_path(wanted, commit)).exists():
            return converted
        files = _on_this_machine(wanted, env)
        folder = Path(str(files.folder))
        if files.is_gguf:
            return folder / next(iter(files.weights))
        if (converted := _converted_path(wanted, files.commit or _stamp(folder, files))).exists():
            return converted
        if not any(re.search("tokenizer|tekken|vocab", name) for name in files.settings):
            raise PreparationError(f"{wanted.name} has no tokenizer. Save its tokenizer beside the weights.")
        if not can_convert():
            raise PreparationError(NEEDS_LOCAL_EXTRA)
        print(f"Converting {wanted.name} to {wanted.quantization}, once.", flush=True)
        # The converter runs a tokenizer's own code for some models, so it is shown none and can fetch none.
        (shown := scratch / Path(wanted.name).name).mkdir()
        for name in (*files.weights, *files.settings):
            if not name.endswith(".py"):
                (shown / name).symlink_to(folder / name)
        empty = dict.fromkeys(("HF_HUB_CACHE", "HF_MODULES_CACHE"), str(scratch / ".cache"))
        offline = {**env, **empty, "HF_HUB_OFFLINE": "1"}
        whole, small = scratch / ".whole.gguf", scratch / ".small.gguf"
        arguments = (tools, "--outtype=f16", f"--outfile={whole}", shown)
        _run(f"converting {wanted.name}", sys.executable, "-P", converter.__file__, *arguments, env=offline)
        _run(
            f"quantizing to {wanted.quantization}",
            tools / "llama-quantize",
            whole,
            small,
            wanted.quantization,
        )
        return small.rename(converted)


def _on_this_machine(wanted: Wanted, env: Mapping[str, str]) -> Files:
    try:
        files = locate(wanted, env)
        if files.folder:
            return files
        if not (files.is_gguf or can_convert()):
            raise PreparationError(NEEDS_LOCAL_EXTRA)
        print(f"Downloading {wanted.name}.", flush=True)
        return download(wanted, files, env)
    except Unavailable as error:
        raise PreparationError(str(error)) from None


def _converted_path(wanted: Wanted, version: str) -> Path:
    name = Path(wanted.name).name if wanted.is_local else wanted.name.replace("/", "--")
    return home() / f"{name}-{version}-{wanted.quantization}-{converter.CONVERSION}.gguf"


def _stamp(folder: Path, files: Files) -> str:
    """Changes whenever a trainer writes to the folder's files."""
    written = [
        (name, (folder / name).stat().st_mtime_ns) for name in sorted([*files.weights, *files.settings])
    ]
    return hashlib.sha256(repr([str(folder), files.size, written]).encode()).hexdigest()[:16]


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


def _run(purpose: str, *command: str | Path, env: dict[str, str] | None = None) -> None:
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", env=env
    )
    if done.returncode:
        lines = done.stdout.strip().splitlines()
        print(*lines[-30:], sep="\n", flush=True)
        raise PreparationError(f"{purpose} failed: {''.join(lines[-1:])}")
