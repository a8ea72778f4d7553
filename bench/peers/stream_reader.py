"""Reads streams with whichever stepsweep is first on the path, and prints its CPU for each event in µs."""

import asyncio
import sys
import time

from providers.client import Client
from providers.endpoint import Decoding, Endpoint
from providers.messages import Request


async def main(url: str, streams: int, request: Request) -> None:
    client = Client(Endpoint("openai", "sim-a", stream=True))
    await client.send(url, Request.of("hello"), Decoding(1), 60)
    began = time.process_time()
    replies = await asyncio.gather(
        *(client.send(url, request, Decoding(32_000), 600) for _ in range(streams))
    )
    cpu_s = time.process_time() - began
    await client.close()
    print(1e6 * cpu_s / sum(reply.output_tokens or 0 for reply in replies))


asyncio.run(main(sys.argv[1], int(sys.argv[2]), Request.of(sys.stdin.read())))
