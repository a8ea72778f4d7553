"""Deadlines, size limits, secrets, redirects, proxies and TLS."""

import asyncio
import gzip
import socket
import ssl
import traceback
from types import MappingProxyType
from urllib.parse import quote

import pytest
import trustme
from aiohttp import web
from yarl import URL

from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import Request
from providers.routes import proxy_for
from tests.providers.real_servers import free_port
from tests.providers.servers import CAP, QUESTION, Script, client, completion, delta, serving, sse

KEY = "sk-sentinel/0123456789+abcdef"
SEVEN = completion(content="7")


async def ask(url, deadline_s=20, **settings):
    async with client(**settings) as model:
        return await model.send(url, QUESTION, CAP, deadline_s)


async def failure(url, **settings):
    with pytest.raises(RequestError) as caught:
        await ask(url, **settings)
    return caught.value


def endless(piece, pause_s=0.0, status=200):
    async def handler(request):
        response = web.StreamResponse(status=status)
        await response.prepare(request)
        while True:
            await response.write(piece)
            await asyncio.sleep(pause_s)

    return handler


def redirecting(status, location):
    async def handler(request):
        return web.Response(status=status, headers={"Location": location})

    return handler


async def test_nothing_queues_in_the_client_and_a_hung_reply_fails_alone():
    crowd = 150  # more than aiohttp allows by default
    everyone = asyncio.Barrier(crowd)

    async def handler(request):
        await (asyncio.Event() if "hang" in await request.text() else everyone).wait()
        return web.json_response(SEVEN)

    async with serving(handler) as url, client() as model:
        hung = model.send(url, Request.of("hang"), CAP, 0.01)
        others = (model.send(url, QUESTION, CAP, 20) for _ in range(crowd))
        error, *replies = await asyncio.gather(hung, *others, return_exceptions=True)
    assert error.kind is Failure.TIMEOUT
    assert [reply.text for reply in replies] == ["7"] * crowd


async def test_keep_alives_do_not_extend_the_deadline():
    async with serving(endless(b": keep-alive\n\n", 0.005)) as url:
        assert (await failure(url, deadline_s=0.1, stream=True)).kind is Failure.TIMEOUT


