"""The `ask` that a strategy is handed: stored replies first, and then those that its fetcher gets."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.config.system_prompt import with_system_prompt
from orchestrator.dispatcher.messages import NO_JOB
from orchestrator.planning.tokens import PromptSizer, asked_again, decoding_for
from orchestrator.reply_validation.doubts import Doubt, doubt_about
from orchestrator.reply_validation.fair_try import ran_out_of_context
from orchestrator.reply_validation.guard import Attempt, UnfairReply, cause_of
from orchestrator.store.calls import StoredCall
from orchestrator.store.rows import Row
from orchestrator.worker.fetching import Fetcher, ModelConnection, PendingCall
from orchestrator.worker.replay import Replay
from orchestrator.worker.transcript import Transcript
from providers.failures import RequestError
from providers.messages import FINISH_CONTEXT, Reply, Request
from suites.base import Generation

_IN_FLIGHT_POLL_S = 0.02


class Conversation:
    def __init__(
        self,
        connection: ModelConnection,
        row: Row,
        fetcher: Fetcher,
        job: int = NO_JOB,
        stored: Mapping[str, StoredCall] | None = None,
    ) -> None:
        self.connection, self.row, self.fetcher, self.job = connection, row, fetcher, job
        self.replay, self.transcript = Replay(connection.settings, stored), Transcript()
        self.paid_calls = 0  # answered now, and not replayed
        self.doubt: Doubt | None = None  # about the first reply that left one
        self._sizer = PromptSizer()
        self._attempts = 0
        # A clock that only the server's time moves, so that neither our queues nor a resume change it.
        self._elapsed_s = 0.0

    @property
    def in_flight(self) -> int:
        return self.fetcher.in_flight

    async def ask(self, request: Request) -> Reply:
        request = with_system_prompt(request, self.connection.config)
        call, started_s = self._call_for(request), self._elapsed_s
        cap, evidence = call.decoding.max_tokens, self.connection.guard.evidence
        if self.row.prompt is None:
            self.row.prompt, self.row.max_tokens = "\n\n".join(each.content for each in request.messages), cap
        if call.key in self.replay:
            answered = await self.replay.take(call.key)
            self._attempts += answered.attempts
            evidence.served_model = evidence.served_model or answered.reply.served_model
            call.attempt.doubt = doubt_about(request, answered.reply)
        else:
            answered = await self._fetch(call)
            self.paid_calls += 1
            self.connection.log_call(answered)
        self.doubt = self.doubt or call.attempt.doubt
        self._elapsed_s = max(self._elapsed_s, started_s + answered.latency_s)
        self.transcript.add(request, cap, answered)
        return answered.reply

    async def end(self) -> None:
        """Cancels the calls that wait for their turn, and waits for those in flight, which are paid for."""
        self.fetcher.send_no_more()
        while self.fetcher.in_flight:
            await asyncio.sleep(_IN_FLIGHT_POLL_S)

    def fill_in_row(self) -> None:
        self.row.attempts = self._attempts
        self.transcript.fill_in(self.row)
        # A call from a batch has no latency: the wait for it says nothing of the model's speed.
        self.row.latency_s = self.row.latency_s or None
        self.row.elapsed_s = self._elapsed_s or None

    def _call_for(self, request: Request) -> PendingCall:
        size, before = self._sizer.size(request), self.transcript.last_reply
        decoding = decoding_for(self.connection.config, size, self.row.repeat)
        key, times_asked = self.replay.key(request, decoding)
        decoding = asked_again(decoding, times_asked)
        attempt = Attempt(request, before.prompt_tokens if before else None)
        return PendingCall(attempt, decoding, size, self.row.generation_id, key, self.job, before is not None)

    async def _fetch(self, call: PendingCall) -> StoredCall:
        config, request = self.connection.config, call.attempt.request
        try:
            self.connection.guard.refuse_if_too_long(request)
            return await self.fetcher.fetch(call)
        except RequestError as error:
            paid = error.reply if isinstance(error, UnfairReply) else None
            if call.follow_up and ran_out_of_context(
                *cause_of(error), call.decoding.max_tokens, call.size.likely
            ):
                call.attempt.doubt = None
                return call.answered(_out_of_context(paid), config)
            if paid:
                # It shows what went wrong, so the failed row keeps it.
                self.transcript.add(request, call.decoding.max_tokens, call.answered(paid, config))
                self.row.finish(Generation.of(paid))
            raise
        finally:
            self._attempts += call.attempts


def _out_of_context(paid: Reply | None) -> Reply:
    """Whatever a server wrote after cutting the prompt is paid for, and answers nothing that was asked."""
    reply = paid or Reply("", input_tokens=0, output_tokens=0)
    return replace(reply, text="", reasoning=None, tool_calls=(), native=None, finish_reason=FINISH_CONTEXT)
