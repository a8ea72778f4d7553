"""Hands a batch's results to the conversations that wait for them, and decides what is sent again."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.batch.tracker import BatchTracker, EndedBatch
from orchestrator.config.resolve import Model
from orchestrator.reply_validation.fair_try import why_unfair
from orchestrator.reply_validation.guard import Control, ReplyGuard
from orchestrator.store.batches import BatchLine, CallId
from orchestrator.store.calls import StoredCall
from orchestrator.store.spend import Spend
from orchestrator.worker.fetching import PendingCall
from providers.batch.base import Result
from providers.client import completed
from providers.endpoint import Decoding
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request, UnsupportedFeature
from providers.protocols.continuations import joined

_UNKNOWN_REQUEST = Request(())


@dataclass(frozen=True)
class _Failed:
    attempts: int
    error: RequestError | UnsupportedFeature
    final: bool


class Inbox:
    def __init__(self, model: Model, tracker: BatchTracker, guard: ReplyGuard) -> None:
        config, self.price = model.config, model.batch_price
        self._attempts, self._tracker, self.guard = config.limits.attempts, tracker, guard
        self._results: dict[CallId, tuple[BatchLine, Result | None]] = {}
        self._failed: defaultdict[str, dict[str, _Failed]] = defaultdict(dict)  # by generation and key
        self._unfinished: defaultdict[str, dict[str, Reply]] = defaultdict(dict)  # the same
        self._stop = config.decoding.stop

    def receive(self, batch: EndedBatch) -> Spend:
        """Returns what the batch cost."""
        self._results = dict(batch.results)
        confirmed = unconfirmed = 0.0
        for line, result in batch.results.values():
            self._unfinished.get(line.call.generation_id, {}).pop(line.call.key, None)
            try:
                part = self._part(result, _UNKNOWN_REQUEST)
                cost = self.price.cost(part)
                self._hold_if_unfinished(line, part)
            except RequestError as error:
                cost = None if error.kind.maybe_billed else 0.0
            confirmed += cost or 0.0
            unconfirmed += line.most_usd if cost is None else 0.0
        return Spend(confirmed, unconfirmed)

    async def take(self, wanted: PendingCall, control: Control) -> StoredCall | None:
        """None if the call has no answer yet. Raises the failure of a call that is not to be sent again."""
        call, attempt = CallId(wanted.generation_id, wanted.key), wanted.attempt
        failed = self._last_failure(call)
        wanted.attempts = self.failed_attempts(call)
        if call in self._results:
            line, result = self._results.pop(call)

            async def arriving() -> Reply:
                return self._reply(line, result, attempt.request)

            wanted.attempts = line.attempt
            attempt.last_error = failed.error if failed and isinstance(failed.error, RequestError) else None
            try:
                reply = await self.guard.checked(attempt, arriving())
                await self.guard.settle(attempt, reply, control)
                return self._stored(line, reply)
            except RequestError as error:
                failed = _Failed(
                    line.attempt, error, not error.kind.retryable or line.attempt >= self._attempts
                )
                if error.kind is Failure.FATAL:
                    self._tracker.stop(str(error))
            except UnsupportedFeature as error:
                failed = _Failed(line.attempt, error, True)
            self._failed[call.generation_id][call.key] = failed
        if failed and failed.final:
            raise failed.error
        return None

    def failed_attempts(self, call: CallId) -> int:
        failed = self._last_failure(call)
        return failed.attempts if failed else 0

    def unfinished(self, call: CallId) -> Reply | None:
        """The part of the call's reply that has come, if the next batch should ask for the rest."""
        return self._unfinished.get(call.generation_id, {}).get(call.key)

    def unclaimed(self) -> Iterator[StoredCall]:
        """The replies that no conversation asked for, as when the grid has been narrowed since."""
        results, self._results = self._results, {}
        for line, result in results.values():
            try:
                reply = self._reply(line, result, _UNKNOWN_REQUEST)
            except RequestError:
                continue
            if not why_unfair(_UNKNOWN_REQUEST, reply, self.guard.evidence):
                yield self._stored(line, reply)

    def forget(self, generation_id: str) -> None:
        self._failed.pop(generation_id, None)
        self._unfinished.pop(generation_id, None)

    def _last_failure(self, call: CallId) -> _Failed | None:
        return self._failed.get(call.generation_id, {}).get(call.key)

    def _hold_if_unfinished(self, line: BatchLine, part: Reply) -> None:
        """A reply that is to go on in the next batch answers no call yet."""
        if part.continuation and (so_far := joined(line.unfinished, part, line.max_tokens)).continuation:
            self._unfinished[line.call.generation_id][line.call.key] = so_far
            del self._results[line.call]

    def _reply(self, line: BatchLine, result: Result | None, request: Request) -> Reply:
        reply = joined(line.unfinished, self._part(result, request), line.max_tokens)
        return completed(reply, Decoding(line.max_tokens, stop=self._stop))

    def _part(self, result: Result | None, request: Request) -> Reply:
        if result is None:
            raise RequestError(Failure.BROKEN_REPLY, "its batch ended with no result for it")
        return self._tracker.api.reply(result, request)

    def _stored(self, line: BatchLine, reply: Reply) -> StoredCall:
        return StoredCall(*line.call, reply, line.attempt, cost_usd=self.price.cost(reply))
