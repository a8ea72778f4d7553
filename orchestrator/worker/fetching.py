"""Gets the reply to one call from a model's server: a permit, an attempt, a verdict, and the retries."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Protocol

from orchestrator.config.schema import ModelConfig
from orchestrator.config.served_weights import fills_the_cpu
from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.dispatcher.messages import NO_JOB, CallResult, Permit
from orchestrator.planning.tokens import PromptSize, deadline_for, decoding_for, fitted_cap, prompt_size
from orchestrator.reply_validation.fair_try import Evidence
from orchestrator.reply_validation.guard import Attempt, Control, ReplyGuard, UnfairReply
from orchestrator.store.calls import StoredCall
from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from providers.retry import with_retries
from providers.transport import Transport, Watch
from suites.grading.looping import LoopWatch


class Permits(Protocol):
    """Decides when each request may be sent, and where. In a sweep that is the dispatcher."""

    def permit(
        self, model: int, prompt: PromptSize, cap: int, follow_up: bool, job: int
    ) -> asyncio.Future[Permit]: ...

    def ended(self, ended: CallResult, latency: float) -> None: ...


def give_back(permit: Permit, permits: Permits) -> None:
    permits.ended(CallResult(permit.call, cost_usd=0.0, sent=False), 0.0)


async def wait_for_permit(granted: asyncio.Future[Permit], permits: Permits) -> Permit:
    """Waits out its delay too. If the wait is cancelled, the permit goes back."""
    try:
        permit = await granted
        if permit.delay:
            await asyncio.sleep(permit.delay)
        return permit
    except asyncio.CancelledError:
        if granted.done() and not granted.cancelled():
            give_back(granted.result(), permits)
        raise


@dataclass(frozen=True)
class ModelConnection:
    """A worker's connection to one model."""

    model: int
    config: ModelConfig
    transport: Transport
    permits: Permits
    guard: ReplyGuard = field(default_factory=lambda: ReplyGuard(Evidence()))
    stop_loops: bool = False
    log_call: Callable[[StoredCall], None] = lambda _: None
    settings: str = ""  # a digest of what shapes its replies; stored ones are replayed only under the same
    patient: bool = True  # its permits wait out throttling and outages, and decide when to give up

    @cached_property
    def on_cpu(self) -> bool:
        return fills_the_cpu(self.config)


@dataclass(slots=True)
class PendingCall:
    """One request, through all its attempts."""

    attempt: Attempt
    decoding: Decoding
    size: PromptSize
    generation_id: str = ""
    key: str = ""
    job: int = NO_JOB
    follow_up: bool = False  # something that has been paid for in part waits for it
    attempts: int = 0
    watch: Watch | None = None

    def answered(self, reply: Reply, config: ModelConfig, latency_s: float = 0.0) -> StoredCall:
        cost = config.price.cost(reply)
        return StoredCall(self.generation_id, self.key, reply, self.attempts, latency_s, cost)


def lone_call(request: Request, config: ModelConfig, cap: int | None = None) -> PendingCall:
    """A check's request, which is part of no generation. Its cap is the model's own by default."""
    request = with_system_prompt(request, config)
    size = prompt_size(request)
    decoding = decoding_for(config, size, repeat=0)
    if cap is not None:
        decoding = replace(decoding, max_tokens=fitted_cap(cap, config.context, size.likely))
    return PendingCall(Attempt(request), decoding, size, follow_up=True)


class Fetcher(Protocol):
    """Gets the replies that a conversation has not stored: live, or from a batch."""

    in_flight: int
    last_error: RequestError | None

    async def fetch(self, call: PendingCall) -> StoredCall:
        """Raises RequestError or UnsupportedFeature."""

    def send_no_more(self) -> None:
        """Cancels the calls that still wait for their turn."""


