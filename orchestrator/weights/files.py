"""Which of a model's files a server needs."""

import json
import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

DEFAULT_QUANTIZATION = "Q8_0"
# What describes the model: Hugging Face's file, or else Mistral's.
CONFIGS = ("config.json", "params.json")
# Many repositories hold the same weights in several formats.
_FORMATS = {
    "safetensors": r"(?!consolidated|adapter_).*\.safetensors",
    "mistral": r"consolidated.*\.safetensors",
    "pytorch": r"pytorch_model.*\.bin",
    "gguf": r"(?!mmproj).*\.gguf",
}
_SETTINGS = ("*.json", "*.txt", "*.model", "*.model.v*", "*.tiktoken", "*.jinja", "*.py")
_PART = re.compile(r"(.*)-\d+-of-(\d+)\.gguf")


class Unavailable(Exception):
    """Says why a model's weights cannot be used, in words that follow its label."""


class UnknownLayout(Unavailable):
    """The files are there, in a form that only a server with further flags may read."""


@dataclass(frozen=True)
class Wanted:
    """The weights that one server asks for."""

    name: str  # a repository, or an absolute path
    revision: str = "main"
    formats: tuple[str, ...] = ("safetensors", "pytorch")  # the best first
    quantization: str = DEFAULT_QUANTIZATION  # chooses among GGUF files

    @classmethod
    def by_llamacpp(cls, model: str, revision: str | None = None) -> "Wanted":
        """`model` may end in a colon and a quantization."""
        found = re.fullmatch(r"(.+):(\w+)", model)
        name, quantization = found.groups() if found else (model, DEFAULT_QUANTIZATION)
        return cls(name, revision or "main", ("safetensors", "pytorch", "gguf"), quantization)

    @property
    def is_local(self) -> bool:
        return Path(self.name).is_absolute()


@dataclass(frozen=True)
class Files:
    """The files that a server needs, each with its size in bytes."""

    weights: Mapping[str, int]
    settings: Mapping[str, int]
    commit: str | None = None
    folder: Path | None = None  # where they all are, if on this machine

    @property
    def size(self) -> int:
        return sum(self.weights.values()) + sum(self.settings.values())

    @property
    def config_name(self) -> str | None:
        return next((name for name in CONFIGS if name in self.settings), None)

    @property
    def is_gguf(self) -> bool:
        return next(iter(self.weights)).endswith(".gguf")


def needed_files(wanted: Wanted, sizes: Mapping[str, int]) -> Files:
    """Chooses one format of weights, and the small files that go with it."""
    for kind in wanted.formats:
        if weights := {name: sizes[name] for name in sorted(sizes) if re.fullmatch(_FORMATS[kind], name)}:
            break
    else:
        raise UnknownLayout(
            f"{wanted.name} holds no weights that its server reads ({', '.join(wanted.formats)})"
        )
    if kind == "gguf":
        return Files(_quantized(wanted, weights), {})
    settings = {name: size for name, size in sizes.items() if any(fnmatch(name, each) for each in _SETTINGS)}
    files = Files(weights, settings)
    if not files.config_name:
        raise UnknownLayout(f"{wanted.name} has no config.json")
    return files


def files_at(wanted: Wanted, path: Path) -> Files:
    """The files in a folder, or one GGUF file. None of the weights may be missing or half written."""
    try:
        if path.is_file() and path.suffix == ".gguf":
            return Files({path.name: path.stat().st_size}, {}, folder=path.parent)
        sizes = {each.name: each.stat().st_size for each in path.iterdir() if each.is_file()}
    except OSError as error:
        raise Unavailable(f"cannot read the folder {path}: {error.strerror}") from None
    files = needed_files(wanted, sizes)
    if not _is_whole(files, path):
        raise Unavailable(f"some of the weights' files are missing from {path}")
    if cut := next((name for name, size in files.weights.items() if _is_cut_short(path / name, size)), None):
        raise Unavailable(f"{path / cut} is not written to its end")
    return Files(files.weights, files.settings, folder=path)


def read_config(file: Path, name: str) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(config := json.loads(file.read_bytes()), dict):
            return config
    raise Unavailable(f"{file.name} of {name} is not a JSON object")


def _quantized(wanted: Wanted, weights: dict[str, int]) -> dict[str, int]:
    marked = re.compile(rf"(.*[-_.])?{re.escape(wanted.quantization)}(-\d+-of-\d+)?\.gguf", re.IGNORECASE)
    if chosen := {name: size for name, size in weights.items() if marked.fullmatch(name)}:
        return chosen
    raise Unavailable(
        f"{wanted.name} has no {wanted.quantization} among {', '.join(weights)}. "
        "End the model's name with a colon and one that it has"
    )


def _is_whole(files: Files, folder: Path) -> bool:
    first = next(iter(files.weights))
    if part := _PART.fullmatch(first):
        return len(files.weights) >= int(part[2])
    if "-of-" not in first:
        return True
    indexes = (read_config(folder / name, str(folder)) for name in files.settings if ".index." in name)
    parts = (set(index.get("weight_map", {}).values()) for index in indexes)
    return any(first in each and each <= files.weights.keys() for each in parts)


def _is_cut_short(file: Path, size: int) -> bool:
    """A safetensors file starts by saying where its tensors end, and PyTorch's is a zip archive."""
    try:
        with file.open("rb") as content:
            start = content.read(9)
            if file.suffix == ".bin" and start.startswith(b"PK"):
                return not zipfile.is_zipfile(content)
            if file.suffix != ".safetensors" or start[8:] != b"{":
                return size == 0
            header_size = int.from_bytes(start[:8], "little")
            if size < 8 + header_size:
                return True
            tensors = json.loads(b"{" + content.read(header_size - 1))
        ends = (each["data_offsets"][1] for name, each in tensors.items() if name != "__metadata__")
        return bool(size < 8 + header_size + max(ends, default=0))
    except (OSError, ValueError, LookupError, TypeError):
        return False  # Its server will say what else is wrong with it.
