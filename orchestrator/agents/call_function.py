"""Makes one attempt by an agent that is a Python callable, as a command would.

It is run as a script, in a process of its own that can be killed, and imports only the standard library.
"""

import asyncio
import importlib
import inspect
import json
import os
import sys
import traceback
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import reduce
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

URL_VARIABLE = "STEPSWEEP_MCP_URL"
CANNOT_START = 127  # the exit status, as in a shell
_HEADERS = {
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": "2025-06-18",
}


class Tools(dict[str, Callable[..., Any]]):
    """Each tool by its name, as a function of keyword arguments that returns the result's JSON."""

    def __init__(self, url: str, awaited: bool) -> None:
        self.url = url  # for an agent that speaks MCP itself
        self.schemas: list[dict[str, Any]] = [
            {"name": each["name"], "description": each["description"], "parameters": each["inputSchema"]}
            for each in self._ask("tools/list", {})["tools"]
        ]
        self._awaited = awaited
        for each in self.schemas:
            self[each["name"]] = self._function(each["name"], each["description"])

    def __missing__(self, name: str) -> Callable[..., Any]:
        """A call of a tool that does not exist is logged and answered, as it is for a model."""
        return self._function(name, "")

    def _function(self, name: str, description: str) -> Callable[..., Any]:
        def call(**arguments: Any) -> Any:
            text = self._ask("tools/call", {"name": name, "arguments": arguments})["content"][0]["text"]
            return json.loads(text)

        async def call_later(**arguments: Any) -> Any:
            return await asyncio.to_thread(call, **arguments)

        function: Callable[..., Any] = call_later if self._awaited else call
        function.__name__, function.__doc__ = name, description
        return function

    def _ask(self, method: str, params: dict[str, Any]) -> Any:
        address = urlsplit(self.url)
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, default=str)
        with closing(HTTPConnection(address.netloc)) as connection:
            connection.request("POST", address.path, body, _HEADERS)
            return json.load(connection.getresponse())["result"]


def _load(target: str) -> Callable[..., Any]:
    module, _, name = target.rpartition(":")
    sys.path.insert(0, str(Path.cwd()))
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve(strict=True).parent))
        module = Path(module).stem
    function: Any = reduce(getattr, name.split("."), importlib.import_module(module))
    if not callable(function):
        raise TypeError(f"{target} is not callable")
    return function  # type: ignore[no-any-return]


async def _result(pending: Awaitable[Any]) -> Any:
    return await pending


def main(target: str) -> None:
    task = sys.stdin.buffer.read().decode()
    # What the agent prints is no part of its final message.
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as output:
        os.dup2(2, 1)
        try:
            function = _load(target)
        except Exception:
            traceback.print_exc()
            sys.exit(CANNOT_START)
        awaited = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
        message = function(task, Tools(os.environ[URL_VARIABLE], awaited))
        if inspect.isawaitable(message):
            message = asyncio.run(_result(message))
        if hasattr(message, "model_dump"):  # a framework's structured output
            message = message.model_dump()
        is_text = message is None or isinstance(message, str)
        output.write(message or "" if is_text else json.dumps(message, ensure_ascii=False, default=str))


if __name__ == "__main__":
    main(sys.argv.pop())
