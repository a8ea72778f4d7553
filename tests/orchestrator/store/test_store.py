import errno
import json
import os
import random
import subprocess
import sys
import threading
import time

import polars as pl
import pyarrow.parquet as pq
import pytest

from orchestrator.runs.imports.records import read_records
from orchestrator.runs.run import StoredRun
from orchestrator.store import merge, shards
from orchestrator.store.check_log import checks_so_far
from orchestrator.store.folder import Folder, StorageError
from orchestrator.store.index import read_index
from orchestrator.store.lease import LEASE_FILE, LEASE_S, hold_lease, lease_token
from orchestrator.store.manifest import Manifest
from orchestrator.store.pool_log import pool_records
from orchestrator.store.rows import Row, rows_to_table
from orchestrator.store.spend import spent_so_far
from suites.errors import InputError


@pytest.fixture
def folder(tmp_path):
    return Folder.at(tmp_path / "a [run]*#")


def row(number, text="reply", at=1, status="ok"):
    made = Row(f"g{number}", "m", "s", "d", str(number), f"{number:016x}", 5, "trace", 0)
    made.response, made.finished_at, made.status = text, at, status
    return made


def store(folder, *rows):
    return shards.write(folder, shards.WORKING, [rows_to_table(rows)])[0]


def texts(folder):
    run = StoredRun(folder, Manifest())
    batches = run.with_text(run.stored(), ["item_id", "response"])
    return sorted((int(r["item_id"]), r["response"]) for batch in batches for r in batch.to_dicts())


def final(folder):
    return pl.concat(
        pl.read_parquet(path, glob=False) for path in (folder.local_path / "generations").iterdir()
    )


def test_the_earliest_ok_row_wins_and_else_the_latest_failure(folder):
    store(folder, row(1, "late", 9), row(2, "old failure", 1, "failed"), row(3, "failure", 1, "failed"))
    store(folder, row(1, "early", 2), row(2, "new failure", 5, "failed"), row(3, "mended", 7))
    expected = [(1, "early"), (2, "new failure"), (3, "mended")]
    assert texts(folder) == expected
    merge.consolidate(folder)
    assert sorted(final(folder).select(pl.col("item_id").cast(int), "response").rows()) == expected
    assert not shards.listed(folder, [shards.WORKING])


def test_consolidating_again_rewrites_nothing(folder):
    store(folder, row(1))
    store(folder, row(2))
    merge.consolidate(folder)
    before = shards.listed(folder, [shards.FINAL])
    merge.consolidate(folder)
    assert shards.listed(folder, [shards.FINAL]) == before
    assert len(before) == 1


@pytest.mark.parametrize("survives", range(6))
def test_a_crash_at_any_point_of_a_merge_loses_and_doubles_nothing(folder, monkeypatch, survives):
    for number in range(4):
        store(folder, row(number), row(number + 1, "duplicate", 2))
    expected, steps = texts(folder), iter(range(survives))

    def crashing(real):
        def act(*arguments):
            if next(steps, None) is None:
                raise KeyboardInterrupt
            return real(*arguments)

        return act

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Folder, "write", crashing(Folder.write))
        patch.setattr(Folder, "delete", crashing(Folder.delete))
        merge.consolidate(folder)
    assert texts(folder) == expected
    merge.consolidate(folder)
    assert final(folder)["item_id"].sort().to_list() == list("01234")


def test_a_reader_misses_nothing_while_files_are_merged_under_it(folder):
    written, over = [], threading.Event()

    def write():
        for number in range(150):
            store(folder, row(number))
            written.append(number)
            merge.merge_small_files(folder, shards.WORKING, at_least=3)
            if number % 20 == 0:
                merge.consolidate(folder)
        over.set()

    threading.Thread(target=write, daemon=True).start()
    while not over.is_set():
        at_least = len(written)
        seen = [number for number, _ in texts(folder)]
        assert seen[:at_least] == list(range(at_least))
    assert len(texts(folder)) == 150


def test_files_stay_few_as_shards_pile_up(folder):
    for number in range(100):
        store(folder, row(number))
        merge.merge_small_files(folder, shards.WORKING)
    assert len(shards.listed(folder, [shards.WORKING])) < 32
    assert len(texts(folder)) == 100


