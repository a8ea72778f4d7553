"""The floor: aiohttp reads each reply's text, and nothing is stored."""

import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import aiohttp


async def ask_each(session: aiohttp.ClientSession, url: str, lines: Iterator[str], stream: bool) -> None:
    for line in lines:
        messages = [{"role": "user", "content": json.loads(line)["input"]}]
        body = {
            "model": "sim-a",
            "messages": messages,
            "max_tokens": 32_000,
            "temperature": 0,
            "stream": stream,
        }
        async with session.post(f"{url}/chat/completions", json=body, raise_for_status=True) as response:
            if stream:
                events = [json.loads(raw[6:]) async for raw in response.content if raw.startswith(b"data: {")]
                text = "".join(
                    each["delta"].get("content") or "" for event in events for each in event["choices"]
                )
            else:
                text = (await response.json())["choices"][0]["message"]["content"]
        if "</answer>" not in text:
            raise RuntimeError(f"The reply is not whole: {text[-80:]}")


async def main(prompts: str, url: str, concurrency: str, stream: str) -> None:
    with Path(prompts).open() as lines:
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(
                *(ask_each(session, url, lines, stream == "1") for _ in range(int(concurrency)))
            )


asyncio.run(main(*sys.argv[1:]))
