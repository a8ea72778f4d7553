"""The log of answered calls."""

import os

from orchestrator.reply_validation.fair_try import Cause
from orchestrator.store import shards
from orchestrator.store.calls import CALLS, CallLog, StoredCall, merge_calls, prune_calls, write_calls
from orchestrator.store.folder import Folder
from orchestrator.store.rows import Row, rows_to_table
from providers.failures import Failure
from providers.messages import Reply, ToolCall
from suites.base import Generation


def test_a_reply_comes_back_whole_even_after_its_file_was_merged(tmp_path):
    folder, thinking = Folder.at(tmp_path), [{"type": "thinking", "thinking": "é", "signature": "c2ln"}]
    reply = Reply("text", "why", "tool_calls", 7, 3, (ToolCall("1", "add", "{"),), thinking, "m", "fp")
    calls = [StoredCall(f"g{at % 5}", f"k{at}", reply, 2, 0.5, 0.01) for at in range(40)]
    for call in calls:
        write_calls(folder, [call])
    log = CallLog(folder).refresh()
    merge_calls(folder)
    assert len(shards.listed(folder, [CALLS])) == 1
    assert log.read(["g1", "absent"]) == {"g1": {call.key: call for call in calls[1::5]}}


def test_a_damaged_file_loses_only_the_calls_in_its_bad_part(tmp_path):
    folder = Folder.at(tmp_path)
    write_calls(folder, [StoredCall(f"g{at:02}", "k", Reply(os.urandom(20_000).hex())) for at in range(50)])
    (path,) = (tmp_path / CALLS).iterdir()
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)
    log = CallLog(folder).refresh()
    assert 40 < len(log.read(list(log))) < 50


def test_pruning_keeps_only_what_a_resume_can_replay(tmp_path):
    folder, names = Folder.at(tmp_path), ["done", "failed", "unsupported", "under way"]
    write_calls(folder, [StoredCall(name, "k", Reply("x")) for name in names])
    done, failed, unsupported = (Row(name, "m", "s", "d", name, name, 1, "s", 0) for name in names[:3])
    done.finish(Generation("x"))
    failed.fail(Failure.TIMEOUT, "no reply")
    unsupported.fail(Cause.UNSUPPORTED, "the server ignores tools")
    shards.write(folder, shards.WORKING, [rows_to_table([done, failed, unsupported])])
    prune_calls(folder)
    assert set(CallLog(folder).refresh()) == {"failed", "under way"}
    write_calls(folder, [StoredCall("unsupported", "k", Reply("after the server was mended"))])
    prune_calls(folder)
    assert "unsupported" in CallLog(folder).refresh()
