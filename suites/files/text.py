"""Reads a user's text file in whichever encoding it was saved."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TextIO

import chardet

from suites.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20

# Every further code page makes it likelier that a short Western text is mistaken for it.
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "cp949", "gb18030", "big5")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """The whole file, without its byte-order mark and with every line ending as a newline."""
    with reading(path):
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(
                f"{path} holds {size:,} bytes, and the limit is {max_bytes:,}. Give a smaller file."
            )
    with open_text(path) as stream:
        return stream.read()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The same text as a stream, for files of any size."""
    with reading(path):
        found = chardet.detect(
            path.read_bytes(), max_bytes=sys.maxsize, include_encodings=_UNICODE + _CODE_PAGES
        )
        encoding = found["encoding"] or "utf-8"
        if not encoding.lower().startswith(("ascii", "utf")):
            _warn_once(f"{path} is read as {encoding}, which is a guess. Save it as UTF-8 to be sure.")
        try:
            with path.open(encoding=encoding) as stream:
                yield stream
        except UnicodeError as error:
            if not found["encoding"]:
                raise InputError(
                    f"{path} is a binary file ({found['mime_type']}). Unpack it, or save it as UTF-8 text."
                ) from error
            with path.open(encoding=encoding, errors="replace") as stream:
                line = next((number for number, text in enumerate(stream, 1) if "\ufffd" in text), 1)
            raise InputError(
                f"{path}, line {line}: the text is damaged, or is not all in {encoding}. Save it as UTF-8."
            ) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the ways in which a file cannot be read into messages."""
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device. Save its content to a file and name that.")
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from error


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("stepsweep").warning(message)
