"""Applies the fair-try rules during a sweep, and keeps a fault that repeats from being paid for again."""

from bisect import insort
from collections.abc import Awaitable

from orchestrator.fairness.fair_try import Cause, Evidence, Unfair, prompt_cut, why_unfair
from orchestrator.fairness.prompt_cuts import prompt_length
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request

_KINDS = {
    Cause.EMPTY: Failure.BROKEN_REPLY,
    Cause.ABORTED: Failure.BROKEN_REPLY,
    Cause.OTHER_MODEL: Failure.FATAL,
    Cause.ACCOUNT_DISABLED: Failure.FATAL,
}
# An empty reply that was billed for more than this is tried only twice.
_CHEAP_OUTPUT_TOKENS = 16
_CUTS_TO_LEARN = 3
_MISMATCHES_TO_STOP = 3  # items in a row


class UnfairReply(RequestError):
    """A reply that was no fair try. `reply` is None where the request was never sent."""

    def __init__(self, kind: Failure, unfair: Unfair, reply: Reply | None = None) -> None:
        super().__init__(kind, unfair.detail)
        self.unfair, self.reply = unfair, reply


class ReplyGuard:
    """What one worker has learned of one model's server."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._shortest_cuts: list[int] = []  # in characters
        self._longest_whole = 0
        self._mismatches = 0

    def refuse_if_too_long(self, request: Request) -> None:
        """Raises UnfairReply for a prompt that is longer than several that the server has cut."""
        if len(self._shortest_cuts) == _CUTS_TO_LEARN:
            length = prompt_length(request)
            if length >= self._shortest_cuts[-1] and length > self._longest_whole:
                raise UnfairReply(Failure.REJECTED, prompt_cut(self.evidence.cut_to or 0))

    async def checked(
        self,
        request: Request,
        sent: Awaitable[Reply],
        tokens_before: int | None,
        last_error: RequestError | None,
    ) -> Reply:
        """The reply, if it was a fair try. `last_error` ended the attempt before this one at this request."""
        try:
            reply = await sent
        except RequestError as error:
            raise self._reclassified(error, last_error) from None
        self._accept(request, reply, tokens_before, last_error)
        return reply

    def _accept(
        self, request: Request, reply: Reply, tokens_before: int | None, last_error: RequestError | None
    ) -> None:
        evidence, self._mismatches = self.evidence, 0
        unfair = why_unfair(request, reply, evidence, tokens_before)
        if unfair is None:
            evidence.served_model = evidence.served_model or reply.served_model
            evidence.parses_tool_calls |= bool(reply.tool_calls)
            self._longest_whole = max(self._longest_whole, prompt_length(request))
            return
        if unfair.cause is Cause.PROMPT_CUT:
            evidence.cut_to = reply.input_tokens
            insort(self._shortest_cuts, prompt_length(request))
            del self._shortest_cuts[_CUTS_TO_LEARN:]
        kind = _KINDS.get(unfair.cause, Failure.REJECTED)
        costly = (reply.output_tokens or 0) > _CHEAP_OUTPUT_TOKENS
        if kind.retryable and costly and isinstance(last_error, UnfairReply):
            kind = Failure.REJECTED
        raise UnfairReply(kind, unfair, reply)

    def _reclassified(self, error: RequestError, last_error: RequestError | None) -> RequestError:
        """A reply that cannot be read for the same reason twice is a mismatch, and not a passing fault."""
        if not error.shape or not last_error or last_error.shape != error.shape:
            return error
        self._mismatches += 1
        kind = Failure.FATAL if self._mismatches >= _MISMATCHES_TO_STOP else Failure.MISMATCH
        return RequestError(
            kind, f"the replies do not fit the protocol (check base_url and provider): {error}"
        )
