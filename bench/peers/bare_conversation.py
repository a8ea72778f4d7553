"""The floor for a tool conversation: aiohttp sends each turn, the tool is run, and nothing is stored."""

import asyncio
import json
import operator
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import aiohttp

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


async def converse(session: aiohttp.ClientSession, url: str, openings: Iterator[str]) -> None:
    for opening in openings:
        body = {"model": "sim-a", "max_tokens": 32_000, "temperature": 0, **json.loads(opening)}
        while True:
            async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as response:
                message = (await response.json())["choices"][0]["message"]
            if not message.get("tool_calls"):
                break
            body["messages"] += [message, *map(result_of, message["tool_calls"])]
        if "</answer>" not in message["content"]:
            raise RuntimeError(f"The reply is not whole: {message['content'][-80:]}")


def result_of(call: dict[str, Any]) -> dict[str, str]:
    given = json.loads(call["function"]["arguments"])
    value = OPERATORS[given["operator"]](given["left"], given["right"])
    return {"role": "tool", "tool_call_id": call["id"], "content": str(value)}


async def main(openings: str, url: str, concurrency: str) -> None:
    with Path(openings).open() as lines:
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(converse(session, url, lines) for _ in range(int(concurrency))))


asyncio.run(main(*sys.argv[1:]))
