"""One writer at a time."""

import fcntl
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from orchestrator.store.folder import Folder, StorageError
from suites.errors import InputError

LEASE_FILE, LOCK_FILE = "lease.json", ".lock"
LEASE_S = 60
_RENEW_S, _CHECK_S = 10, 2
_CLAIM_PREFIX, _CLAIM_TRIES = "claim-", 8
_own_tokens: dict[str, str] = {}  # of the leases that this process has taken, by address


@dataclass(frozen=True)
class Lease:
    token: str
    host: str
    pid: int
    process_started: float
    renewed: float

    def is_live(self) -> bool:
        if self.host != _host():
            return time.time() - self.renewed < LEASE_S
        try:
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.process_started) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


class LeaseLost(StorageError):
    """Another sweep took the run over while this one was asleep or cut off."""


class HeldLease:
    def __init__(self, folder: Folder, lease: Lease) -> None:
        self.token, self.lost = lease.token, False
        self._folder, self._lease = folder, lease

    @property
    def seconds_left(self) -> float:
        """How long no other sweep can take the run."""
        return 0.0 if self.lost else self._lease.renewed + LEASE_S - time.time()

    def check(self) -> None:
        if self.lost:
            raise LeaseLost(f"Another sweep has taken over {self._folder.address}, so this one has stopped.")

    def renew(self) -> None:
        self.lost |= lease_token(self._folder) != self.token
        if not self.lost and time.time() - self._lease.renewed >= _RENEW_S:
            renewed = replace(self._lease, renewed=time.time())
            self._folder.save(LEASE_FILE, renewed)
            self._lease = renewed


def lease_token(folder: Folder) -> str | None:
    lease = _read(folder)
    return lease.token if lease else None


def refuse_if_taken_over(folder: Folder) -> None:
    """Raises LeaseLost if another command has had the run since this process took its lease."""
    if lease_token(folder) != _own_tokens.get(folder.address):
        raise LeaseLost(f"Another command has taken over {folder.address}, so this one changed nothing.")


def is_being_written(folder: Folder) -> bool:
    lease = _read(folder)
    return lease is not None and lease.is_live()


@contextmanager
def hold_lease(folder: Folder) -> Iterator[HeldLease]:
    with ExitStack() as stack:
        lease = Lease(uuid.uuid4().hex, _host(), os.getpid(), psutil.Process().create_time(), time.time())
        is_locked = folder.local_path and _lock(folder, folder.local_path, stack)
        with nullcontext() if is_locked else _claimed(folder, lease):
            if (other := _read(folder)) and other.is_live():
                raise _refusal(folder, other)
            folder.save(LEASE_FILE, lease)
        _own_tokens[folder.address] = lease.token
        held, released = HeldLease(folder, lease), threading.Event()
        renewer = threading.Thread(target=_renew, args=(held, released), daemon=True)
        renewer.start()
        try:
            folder.finish_change()
            yield held
        finally:
            _own_tokens.pop(folder.address, None)
            released.set()
            renewer.join()
            with suppress(StorageError):
                if lease_token(folder) == lease.token:
                    folder.delete(LEASE_FILE)


@contextmanager
def _claimed(folder: Folder, lease: Lease) -> Iterator[None]:
    """Lets one process at a time look at the lease and take it, where there are no locks, as on S3.

    Each writes a claim under a name of its own, and goes on only if it then lists no other. Of two that
    overlap, the later to write sees the other's, however slow either is. Arrow has no conditional write.
    """
    name = f"{_CLAIM_PREFIX}{lease.token}.json"
    for _ in range(_CLAIM_TRIES):
        try:
            folder.save(name, lease)
            if not (rival := _rival(folder, name)):
                yield
                return
        finally:
            folder.delete(name)
        time.sleep(random.uniform(0, 0.3))
    raise _refusal(folder, rival)


def _rival(folder: Folder, own_claim: str) -> Lease | None:
    for entry in folder.entries("", ".json"):
        is_anothers = entry.name.startswith(_CLAIM_PREFIX) and entry.name != own_claim
        if is_anothers and (claim := folder.load(entry.name, Lease)):
            if claim.is_live():
                return claim
            folder.delete(entry.name)
    return None


def _lock(folder: Folder, path: Path, stack: ExitStack) -> bool:
    """False where the file system has no locks."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = stack.enter_context((path / LOCK_FILE).open("a"))
    except OSError as error:
        raise StorageError(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _refusal(folder, _read(folder)) from None
    except OSError:
        return False
    return True


def _renew(held: HeldLease, released: threading.Event) -> None:
    while not released.wait(_CHECK_S):
        with suppress(StorageError):
            held.renew()


def _read(folder: Folder) -> Lease | None:
    return folder.load(LEASE_FILE, Lease)


def _host() -> str:
    # Containers can share a host name and still not see each other's processes.
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.stat().st_ino if namespace.exists() else 0}"


def _refusal(folder: Folder, other: Lease | None) -> InputError:
    who = f" (process {other.pid} on {other.host.split()[0]})" if other else ""
    elsewhere = other is not None and other.host != _host()
    wait = f" If it has died, its lease runs out within {LEASE_S} s." if elsewhere else ""
    return InputError(
        f"Another sweep{who} is writing {folder.address}. Stop it, or choose another out.{wait}"
    )
