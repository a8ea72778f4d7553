"""Sends the check's requests to one address of one model, and counts what they took."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.config.resolve import Model
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.fairness.fair_try import Cause, why_unfair
from orchestrator.planning.endpoints import endpoint_of
from orchestrator.planning.tokens import fitted_cap, prompt_size
from providers.client import Client, Watch
from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request
from providers.retry import with_retries

_DEADLINE_S, _SLOWEST_TOKENS_PER_S = 120, 3
_LONGEST_WAIT_S = 60
# A sweep waits these out for a long time. Someone who runs a check wants an answer.
_TRIED_TWICE = (Failure.UNREACHABLE, Failure.TIMEOUT)


@dataclass
class Tally:
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    retried: list[str] = field(default_factory=list)  # the failures that another attempt mended
    served_models: list[str] = field(default_factory=list)


class Caller:
    """Make it inside the event loop."""

    def __init__(self, model: Model, address: str) -> None:
        self.model, self.config, self.address = model, model.config, address
        self.tally = Tally()
        self.context = model.config.context  # the server's real window, once that is known
        self.keeps_own_cap = False  # set where the server refuses a small one
        endpoint = endpoint_of(model)
        # llama.cpp closes a connection after a stream, unannounced, which breaks a request sent right after.
        streamed = replace(endpoint, stream=True, headers={**endpoint.headers, "Connection": "close"})
        self._clients = {False: Client(replace(endpoint, stream=False)), True: Client(streamed)}
        self._sent_at = float("-inf")

    async def ask(
        self,
        request: Request,
        cap: int | None,
        stream: bool | None = None,
        watch: Watch | None = None,
        **decoding: Any,
    ) -> Reply:
        """With the model's own settings, but for those given. A cap of None is the sweep's own."""
        config = self.config
        request = with_system_prompt(request, config)
        tokens = prompt_size(request).likely
        own = fitted_cap(config.decoding.max_tokens, self.context, tokens)
        cap = own if cap is None or self.keeps_own_cap else min(cap, own)
        sent = Decoding(**{**vars(config.decoding), "max_tokens": cap, **decoding})
        client = self._clients[config.stream if stream is None else stream]
        deadline = config.limits.timeout or _DEADLINE_S + (tokens + min(cap, 2000)) / _SLOWEST_TOKENS_PER_S
        failures: list[RequestError] = []

        async def attempt() -> Reply:
            await self._wait_for_turn()
            try:
                reply = await client.send(self.address, request, sent, deadline, watch)
                self._count(reply)
                unfair = why_unfair(request, reply)
                # An empty reply to a request with tools is for the tool check to judge.
                if unfair and unfair.cause in (Cause.EMPTY, Cause.ABORTED) and not request.tools:
                    raise RequestError(Failure.BROKEN_REPLY, unfair.detail)
                return reply
            except RequestError as error:
                failures.append(error)
                raise _bounded(error, Counter(each.kind for each in failures)) from None

        try:
            reply = await with_retries(attempt, config.limits.attempts, config.limits.backoff)
        except RequestError:
            raise failures[-1] from None
        self.tally.retried += map(str, failures)
        return reply

    async def get(self, path: str, from_root: bool = False) -> Any:
        """A route's JSON, or None. A server's own routes lie beside /v1, not under it."""
        base = self.address.removesuffix("/v1") if from_root else self.address
        return await self._clients[False].get_json(base, path)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()

    async def _wait_for_turn(self) -> None:
        if rpm := self.config.limits.rpm:
            await asyncio.sleep(max(0, self._sent_at + 60 / rpm - time.monotonic()))
        self._sent_at = time.monotonic()
        self.tally.requests += 1

    def _count(self, reply: Reply) -> None:
        self.tally.input_tokens += reply.input_tokens or 0
        self.tally.output_tokens += reply.output_tokens or 0
        if reply.served_model and reply.served_model not in self.tally.served_models:
            self.tally.served_models.append(reply.served_model)


def _bounded(error: RequestError, kinds: Counter[Failure]) -> RequestError:
    """The retry policy leaves some waits to a sweep's rate limiter. Here every failure uses up an attempt."""
    hopeless = error.kind in _TRIED_TWICE and kinds[error.kind] > 1
    again = error.kind.retryable and not hopeless and (error.retry_after or 0) <= _LONGEST_WAIT_S
    return RequestError(Failure.SERVER_ERROR if again else Failure.REJECTED, str(error), error.retry_after)