class LiveFetcher:
    def __init__(
        self, connection: ModelConnection, control: Control | None = None, address: str = ""
    ) -> None:
        """A check gives no `control`, since it judges its replies itself. It may insist on one `address`."""
        self._connection, self._control, self._address = connection, control, address
        self.in_flight = 0
        self.last_error: RequestError | None = None
        self._awaited_permits: set[asyncio.Future[Permit]] = set()
        self._ended = False

    async def fetch(self, call: PendingCall) -> StoredCall:
        limits, patient = self._connection.config.limits, self._connection.patient
        return await with_retries(partial(self._attempt, call), limits.attempts, limits.backoff, patient)

    def send_no_more(self) -> None:
        self._ended = True
        for permit in self._awaited_permits:
            permit.cancel()

    async def _attempt(self, call: PendingCall) -> StoredCall:
        try:
            answered = await self._send(call, await self._permit(call))
            if call.attempt.doubt and self._control:
                await self._settle_doubt(call, answered, self._control)
        except RequestError as error:
            call.attempt.last_error = self.last_error = error
            raise
        self.last_error = None
        return answered

    async def _settle_doubt(self, call: PendingCall, answered: StoredCall, control: Control) -> None:
        """Runs after the call has given up its slot, which the control question may need."""
        self.last_error = None
        try:
            await self._connection.guard.settle(call.attempt, answered.reply, control)
        except asyncio.CancelledError:
            # Nothing has shown the server at fault, so a resume must not draw the reply again.
            self._connection.log_call(answered)
            raise

    async def _permit(self, call: PendingCall) -> Permit:
        if self._ended:
            raise asyncio.CancelledError
        model, permits = self._connection.model, self._connection.permits
        granted = permits.permit(model, call.size, call.decoding.max_tokens, call.follow_up, call.job)
        self._awaited_permits.add(granted)
        try:
            permit = await wait_for_permit(granted, permits)
        finally:
            self._awaited_permits.discard(granted)
        if self._ended:
            give_back(permit, permits)
            raise asyncio.CancelledError
        return permit

    async def _send(self, call: PendingCall, permit: Permit) -> StoredCall:
        connection, attempt = self._connection, call.attempt
        usual = deadline_for(call.decoding.max_tokens, connection.on_cpu)
        deadline = connection.config.limits.timeout or usual
        watch = LoopWatch() if connection.stop_loops else call.watch
        attempt.address = self._address or permit.address
        # Should we be cancelled, nobody will learn whether the request was billed.
        ended = CallResult(permit.call, failure=Failure.BROKEN_REPLY, first_attempt=False)
        self.in_flight += 1
        call.attempts += 1
        began = time.monotonic()
        try:
            sent = connection.transport.send(attempt.address, attempt.request, call.decoding, deadline, watch)
            reply = await (connection.guard.checked(attempt, sent) if self._control else sent)
        except RequestError as error:
            ended = self._failure(permit, attempt.last_error, error)
            raise
        except UnsupportedFeature as error:
            ended = CallResult(permit.call, failure=Failure.REJECTED, message=str(error))
            raise
        else:
            answered = call.answered(reply, connection.config, time.monotonic() - began)
            ended = CallResult(
                permit.call, reply.input_tokens, reply.output_tokens, cost_usd=answered.cost_usd
            )
            return answered
        finally:
            self.in_flight -= 1
            connection.permits.ended(ended, time.monotonic() - began)

    def _failure(self, permit: Permit, before: RequestError | None, error: RequestError) -> CallResult:
        first = before is None or before.kind in (Failure.THROTTLED, Failure.UNREACHABLE)
        # A check sends settings of its own, so only a generation's request may stop the model.
        kind = Failure.REJECTED if not self._control and error.kind is Failure.FATAL else error.kind
        ended = CallResult(permit.call, None, None, kind, str(error), error.retry_after, first)
        if isinstance(error, UnfairReply) and error.reply:
            ended.answered, ended.cost_usd = True, self._connection.config.price.cost(error.reply)
            ended.input_tokens, ended.output_tokens = error.reply.input_tokens, error.reply.output_tokens
        return ended
