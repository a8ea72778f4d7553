"""One scripted agent gets the same verdicts in every form, each attempt in a world of its own."""

import asyncio
import json
import ssl
import sys

import aiohttp
import pytest
import trustme
from aiohttp import web

from orchestrator.agents import call_function
from tests.orchestrator.agents import scripted_agent
from tests.orchestrator.agents.desk import (
    EXPECTED,
    SCRIPT,
    agent,
    as_endpoint,
    as_model,
    by_order,
    desk,
    endpoint,
    verdicts,
)
from tests.orchestrator.harness import models, on_both_placements, scripted
from tests.orchestrator.sweeping import sweep_with


def test_as_a_model(tmp_path):
    with scripted(as_model) as server:
        sweep_with(tmp_path / "run", [*desk(tmp_path), *models(server, "m")])
    assert verdicts(tmp_path / "run") == EXPECTED


@on_both_placements
def test_as_a_callable(tmp_path, placement):
    sweep_with(tmp_path / "run", [*desk(tmp_path), *agent(f"{SCRIPT}:run"), *placement])
    assert verdicts(tmp_path / "run") == EXPECTED
    assert by_order(tmp_path / "run")[scripted_agent.IDLES]["response"] == '{"status": "done"}'


def test_as_an_async_callable_in_a_module(tmp_path, monkeypatch):
    monkeypatch.chdir(SCRIPT.parent)
    sweep_with(tmp_path / "run", [*desk(tmp_path, [10002]), *agent("scripted_agent:run_async")])
    assert verdicts(tmp_path / "run") == {10002: EXPECTED[10002]}


def test_a_write_cannot_rely_on_a_read_that_was_sent_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr("orchestrator.agents.tool_server._TURN_S", 1.0)  # for a busy machine
    with endpoint(as_endpoint) as address:
        sweep_with(tmp_path / "run", [*desk(tmp_path, [scripted_agent.HURRIES]), *agent(address)])
    assert verdicts(tmp_path / "run") == {scripted_agent.HURRIES: ("skipped_prerequisite", 2)}


def test_as_a_command(tmp_path):
    command = f"{sys.executable} {SCRIPT} {call_function.__file__}"
    sweep_with(tmp_path / "run", [*desk(tmp_path), *agent(command)])
    assert verdicts(tmp_path / "run") == EXPECTED


def test_as_an_endpoint(tmp_path):
    with endpoint(as_endpoint) as address:
        sweep_with(tmp_path / "run", [*desk(tmp_path), *agent(address)])
    assert verdicts(tmp_path / "run") == EXPECTED


def test_as_an_endpoint_under_a_private_authority(tmp_path):
    issuer, tls, bundle = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), tmp_path / "ca.pem"
    issuer.cert_pem.write_to_path(bundle)
    issuer.issue_cert("127.0.0.1").configure_cert(tls)
    with endpoint(as_endpoint, tls) as address:
        sweep_with(tmp_path / "run", [*desk(tmp_path, [10001]), *agent(address, ca_bundle=bundle)])
    assert verdicts(tmp_path / "run") == {10001: EXPECTED[10001]}


async def _call(http, url, name, **arguments):
    body = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }
    async with http.post(url, json=body, headers={"Accept": "application/json, text/event-stream"}) as reply:
        return json.loads((await reply.json())["result"]["content"][0]["text"]) if reply.ok else reply.status


def test_fifty_attempts_at_one_case_at_once_share_no_state(tmp_path):
    everyone, urls = asyncio.Barrier(50), set()

    async def handle(task, url, _):
        urls.add(url)
        async with aiohttp.ClientSession() as http:
            await _call(http, url, "get_order", order=10001)
            await _call(http, url, "check_fraud", order=10001)
            is_first = await everyone.wait() == 0
            if not is_first:
                await everyone.wait()
            assert await _call(http, url, "get_payment", order=10001) == {"refunded": False}
            await _call(http, url, "refund", order=10001, amount=12.5)
            if is_first:  # the others look only now, after its refund
                await everyone.wait()
            return web.json_response(await _call(http, url, "close_ticket", order=10001, outcome="refunded"))

    with endpoint(handle) as address:
        settings = [*desk(tmp_path, [10001]), *agent(address, limits__concurrency=50, limits__timeout=60)]
        result = sweep_with(tmp_path / "run", [*settings, "repeats=50"])
    assert len(urls) == len(result.ok) == 50
    assert "100% of 50 correct" in result.printed


def test_an_attempt_holds_one_slot_and_its_address_dies_with_it(tmp_path):
    running, peaks, urls, statuses = set(), [], [], []

    async def handle(task, url, _):
        running.add(url)
        peaks.append(len(running))
        async with aiohttp.ClientSession() as http:
            await _call(http, url, "get_order", order=1)
            urls.append(url)
            if len(urls) == 8:
                guess = f"{url.rsplit('/', 2)[0]}/{'0' * 32}/mcp"
                statuses.extend([await _call(http, each, "get_order", order=1) for each in (urls[0], guess)])
        running.remove(url)
        return web.Response(text="Done.")

    with endpoint(handle) as address:
        sweep_with(tmp_path / "run", [*desk(tmp_path), *agent(address, limits__concurrency=2)])
    assert max(peaks) == 2
    assert statuses == [404, 404]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("It is done.", "It is done."),
        ('"It is done."', "It is done."),
        ('{"message": {"status": "done"}}', '{"status": "done"}'),
        ('{"status": "done", "message": "Hi"}', '{"status": "done", "message": "Hi"}'),
    ],
)
def test_an_endpoints_body_is_its_message_unless_it_only_wraps_one(tmp_path, body, message):
    async def handle(*_):
        return web.Response(text=body)

    with endpoint(handle) as address:
        result = sweep_with(tmp_path / "run", [*desk(tmp_path, [10001]), *agent(address)])
    assert result.ok["response"].to_list() == [message]
