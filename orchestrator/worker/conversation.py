"""The `ask` that a strategy is handed: permits, retries, and a record of every call."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from orchestrator.config.schema import ModelConfig
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.dispatcher.messages import CallResult
from orchestrator.fairness.guard import ReplyGuard, UnfairReply
from orchestrator.planning.tokens import PromptSize, deadline_for, fitted_cap, prompt_size
from orchestrator.store.rows import Row, to_json
from orchestrator.worker.dispatcher_client import DispatcherClient
from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import Message, Reply, Request, UnsupportedFeature
from providers.retry import with_retries
from providers.transport import Transport
from suites.base import Generation
from suites.grading.looping import LoopWatch


@dataclass(frozen=True)
class ModelConnection:
    """A worker's connection to one model."""

    model: int
    config: ModelConfig
    transport: Transport
    dispatcher: DispatcherClient
    stop_loops: bool
    guard: ReplyGuard


class Conversation:
    def __init__(self, connection: ModelConnection, row: Row, is_probe: bool = False) -> None:
        """A probe judges its replies itself."""
        self.connection, self.row, self._is_probe = connection, row, is_probe
        self.in_flight = 0
        self.last_error: RequestError | None = None
        self._calls: list[tuple[Request, int, Reply]] = []
        self._attempts = 0
        self._latency = 0.0

    async def ask(self, request: Request) -> Reply:
        request = with_system_prompt(request, self.connection.config)
        config, size = self.connection.config, prompt_size(request)
        wanted = config.decoding
        cap = fitted_cap(wanted.max_tokens, config.context, size.likely)
        # With one seed for all, every repeat would be the same sample.
        seed = None if wanted.seed is None else wanted.seed + self.row.repeat
        decoding = Decoding(cap, wanted.temperature, wanted.top_p, seed, wanted.stop)
        if self.row.prompt is None:
            self.row.prompt, self.row.max_tokens = "\n\n".join(each.content for each in request.messages), cap
        attempt = partial(self._attempt, request, decoding, size)
        self.connection.guard.refuse_if_too_long(request)
        try:
            reply = await with_retries(attempt, config.limits.attempts, config.limits.backoff)
        except UnfairReply as error:
            if error.reply:
                # It was paid for, and shows what went wrong, so the failed row keeps it.
                self._calls.append((request, cap, error.reply))
                self.row.finish(Generation.of(error.reply))
            raise
        self._calls.append((request, cap, reply))
        return reply

    def fill_in_row(self) -> None:
        row, replies = self.row, [reply for _, _, reply in self._calls]
        row.calls, row.attempts = len(replies), self._attempts
        if not replies:
            return
        row.latency_s = self._latency
        row.served_model, row.fingerprint = replies[-1].served_model, replies[-1].fingerprint
        row.input_tokens = _total([reply.input_tokens for reply in replies])
        row.output_tokens = _total([reply.output_tokens for reply in replies])
        price = self.connection.config.price
        if price.known and row.input_tokens is not None and row.output_tokens is not None:
            row.cost_usd = price.of(row.input_tokens, row.output_tokens)
        first, _, reply = self._calls[0]
        plain = len(replies) == len(first.messages) == 1 and not first.tools and not first.schema
        if not plain or reply.text != row.response:
            row.turns = to_json(self._turns())

    async def _attempt(self, request: Request, decoding: Decoding, size: PromptSize) -> Reply:
        connection, cap = self.connection, decoding.max_tokens
        permit = await connection.dispatcher.permit(connection.model, size, cap, follow_up=bool(self._calls))
        # Should we be cancelled, nobody will learn whether the request was billed.
        ended = CallResult(permit.call, failure=Failure.BROKEN_REPLY, first_attempt=False)
        self.in_flight += 1
        self._attempts += 1
        began = time.monotonic() + permit.delay
        try:
            if permit.delay:
                await asyncio.sleep(permit.delay)
            deadline = connection.config.limits.timeout or deadline_for(cap)
            watch = LoopWatch() if connection.stop_loops else None
            sent = connection.transport.send(permit.address, request, decoding, deadline, watch)
            tokens_before = self._calls[-1][2].input_tokens if self._calls else None
            checked = connection.guard.checked
            reply = await (sent if self._is_probe else checked(request, sent, tokens_before, self.last_error))
        except RequestError as error:
            first = self.last_error is None or self.last_error.kind in (
                Failure.THROTTLED,
                Failure.UNREACHABLE,
            )
            ended = CallResult(permit.call, None, None, error.kind, str(error), error.retry_after, first)
            if isinstance(error, UnfairReply) and error.reply:
                ended.answered = True
                ended.input_tokens, ended.output_tokens = error.reply.input_tokens, error.reply.output_tokens
            self.last_error = error
            raise
        except UnsupportedFeature as error:
            ended = CallResult(permit.call, failure=Failure.REJECTED, message=str(error))
            raise
        else:
            ended = CallResult(permit.call, reply.input_tokens, reply.output_tokens)
            self.last_error = None
            self._latency += time.monotonic() - began
            return reply
        finally:
            self.in_flight -= 1
            connection.dispatcher.ended(ended, time.monotonic() - began)

    def _turns(self) -> list[dict[str, Any]]:
        turns, before = [], Request(())
        said: list[dict[str, Any]] = []
        for request, cap, reply in self._calls:
            shown = [_shown(message) for message in request.messages]
            pairs = enumerate(zip(said, shown, strict=False))
            kept = next((at for at, (old, new) in pairs if old != new), min(len(said), len(shown)))
            turn = {
                "kept": kept,
                "sent": shown[kept:],
                "max_tokens": cap,
                "response": reply.text,
                "reasoning": reply.reasoning,
                "tool_calls": reply.tool_calls,
                "finish_reason": reply.finish_reason,
                "input_tokens": reply.input_tokens,
                "output_tokens": reply.output_tokens,
            }
            if (request.tools, request.schema) != (before.tools, before.schema):
                turn |= {"tools": request.tools, "schema": request.schema}
            turns.append(turn)
            said, before = [*shown, _shown(reply.as_message())], request
        return turns


def _shown(message: Message) -> dict[str, Any]:
    calls = {"tool_calls": message.tool_calls} if message.tool_calls else {}
    answers = {"tool_call_id": message.answers.id} if message.answers else {}
    return {"role": message.role, "content": message.content, **calls, **answers}


def _total(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
