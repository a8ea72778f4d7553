"""A vendor's passing states are waited out, and it keeps nothing once a batch is collected."""

import json
from collections import Counter

import pytest
from aiohttp import web

from orchestrator.batch.queue_room import QueueRoom
from orchestrator.runs.run import StoredRun
from orchestrator.store.batches import waiting_batches
from orchestrator.store.folder import Folder
from tests.orchestrator.batch.sweeping import sweep, vendor
from tests.orchestrator.harness import generations

each_vendor = pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])


def counting(server, change=None):
    """Counts the calls of each step. `change` may return a response in place of the server's."""
    calls = Counter()

    async def hook(step, request, handler):
        calls[step] += 1
        changed = change and await change(step, calls[step], request, handler)
        return await handler(request) if changed is None else changed

    server.hook = hook
    return calls


def refusal(status, message, code=None):
    return web.json_response({"error": {"message": message, "code": code}}, status=status)


async def edited(request, handler, edit):
    body = json.loads((await handler(request)).body)
    edit(body)
    return web.json_response(body)


def test_a_pending_upload_is_waited_for(tmp_path):
    with vendor(file_s=0.15) as server:
        calls = counting(server)
        assert sweep(*server.settings(tmp_path))[0] == 0
    assert (calls["upload"], calls["create"]) == (1, 1)


@pytest.mark.parametrize(
    ("provider", "at", "status", "message"),
    [
        ("openai", "create", 400, "The file file-0 is not ready."),
        ("openai", "create", 409, "The file is still being processed."),
        ("openai", "create", 404, "No such File object: file-0"),
        ("openai", "poll", 404, "No batch found."),
        ("openai", "download", 404, "No such File object."),
        ("anthropic", "download", 400, "The batch has not ended."),
        ("gemini", "poll", 404, "Requested entity was not found."),
    ],
)
def test_a_passing_refusal_costs_no_second_upload_or_batch(provider, at, status, message, tmp_path):
    async def refuse(step, count, request, handler):
        return refusal(status, message) if step == at and count <= 2 else None

    with vendor() as server:
        calls = counting(server, refuse)
        assert sweep(*server.settings(tmp_path, provider), "model_defaults.limits.attempts=1")[0] == 0
        assert server.batch_sizes == [4] and calls["upload"] <= 1


def test_an_upload_that_never_gets_ready_stops_the_model_and_is_deleted(tmp_path):
    with vendor(file_s=60) as server:
        calls = counting(server)
        left, said = sweep(*server.settings(tmp_path), "model_defaults.limits.timeout=1")
    assert left == 4 and "was not ready" in said and calls["upload"] == calls["delete"] == 1
    assert not waiting_batches(Folder.at(tmp_path))


def test_the_replies_of_an_expired_batch_are_waited_for_and_not_bought_again(tmp_path):
    async def hide_output(step, count, request, handler):
        if step == "poll" and count == 1:
            late = {"status": "expired", "output_file_id": None}
            return await edited(request, handler, lambda batch: batch.update(late))

    with vendor() as server:
        counting(server, hide_output)
        assert sweep(*server.settings(tmp_path))[0] == 0 and server.batch_sizes == [4]


@each_vendor
def test_a_queue_that_other_jobs_filled_is_waited_for_and_then_used_in_full(provider, tmp_path):
    async def refuse(step, count, request, handler):
        if step == "create" and count <= 7:
            if provider == "openai":
                return refusal(400, "The limit is reached.", "token_limit_exceeded")
            return refusal(429, "Too many requests are queued.")

    with vendor() as server:
        counting(server, refuse)
        left, said = sweep(*server.settings(tmp_path, provider, 16), "model_defaults.limits.attempts=2")
        assert left == 0 and "Waiting for room" in said and server.batch_sizes == [1, 15]


def test_a_queue_that_never_has_room_stops_the_model_in_the_end(tmp_path):
    with vendor(batch_queue=5, batch_others=5) as server:
        calls = counting(server)
        left, said = sweep(*server.settings(tmp_path), "model_defaults.limits.outage_timeout=0.001")
    assert left == 4 and "has had no room" in said and calls["upload"] == calls["delete"]
    assert not list(tmp_path.glob("batches/*.json"))


