"""One attempt at one request, over HTTP. Retries and limits are the caller's."""

import asyncio
import json
import math
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

import aiohttp
from aiohttp import ClientResponse
from msgspec import Struct
from multidict import CIMultiDict
from yarl import URL

from providers import finishes
from providers.endpoint import Decoding, Endpoint
from providers.errors import classify
from providers.errors.connections import CONNECTION_ERRORS, connection_error
from providers.failures import AnnouncedLimits, Failure, RequestError
from providers.messages import FINISH_LENGTH, FINISH_LOOP, Reply, Request, UnsupportedFeature
from providers.protocols import PROTOCOLS
from providers.protocols.base import ReportedError
from providers.protocols.continuations import joined
from providers.protocols.stop_strings import restore_stop
from providers.rate_headers import announced_limits
from providers.routes import Route, probed_socket, route_to
from providers.scrubbing import Scrubber
from providers.secret_finding import secrets_in_text
from providers.sse import EventSplitter
from providers.transport import Watch
from providers.wire_json import MalformedReply, decode, encode

T = TypeVar("T")
# Reads a response, also one that is an error.
Read = Callable[[ClientResponse], Awaitable[T]]

CONNECT_TIMEOUT_S = 5.0
# Under uvicorn's 5 s, so that we never write to a connection that the server is closing.
_KEEPALIVE_S = 4.0
_GET_TIMEOUT_S = 20
_ERROR_BYTES = 2**20  # an error may hold the whole of a malformed reply
# Gateways add headers that pass aiohttp's own limit of 8,190 bytes.
HEADER_LIMITS: dict[str, Any] = {"max_line_size": 2**20, "max_field_size": 2**20}
_MAX_REDIRECTS = 3
# The pause between reads of a stream, as a share of its age, and the bounds of that pause.
_PAUSE_SHARE, _SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2**-8, 2**-2
_FULL_CHUNK_BYTES = 2**15
_OPENAI = re.compile(r"\s*https?://(\w+\.)?api\.openai\.com(:\d+)?(/|$)", re.IGNORECASE)
_AT_THE_CAP = {"stop": FINISH_LENGTH, "tool_calls": FINISH_LENGTH}


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(Struct):
    data: list[_Embedding] = []
    error: Any = None
    usage: Any = None


class Vectors(list[list[float]]):
    tokens: int | None = None  # in the texts, where the server said


def request_headers(endpoint: Endpoint) -> CIMultiDict[str]:
    protocol = PROTOCOLS[endpoint.provider]
    headers = CIMultiDict({"Content-Type": "application/json", "User-Agent": "stepsweep"})
    headers.update(protocol.headers)
    if key := (endpoint.api_key or "").strip():
        name = endpoint.api_key_header or protocol.key_header
        headers[name] = f"Bearer {key}" if name.lower() == "authorization" else key
    headers.update(endpoint.headers)
    return headers


def wire_body(endpoint: Endpoint, request: Request, decoding: Decoding, base_url: str = "") -> dict[str, Any]:
    """Raises UnsupportedFeature."""
    protocol = PROTOCOLS[endpoint.provider]
    if request.tools and not protocol.carries_tools:
        raise UnsupportedFeature(f"provider {endpoint.provider} cannot carry tools")
    if request.schema is not None and not protocol.carries_schema:
        raise UnsupportedFeature(f"provider {endpoint.provider} cannot carry a schema")
    if request.temperature is not None:
        decoding = replace(decoding, temperature=request.temperature)
    if decoding.temperature == 0 and request.temperature_if_zero:
        decoding = replace(decoding, temperature=request.temperature_if_zero)
    body = protocol.body(endpoint, request, decoding)
    if endpoint.provider == "openai" and _OPENAI.match(base_url):
        body["store"] = False  # other servers may refuse the field
    if request.reasoning_effort is not None:
        if not protocol.effort_field:
            raise UnsupportedFeature(f"provider {endpoint.provider} cannot carry a reasoning effort")
        *parents, name = protocol.effort_field
        reduce(lambda node, key: node.setdefault(key, {}), parents, body)[name] = request.reasoning_effort
    return _merged(body, endpoint.extra_body) if endpoint.extra_body else body


def completed(reply: Reply, decoding: Decoding) -> Reply:
    """Fills in what the server left out and the request tells."""
    if reply.finish_reason == FINISH_LENGTH and reply.finish_detail and reply.output_tokens is None:
        reply.output_tokens = decoding.max_tokens or None  # an error said that the cap was spent
    if decoding.stop or reply.matched_stop:
        restore_stop(reply, decoding.stop)
    return reply


