"""The simulator's HTTP routes and their handlers."""

import asyncio
import random
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.metadata import version
from typing import Any

from aiohttp import web

from providers.messages import SIMULATED_PREFIX, Reply, Request
from providers.simulator import server_faults
from providers.simulator.batch import add_batch_routes
from providers.simulator.batch.queue import BatchQueue
from providers.simulator.behaviour import TRANSPORT_FAULTS, Behaviour
from providers.simulator.delivery import INTERNAL_ERROR, Delivery, json_response
from providers.simulator.generation import ModelCall, count_tokens, embedding, finished
from providers.simulator.prompt_cache import PromptCache
from providers.simulator.protocols.anthropic import AnthropicServer
from providers.simulator.protocols.base import ErrorInfo, Json, Refusal, ServerProtocol, refusing_malformed
from providers.simulator.protocols.gemini import GeminiServer
from providers.simulator.protocols.openai import Chat, Completions
from providers.simulator.protocols.openai_responses import Responses
from providers.simulator.rate_limits import RateLimiter
from providers.simulator.slots import Slots
from providers.wire_json import MalformedReply, decode, encode

# Returns None, or raises ValueError, for a request that it cannot answer.
Responder = Callable[[Request, Mapping[str, Any], random.Random], Reply | None]

MAX_REQUEST_BYTES = 64 * 2**20
_BACKLOG = 4096


@dataclass(slots=True)
class _Counts:
    received: int = 0
    served: int = 0
    refused: int = 0  # with 429
    rejected: int = 0  # with 400 or 401
    faults: dict[str, int] = field(default_factory=lambda: dict.fromkeys(TRANSPORT_FAULTS, 0))
    in_flight: int = 0
    peak_in_flight: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0

    def serve(self, reply: Reply) -> None:
        self.served += 1
        self.input_tokens += reply.input_tokens or 0
        self.output_tokens += reply.output_tokens or 0


