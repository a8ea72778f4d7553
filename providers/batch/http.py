"""The HTTP calls that manage batches. Their failures are sorted and scrubbed as a live request's are."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from io import BytesIO
from typing import Any, TypeVar

import aiohttp
from yarl import URL

from providers.client import CONNECT_TIMEOUT_S, HEADER_LIMITS, error_body, request_headers
from providers.endpoint import Endpoint
from providers.errors import classify
from providers.errors.connections import CONNECTION_ERRORS, connection_error
from providers.failures import Failure, RequestError
from providers.messages import Request
from providers.routes import proxy_for, route_to
from providers.scrubbing import Scrubber
from providers.secret_finding import secrets_in_text
from providers.wire_json import MalformedReply, decode

T = TypeVar("T")
Body = bytes | aiohttp.FormData

_MAX_REDIRECTS = 3
_SLOWEST_UPLOAD_BYTES_PER_S = 100_000
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 15.0
_TOO_EARLY = (400, 404, 409, 412, 422, 423, 425)
_NOT_READY = re.compile(
    r"\bpending|not (yet )?(been )?(ready|processed|imported|validated|ended|finished|completed)|not \w+ yet"
    r"|(still|being) (process|validat|import|upload|running|in.progress)|terminal state|completed file import"
    r"|must be \w* ?\W?processed|try again (later|in|shortly)",
    re.IGNORECASE,
)
QUEUE_FULL = re.compile(r"token_limit_exceeded|enqueued|queue (is full|limit)", re.IGNORECASE)


class NotFound(RequestError):
    """The server answered 404."""


class NotReady(RequestError):
    """The server refused because a file or a batch is in a state that will pass."""


def pauses(total_s: float) -> Iterator[float]:
    """Growing pauses that add up to about this long."""
    pause_s = _FIRST_PAUSE_S
    while total_s > 0:
        yield pause_s
        total_s, pause_s = total_s - pause_s, min(2 * pause_s, _LONGEST_PAUSE_S)


class BatchHttp:
    """Make it inside the event loop. `timeout_s` is the longest that the server may be silent."""

    def __init__(self, endpoint: Endpoint, base_url: str, timeout_s: float) -> None:
        self.scrubber = Scrubber([*endpoint.secrets(), *secrets_in_text(base_url)])
        self._endpoint, self._base_url, self._timeout_s = endpoint, base_url, timeout_s
        # Polls are far apart, and a stale connection would leave a create call in doubt.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True),
            timeout=aiohttp.ClientTimeout(total=None, connect=CONNECT_TIMEOUT_S, sock_read=timeout_s),
            cookie_jar=aiohttp.DummyCookieJar(),
            **HEADER_LIMITS,
        )

    async def get(self, path: str, shape: type[T], **query: str) -> T:
        async with self._response("GET", path, query, None) as response:
            return decode(await response.read(), shape)

    async def post(self, path: str, body: Body, shape: type[T], size: int = 0) -> T:
        """`size` is the body's length in bytes, where that is large enough to need more time."""
        deadline_s = self._timeout_s + size / _SLOWEST_UPLOAD_BYTES_PER_S
        async with self._response("POST", path, {}, body, deadline_s) as response:
            return decode(await response.read(), shape)

    async def delete(self, path: str) -> None:
        async with self._response("DELETE", path, {}, None):
            pass

    async def lines(self, path: str, shape: type[T]) -> list[T]:
        """A file of JSON lines."""
        found: list[T] = []
        async with self._response("GET", path, {}, None) as response:
            unfinished: list[bytes] = []
            async for chunk in response.content.iter_any():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    if (line := b"".join([*unfinished, end])).strip():
                        found.append(decode(line, shape))
                    unfinished = []
                unfinished.append(rest)
            if (line := b"".join(unfinished)).strip():
                found.append(decode(line, shape))
        return found

    def path_of(self, url: str) -> str | None:
        """What follows the base address in a URL that the server gave, if it lies under that address."""
        base = self._base_url.rstrip("/") + "/"
        return url.removeprefix(base) if url.startswith(base) and "?" not in url else None

    async def close(self) -> None:
        await self._session.close()

    @asynccontextmanager
    async def _response(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: Body | None,
        deadline_s: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        endpoint = self._endpoint
        route = route_to(self._base_url, path, {**endpoint.query, **query}, endpoint.ca_bundle)
        self.scrubber.add(route.url.password, route.proxy.password if route.proxy else None)
        try:
            async with (
                asyncio.timeout(deadline_s),
                await self._send(method, route.url, body, route.tls) as response,
            ):
                if response.status >= 400:
                    raise await _refusal(response)
                yield response
                return
        except RequestError as error:
            failure = error
        except MalformedReply as error:
            failure = RequestError(Failure.BROKEN_REPLY, str(error))
        except (*CONNECTION_ERRORS, ValueError) as error:
            failure = connection_error(error, route.address, f"from {route.address} in time")
        raise self.scrubber.error(failure)

    async def _send(self, method: str, url: URL, body: Body | None, tls: Any) -> aiohttp.ClientResponse:
        """A download may be redirected anywhere, but the key and the prompts go to no other origin."""
        headers, origin = request_headers(self._endpoint), url.origin()
        if not isinstance(body, bytes):
            del headers["Content-Type"]
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._session.request(
                method,
                url,
                data=BytesIO(body) if isinstance(body, bytes) else body,
                headers=headers if url.origin() == origin else None,
                proxy=proxy_for(url),
                ssl=tls,
                allow_redirects=False,
            )
            if not 300 <= response.status < 400:
                return response
            response.close()
            if method != "GET":
                break
            url = url.join(URL(response.headers.get("Location", ""), encoded=True))
        raise RequestError(Failure.FATAL, f"HTTP {response.status} redirects a batch call; check base_url")


async def _refusal(response: aiohttp.ClientResponse) -> RequestError:
    body = await error_body(response)
    error = classify.http_error(response.status, response.headers, body, Request(()))
    if response.status in (400, 403, 409) and QUEUE_FULL.search(body.decode(errors="replace")):
        return RequestError(Failure.THROTTLED, str(error))
    is_lasting = isinstance(error, RequestError) and error.kind is Failure.FATAL and response.status != 404
    if response.status in _TOO_EARLY and not is_lasting and _NOT_READY.search(str(error)):
        return NotReady(Failure.OVERLOADED, str(error))
    if response.status == 404 or not isinstance(error, RequestError):
        return NotFound(Failure.FATAL, str(error))
    if response.status >= 500 and not error.kind.retryable:
        error.kind = Failure.SERVER_ERROR  # whatever its words, the call may have taken effect
    return error