class Client:
    """Speaks to one model, at any of its addresses. Make it inside the event loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.announced: AnnouncedLimits | None = None
        self._protocol = PROTOCOLS[endpoint.provider]
        self._path = self._protocol.path(endpoint)
        self._scrubber = Scrubber(endpoint.secrets())
        self._routes: dict[tuple[str, str], Route] = {}
        # Sent with each request: aiohttp would show a session's own headers to a proxy.
        self._headers = request_headers(endpoint)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_KEEPALIVE_S, socket_factory=probed_socket
            ),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            **HEADER_LIMITS,
        )

    async def send(
        self,
        base_url: str,
        request: Request,
        decoding: Decoding,
        deadline_s: float,
        watch: Watch | None = None,
    ) -> Reply:
        """Raises RequestError or UnsupportedFeature.

        `watch` is fed a stream's reasoning and text as they come. When it returns True the stream is closed,
        and the reply ends with FINISH_LOOP, as a rule without token counts.
        """
        body = wire_body(self.endpoint, request, decoding, base_url)
        read = partial(self._read_reply, request, watch)
        route, began = self._route(base_url, self._path), time.monotonic()
        reply = joined(None, await self._attempt(route, body, read, deadline_s), decoding.max_tokens)
        # An unfinished reply is asked to go on until it ends. A failure aborts it, with its paid parts.
        while reply.continuation:
            again = self._protocol.continued(body, reply.continuation)
            try:
                part = await self._attempt(route, again, read, deadline_s - (time.monotonic() - began))
            except RequestError as error:
                tokens = None if error.kind.maybe_billed else 0
                part = Reply("", None, "error", tokens, tokens, finish_detail=str(error))
            reply = joined(reply, part, decoding.max_tokens)
        if (key := self._protocol.unreported_cap) and reply.output_tokens == body.get(key, -1):
            reply.finish_reason = _AT_THE_CAP.get(reply.finish_reason, reply.finish_reason)
        return self._scrubber.reply(completed(reply, decoding))

    async def embed(self, base_url: str, texts: list[str], deadline_s: float) -> list[list[float]]:
        """A vector for each text, from an OpenAI-style /embeddings."""
        if not texts:
            return []
        body = _merged({"model": self.endpoint.model, "input": texts}, self.endpoint.extra_body)
        read = partial(self._read_vectors, len(texts))
        return await self._attempt(self._route(base_url, "embeddings"), body, read, deadline_s)

    async def get_json(self, base_url: str, path: str) -> Any:
        """What a route such as `models` holds, or None where the server has no such route."""
        with suppress(aiohttp.ClientError, OSError, ValueError, RecursionError, RequestError):
            route = self._route(base_url, path)
            options: dict[str, Any] = {"headers": self._headers, "proxy": route.proxy, "ssl": route.tls}
            async with (
                asyncio.timeout(_GET_TIMEOUT_S),
                self._session.get(route.url, allow_redirects=False, **options) as response,
            ):
                if response.status == 200:
                    return self._scrubber.tree(json.loads(await self._read_whole(response)))
        return None

    async def close(self) -> None:
        await self._session.close()

    def _route(self, base_url: str, path: str) -> Route:
        route = self._routes.get((base_url, path))
        if route is None:
            query = {**self._protocol.query(self.endpoint), **self.endpoint.query}
            route = self._routes[base_url, path] = route_to(
                base_url, path, query, self.endpoint.ca_bundle, self.endpoint.direct
            )
            proxy_password = route.proxy.password if route.proxy else None
            self._scrubber.add(*secrets_in_text(base_url), route.url.password, proxy_password)
        return route

    async def _attempt(self, route: Route, body: dict[str, Any], read: Read[T], deadline_s: float) -> T:
        failure: Exception
        try:
            async with asyncio.timeout(deadline_s):
                return await self._post(route, body, read)
        except (RequestError, UnsupportedFeature) as error:
            failure = error
        except MalformedReply as error:
            failure = classify.malformed(error)
        except CONNECTION_ERRORS as error:
            failure = connection_error(error, route.address, f"within {deadline_s:g} s")
        raise self._scrubber.error(failure)

    async def _post(self, route: Route, body: dict[str, Any], read: Read[T]) -> T:
        data, url = encode(body), route.url
        for _ in range(_MAX_REDIRECTS + 1):
            try:
                response = await self._session.post(
                    url,
                    data=data,
                    headers=self._headers,
                    proxy=route.proxy,
                    ssl=route.tls,
                    allow_redirects=False,
                )
            except ValueError as error:
                raise connection_error(error, route.address) from None
            async with response:
                self.announced = announced_limits(response.headers, route.host) or self.announced
                if not 300 <= response.status < 400:
                    return await read(response)
                url = _redirected(url, response)
        raise RequestError(Failure.FATAL, f"{route.address} redirects in a circle; check base_url")

    async def _read_reply(self, request: Request, watch: Watch | None, response: ClientResponse) -> Reply:
        if response.status >= 400:
            body = await error_body(response)
            return classify.reply_or_http_error(response.status, response.headers, body, request)
        media_type = response.headers.get("Content-Type", "")
        try:
            if self.endpoint.stream or media_type.startswith("text/event-stream"):
                return await self._read_stream(response, watch)
            return self._protocol.parse(await self._read_whole(response))
        except ReportedError as reported:
            return classify.reply_or_error_in_200(reported, request)
        except (KeyError, TypeError, AttributeError) as error:
            raise MalformedReply(f"the reply has the wrong shape: {error!r}", repr(error)) from None

    async def _read_stream(self, response: ClientResponse, watch: Watch | None) -> Reply:
        splitter, assembler = EventSplitter(), self._protocol.assembler()
        size, began = 0, time.monotonic()
        while chunk := await response.content.readany():
            size += len(chunk)
            self.endpoint.check_size(size)
            added = assembler.feed(events) if (events := splitter.feed(chunk)) else ""
            if added and watch and watch(added):
                response.close()
                reply = assembler.reply()
                if reply.finish_reason not in finishes.ABORTED:
                    reply.finish_reason, reply.continuation = FINISH_LOOP, None
                return reply
            if events and len(chunk) < _FULL_CHUNK_BYTES:
                await _let_events_gather(response, time.monotonic() - began)
        if events := splitter.close():
            assembler.feed(events)
        if splitter.other_lines and not splitter.saw_events:
            return self._protocol.parse(splitter.other_lines)
        reply = assembler.reply()
        if b"{" in splitter.other_lines or (splitter.other_lines and not reply.finish_reason):
            raise ReportedError(classify.parse_error(splitter.other_lines), reply)
        if not reply.finish_reason:
            raise MalformedReply("the stream ended with no finish reason")
        return reply

    async def _read_whole(self, response: ClientResponse) -> bytes:
        self.endpoint.check_size(response.content_length or 0)
        chunks, size = [], 0
        while chunk := await response.content.readany():
            size += len(chunk)
            self.endpoint.check_size(size)
            chunks.append(chunk)
        return b"".join(chunks)

    async def _read_vectors(self, count: int, response: ClientResponse) -> list[list[float]]:
        if response.status >= 400:
            body = await error_body(response)
            raise classify.http_error(response.status, response.headers, body, Request(()))
        found = decode(await self._read_whole(response), _Embeddings)
        if found.error:
            raise classify.error_in_200(found.error, Request(()))
        if len(found.data) != count:
            raise MalformedReply(f"{len(found.data)} embeddings came for {count} texts")
        vectors = Vectors(each.embedding for each in sorted(found.data, key=lambda each: each.index))
        usage = found.usage if isinstance(found.usage, dict) else {}
        if isinstance(tokens := usage.get("prompt_tokens") or usage.get("total_tokens"), int) and tokens > 0:
            vectors.tokens = tokens
        return vectors


async def _let_events_gather(response: ClientResponse, age_s: float) -> None:
    """Leaves the socket unread for a moment, because waking for each event costs far more than parsing it."""
    pause_s = min(age_s * _PAUSE_SHARE, _LONGEST_PAUSE_S)
    socket = response.connection and response.connection.transport
    if socket and pause_s >= _SHORTEST_PAUSE_S and socket.is_reading():
        socket.pause_reading()
        # Pauses end on the ticks of a few shared clocks, so that one waking serves many streams.
        tick_s = 2 ** math.floor(math.log2(pause_s))
        try:
            await asyncio.sleep(tick_s - time.monotonic() % tick_s)
        finally:
            if not socket.is_closing():
                socket.resume_reading()


async def error_body(response: ClientResponse) -> bytes:
    """The start of the body, or as much as arrives. The status is reported even if the body breaks off."""
    try:
        return await response.content.readexactly(_ERROR_BYTES)
    except asyncio.IncompleteReadError as short:
        return short.partial
    except aiohttp.ClientError:
        return b""


def _redirected(url: URL, response: ClientResponse) -> URL:
    """Where to post next. The key and the prompt go to no other scheme, host or port."""
    try:
        target = url.join(URL(response.headers.get("Location", "")))
        same_origin = (target.scheme, target.host, target.port) == (url.scheme, url.host, url.port)
    except ValueError:
        raise RequestError(
            Failure.FATAL, f"HTTP {response.status} redirects to a malformed address"
        ) from None
    if same_origin and response.status in (307, 308):
        return target
    shown = f"{target.scheme}://{target.host_port_subcomponent}{target.path}"
    message = f"HTTP {response.status} redirects to {shown}, which is not followed; check base_url"
    raise RequestError(Failure.FATAL, message)


def _merged(body: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """`extra` merged into `body` at every depth. A null removes a field of `body`."""
    merged = {**body, **extra}
    for key in body.keys() & extra.keys():
        if extra[key] is None:
            del merged[key]
        elif isinstance(extra[key], Mapping) and isinstance(body[key], Mapping):
            merged[key] = _merged(body[key], extra[key])
    return merged
