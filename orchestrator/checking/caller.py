"""Sends the check's requests to one address of one model, and counts what they took."""

from dataclasses import replace
from typing import Any

from analysis.tables.display import counted, dollars
from orchestrator.config.resolve import Model
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.worker.direct_permits import DirectPermits
from orchestrator.worker.fetching import LiveFetcher, ModelConnection, lone_call
from providers.client import Client
from providers.messages import Reply, Request
from providers.transport import Watch

_DEADLINE_S, _SLOWEST_TOKENS_PER_S, _MOST_TOKENS_AWAITED = 120, 3, 2000


class Caller:
    """Make it inside the event loop."""

    def __init__(self, model: Model, address: str) -> None:
        self.model, self.config, self.address = model, model.config, address
        self.requests = self._input_tokens = self._output_tokens = 0
        self.retried: list[str] = []  # the failures that another attempt mended
        self.served_models: list[str] = []
        self.context = model.config.context  # the server's real window, once that is known
        self.keeps_own_cap = False  # set where the server refuses a small one
        endpoint = endpoint_of(model)
        # llama.cpp closes a connection after a stream, unannounced, which breaks a request sent right after.
        streamed = replace(endpoint, stream=True, headers={**endpoint.headers, "Connection": "close"})
        self._clients = {False: Client(replace(endpoint, stream=False)), True: Client(streamed)}
        self._permits = DirectPermits(model.config, address)

    async def ask(
        self,
        request: Request,
        cap: int | None,
        stream: bool | None = None,
        watch: Watch | None = None,
        **decoding: Any,
    ) -> Reply:
        """With the model's own settings, but for those given. A cap of None is the sweep's own."""
        config = replace(self.config, context=self.context)
        own_cap = config.decoding.max_tokens
        call = lone_call(request, config, None if cap is None or self.keeps_own_cap else min(cap, own_cap))
        call.decoding, call.watch = replace(call.decoding, **decoding), watch
        tokens = call.size.likely + min(call.decoding.max_tokens, _MOST_TOKENS_AWAITED)
        timeout = config.limits.timeout or _DEADLINE_S + tokens / _SLOWEST_TOKENS_PER_S
        config = replace(config, limits=replace(config.limits, timeout=timeout))
        client = self._clients[config.stream if stream is None else stream]
        fetcher = LiveFetcher(ModelConnection(0, config, client, self._permits, patient=False))
        try:
            reply = (await fetcher.fetch(call)).reply
        finally:
            self.requests += call.attempts
        self.retried += [each.message for each in self._permits.results[-call.attempts : -1]]
        self._input_tokens += reply.input_tokens or 0
        self._output_tokens += reply.output_tokens or 0
        if reply.served_model and reply.served_model not in self.served_models:
            self.served_models.append(reply.served_model)
        return reply

    async def get(self, path: str, from_root: bool = False) -> Any:
        """A route's JSON, or None. A server's own routes lie beside /v1, not under it."""
        base = self.address.removesuffix("/v1") if from_root else self.address
        return await self._clients[False].get_json(base, path)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    def usage(self) -> str:
        price, sent, written = self.config.price, self._input_tokens, self._output_tokens
        cost = f", {dollars(price.of(sent, written))}" if price.known else ""
        return f"{counted(self.requests, 'request')}, {sent:,} tokens in and {written:,} out{cost}"
