"""Reads a user's text file in whichever encoding it was saved."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from suites.errors import InputError

MAX_TEXT_BYTES = 256 * 2**20

_BLOCK_BYTES = 2**20
_HEAD_BYTES = 4096
# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or an Office document",
    b"\xd0\xcf\x11\xe0": "an Office document",
    b"\x1f\x8b": "a gzip archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"%PDF-": "a PDF",
}
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_HIGH_BYTE = re.compile(rb"[\x80-\xff]")
# Cyrillic, Greek and East Asian code pages would read as long runs of accented letters.
_NOT_WESTERN = re.compile(rb"[\xc0-\xd6\xd8-\xf6\xf8-\xff]{5}|[\x81\x8d\x8f\x90\x9d]")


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
        with path.open("rb") as raw:
            encoding = _encoding(path, raw)
        with path.open(encoding=encoding) as stream:
            yield stream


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


def _encoding(path: Path, raw: BinaryIO) -> str:
    head = raw.read(_HEAD_BYTES)
    declared = next((name for mark, name in _MARKS if head.startswith(mark)), None) or _unmarked_utf16(head)
    if declared is None:
        _refuse_binary(path, head)
    encoding = declared or "utf-8"
    line = _first_bad_line(raw, encoding)
    if line is None:
        return encoding
    if declared is None and _is_western(raw):
        return "cp1252"
    raise InputError(
        f"{path}, line {line}: the text is damaged, or is not all in UTF-8, UTF-16 or Windows-1252. "
        "Save it again as UTF-8."
    )


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 4 and min(even, odd) <= len(head) // 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _refuse_binary(path: Path, head: bytes) -> None:
    kind = next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), None)
    # A stray control character proves nothing: models write them too.
    if kind or len(_CONTROL_BYTE.findall(head)) > len(head) / 20:
        raise InputError(
            f"{path} is {kind or 'a binary file'}, not text. Unpack it, or save it as UTF-8 text."
        )


def _blocks(raw: BinaryIO) -> Iterator[bytes]:
    raw.seek(0)
    while block := raw.read(_BLOCK_BYTES):
        yield block


def _first_bad_line(raw: BinaryIO, encoding: str) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for block in _blocks(raw):
            line += decoder.decode(block).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].count(b"\n")
    return None


def _is_western(raw: BinaryIO) -> bool:
    """Nearly any bytes decode as Windows-1252, so damaged UTF-8 and other code pages are ruled out first."""
    characters = strays = 0
    for block in _blocks(raw):
        if _NOT_WESTERN.search(block):
            return False
        rest, count = _UTF8_CHARACTER.subn(b"", block)
        characters += count
        strays += len(_HIGH_BYTE.findall(rest))
    return strays > 4 * characters