async def test_a_handshake_that_is_never_answered_is_unreachable(monkeypatch):
    monkeypatch.setattr("providers.client.CONNECT_TIMEOUT_S", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert (await failure(f"https://127.0.0.1:{silent.getsockname()[1]}")).kind is Failure.UNREACHABLE


async def test_a_closed_port_is_unreachable():
    port = free_port()
    error = await failure(f"http://127.0.0.1:{port}/v1")
    assert (error.kind, str(error)) == (
        Failure.UNREACHABLE,
        f"cannot connect to 127.0.0.1:{port}: connection refused",
    )


@pytest.mark.parametrize(
    "url", ["127.0.0.1:8000/v1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:port", ""]
)
async def test_a_malformed_address_stops_the_model(url):
    error = await failure(url)
    assert error.kind is Failure.FATAL and "base_url" in str(error)


@pytest.mark.parametrize(
    "answer", [b"", b"not HTTP\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"]
)
async def test_a_server_that_breaks_http_is_a_broken_reply(answer):
    async def handler(reader, writer):
        await reader.readuntil(b"}]}")
        writer.write(answer)
        writer.close()

    async with await asyncio.start_server(handler, "127.0.0.1", 0) as server:
        error = await failure(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    assert error.kind is Failure.BROKEN_REPLY


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "piece", [b"x" * 4096, sse(delta(content="x" * 4096))[0]], ids=["one line", "events"]
)
async def test_an_endless_reply_is_refused(stream, piece):
    async with serving(endless(piece)) as url:
        error = await failure(url, stream=stream, max_reply_bytes=100_000)
    assert error.kind is Failure.TOO_LARGE and "100,000" in str(error)


async def test_an_endless_error_is_cut_short():
    async with serving(endless(b"x" * 4096, status=500)) as url:
        assert (await failure(url)).kind is Failure.SERVER_ERROR


@pytest.mark.parametrize("stream", [False, True])
async def test_the_size_limit_counts_decompressed_bytes(stream):
    script = Script([gzip.compress(b" " * 5_000_000)], headers={"Content-Encoding": "gzip"})
    assert len(script.pieces[0]) < 100_000
    assert (await script.failure(stream=stream, max_reply_bytes=100_000)).kind is Failure.TOO_LARGE


async def test_a_declared_size_is_refused_before_the_body():
    script = Script([b"{"], headers={"Content-Length": str(2**40)})
    assert (await script.failure()).kind is Failure.TOO_LARGE


@pytest.mark.parametrize(
    ("provider", "settings", "expected"),
    [
        ("openai", {}, {"Authorization": f"Bearer {KEY}"}),
        ("openai", {"api_key_header": "api-key"}, {"api-key": KEY, "Authorization": None}),
        ("anthropic", {}, {"x-api-key": KEY, "anthropic-version": "2023-06-01"}),
        ("anthropic", {"headers": {"Anthropic-Version": "next"}}, {"anthropic-version": "next"}),
        ("gemini", {"headers": {"X-Team": "a"}}, {"x-goog-api-key": KEY, "x-team": "a"}),
    ],
)
async def test_headers(provider, settings, expected):
    script = Script([], 400)
    await script.failure(provider, api_key=f"{KEY}\n", **settings)
    assert {name: script.seen[0][0].headers.get(name) for name in expected} == expected


async def test_the_query_joins_that_of_the_address():
    script = Script([SEVEN])
    async with serving(script.handle) as url:
        await ask(f"{url}/openai/deployments/d/?a=1", query={"api-version": "2024-10-21"})
    assert script.seen[0][0].path_qs == "/openai/deployments/d/chat/completions?a=1&api-version=2024-10-21"
    assert "Authorization" not in script.seen[0][0].headers


async def test_extra_body_is_merged_deeply_and_null_removes_a_field():
    script = Script([], 400)
    config = MappingProxyType({"thinkingConfig": MappingProxyType({"thinkingBudget": 0}), "seed": None})
    await script.failure(
        "gemini", decoding=Decoding(9, seed=1), extra_body={"generationConfig": config, "x": None}
    )
    body = script.seen[0][1]
    assert body["generationConfig"] == {"maxOutputTokens": 9, "thinkingConfig": {"thinkingBudget": 0}}
    assert body["x"] is None


async def test_a_prompt_with_half_a_surrogate_pair_can_be_sent():
    script = Script([SEVEN])
    await script.ask(request=Request.of("a\ud83d"))
    assert script.seen[0][1]["messages"][0]["content"] == "a\ud83d"


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("padding", ["", "x" * 250, "x" * 270, " " * 4090], ids=len)
@pytest.mark.parametrize("shape", ['{"error": {"message": "%s"}}', "%s", '{"odd": "%s"}'])
async def test_an_echoed_secret_is_in_no_part_of_an_error(status, padding, shape):
    echo = f"{padding} {KEY} tok9 querysecret {quote(KEY, safe='')}"
    script = Script([shape % echo], status)
    error = await script.failure(api_key=KEY, headers={"X-Auth": "Bearer tok9"}, query={"key": "querysecret"})
    shown = "".join(traceback.format_exception(type(error), error, None))
    assert not any(secret in shown for secret in ("sk-s", "tok9", "querysec"))
    assert error.__context__ is None


async def test_an_echoed_key_is_scrubbed_from_a_reply_even_across_events():
    events = sse(delta(reasoning=KEY), delta(content=f"a {KEY[:9]}"), delta("stop", content=f"{KEY[9:]} b"))
    reply = await Script(events).ask(stream=True, api_key=KEY)
    assert (reply.text, reply.reasoning) == ("a [redacted] b", "[redacted]")


async def test_a_short_key_does_not_mangle_a_reply():
    assert (await Script([completion(content="x = 1")]).ask(api_key="x", headers={"N": "1"})).text == "x = 1"


async def test_a_key_that_cannot_be_a_header_stops_the_model_unseen():
    error = await Script([SEVEN]).failure(api_key="sk-sentinel\nsecond-line")
    assert error.kind is Failure.FATAL and "sentinel" not in str(error)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_a_redirect_to_another_origin_is_not_followed(status):
    other = Script([SEVEN])
    async with serving(other.handle) as elsewhere, serving(redirecting(status, f"{elsewhere}/v2")) as url:
        error = await failure(url, api_key=KEY)
    assert error.kind is Failure.FATAL and f"{elsewhere}/v2" in str(error)
    assert not other.seen


async def test_a_redirect_within_the_origin_is_followed_but_not_for_ever():
    script = Script([SEVEN])

    async def handler(request):
        return await (script.handle if request.path == "/moved" else redirecting(307, "/moved"))(request)

    async with serving(handler) as url, serving(redirecting(308, "/again")) as circle:
        assert (await ask(url, api_key=KEY)).text == "7"
        assert (await failure(circle)).kind is Failure.FATAL
    assert script.seen[0][0].headers["Authorization"] == f"Bearer {KEY}"


async def test_requests_go_through_the_proxy_but_not_to_loopback(monkeypatch):
    proxy, direct = Script([SEVEN]), Script([SEVEN])
    async with serving(proxy.handle) as proxy_url, serving(direct.handle) as url:
        monkeypatch.setenv("HTTP_PROXY", proxy_url.replace("//", "//me:pw@"))
        await ask("http://model.invalid/v1")
        await ask(url)
    ((proxied, _),) = proxy.seen
    assert proxied.raw_path == "http://model.invalid/v1/chat/completions"
    assert proxied.headers["Proxy-Authorization"] == "Basic bWU6cHc="
    assert len(direct.seen) == 1


@pytest.mark.parametrize(
    ("url", "proxied"),
    [
        ("https://model.invalid", True),
        ("http://gpu.corp.invalid", False),
        ("http://notcorp.invalid", True),
        ("http://node.invalid:8000", False),
        ("http://node.invalid:9000", True),
        ("http://192.0.2.7", False),
        ("http://198.51.100.7", True),
        ("http://198.51.100.7:8000", False),
        ("http://[2001:db8::1]", False),
        ("http://localhost:8000", False),
        ("http://127.0.0.2", False),
        ("http://[::1]:8000", False),
    ],
)
def test_no_proxy(monkeypatch, url, proxied):
    monkeypatch.setenv("ALL_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv(
        "NO_PROXY", ".corp.invalid, node.invalid:8000, 192.0.2.0/24, 198.51.100.7:8000, 2001:db8::/32"
    )
    assert proxy_for(URL(url)) == (URL("http://proxy.invalid:3128") if proxied else None)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """A private CA's file, and a server's TLS context under it."""
    issuer, bundle = trustme.CA(), tmp_path_factory.mktemp("tls") / "ca.pem"
    issuer.cert_pem.write_to_path(bundle)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("127.0.0.1", "model.invalid").configure_cert(context)
    return str(bundle), context


async def test_a_private_ca_is_trusted_only_when_named(authority, monkeypatch):
    bundle, context = authority
    async with serving(Script([SEVEN]).handle, context) as url:
        untrusted, unreadable = await failure(url), await failure(url, ca_bundle=f"{bundle}.missing")
        assert (await ask(url, ca_bundle=bundle)).text == "7"
        monkeypatch.setenv("SSL_CERT_FILE", bundle)
        assert (await ask(url)).text == "7"
    assert untrusted.kind is unreadable.kind is Failure.FATAL
    assert "ca_bundle" in str(untrusted) and "ca.pem.missing" in str(unreadable)


async def test_https_to_a_plain_server_stops_the_model():
    async with serving(Script([SEVEN]).handle) as url:
        assert (await failure(url.replace("http:", "https:"))).kind is Failure.FATAL


async def test_https_is_tunnelled_and_the_proxy_never_sees_the_key(authority, monkeypatch):
    bundle, context = authority
    asked = []

    async def relay(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append(await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", URL(url).port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(relay(reader, far_writer), relay(far_reader, writer), return_exceptions=True)

    async with (
        serving(Script([SEVEN]).handle, context) as url,
        await asyncio.start_server(tunnel, "127.0.0.1") as proxy,
    ):
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        assert (await ask("https://model.invalid/v1", api_key=KEY, ca_bundle=bundle)).text == "7"
    assert asked[0].startswith(b"CONNECT model.invalid:443") and KEY.encode() not in asked[0]


async def test_embeddings_come_in_the_order_of_their_texts_or_not_at_all():
    script = Script([{"data": [{"index": 1, "embedding": [2]}, {"index": 0, "embedding": [1.5]}]}])
    async with serving(script.handle) as url, client(extra_body={"dimensions": 1}) as model:
        assert await model.embed(url, ["a", "b"], 20) == [[1.5], [2.0]]
        with pytest.raises(RequestError, match="2 embeddings came for 3 texts"):
            await model.embed(url, ["a", "b", "c"], 20)
    assert script.seen[0][1] == {"model": "sim-a", "input": ["a", "b"], "dimensions": 1}


async def test_only_the_headers_that_are_secrets_are_scrubbed():
    plain = {
        "X-Title": "step-by-step",
        "X-Author": "Step Sweep Team",
        "HTTP-Referer": "https://step.example/a",
    }
    secret = {"X-Auth": "open-sesame-now", "Cookie": "session=abcdefgh", "X-Tenant": "a3f09c1d77be4410aa"}
    script = Script([completion(content=" ".join([*plain.values(), *secret.values()]))])
    reply = await script.ask(headers=plain | secret)
    assert reply.text == " ".join([*plain.values(), *["[redacted]"] * 3])


@pytest.mark.parametrize("secure", [False, True])
async def test_a_slow_stream_is_read_in_batches_whole_and_its_connection_is_used_again(secure, authority):
    bundle, context = authority
    peers, pieces = set(), []

    async def drip(request):
        peers.add(request.transport.get_extra_info("peername"))
        response = web.StreamResponse()
        await response.prepare(request)
        for number, event in enumerate(sse(*(delta(content=f"{n},") for n in range(60)), delta("stop"))):
            await response.write(event)
            await asyncio.sleep(0.2 if number == 0 else 0.001)
        return response

    async with (
        serving(drip, context if secure else None) as url,
        client(stream=True, ca_bundle=bundle) as model,
    ):
        for _ in range(2):
            reply = await model.send(url, QUESTION, CAP, 20, pieces.append)
            assert reply.text == "".join(f"{n}," for n in range(60))
    assert len(peers) == 1 and len(pieces) < 2 * 60
