"""Hands one attempt to an agent that is an HTTP endpoint."""

import json
from contextlib import suppress
from http import HTTPStatus

import aiohttp

from orchestrator.agents.ending import Crashed, Finished
from providers.client import request_headers
from providers.endpoint import Endpoint
from providers.failures import Failure, RequestError
from providers.routes import tls_context

_WRONG_SETTINGS = (
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.FORBIDDEN,
    HTTPStatus.NOT_FOUND,
    HTTPStatus.METHOD_NOT_ALLOWED,
)


async def post_task(address: str, endpoint: Endpoint, task: str, url: str) -> Finished:
    """Posts the task and waits for the final message. Raises RequestError if the task was not taken on."""
    trusted = tls_context(endpoint.ca_bundle) if endpoint.ca_bundle else True
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=None)) as session,
            session.post(
                address,
                json={"task": task, "mcp_url": url},
                headers=request_headers(endpoint),
                params=endpoint.query,
                ssl=trusted,
                allow_redirects=False,
            ) as response,
        ):
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > endpoint.max_reply_bytes:
                    raise Crashed(f"its reply passed max_reply_bytes={endpoint.max_reply_bytes}")
    except aiohttp.ClientConnectorError as error:
        raise RequestError(Failure.UNREACHABLE, f"cannot connect to the agent: {error}") from None
    except aiohttp.ClientError as error:
        raise Crashed(f"its connection broke: {error}") from None
    text, status = body.decode(errors="replace"), response.status
    if status in (HTTPStatus.OK, HTTPStatus.CREATED, HTTPStatus.NO_CONTENT):
        return _finished(text)
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        raise RequestError(Failure.THROTTLED, f"the agent answered HTTP {status}: {text}")
    if status in _WRONG_SETTINGS or status < HTTPStatus.BAD_REQUEST:
        raise RequestError(Failure.FATAL, f"the agent answered HTTP {status}, and no final message: {text}")
    raise Crashed(f"it answered HTTP {status}: {text}")


def _finished(text: str) -> Finished:
    """The body is the final message, unless it is a JSON string, or an object with a `message` to unwrap."""
    reply = None
    with suppress(ValueError, RecursionError):
        reply = json.loads(text)
    if isinstance(reply, dict) and "message" in reply and reply.keys() <= {"message", "version"}:
        message, version = reply["message"], reply.get("version")
        message = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
        return Finished(message, None if version is None else str(version))
    return Finished(reply if isinstance(reply, str) else text)
