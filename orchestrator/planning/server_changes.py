"""Finds a change to a managed server that would mix two kinds of replies under one label."""

import hashlib
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from pathlib import Path, PurePath
from typing import Any

from orchestrator.config.convert import Tree
from orchestrator.weights.files import Wanted

# Where a server runs, how much it takes on at once and what it logs. Every other option may shape replies.
_OPERATIONAL = re.compile(
    r"--(host|port|api-key|timeout|revision|download-dir|trust-remote-code|enforce-eager|swap-space"
    r"|(tensor|pipeline|data)-parallel-size|[tpd]p(-size)?|gpu-memory-utilization|mem-fraction-static"
    r"|cpu-offload-gb|max-num-seqs|max-num-batched-tokens|max-running-requests|parallel|threads"
    r"|n-gpu-layers|verbose|.*\b(log|logs|metrics)\b.*"
    # A sweep checks tool calls for itself, and asks for these where they are lacking.
    r"|enable-auto-tool-choice|tool-call-parser)"
    r"|-(tp|pp|dp|np|ngl|t|v)"
    r"|(HF|CUDA|NCCL|OMP|RAY|XDG)_.*|.*(_KEY|_TOKEN|_PROXY|_proxy|_HOST|_PORT|LOG_LEVEL|LOGGING_LEVEL)"
    r"|PATH|HOME|TMPDIR|OLLAMA_NUM_PARALLEL"
)
_WINDOW = re.compile(r"--(max-model-len|context|context-length|ctx-size)|-c|OLLAMA_CONTEXT_LENGTH")
_NAMES_FILES = re.compile(r"-m|--.*(model|weights|template|tokenizer|lora|adapter|config).*")
_WEIGHTS = (".safetensors", ".gguf", ".bin", ".pt", ".pth")
_SETTINGS = ("config.json", ".jinja")
_NOTES = (".md", ".log")
# No server reads these. A trainer writes them after the weights, and users delete them to save room.
_TRAINING_STATE = re.compile(
    r"(optimizer|scheduler|scaler|rng_state|training_args|trainer_state)(_\d+)?\.\w+"
)
_PROGRAM = "program"
_MADE = "this run's generations were made"
_CHANGED = f"its weights have changed since {_MADE} ({{}}). Put them back, or give it a new label"


def shaping_settings(config: Tree, window_changes: bool) -> Tree:
    """The parts of a model's resolved `serve` that may shape its replies, by the key that holds each."""

    def shapes(name: str) -> bool:
        return not (_OPERATIONAL.fullmatch(name) or (window_changes and _WINDOW.fullmatch(name)))

    program, *arguments = shlex.split(config["serve"]["command"])
    options = _options([PurePath(program).name, *arguments])
    settings = {
        f"command's {name}": " ".join(values) or True for name, values in options.items() if shapes(name)
    }
    return settings | {f"env.{name}": value for name, value in config["serve"]["env"].items() if shapes(name)}


def file_digests(model: str, command: Sequence[str], folder: Path) -> dict[str, str]:
    """A digest of each file of weights, settings or templates that the model's name or the command gives."""
    options = _options(command)
    named = [model, Wanted.by_llamacpp(model).name]
    named += [each for name in options if _NAMES_FILES.fullmatch(name) for each in options[name]]
    named += [each for each in options[_PROGRAM][1:] if _holds_weights(folder / each)]
    files = {}
    for name in dict.fromkeys(each.rpartition("=")[2] for each in named):
        for file in _files_at(folder / name) if name else ():
            if not _TRAINING_STATE.fullmatch(file.name):
                files[str(PurePath(name, file.relative_to(folder / name)))] = file
    with ThreadPool(4) as threads:
        return dict(zip(files, threads.map(_digest, files.values()), strict=True))


def why_server_differs(before: Mapping[str, Any], now: Mapping[str, Any], revision_key: str) -> str | None:
    """Compares two of a model's `server` records. What either lacks is not known, and so does not differ."""
    old, new = before.get("revision"), now["revision"]
    if old and new and old != new:
        return f"its weights are at revision {new}, and {_MADE} with {old}. Set {revision_key}={old}"
    old, new = before.get("files"), now["files"]
    if old:
        added = [name for name in new if name not in old and name.endswith((*_WEIGHTS, *_SETTINGS))]
        if changed := [name for name in old if new.get(name) != old[name]] + added:
            return _CHANGED.format(changed[0])
    # A record that lacks this is of the first conversion, which dropped the model's rotary settings.
    if before and now.get("conversion") and before.get("conversion") != now["conversion"]:
        return (
            f"{_MADE} with weights that an earlier version converted wrongly for llama.cpp. "
            "Remove them with stepsweep drop, or give it a new label"
        )
    old, new = before.get("defaults"), now.get("defaults")
    if None not in (old, new) and old != new:
        return f"its server now fills in {new}, and {_MADE} with {old}. Give it a new label"
    old, new = before.get("server"), now["server"]
    # Our simulator's version is our own, and a run goes on from one release to the next.
    if old and new and old != new and not new.startswith("stepsweep simulator"):
        return f"its server is now {new}, and {_MADE} with {old}. Install that one, or give it a new label"
    return None


def why_overwritten(before: Mapping[str, Any], since_us: int) -> str | None:
    """Finds a file of a `server` record that has been overwritten, as by a second training run.

    It needs no server, so it also covers a model that has nothing left to do.
    """
    for name, recorded in (before.get("files") or {}).items():
        file = Path(name)
        with suppress(OSError):
            is_newer = file.is_absolute() and file.stat().st_ctime_ns // 1000 > since_us
            if is_newer and _digest(file) != recorded:
                return _CHANGED.format(file)
    return None


def _options(command: Sequence[str]) -> dict[str, list[str]]:
    """Each option with its values. The words that belong to none are the program's."""
    options: dict[str, list[str]] = {_PROGRAM: []}
    name, values = _PROGRAM, options[_PROGRAM]
    for word in command:
        if re.match(r"--?[A-Za-z]", word):
            spelled, _, value = word.partition("=")
            name = spelled.replace("_", "-")
            values = options.setdefault(name, [])
            values += [value] if value else []
        else:
            values.append(word)
            # An operational option has one value at most, so what follows must not vanish with it.
            if _OPERATIONAL.fullmatch(name):
                name, values = _PROGRAM, options[_PROGRAM]
    return options


def _files_at(path: Path) -> list[Path]:
    """The file, or those directly in the folder. A trainer may be adding checkpoints below it."""
    try:
        found = sorted(path.iterdir()) if path.is_dir() else [path]
        return [
            each for each in found if each.is_file() and each.name[0] != "." and each.suffix not in _NOTES
        ]
    except OSError:
        return []  # The word is no path, or the server could not read it either.


def _holds_weights(path: Path) -> bool:
    return any(each.suffix in _WEIGHTS for each in _files_at(path))


def _digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]
