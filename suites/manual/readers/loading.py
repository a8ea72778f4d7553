"""Loads a user's manual from a file, or from a folder of files."""

import logging
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from suites.errors import InputError
from suites.files.text import reading
from suites.manual.readers.drafts import Document, Draft
from suites.manual.readers.html import read_html
from suites.manual.readers.icd import read_icd
from suites.manual.readers.linking import link
from suites.manual.readers.listed import read_json
from suites.manual.readers.markdown import read_markdown, read_plain_text
from suites.manual.readers.structure import doubts
from suites.manual.readers.word import read_word
from suites.manual.sections import Manual
from suites.ordering import natural

MAX_MANUAL_BYTES = 128 * 2**20


def _read_pdf(path: Path) -> Document:
    from suites.manual.readers.pdf import read_pdf

    return read_pdf(path)


_READERS: dict[str, Callable[[Path], Document]] = {
    **dict.fromkeys((".md", ".markdown"), read_markdown),
    ".txt": read_plain_text,
    **dict.fromkeys((".html", ".htm", ".xhtml"), read_html),
    **dict.fromkeys((".json", ".jsonl"), read_json),
    ".docx": read_word,
    ".pdf": _read_pdf,
    ".xml": read_icd,
}


class Loaded(NamedTuple):
    manual: Manual
    left_out: list[str]  # running heads, menus and the like
    warnings: list[str]


def load_manual(path: Path) -> Manual:
    """Logs what was not read, and any doubt about the sections."""
    loaded, log = inspect_manual(path), logging.getLogger("stepsweep")
    for warning in loaded.warnings:
        log.warning("Warning: %s", warning)
    if loaded.warnings:
        log.warning("To see how the manual was read, run: stepsweep outline %s", path)
    return loaded.manual


def inspect_manual(path: Path) -> Loaded:
    files, skipped = _files_in(path) if path.is_dir() else ({path.name: path}, [])
    size = 0
    for file in files.values():
        with reading(file):
            size += file.stat().st_size
    if size > MAX_MANUAL_BYTES:
        raise InputError(f"{path} holds {size:,} bytes, and the limit for a manual is {MAX_MANUAL_BYTES:,}.")
    documents = _documents(files)
    drafts = {name: document.roots for name, document in documents.items()}
    if len(drafts) > 1:
        drafts = {name: _gathered(name, roots) for name, roots in drafts.items()}
    manual = link(drafts)
    if not manual.sections:
        raise InputError(f"{path} has no text. Name the manual's file, or the folder of its files.")
    left_out = [" ".join(text.split()) for each in documents.values() for text in each.left_out]
    warnings = [f"{files[name]}: {said}" for name, each in documents.items() for said in each.warnings]
    if skipped:
        warnings.append(f"{path}: these are not read: {', '.join(skipped)}.")
    doubted = list(doubts(manual)) if all(each.guessed for each in documents.values()) else []
    if sum(map(len, set(left_out))) > sum(len(each.heading + each.text) for each in manual.sections.values()):
        doubted.append("more text was left out, as running heads, menus or metadata, than was kept.")
    warnings += [f"{path}: {doubt}" for doubt in doubted]
    return Loaded(manual, left_out, warnings)


def _files_in(folder: Path) -> tuple[dict[str, Path], list[str]]:
    """In the order of their names, with 2 before 10. Also the names of what is skipped."""
    found, skipped = {}, []
    for file in sorted(folder.rglob("*"), key=lambda each: natural(each.relative_to(folder).as_posix())):
        within = file.relative_to(folder)
        in_hidden_folder = any(part.startswith((".", "_")) for part in within.parts[:-1])
        # Word keeps a file whose name starts with ~$ beside each document that is open.
        if in_hidden_folder or file.name.startswith((".", "~$")):
            continue
        if file.is_dir():
            skipped += [f"{within.as_posix()}/"] if file.name.startswith("_") or file.is_symlink() else []
        elif file.suffix.lower() in _READERS:
            found[within.as_posix()] = file
        else:
            skipped.append(within.as_posix())
    if not found:
        raise InputError(f"{folder} holds no manual. The files that are read end in {', '.join(_READERS)}.")
    return found, skipped


def _documents(files: dict[str, Path]) -> dict[str, Document]:
    """Each file's document. The PDFs of a folder that are pieces of one go by the name of the first."""
    pdfs = defaultdict(list)
    for file in files.values():
        if file.suffix.lower() == ".pdf":
            pdfs[file.parent].append(file)
    wholes, pieces = {}, set()
    for paths in pdfs.values():
        from suites.manual.readers.pdf import read_split_pdf

        if len(paths) > 1 and (whole := read_split_pdf(paths)):
            wholes[paths[0]] = whole
            pieces.update(paths[1:])
    return {name: wholes.get(file) or _read(file) for name, file in files.items() if file not in pieces}


def _read(file: Path) -> Document:
    if (reader := _READERS.get(file.suffix.lower())) is None:
        raise InputError(f"{file} cannot be read as a manual. Save it as one of {', '.join(_READERS)}.")
    return reader(file)


def _gathered(name: str, roots: list[Draft]) -> list[Draft]:
    """One entry for each file at the top of the manual."""
    return [Draft(name.rpartition(".")[0], parts=roots)] if len(roots) > 1 else roots
