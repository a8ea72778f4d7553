"""Gives the verdict on each reply of a sweep, and keeps a fault that repeats from being paid for again."""

from bisect import insort
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from orchestrator.reply_validation.control import FAULTS
from orchestrator.reply_validation.doubts import Doubt, doubt_about
from orchestrator.reply_validation.fair_try import Cause, Evidence, Unfair, prompt_cut, why_unfair
from orchestrator.reply_validation.feature_checks import Finding
from orchestrator.reply_validation.prompt_cuts import prompt_length
from providers.failures import Failure, RequestError
from providers.messages import Reply, Request

_KINDS = {
    **dict.fromkeys((Cause.EMPTY, Cause.GARBLED, Cause.ABORTED), Failure.BROKEN_REPLY),
    **dict.fromkeys((Cause.OTHER_MODEL, Cause.ACCOUNT_DISABLED, Cause.REASONING_PARSER), Failure.FATAL),
}
# A spoiled reply that was billed for more than this is tried only twice.
_CHEAP_OUTPUT_TOKENS = 16
_CUTS_TO_LEARN = 3
_MISMATCHES_TO_STOP = 3  # items in a row
_COSTLY_FAULTS_TO_STOP = 8  # replies in a row from one address
# Asks the control question for a doubt, at an address.
Control = Callable[[Doubt, str], Awaitable[Finding]]


class UnfairReply(RequestError):
    """A reply that was no fair try. `reply` is None where the request was never sent."""

    def __init__(self, kind: Failure, unfair: Unfair, reply: Reply | None = None) -> None:
        super().__init__(kind, unfair.detail)
        self.unfair, self.reply = unfair, reply


def cause_of(error: RequestError) -> tuple[Cause | Failure, str]:
    """The cause and the detail with which a row fails."""
    if isinstance(error, UnfairReply):
        return error.unfair.cause, error.unfair.detail
    return error.kind, str(error)


@dataclass(slots=True)
class Attempt:
    """What a verdict on the latest try at a request depends on."""

    request: Request
    tokens_before: int | None = None  # the input count of the conversation's call before
    address: str = ""
    last_error: RequestError | None = None  # of the try before
    doubt: Doubt | None = None


class ReplyGuard:
    """What one worker has learned of one model's server."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self._shortest_cuts: list[int] = []  # in characters
        self._longest_whole = 0
        self._mismatches = 0
        # By address: the symptom that a control question showed there, until a sound reply comes.
        self._broken: dict[str, Doubt] = {}
        self._costly_faults: Counter[str] = Counter()

    def refuse_if_too_long(self, request: Request) -> None:
        """Raises UnfairReply for a prompt that is longer than several that the server has cut."""
        if len(self._shortest_cuts) == _CUTS_TO_LEARN:
            length = prompt_length(request)
            if length >= self._shortest_cuts[-1] and length > self._longest_whole:
                raise UnfairReply(Failure.REJECTED, prompt_cut(self.evidence.cut_to or 0))

    async def checked(self, attempt: Attempt, sent: Awaitable[Reply]) -> Reply:
        """Awaits the reply, and raises UnfairReply if it was no fair try. A doubt is left to `settle`."""
        try:
            reply = await sent
        except RequestError as error:
            raise self._reclassified(error, attempt.last_error) from None
        self._mismatches = 0
        self._refuse_if_unfair(attempt, reply)
        attempt.doubt = doubt_about(attempt.request, reply)
        if attempt.doubt is None:
            self._learn_from(attempt, reply)
        elif self._broken.get(attempt.address) is attempt.doubt:
            raise self._fault(attempt, attempt.doubt, reply)
        return reply

    async def settle(self, attempt: Attempt, reply: Reply, control: Control) -> None:
        """Asks the control question about a doubtful reply, and raises UnfairReply if the server fails it."""
        if (doubt := attempt.doubt) is None or doubt not in FAULTS:
            return
        finding = await control(doubt, attempt.address)
        if finding.works is False:
            self._broken[attempt.address] = doubt
            raise self._fault(attempt, doubt, reply)
        # The control's own reply may have shown that this server counts what it reads.
        self._refuse_if_unfair(attempt, reply)
        # A server can also spoil one reply alone. Only tokens that were spent on thought rule that out.
        if finding.works and doubt is not Doubt.GARBLED and (reply.reasoning or reply.output_tokens):
            attempt.doubt = None

    def _refuse_if_unfair(self, attempt: Attempt, reply: Reply) -> None:
        if unfair := why_unfair(attempt.request, reply, self.evidence, attempt.tokens_before):
            if unfair.cause is Cause.PROMPT_CUT:
                self.evidence.cut_to = reply.prompt_tokens
                insort(self._shortest_cuts, prompt_length(attempt.request))
                del self._shortest_cuts[_CUTS_TO_LEARN:]
            raise _refusal(attempt, unfair, reply)

    def _learn_from(self, attempt: Attempt, reply: Reply) -> None:
        evidence = self.evidence
        evidence.served_model = evidence.served_model or reply.served_model
        evidence.parses_tool_calls |= bool(reply.tool_calls)
        evidence.counts_prompts |= bool(reply.input_tokens)
        self._longest_whole = max(self._longest_whole, prompt_length(attempt.request))
        if self._broken.pop(attempt.address, None):
            del self._costly_faults[attempt.address]

    def _fault(self, attempt: Attempt, doubt: Doubt, reply: Reply) -> UnfairReply:
        self._costly_faults[attempt.address] += _is_costly(reply)
        if self._costly_faults[attempt.address] >= _COSTLY_FAULTS_TO_STOP:
            return UnfairReply(Failure.FATAL, FAULTS[doubt], reply)
        return _refusal(attempt, FAULTS[doubt], reply)

    def _reclassified(self, error: RequestError, last_error: RequestError | None) -> RequestError:
        """A reply that cannot be read for the same reason twice is a mismatch, and not a passing fault."""
        if not error.shape or not last_error or last_error.shape != error.shape:
            return error
        self._mismatches += 1
        kind = Failure.FATAL if self._mismatches >= _MISMATCHES_TO_STOP else Failure.MISMATCH
        return RequestError(
            kind, f"the replies do not fit the protocol (check base_url and provider): {error}"
        )


def _refusal(attempt: Attempt, unfair: Unfair, reply: Reply) -> UnfairReply:
    kind = _KINDS.get(unfair.cause, Failure.REJECTED)
    is_second = isinstance(attempt.last_error, UnfairReply)
    if kind.retryable and is_second and (unfair.cause is Cause.ABORTED or _is_costly(reply)):
        kind = Failure.REJECTED
    return UnfairReply(kind, unfair, reply)


def _is_costly(reply: Reply) -> bool:
    if reply.output_tokens is None:
        return bool(reply.text or reply.reasoning)
    return reply.output_tokens > _CHEAP_OUTPUT_TOKENS
