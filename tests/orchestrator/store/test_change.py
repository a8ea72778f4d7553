import fcntl
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from pyarrow.fs import LocalFileSystem

from orchestrator.store.change import changing
from orchestrator.store.folder import JOURNAL, STAGED, Folder, StorageError
from orchestrator.store.lease import LEASE_FILE, LeaseLost, hold_lease
from suites.errors import InputError
from tests.orchestrator.store.faults import cut_short

BEFORE = {"a/gone": b"1", "a/kept": b"2", "b/replaced": b"3"}
AFTER = {"a/kept": b"2", "a/new": b"4", "b/replaced": b"5", "c/new": b"6"}


@pytest.fixture
def folder(tmp_path):
    folder = Folder.at(tmp_path / "run")
    for name, content in BEFORE.items():
        folder.write(name, content)
    return folder


def seen(folder):
    return {entry.name: folder.read(entry.name) for subfolder in "abc" for entry in folder.entries(subfolder)}


def change(path):
    with changing(Folder.at(path)) as staged:
        staged.remove("a/gone")
        for name in ("a/new", "b/replaced", "c/new"):
            staged.folder.write(name, AFTER[name])


@pytest.mark.parametrize("full_disk", [False, True])
def test_readers_and_the_next_writer_find_all_of_a_change_or_none(folder, full_disk):
    states = []
    for copy in map(Folder.at, cut_short(folder.local_path, change, full_disk)):
        states.append(seen(copy))
        with hold_lease(copy):
            assert set(copy.all_files()) == {*states[-1], LEASE_FILE, ".lock"}
            assert seen(copy) == states[-1]
    made = states.index(AFTER)
    assert made > 3 and states == [BEFORE] * made + [AFTER] * (len(states) - made)


def test_a_writer_that_has_lost_the_run_changes_nothing(folder):
    with hold_lease(folder), pytest.raises(LeaseLost), changing(folder) as staged:
        staged.remove("a/gone")
        folder.write(LEASE_FILE, json.dumps(json.loads(folder.read(LEASE_FILE)) | {"token": "t"}).encode())
    assert seen(folder) == BEFORE


@pytest.mark.parametrize("other_has_ended", [False, True])
def test_a_writer_that_lost_the_run_before_its_change_began_changes_nothing(folder, other_has_ended):
    with hold_lease(folder):
        folder.write(LEASE_FILE, json.dumps(json.loads(folder.read(LEASE_FILE)) | {"token": "t"}).encode())
        folder.write(f"{STAGED}/theirs", b"7")
        if other_has_ended:
            folder.delete(LEASE_FILE)
        with pytest.raises(LeaseLost):
            change(folder.address)
    assert seen(folder) == BEFORE and folder.read(f"{STAGED}/theirs")


def test_a_journal_cannot_reach_outside_its_run(folder, tmp_path):
    (tmp_path / "mine").touch()
    folder.write(JOURNAL, b'{"removed": ["../mine"]}')
    with pytest.raises(StorageError, match="outside the run"):
        folder.finish_change()
    assert (tmp_path / "mine").exists()


def test_without_locks_one_of_two_writers_gets_the_run_however_slow_its_writes(folder, monkeypatch):
    def no_locks(*_):
        raise OSError

    def slow_write(folder, name, content, write=Folder.write):
        time.sleep(0.1 if name == LEASE_FILE else 0)
        write(folder, name, content)

    monkeypatch.setattr(fcntl, "flock", no_locks)
    monkeypatch.setattr(Folder, "write", slow_write)
    both_tried = threading.Barrier(2)

    def gets_it(_):
        try:
            with hold_lease(folder):
                both_tried.wait(60)
        except InputError:
            both_tried.wait(60)
            return False
        return True

    with ThreadPoolExecutor(2) as threads:
        assert sorted(threads.map(gets_it, range(2))) == [False, True]
    assert set(folder.all_files()) == {*BEFORE, ".lock"}


def test_a_file_that_goes_while_s3_reads_or_moves_it_is_simply_missing(folder):
    class LikeS3:
        """Arrow's client reports both with a plain OSError."""

        def __getattr__(self, name):
            return self.fail if name in ("open_input_stream", "move") else getattr(LocalFileSystem(), name)

        def fail(self, *_):
            raise OSError("AWS Error UNKNOWN")

    remote = replace(folder, _system=LikeS3())
    for act in (remote.read, lambda name: remote.move(name, "a/moved")):
        with pytest.raises(FileNotFoundError):
            act("a/absent")
        with pytest.raises(StorageError):
            act("a/kept")
