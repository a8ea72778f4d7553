"""Opens Inspect AI's logs, finished or not, so that Inspect need not be installed."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from suites.errors import InputError
from suites.files.text import MAX_TEXT_BYTES, open_text, reading

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

Record = dict[str, Any]
_ATTACHMENT = "attachment://"
# Inspect fixes the order of a log's first keys.
_JSON_START = re.compile(r'\s*\{\s*("version":\s*\d+,\s*)?("status":\s*"\w+",\s*)?"eval":\s*\{')
# A large sample is a folder, with its lists in chunks that are named for the index of their first entry.
_CHUNK = re.compile(r"(samples/.*_epoch_\d+/(?:messages|attachments))/(\d+)\.json", re.DOTALL)
_SAMPLE = re.compile(r"(samples/.*_epoch_\d+)(/sample)?\.json", re.DOTALL)


def is_log(path: Path) -> bool:
    if path.suffix.lower() == ".json" and path.is_file():
        with suppress(InputError), open_text(path) as stream:
            return bool(_JSON_START.match(stream.read(200)))
    return path.suffix.lower() == ".eval"


@contextmanager
def opened(path: Path) -> Iterator[tuple[Record, Iterator[Record]]]:
    """The log's header, and its samples with their attachments put in place."""
    try:
        if path.suffix.lower() == ".json":
            with open_text(path) as stream:
                log = json.load(stream)
            yield log, map(_with_attachments, log.get("samples") or ())
        else:
            with reading(path), zipfile.ZipFile(path) as archive:
                if any(member.file_size > MAX_TEXT_BYTES for member in archive.infolist()):
                    raise InputError(f"{path} holds a sample of more than {MAX_TEXT_BYTES:,} bytes.")
                header = "header.json" if "header.json" in archive.namelist() else "_journal/start.json"
                yield json.loads(archive.read(header)), map(_with_attachments, _samples(archive))
    except (zipfile.BadZipFile, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged or is not a log of Inspect's: {error}.") from None


def _samples(archive: zipfile.ZipFile) -> Iterator[Record]:
    # A sample that was tried again is in the file twice under one name, which gives the later.
    names = set(archive.namelist())
    chunks: dict[str, dict[int, str]] = defaultdict(dict)
    for chunk in filter(None, map(_CHUNK.fullmatch, names)):
        chunks[chunk[1]][int(chunk[2])] = chunk[0]

    def joined(folder: str) -> list[Any]:
        return [each for _, name in sorted(chunks[folder].items()) for each in json.loads(archive.read(name))]

    for found in filter(None, map(_SAMPLE.fullmatch, sorted(names))):
        sample, folder = json.loads(archive.read(found[0])), found[1]
        if found[2]:
            messages = joined(f"{folder}/messages")
            sample["messages"] = [
                each for start, end in sample["message_refs"] for each in messages[start:end]
            ]
            sample["attachments"] = {str(at): text for at, text in enumerate(joined(f"{folder}/attachments"))}
            if f"{folder}/metadata.json" in names:
                sample["metadata"] = json.loads(archive.read(f"{folder}/metadata.json"))
        yield sample


def _with_attachments(sample: Record) -> Record:
    attachments = sample.pop("attachments", None) or {}

    def resolved(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: resolved(each) for key, each in value.items()}
        if isinstance(value, list):
            return [resolved(each) for each in value]
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return attachments.get(value.removeprefix(_ATTACHMENT), value)
        return value

    return {key: each if key in ("events", "events_data") else resolved(each) for key, each in sample.items()}
