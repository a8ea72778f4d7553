"""Names that stand for several models: a pattern of folders, or a list of one repository's revisions."""

import logging
import re
from fnmatch import fnmatchcase
from functools import cache
from glob import glob
from pathlib import Path

from orchestrator.weights.files import Unavailable, Wanted, files_at
from suites.errors import InputError
from suites.ordering import natural

# Either may end in llama.cpp's quantization.
_REVISIONS = re.compile(r"(?P<name>[\w-][^@]*)@(?P<revisions>[^:]*)(?P<end>(:\w+)?)")
_PATTERN = re.compile(r"(?P<folders>.*\*.*?)(?P<end>(:\w+)?)")
_ANY_FORMAT = ("safetensors", "pytorch", "mistral")


def is_path(model: str) -> bool:
    return model.startswith((".", "/", "~"))


def members(model: str) -> list[str]:
    """The models that a name stands for. Folders come in natural order, and revisions as they are listed."""
    if listed := _REVISIONS.fullmatch(model):
        return _revisions(listed)
    if pattern := _PATTERN.fullmatch(model):
        return [path + pattern["end"] for path in _finished(pattern["folders"])]
    return [model]


def stands_for(typed: str, model: str) -> bool:
    """Whether `model` is among the members of `typed`, or was so before its folder was deleted."""
    if listed := _REVISIONS.fullmatch(typed):
        return model in _revisions(listed)
    return fnmatchcase(model, _as_path(typed)) if "*" in typed else model == typed


def without_revision(model: str) -> tuple[str, str | None]:
    """Splits ORG/NAME@REVISION into the name that a server loads and the revision."""
    found = _REVISIONS.fullmatch(model)
    return (found["name"] + found["end"], found["revisions"]) if found else (model, None)


def _revisions(listed: re.Match[str]) -> list[str]:
    name, revisions = listed["name"], listed["revisions"].split("|")
    if "*" in listed[0] or not all(revisions):
        raise InputError(f"Cannot read {listed[0]}. Name each revision in full, as in {name}@step1|step2.")
    return [f"{name}@{revision}{listed['end']}" for revision in revisions]


def _finished(pattern: str) -> list[str]:
    """The matches that hold whole weights. A trainer may still be writing the others."""
    # pathlib would drop the "./" that marks each match as a path.
    matches = glob(_as_path(pattern))  # noqa: PTH207
    paths = sorted((each for each in matches if Path(each).is_dir() or each.endswith(".gguf")), key=natural)
    if not paths:
        raise InputError(f"No folder matches {pattern}.")
    lacks = {path: lack for path in paths if (lack := _lack(path))}
    if len(lacks) == len(paths):
        return paths  # Their server may read a form that is not known here. If not, each is refused by name.
    for path, lack in lacks.items():
        _warn_once(f"{path} is left out for now: {lack}.")
    return [path for path in paths if path not in lacks]


def _lack(path: str) -> str | None:
    if any(Path(path).glob("*.gguf")):
        return None  # Which of them is wanted is up to its server.
    try:
        files_at(Wanted("it", formats=_ANY_FORMAT), Path(path))
    except Unavailable as error:
        return str(error)
    return None


def _as_path(pattern: str) -> str:
    if pattern.startswith("~"):
        return str(Path(pattern).expanduser())
    return pattern if is_path(pattern) else f"./{pattern}"


@cache
def _warn_once(notice: str) -> None:
    """One command composes its config several times."""
    logging.getLogger("stepsweep").warning(notice if notice.isprintable() else ascii(notice))
