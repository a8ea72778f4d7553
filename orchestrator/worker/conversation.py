"""The `ask` that a strategy is handed: stored replies first, and then permits, retries and the call log."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.config.schema import ModelConfig
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.dispatcher.messages import NO_JOB, CallResult, Permit
from orchestrator.fairness.guard import ReplyGuard, UnfairReply
from orchestrator.planning.tokens import PromptSize, deadline_for, decoding_for, prompt_size
from orchestrator.store.calls import StoredCall
from orchestrator.store.rows import Row
from orchestrator.worker.dispatcher_client import DispatcherClient
from orchestrator.worker.replay import Replay
from orchestrator.worker.transcript import Transcript
from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from providers.retry import with_retries
from providers.transport import Transport
from suites.base import Generation
from suites.grading.looping import LoopWatch

# More than the most repeats, so that no vote has the seed of another repeat.
_SEEDS_BETWEEN_VOTES = 10_007
_LANDING_POLL_S = 0.02


@dataclass(frozen=True)
class ModelConnection:
    """A worker's connection to one model."""

    model: int
    config: ModelConfig
    transport: Transport
    dispatcher: DispatcherClient
    stop_loops: bool
    guard: ReplyGuard
    log_call: Callable[[StoredCall], None]
    settings: str  # a digest of what shapes its replies; stored ones are replayed only under the same


@dataclass(slots=True)
class Call:
    """One request of a conversation, through all its attempts."""

    key: str
    request: Request
    decoding: Decoding
    size: PromptSize
    attempts: int = 0
    last_error: RequestError | None = None


class Conversation:
    def __init__(
        self,
        connection: ModelConnection,
        row: Row,
        job: int = NO_JOB,
        stored: Mapping[str, StoredCall] | None = None,
        is_check: bool = False,
    ) -> None:
        """A check judges its replies itself, and they are not logged."""
        self.connection, self.row, self.job, self._is_check = connection, row, job, is_check
        self.replay, self.transcript = Replay(connection.settings, stored), Transcript()
        self.in_flight = 0
        self.paid_calls = 0  # answered now, and not replayed
        self.last_error: RequestError | None = None
        self._awaited_permits: set[asyncio.Future[Permit]] = set()
        self._attempts = 0
        self._ended = False

    async def ask(self, request: Request) -> Reply:
        request = with_system_prompt(request, self.connection.config)
        call = self._call_for(request)
        cap, evidence = call.decoding.max_tokens, self.connection.guard.evidence
        if self.row.prompt is None:
            self.row.prompt, self.row.max_tokens = "\n\n".join(each.content for each in request.messages), cap
        if call.key in self.replay:
            answered = await self.replay.take(call.key)
            self._attempts += answered.attempts
            evidence.served_model = evidence.served_model or answered.reply.served_model
        else:
            self.connection.guard.refuse_if_too_long(request)
            try:
                answered = await self.fetch(call)
            except UnfairReply as error:
                if error.reply:
                    # It was paid for, and shows what went wrong, so the failed row keeps it.
                    self.transcript.add(request, cap, self._answered(call, error.reply, 0.0))
                    self.row.finish(Generation.of(error.reply))
                raise
            self.paid_calls += 1
            if not self._is_check:
                self.connection.log_call(answered)
        self.transcript.add(request, cap, answered)
        return answered.reply

    async def fetch(self, call: Call) -> StoredCall:
        """Gets the reply to a call that has none stored."""
        limits = self.connection.config.limits
        return await with_retries(partial(self._attempt, call), limits.attempts, limits.backoff)

    async def send(self, call: Call, address: str) -> Reply:
        """Makes one attempt."""
        connection = self.connection
        deadline = connection.config.limits.timeout or deadline_for(call.decoding.max_tokens)
        watch = LoopWatch() if connection.stop_loops else None
        return await connection.transport.send(address, call.request, call.decoding, deadline, watch)

    def send_no_more(self) -> None:
        """A strategy may end while others of its calls still wait for their turn."""
        self._ended = True
        for permit in self._awaited_permits:
            permit.cancel()

    async def landed(self) -> None:
        while self.in_flight:
            await asyncio.sleep(_LANDING_POLL_S)

    def fill_in_row(self) -> None:
        self.row.attempts = self._attempts
        self.transcript.fill_in(self.row)

    def _call_for(self, request: Request) -> Call:
        size = prompt_size(request)
        decoding = decoding_for(self.connection.config, size, self.row.repeat)
        key, times_asked = self.replay.key(request, decoding)
        # With one seed for all, every vote on one request would be the same sample.
        if times_asked and decoding.seed is not None:
            decoding = replace(decoding, seed=decoding.seed + times_asked * _SEEDS_BETWEEN_VOTES)
        return Call(key, request, decoding, size)

    def _answered(self, call: Call, reply: Reply, latency: float) -> StoredCall:
        cost = self.connection.config.price.cost(reply)
        return StoredCall(self.row.generation_id, call.key, reply, call.attempts, latency, cost)

    async def _permit(self, call: Call) -> Permit:
        if self._ended:
            raise asyncio.CancelledError
        dispatcher, follow_up = self.connection.dispatcher, bool(self.transcript.calls)
        granted = dispatcher.permit(
            self.connection.model, call.size, call.decoding.max_tokens, follow_up, self.job
        )
        self._awaited_permits.add(granted)
        try:
            permit = await granted
            if permit.delay:
                await asyncio.sleep(permit.delay)
            if self._ended:
                raise asyncio.CancelledError
            return permit
        except asyncio.CancelledError:
            if granted.done() and not granted.cancelled():
                dispatcher.give_back(granted.result())
            raise
        finally:
            self._awaited_permits.discard(granted)

    async def _attempt(self, call: Call) -> StoredCall:
        connection, permit = self.connection, await self._permit(call)
        # Should we be cancelled, nobody will learn whether the request was billed.
        ended = CallResult(permit.call, failure=Failure.BROKEN_REPLY, first_attempt=False)
        self.in_flight += 1
        self._attempts += 1
        call.attempts += 1
        began = time.monotonic()
        try:
            sent, before = self.send(call, permit.address), self.transcript.last_reply
            if not self._is_check:
                tokens_before = before.input_tokens if before else None
                sent = connection.guard.checked(call.request, sent, tokens_before, call.last_error)
            reply = await sent
        except RequestError as error:
            ended = self._failure(permit, call, error)
            call.last_error = self.last_error = error
            raise
        except UnsupportedFeature as error:
            ended = CallResult(permit.call, failure=Failure.REJECTED, message=str(error))
            raise
        else:
            answered = self._answered(call, reply, time.monotonic() - began)
            ended = CallResult(
                permit.call, reply.input_tokens, reply.output_tokens, cost_usd=answered.cost_usd
            )
            self.last_error = None
            return answered
        finally:
            self.in_flight -= 1
            connection.dispatcher.ended(ended, time.monotonic() - began)

    def _failure(self, permit: Permit, call: Call, error: RequestError) -> CallResult:
        first = call.last_error is None or call.last_error.kind in (Failure.THROTTLED, Failure.UNREACHABLE)
        # A check sends settings of its own, so only a generation's request may stop the model.
        kind = Failure.REJECTED if self._is_check and error.kind is Failure.FATAL else error.kind
        ended = CallResult(permit.call, None, None, kind, str(error), error.retry_after, first)
        if isinstance(error, UnfairReply) and error.reply:
            ended.answered, ended.cost_usd = True, self.connection.config.price.cost(error.reply)
            ended.input_tokens, ended.output_tokens = error.reply.input_tokens, error.reply.output_tokens
        return ended
