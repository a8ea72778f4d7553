"""A run's folder, on a disk or on S3."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.fs as pafs

from suites.errors import InputError
from suites.files.atomic import write_atomically

# Where a change of several files waits until they are all in place; see change.py.
_PENDING = "pending-change"
STAGED, JOURNAL = f"{_PENDING}/files", f"{_PENDING}/journal.json"
JSON_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError)
T = TypeVar("T")


class StorageError(Exception):
    """The disk or the object store failed. What is stored is unharmed."""


@dataclass(frozen=True)
class FileEntry:
    name: str  # relative to the run's folder
    size: int
    modified_ns: int


class Journal(msgspec.Struct):
    """A change that has been made, though its files may not all have been moved yet."""

    added: list[str] = []
    removed: list[str] = []


@dataclass(frozen=True)
class Folder:
    """A run's files, as they are once any change that has been made is finished.

    It can be pickled, and then carries its S3 credentials to workers, which have none of their own.
    """

    address: str
    _root: str
    _system: Any

    @classmethod
    def at(cls, address: str | Path) -> "Folder":
        address = str(address)
        if address.startswith("s3://"):
            return cls(address.rstrip("/"), address.removeprefix("s3://").rstrip("/"), _s3(address))
        if "://" in address:
            raise InputError(f"A run is a folder or an s3:// address, not {address}.")
        root = str(Path(address).expanduser().resolve())
        return cls(root, root, pafs.LocalFileSystem())

    @property
    def local_path(self) -> Path | None:
        return Path(self._root) if isinstance(self._system, pafs.LocalFileSystem) else None

    def inside(self, subfolder: str) -> "Folder":
        return replace(self, address=f"{self.address}/{subfolder}", _root=self._path(subfolder))

    def entries(self, subfolder: str = "", suffix: str = "") -> list[FileEntry]:
        journal = self._journal()
        # The staged files are listed first, so that one which is being moved is not missed.
        staged = self.inside(STAGED)._listing(subfolder) if journal.added else {}
        found = self._listing(subfolder) | staged
        names = sorted(name for name in found.keys() - journal.removed if name.endswith(suffix))
        return [found[name] for name in names]

    def all_files(self) -> list[str]:
        selector = pafs.FileSelector(self._root, allow_not_found=True, recursive=True)
        with self._errors("list", ""):
            found = self._system.get_file_info(selector)
        return sorted(info.path.removeprefix(f"{self._root}/") for info in found if info.is_file)

    def open(self, name: str) -> Any:
        for place in self._places(name):
            with suppress(FileNotFoundError), self._errors("read", place):
                return self._system.open_input_file(self._path(place))
        raise FileNotFoundError(name)

    def read(self, name: str) -> bytes:
        for place in self._places(name):
            with suppress(FileNotFoundError):
                return self._read(place)
        raise FileNotFoundError(name)

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        """The file appears whole or not at all, and outlives a power cut."""
        with self._errors("write", name, missing_is_normal=False):
            if self.local_path:
                write_atomically(self.local_path / name, memoryview(content))
            else:
                with self._system.open_output_stream(self._path(name), None) as stream:
                    stream.write(content)

    def save(self, name: str, record: object) -> None:
        self.write(name, msgspec.json.encode(record))

    def new_record(self, subfolder: str) -> Callable[[object], None]:
        """Gives the function that saves a record, and saves it again, in a file that nobody else writes."""
        return partial(self.save, f"{subfolder}/{uuid.uuid4().hex[:16]}.json")

    def load(self, name: str, kind: type[T], loss: str | None = None) -> T | None:
        """Reads a record, or gives None if there is none.

        `loss` says what follows if a damaged one is deleted. Without it, a damaged one is passed over.
        """
        try:
            return msgspec.json.decode(self.read(name), type=kind)
        except FileNotFoundError:
            return None
        except JSON_ERRORS:
            if loss is None:
                return None
            raise StorageError(f"{self.address}/{name} is damaged. Delete it, and {loss}.") from None

    def records(self, subfolder: str, kind: type[T], loss: str | None = None) -> dict[str, T]:
        """Loads each of a subfolder's records, by file."""
        found = {entry.name: self.load(entry.name, kind, loss) for entry in self.entries(subfolder, ".json")}
        return {name: record for name, record in found.items() if record is not None}

    def move(self, name: str, new_name: str) -> None:
        with self._errors("move", name):
            if self.local_path:
                (self.local_path / new_name).parent.mkdir(parents=True, exist_ok=True)
            self._system.move(self._path(name), self._path(new_name))

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError), self._errors("delete", name):
            self._system.delete_file(self._path(name))

    def finish_change(self) -> None:
        """Moves the files of a change that was made, and discards those of one that was not. For writers."""
        journal = self._journal()
        for name in journal.added:
            with suppress(FileNotFoundError):
                self.move(f"{STAGED}/{name}", name)
        for name in [*journal.removed, JOURNAL]:
            self.delete(name)
        with suppress(FileNotFoundError), self._errors("delete", _PENDING):
            self._system.delete_dir(self._path(_PENDING))

    def _places(self, name: str) -> list[str]:
        """Where to look for a file, in the order in which it moves."""
        journal = self._journal()
        if name in journal.added:
            return [f"{STAGED}/{name}", name]
        return [] if name in journal.removed else [name]

    def _read(self, name: str) -> bytes:
        with self._errors("read", name), self._system.open_input_stream(self._path(name), None) as stream:
            return bytes(stream.read())

    def _is_gone(self, name: str) -> bool:
        with suppress(OSError):
            return bool(self._system.get_file_info(self._path(name)).type == pafs.FileType.NotFound)
        return False

    def _journal(self) -> Journal:
        try:
            journal = msgspec.json.decode(self._read(JOURNAL), type=Journal)
            # A run may be a stranger's, and must not have files outside itself moved or deleted.
            names = journal.added + journal.removed
            if any(".." in name.split("/") or name.startswith("/") for name in names):
                raise ValueError("it names a file outside the run")
        except FileNotFoundError:
            return Journal()
        except JSON_ERRORS as error:
            raise StorageError(f"{self.address}/{JOURNAL} is damaged: {error}.") from None
        return journal

    def _listing(self, subfolder: str) -> dict[str, FileEntry]:
        selector = pafs.FileSelector(self._path(subfolder), allow_not_found=True)
        with self._errors("list", subfolder):
            found = self._system.get_file_info(selector)
        entries = (
            FileEntry(f"{subfolder}/{info.base_name}".lstrip("/"), info.size or 0, info.mtime_ns or 0)
            for info in found
            if info.type != pafs.FileType.NotFound
        )
        return {entry.name: entry for entry in entries}

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}".rstrip("/")

    @contextmanager
    def _errors(self, verb: str, name: str, missing_is_normal: bool = True) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and missing_is_normal:
                raise
            # S3 has no error of its own for a file that goes while it is read, or before it is moved.
            if verb in ("read", "move") and self._is_gone(name):
                raise FileNotFoundError(name) from None
            cause = os.strerror(error.errno) if error.errno else str(error).splitlines()[0]
            raise StorageError(f"Cannot {verb} {self.address}/{name}: {cause}.") from None


def _s3(address: str) -> Any:
    env = os.environ.get
    if not address.removeprefix("s3://").strip("/"):
        raise InputError("An S3 address needs a bucket: s3://BUCKET/PATH.")
    return pafs.S3FileSystem(
        access_key=env("AWS_ACCESS_KEY_ID"),
        secret_key=env("AWS_SECRET_ACCESS_KEY"),
        session_token=env("AWS_SESSION_TOKEN"),
        region=env("AWS_REGION") or env("AWS_DEFAULT_REGION"),
        endpoint_override=env("AWS_ENDPOINT_URL_S3") or env("AWS_ENDPOINT_URL"),
        allow_delayed_open=True,
        connect_timeout=5,
        request_timeout=60,
        retry_strategy=pafs.AwsStandardS3RetryStrategy(max_attempts=5),
    )