class _Simulator:
    def __init__(self, responder: Responder, behaviour: Behaviour) -> None:
        self._responder = responder
        self._defaults = behaviour
        self._overridden: dict[bytes, Behaviour] = {}
        self._limiter = RateLimiter()
        self.slots = Slots(lambda: self._defaults.slots)
        self._cache = PromptCache()
        self._counts: defaultdict[str, _Counts] = defaultdict(_Counts)
        self._peak_in_flight = 0
        # Latency and transport faults are drawn for each call, not each prompt, so that a retry can succeed.
        self._rng = random.Random(behaviour.seed)
        self.batches = BatchQueue(self._answer_in_batch, lambda: self._defaults)

    async def generate(self, protocol: ServerProtocol, http: web.Request) -> web.StreamResponse:
        headers = self._rate_headers(protocol)
        try:
            with refusing_malformed():
                body = decode(await http.read(), Json)
                call = protocol.read(body, http.match_info.get("target", ""))
                prompt = call.prompt
            counts = self._admit(http, call.model)
            call, reply, behaviour = self._answer(call, prompt, body, counts)
        except Refusal as error:
            return json_response(protocol.error(error.info), error.info.status, headers | error.headers)
        return await self._deliver(Delivery(http, protocol, call, reply, behaviour, headers), counts)

    async def embed(self, http: web.Request) -> web.Response:
        try:
            with refusing_malformed():
                body = decode(await http.read(), Json)
                texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
                model, vectors = str(body["model"]), [embedding(text) for text in texts]
            counts = self._admit(http, model)
        except Refusal as error:
            return json_response(Chat().error(error.info), error.info.status, error.headers)
        tokens = sum(map(count_tokens, texts))
        self._limiter.charge(tokens)
        counts.serve(Reply("", input_tokens=tokens))
        data = [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return json_response({"object": "list", "model": model, "data": data, "usage": usage})

    async def change_behaviour(self, http: web.Request) -> web.Response:
        try:
            self._defaults = self._defaults.changed(decode(await http.read(), Json))
        except (MalformedReply, ValueError) as error:
            return json_response(Chat().error(ErrorInfo(400, "invalid_request", str(error))), 400)
        self._overridden.clear()
        return json_response(
            {key: value for key, value in asdict(self._defaults).items() if key != "api_key"}
        )

    async def stats(self, http: web.Request) -> web.Response:
        batches = self.batches.stats()
        return json_response(
            {"models": self._counts, "peak_in_flight": self._peak_in_flight, "batches": batches}
        )

    async def models(self, http: web.Request) -> web.Response:
        data = [
            {"id": name, "object": "model", "created": 0, "owned_by": "simulator"} for name in self._counts
        ]
        return json_response({"object": "list", "data": data})

    def _rate_headers(self, protocol: ServerProtocol) -> dict[str, str]:
        if not self._defaults.rate_headers:
            return {}
        limits = zip(protocol.limit_headers, (self._defaults.rpm, self._defaults.tpm), strict=False)
        return {name: f"{limit:.15g}" for name, limit in limits if limit}

    def _answer(
        self, call: ModelCall, prompt: str, body: Json, counts: _Counts
    ) -> tuple[ModelCall, Reply, Behaviour]:
        try:
            behaviour = self._behaviour(body.get("simulate"))
            if behaviour.out_of_quota:
                counts.refused += 1
                raise Refusal(429, "rate_limit_exceeded", "Rate limit reached on tokens per day (TPD).")
            reply = self._write(call, prompt, behaviour)
        except ValueError as error:
            counts.rejected += 1
            raise Refusal(400, "invalid_request", str(error)) from None
        if reply.tool_calls and behaviour.unparsed_calls and self._rng.random() < behaviour.unparsed_calls:
            counts.rejected += 1
            raw = reply.tool_calls[0].arguments[:-1]
            raise Refusal(500, "server_error", f"error parsing tool call: raw='{raw}', err=unexpected end")
        if behaviour.served_model:
            call = replace(call, model=behaviour.served_model)
        return call, reply, behaviour

    def _answer_in_batch(self, protocol: ServerProtocol, body: Json, target: str) -> Json | ErrorInfo:
        """Rate limits do not apply, and neither do faults of the connection."""
        try:
            with refusing_malformed():
                call = protocol.read(body, target)
                prompt = call.prompt
                if call.stream:
                    raise ValueError("a request in a batch cannot be streamed")
            counts = self._received(call.model)
            call, reply, behaviour = self._answer(call, prompt, body, counts)
        except Refusal as error:
            return error.info
        if self._draw_fault(behaviour) == "server_errors":
            counts.faults["server_errors"] += 1
            return INTERNAL_ERROR
        counts.serve(reply)
        return protocol.whole(call, reply)

    def _received(self, model: str) -> _Counts:
        if not model.startswith(SIMULATED_PREFIX):
            message = f"There is no model {model}: the simulator serves only {SIMULATED_PREFIX}* names."
            raise Refusal(404, "model_not_found", message)
        counts = self._counts[model]
        counts.received += 1
        return counts

    def _admit(self, http: web.Request, model: str) -> _Counts:
        counts = self._received(model)
        if not self._defaults.accepts(http.headers):
            counts.rejected += 1
            raise Refusal(401, "invalid_api_key", "The API key is missing or wrong.")
        if exceeded := self._limiter.exceeded(self._defaults):
            counts.refused += 1
            cap, headers = exceeded
            raise Refusal(429, "rate_limit_exceeded", f"Rate limit reached for {cap}.", headers)
        return counts

    def _behaviour(self, changes: Any) -> Behaviour:
        if changes is None:
            return self._defaults
        key = encode(changes)
        if key not in self._overridden:
            self._overridden[key] = self._defaults.for_model(changes)
        return self._overridden[key]

    def _write(self, call: ModelCall, prompt: str, behaviour: Behaviour) -> Reply:
        request = server_faults.shown_to_model(call.request, behaviour)
        offered = encode(request.tools).decode() if request.tools else ""
        input_tokens, cap = count_tokens(prompt + offered), call.max_tokens
        if behaviour.max_output and (cap or 0) > behaviour.max_output:
            raise ValueError(
                f"max_tokens is too large: {cap}. "
                f"This model supports at most {behaviour.max_output} completion tokens."
            )
        if behaviour.window and input_tokens > behaviour.window:
            # Ollama keeps half of its window, and two tokens.
            return finished(Reply(server_faults.CUT_PROMPT_REPLY), call, behaviour.window // 2 + 2, cap)
        if behaviour.context is not None:
            if input_tokens + (cap or 1) > behaviour.context:
                raise ValueError(
                    f"This model's maximum context length is {behaviour.context} tokens, but the request "
                    f"needs {input_tokens} for its prompt and {cap or 1} for its reply."
                )
            cap = cap or behaviour.context - input_tokens
        variation = self._rng.random() if call.temperature > 0 and not behaviour.ignores_temperature else 0
        rng = random.Random(f"{behaviour.seed}\0{call.model}\0{variation}\0{prompt}".encode(errors="replace"))
        written = self._responder(request, behaviour.faults, rng) or server_faults.answer_to_check(
            request, rng
        )
        if written is None:
            raise ValueError("The simulator finds no task that it knows in this prompt.")
        reply = server_faults.spoiled(finished(written, call, input_tokens, cap), behaviour, self._rng)
        if behaviour.prompt_cache:
            reply = self._cache.counted(call, reply)
        is_filtered = behaviour.filtered and rng.random() < behaviour.filtered
        return server_faults.filtered(reply) if is_filtered else reply

    async def _deliver(self, delivery: Delivery, counts: _Counts) -> web.StreamResponse:
        behaviour, reply, limiter = delivery.behaviour, delivery.reply, self._limiter
        limiter.charge((reply.input_tokens or 0) + (reply.output_tokens or 0))
        limiter.in_flight += 1
        counts.in_flight += 1
        counts.peak_in_flight = max(counts.peak_in_flight, counts.in_flight)
        self._peak_in_flight = max(self._peak_in_flight, limiter.in_flight)
        try:
            async with self.slots.held():
                if behaviour.latency_s:
                    sigma = behaviour.latency_spread
                    await asyncio.sleep(
                        behaviour.latency_s * self._rng.lognormvariate(-(sigma**2) / 2, sigma)
                    )
                if fault := self._draw_fault(behaviour):
                    counts.faults[fault] += 1
                    return await delivery.send_broken(fault)
                response = await delivery.send()
        except ConnectionError:
            return web.Response(status=499)  # the client hung up, so nobody reads this
        finally:
            limiter.in_flight -= 1
            counts.in_flight -= 1
        counts.serve(reply)
        counts.cached_tokens += reply.cached_tokens
        counts.cache_write_tokens += reply.cache_write_tokens
        return response

    def _draw_fault(self, behaviour: Behaviour) -> str | None:
        draw = self._rng.random()
        for fault in TRANSPORT_FAULTS:
            draw -= getattr(behaviour, fault)
            if draw < 0:
                return fault
        return None


async def _health(http: web.Request) -> web.Response:
    return json_response({"status": "ok"})


async def _version(http: web.Request) -> web.Response:
    return json_response({"version": f"stepsweep simulator {version('stepsweep')}"})


def make_app(responder: Responder, behaviour: Behaviour) -> web.Application:
    simulator = _Simulator(responder, behaviour)
    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    protocols = {
        "/chat/completions": Chat(),
        "/completions": Completions(),
        "/responses": Responses(),
        "/messages": AnthropicServer(),
        "/models/{target:.+:(?:generateContent|streamGenerateContent)}": GeminiServer(),
    }
    for prefix in ("/v1", "/v1beta", ""):
        for path, protocol in protocols.items():
            app.router.add_post(prefix + path, partial(simulator.generate, protocol))
        app.router.add_post(f"{prefix}/embeddings", simulator.embed)
        app.router.add_get(f"{prefix}/models", simulator.models)
    add_batch_routes(app, simulator.batches)
    app.router.add_get("/health", _health)
    app.router.add_get("/metrics", simulator.slots.metrics)
    app.router.add_get("/version", _version)
    app.router.add_get("/sim/stats", simulator.stats)
    app.router.add_post("/sim/behaviour", simulator.change_behaviour)
    return app


def serve(responder: Responder, behaviour: Behaviour, host: str, port: int) -> None:
    """Serves until SIGINT or SIGTERM. Port 0 picks a free one. Raises OSError where the port is taken."""
    time.sleep(behaviour.start_s)
    is_ipv6 = ":" in host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=_BACKLOG) as listener:
        shown = f"[{host}]" if is_ipv6 else host
        print(
            f"Simulating {SIMULATED_PREFIX}* models at http://{shown}:{listener.getsockname()[1]}/v1",
            flush=True,
        )
        web.run_app(
            make_app(responder, behaviour),
            sock=listener,
            backlog=_BACKLOG,
            print=None,
            access_log=None,
            handler_cancellation=True,
            shutdown_timeout=0.1,
        )