def test_row_groups_are_bounded_by_bytes(folder):
    name = store(folder, *(row(number, f"{number}" * 2**20) for number in range(30)))
    file = pq.ParquetFile(folder.local_path / name)
    assert max(file.read_row_group(group).nbytes for group in range(file.num_row_groups)) <= 16 * 2**20


@pytest.mark.parametrize(
    "harm", [lambda content: b"", lambda content: content[:-20], lambda _: b"not Parquet"]
)
def test_a_damaged_shard_is_named_and_set_aside(folder, harm, caplog):
    store(folder, row(1))
    path = folder.local_path / store(folder, row(2))
    path.write_bytes(harm(path.read_bytes()))
    assert texts(folder) == [(1, "reply")]
    assert path.name in caplog.text
    assert (folder.local_path / "damaged" / path.name).exists()


def test_damage_inside_the_text_is_found_and_the_other_row_groups_are_rescued(folder, monkeypatch):
    monkeypatch.setattr(shards, "ROW_GROUP_BYTES", 30_000)
    noise = random.Random(1)
    store(folder, *(row(number, noise.randbytes(10_000).hex()) for number in range(4)))
    merge.consolidate(folder)
    merge.verify(folder)
    (path,) = (folder.local_path / "generations").iterdir()
    content = bytearray(path.read_bytes())
    content[5000] ^= 0xFF
    path.write_bytes(content)
    assert len(read_index(folder)) == 4
    merge.verify(folder)
    assert [number for number, _ in texts(folder)] == [1, 2, 3]


def test_an_io_error_is_not_damage(folder, monkeypatch):
    name = store(folder, row(1))

    def failing(*_, **__):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="Input/output error"):
        patch.setattr(pq.ParquetFile, "read", failing)
        read_index(folder)
    assert name in folder.all_files()
    assert texts(folder) == [(1, "reply")]


def test_half_a_surrogate_pair_harms_no_row(folder):
    store(folder, row(1, "a\ud83db"), row(2, "fine \U0001f600"))
    assert texts(folder) == [(1, "a\ufffdb"), (2, "fine \U0001f600")]


def test_a_second_writer_is_refused_and_a_dead_one_never_blocks(folder):
    hold = "import sys, time\nfrom orchestrator.store import folder, lease\n"
    hold += "with lease.hold_lease(folder.Folder.at(sys.argv[1])):\n print(flush=True); time.sleep(60)"
    with subprocess.Popen([sys.executable, "-c", hold, folder.address], stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match=f"process {holder.pid}"), hold_lease(folder):
            pass
        holder.kill()
    with hold_lease(folder) as lease:
        assert lease_token(folder) == lease.token


def test_a_lease_from_another_host_blocks_until_it_runs_out(folder):
    lease = {"token": "t", "host": "elsewhere", "pid": 1, "process_started": 0}
    folder.write(LEASE_FILE, json.dumps(lease | {"renewed": time.time()}).encode())
    with pytest.raises(InputError, match=f"within {LEASE_S} s"), hold_lease(folder):
        pass
    folder.write(LEASE_FILE, json.dumps(lease | {"renewed": time.time() - LEASE_S}).encode())
    with hold_lease(folder) as ours:
        assert ours.token != "t"


def test_a_run_from_a_later_format_is_refused(folder):
    folder.write("run.json", b'{"format": 3}')
    with pytest.raises(InputError, match="Upgrade stepsweep"):
        StoredRun.open(folder.address)


@pytest.mark.parametrize("content", [b'{"confirmed": 1', b'{"confirmed": "1"}', b'{"confirmec": 1}', b"[]"])
@pytest.mark.parametrize("subfolder", ["spend", "batches", "pool"])
def test_a_damaged_record_of_money_or_gpu_time_is_never_read_as_none(folder, subfolder, content):
    folder.write(f"{subfolder}/a.json", content)
    with pytest.raises(StorageError, match=f"{subfolder}/a.json is damaged. Delete it"):
        spent_so_far(folder)
        pool_records(folder)


def test_a_record_that_is_no_longer_text_counts_as_damaged(folder):
    for name in ("checks/a.json", "imports/a.json", "run.json"):
        folder.write(name, b'{"model": "\xff", "path": "\xff"}')
    assert checks_so_far(folder) == []
    with pytest.raises(StorageError, match=r"imports/a\.json is damaged. Delete it"):
        read_records(folder)
    with pytest.raises(InputError, match="is not a stepsweep run's"):
        Manifest.load(folder)
