"""Loopback servers for the clients to talk to."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from providers.client import Client
from providers.endpoint import Decoding, Endpoint
from providers.failures import RequestError
from providers.messages import Message, Reply, Request, Tool, ToolCall
from providers.simulator.behaviour import Behaviour
from providers.simulator.server import make_app

CHAT_PROVIDERS = ("openai", "openai_responses", "anthropic", "gemini")
QUESTION = Request.of("What is 3 + 4?")
CAP = Decoding(max_tokens=1000)
ADD = Tool("add", "Adds two numbers.", {"type": "object", "properties": {"a": {"type": "number"}}})
SCHEMA = {"type": "object", "properties": {"sum": {"type": "number"}}, "required": ["sum"]}
CALLS = (ToolCall("call_a", "add", '{"a":3,"b":4}'), ToolCall("call_b", "add", '{"a":5,"b":6}'))
THOUGHT = "Three and four, as ever, make seven: 3 + 4 → 7."
ANSWER = "The sum of the two numbers is <answer>7</answer> 🙂"


def tutor(request, faults, rng):
    """A responder that uses whatever the request offers."""
    results = [f"{message.answers.id}={message.content}" for message in request.messages if message.answers]
    if results:
        return Reply(" ".join(results))
    if request.tools:
        return Reply("Adding.", THOUGHT, tool_calls=CALLS)
    if request.schema:
        return Reply(json.dumps(dict.fromkeys(request.schema["required"], 7)))
    return Reply(ANSWER, THOUGHT)


def with_results(request, reply):
    results = (Message("tool", str(at), answers=call) for at, call in enumerate(reply.tool_calls))
    return Request((*request.messages, reply.as_message(), *results), request.tools)


@asynccontextmanager
async def running(app, tls=None):
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def simulator(responder=tutor, **behaviour):
    return running(make_app(responder, Behaviour(**behaviour)))


def serving(handler, tls=None):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    return running(app, tls)


def client(provider="openai", model="sim-a", **settings):
    return aclosing(ClosingClient(Endpoint(provider, model, **settings)))


class ClosingClient(Client):
    aclose = Client.close


@dataclass
class Script:
    """A handler that gives one fixed reply, a write for each piece, and keeps what it was sent."""

    pieces: list
    status: int = 200
    headers: dict = field(default_factory=dict)
    seen: list = field(default_factory=list)

    async def handle(self, request):
        self.seen.append((request, await request.json()))
        response = web.StreamResponse(status=self.status, headers=self.headers)
        await response.prepare(request)
        for piece in self.pieces:
            await response.write(as_bytes(piece))
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        return response

    async def ask(self, provider="openai", request=QUESTION, decoding=CAP, **settings):
        async with serving(self.handle) as url, client(provider, **settings) as model:
            return await model.send(url, request, decoding, 20)

    async def failure(self, provider="openai", **settings):
        with pytest.raises(RequestError) as caught:
            await self.ask(provider, **settings)
        return caught.value


def as_bytes(piece):
    if isinstance(piece, bytes):
        return piece
    return (piece if isinstance(piece, str) else json.dumps(piece)).encode()


def sse(*events):
    return [b"data: %b\n\n" % as_bytes(event) for event in events]


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def completion(finish="stop", **message):
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
