"""Sends a reply at a simulated pace, whole or broken."""

import asyncio
from dataclasses import dataclass

from aiohttp import web

from providers.messages import Reply
from providers.simulator.behaviour import Behaviour
from providers.simulator.generation import CHARS_PER_TOKEN, ModelCall
from providers.simulator.protocols.base import ErrorInfo, Json, ServerProtocol
from providers.wire_json import encode

INTERNAL_ERROR = ErrorInfo(500, "server_error", "The simulated server failed on purpose.")
_EVENT_STREAM = "text/event-stream"
_STALL_POLL_S = 0.2


def json_response(payload: Json, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(body=encode(payload), status=status, headers=headers, content_type="application/json")


@dataclass(slots=True)
class Delivery:
    http: web.Request
    protocol: ServerProtocol
    call: ModelCall
    reply: Reply
    behaviour: Behaviour
    headers: dict[str, str]

    async def send(self) -> web.StreamResponse:
        writing_s = self.behaviour.token_s * (self.reply.output_tokens or 0)
        if not self.call.stream:
            if writing_s:
                await asyncio.sleep(writing_s)
            return json_response(self.protocol.whole(self.call, self.reply), headers=self.headers)
        events = [*self._content_events(), self.protocol.final_events(self.call, self.reply)]
        if not writing_s:
            return web.Response(body=b"".join(events), headers=self.headers, content_type=_EVENT_STREAM)
        response = await self._begin()
        clock = asyncio.get_running_loop().time
        started = clock()
        for sent, event in enumerate(events, 1):
            if (early_s := started + writing_s * sent / len(events) - clock()) > 0:
                await asyncio.sleep(early_s)
            await response.write(event)
        return response

    async def send_broken(self, fault: str) -> web.StreamResponse:
        error = self.protocol.error(INTERNAL_ERROR)
        if fault == "server_errors":
            return json_response(error, 500, self.headers)
        if fault == "errors_in_200" and not self.call.stream:
            return json_response(error, 200, self.headers)
        response = await self._begin()
        await response.write(self._first_half())
        if fault == "errors_in_200":
            await response.write(self.protocol.event(error))
        elif fault == "resets" and self.http.transport:
            self.http.transport.abort()
        elif fault == "stalls":
            while self.http.transport and not self.http.transport.is_closing():
                await asyncio.sleep(_STALL_POLL_S)
        # A cut stream ends here, with a valid HTTP ending and no finish reason.
        return response

    def _content_events(self) -> list[bytes]:
        return list(
            self.protocol.content_events(self.call, self.reply, self.behaviour.chunk_tokens * CHARS_PER_TOKEN)
        )

    def _first_half(self) -> bytes:
        if self.call.stream:
            events = self._content_events()
            return b"".join(events[: len(events) // 2 + 1])
        body = encode(self.protocol.whole(self.call, self.reply))
        return body[: len(body) // 2]

    async def _begin(self) -> web.StreamResponse:
        response = web.StreamResponse(headers=self.headers)
        response.content_type = _EVENT_STREAM if self.call.stream else "application/json"
        await response.prepare(self.http)
        return response
