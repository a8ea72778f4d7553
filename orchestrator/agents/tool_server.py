"""Serves each attempt's tools over MCP, on loopback, at an address that only its agent is told."""

import asyncio
import json
import secrets
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from suites.acting import Environment

# MCP does not say which calls a model made in one turn. So each result is held back until no call has come
# for this long: a call that arrives meanwhile was certainly made without it.
_TURN_S = 0.1
_HOST = "127.0.0.1"
_SESSION = "stepsweep.session"  # in a request's scope


class Session:
    """One attempt's calls."""

    def __init__(self, environment: Environment, url: str, scrub: Callable[[str], str]) -> None:
        self.environment, self.url, self._scrub = environment, url, scrub
        self.calls = 0
        self.last_heard = time.monotonic()
        # Set when the agent must be stopped: it is out of calls, or the world's own code raised `error`.
        self.over = asyncio.Event()
        self.error: Exception | None = None
        self.is_open = True
        self._turn = 0
        self._answered = True  # some result of the last turn has been sent

    async def call(self, name: str, arguments: str) -> tuple[str, bool]:
        """The result, and whether the call failed."""
        if not self.is_open or self.over.is_set():
            return "This attempt is over.", True
        if self._answered:
            self._turn, self._answered = self._turn + 1, False
        self.calls, self.last_heard, turn = self.calls + 1, time.monotonic(), self._turn
        try:
            outcome = self.environment.call(self._scrub(name), self._scrub(arguments), turn)
        except Exception as error:
            outcome, self.error = ("The tool is broken.", True), error
        if self.error or self.environment.out_of_calls:
            self.over.set()
        try:
            while turn == self._turn and (wait := self.last_heard + _TURN_S - time.monotonic()) > 0:
                await asyncio.sleep(wait)
        finally:
            self._answered |= turn == self._turn
        return outcome


class _EmbeddedServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves Ctrl-C to the sweep."""
        yield


class ToolServer:
    """One for all the attempts of a worker. Make it inside the event loop."""

    def __init__(self) -> None:
        self._sessions: dict[str, Session] = {}
        tools = Server("stepsweep", on_list_tools=_list_tools, on_call_tool=_call_tool)
        self._mcp = tools.streamable_http_app(json_response=True, stateless_http=True)
        # It listens from now on, so an agent that is quicker than the server's start only waits.
        self._socket = socket.create_server((_HOST, 0), backlog=socket.SOMAXCONN)
        config = uvicorn.Config(
            self._route,
            interface="asgi3",
            ws="none",
            log_config=None,
            access_log=False,
            # A model may think for minutes between calls, and few clients retry on a closed connection.
            timeout_keep_alive=24 * 3600,
            timeout_graceful_shutdown=1,
        )
        self._server = _EmbeddedServer(config)
        self._serving = asyncio.create_task(self._server.serve([self._socket]))

    @contextmanager
    def session(self, environment: Environment, scrub: Callable[[str], str]) -> Iterator[Session]:
        """The address leads to this environment until the block ends, and never to another."""
        token = secrets.token_hex(16)
        url = f"http://{_HOST}:{self._socket.getsockname()[1]}/{token}/mcp"
        self._sessions[token] = session = Session(environment, url, scrub)
        try:
            yield session
        finally:
            self._sessions.pop(token).is_open = False

    async def close(self) -> None:
        self._server.should_exit = True
        await self._serving
        self._socket.close()

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._mcp(scope, receive, send)
        token, _, rest = scope["path"].strip("/").partition("/")
        if rest != "mcp" or token not in self._sessions:
            return await PlainTextResponse("There is no such attempt.", 404)(scope, receive, send)
        if scope["method"] != "POST":  # nothing is ever pushed, so no stream is kept open
            return await PlainTextResponse("Use POST.", 405, {"Allow": "POST"})(scope, receive, send)
        return await self._mcp({**scope, "path": "/mcp", _SESSION: self._sessions[token]}, receive, send)


def _session_of(context: ServerRequestContext[Any, Any]) -> Session:
    session: Session = context.request.scope[_SESSION]  # type: ignore[union-attr]
    return session


async def _list_tools(context: ServerRequestContext[Any, Any], _: object) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(name=each.name, description=each.description, input_schema=dict(each.parameters))
            for each in _session_of(context).environment.tools
        ]
    )


async def _call_tool(
    context: ServerRequestContext[Any, Any], call: types.CallToolRequestParams
) -> types.CallToolResult:
    arguments = json.dumps(call.arguments or {}, ensure_ascii=False)
    result, failed = await _session_of(context).call(call.name, arguments)
    return types.CallToolResult(content=[types.TextContent(type="text", text=result)], is_error=failed)