def test_room_that_was_halved_away_comes_back_within_a_few_batches():
    room = QueueRoom(0)
    room.refused(4, 0)
    for _ in range(8):
        room.accepted()
    assert room.left(0, 50_000) == 50_000


@pytest.mark.parametrize(
    ("provider", "paths"),
    [
        ("openai", ["/v1/files/file-0", "/v1/files/output-batch_000000"]),
        ("anthropic", ["/v1/messages/batches/msgbatch_000000"]),
        ("gemini", ["/v1beta/batches/gemini000000"]),
    ],
)
def test_the_vendors_copies_are_deleted_only_once_ours_are_stored(provider, paths, tmp_path):
    deleted = {}

    async def watch(step, count, request, handler):
        if step == "delete":
            if count == 1:
                return refusal(503, "Busy.")
            rows = StoredRun.open(tmp_path).stored([])
            deleted[request.path] = len(rows), waiting_batches(Folder.at(tmp_path))

    with vendor() as server:
        counting(server, watch)
        assert sweep(*server.settings(tmp_path, provider))[0] == 0
    assert deleted == {path: (4, []) for path in paths}


def test_a_server_that_takes_no_expiry_and_deletes_nothing_still_serves(tmp_path):
    async def strict(step, count, request, handler):
        if step == "upload" and "expires_after[seconds]" in await request.post():
            return refusal(400, "Unknown field: expires_after")
        if step == "create" and "output_expires_after" in await request.json():
            return refusal(400, "Unknown field: output_expires_after")
        return refusal(403, "Not allowed.") if step == "delete" else None

    with vendor() as server:
        calls = counting(server, strict)
        left, said = sweep(*server.settings(tmp_path))
    assert left == 0 and calls["upload"] == 2 and "could not be deleted" in said


def test_geminis_replies_are_paired_by_key_alone(tmp_path):
    def shuffle(batch):
        lines = batch["metadata"]["output"]["inlinedResponses"]["inlinedResponses"]
        lines.reverse()
        if len(lines) == 4:
            del lines[0]["metadata"], lines[1]["metadata"]

    async def change(step, count, request, handler):
        return await edited(request, handler, shuffle) if step == "poll" else None

    with vendor() as server:
        sweep(*server.settings(tmp_path / "plain", "gemini"))
        counting(server, change)
        assert sweep(*server.settings(tmp_path / "shuffled", "gemini"))[0] == 0
    plain, shuffled = (generations(tmp_path / name).sort("generation_id") for name in ("plain", "shuffled"))
    assert plain["response"].equals(shuffled["response"]) and plain["response"].n_unique() == 4


def test_an_unfinished_reply_goes_on_in_the_next_batch(tmp_path):
    tokens = []

    async def in_two_parts(step, count, request, handler):
        if step == "create":
            sent = (await request.json())["batch"]["inputConfig"]["requests"]["requests"]
            tokens.append({each["request"].get("continuationToken") for each in sent})
        return await edited(request, handler, halve) if step == "poll" else None

    def halve(batch):
        for line in batch["metadata"]["output"]["inlinedResponses"]["inlinedResponses"]:
            (candidate,) = line["response"]["candidates"]
            part = candidate["content"]["parts"][-1]
            part["text"] = part["text"][:-12] if len(tokens) == 1 else part["text"][-12:]
            if len(tokens) == 1:
                candidate.update(finishReason="CONTINUATION", continuationToken="bW9yZQ==")

    with vendor() as server:
        sweep(*server.settings(tmp_path / "plain", "gemini"))
        counting(server, in_two_parts)
        assert sweep(*server.settings(tmp_path / "parts", "gemini"))[0] == 0
    plain, parts = (generations(tmp_path / name).sort("generation_id") for name in ("plain", "parts"))
    assert tokens == [{None}, {"bW9yZQ=="}] and plain["response"].equals(parts["response"])
    assert parts["cost_usd"].sum() == pytest.approx(2 * plain["cost_usd"].sum())


@each_vendor
def test_an_answer_that_a_stop_string_closed_is_whole(provider, tmp_path):
    with vendor() as server:
        assert sweep(*server.settings(tmp_path, provider), "decoding.stop=['</answer>']")[0] == 0
    assert generations(tmp_path)["response"].str.ends_with("</answer>").all()
