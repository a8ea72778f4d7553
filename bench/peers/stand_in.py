"""python stand_in.py HOST PORT SLOTS REPLY_S START_S MODEL

Stands in for a model's server: it has slots, a queue and vLLM's metrics. Unlike `stepsweep simulate`, it
starts with next to no CPU, so that a small machine can run dozens.
"""

import asyncio
import json
import random
import re
import sys
import time
from contextlib import suppress

_SPREAD, _TOKENS_PER_S = 0.25, 50


class StandIn:
    def __init__(self, slots: int, reply_s: float, model: str) -> None:
        self._slots, self._reply_s, self._model = asyncio.Semaphore(slots), reply_s, model
        self._running = self._waiting = 0

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                if length := re.search(rb"content-length: (\d+)", head.lower()):
                    body = await self._reply(await reader.readexactly(int(length[1])))
                else:
                    body = self._metrics() if head.startswith(b"GET /metrics") else "{}"
                status = "HTTP/1.1 200 OK\r\nContent-Type: application/json"
                writer.write(f"{status}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        writer.close()

    async def _reply(self, request: bytes) -> str:
        took = self._reply_s * random.lognormvariate(-(_SPREAD**2) / 2, _SPREAD)
        self._waiting += 1
        async with self._slots:
            self._waiting -= 1
            self._running += 1
            await asyncio.sleep(took)
            self._running -= 1
        choice = {"message": {"role": "assistant", "content": "<answer>1</answer>"}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(request) // 3, "completion_tokens": 1 + int(took * _TOKENS_PER_S)}
        return json.dumps({"model": self._model, "choices": [choice], "usage": usage})

    def _metrics(self) -> str:
        return (
            f"vllm:num_requests_running {self._running}\nvllm:num_requests_waiting {self._waiting}\n"
            "vllm:kv_cache_usage_perc 0\n"
        )


async def main(host: str, port: str, slots: str, reply_s: str, start_s: str, model: str) -> None:
    time.sleep(float(start_s))
    stand_in = StandIn(int(slots), float(reply_s), model)
    server = await asyncio.start_server(stand_in.converse, host, int(port), backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
