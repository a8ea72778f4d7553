"""Loads a user's manual from a file, or from a folder of files."""

import re
from collections.abc import Callable
from pathlib import Path

from suites.errors import InputError
from suites.files.text import reading
from suites.manual.drafts import Draft
from suites.manual.linking import link
from suites.manual.readers.icd import read_icd
from suites.manual.readers.listed import read_json
from suites.manual.readers.markup import read_html, read_markdown
from suites.manual.sections import Manual

MAX_MANUAL_BYTES = 128 * 2**20


def _read_pdf(path: Path) -> list[Draft]:
    from suites.manual.readers.pdf import read_pdf

    return read_pdf(path)


_READERS: dict[str, Callable[[Path], list[Draft]]] = {
    **dict.fromkeys((".md", ".markdown", ".txt"), read_markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    **dict.fromkeys((".json", ".jsonl"), read_json),
    ".pdf": _read_pdf,
    ".xml": read_icd,
}


def load_manual(path: Path) -> Manual:
    files = _files_in(path) if path.is_dir() else {path.name: path}
    size = 0
    for file in files.values():
        with reading(file):
            size += file.stat().st_size
    if size > MAX_MANUAL_BYTES:
        raise InputError(f"{path} holds {size:,} bytes, and the limit for a manual is {MAX_MANUAL_BYTES:,}.")
    drafts = {name: _read(file) for name, file in files.items()}
    if len(drafts) > 1:
        drafts = {name: _gathered(name, roots) for name, roots in drafts.items()}
    manual = link(drafts)
    if not manual.sections:
        raise InputError(f"{path} has no text. Name the manual's file, or the folder of its files.")
    return manual


def _files_in(folder: Path) -> dict[str, Path]:
    """In the order of their names, with 2 before 10."""
    found = {}
    for file in folder.rglob("*"):
        within = file.relative_to(folder)
        hidden = any(part.startswith((".", "_")) for part in within.parts[:-1]) or file.name.startswith(".")
        if file.suffix.lower() in _READERS and not hidden and not file.is_dir():
            found[within.as_posix()] = file
    if not found:
        raise InputError(f"{folder} holds no manual. The files that are read end in {', '.join(_READERS)}.")
    return dict(sorted(found.items(), key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(12), each[0])))


def _read(file: Path) -> list[Draft]:
    if (reader := _READERS.get(file.suffix.lower())) is None:
        raise InputError(f"{file} cannot be read as a manual. Save it as one of {', '.join(_READERS)}.")
    return reader(file)


def _gathered(name: str, roots: list[Draft]) -> list[Draft]:
    """One entry for each file at the top of the manual."""
    return [Draft(name.rpartition(".")[0], parts=roots)] if len(roots) > 1 else roots
