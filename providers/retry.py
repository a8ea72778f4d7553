"""The retry policy."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar, cast

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from providers.failures import Failure, RequestError

T = TypeVar("T")

MAX_BACKOFF_S = 60.0
MAX_RETRY_AFTER_S = 600.0
_JITTER_S = 0.02
# These use up no attempt: the caller's rate limiter does the waiting, and decides when to give up.
_RATE_LIMITED = (Failure.THROTTLED, Failure.UNREACHABLE)
# A caller that is not patient tries these twice, and refuses a wait of more than a minute.
_OUTAGES, _LONGEST_IMPATIENT_WAIT_S = (Failure.UNREACHABLE, Failure.TIMEOUT), 60


@dataclass
class _Policy:
    attempts: int
    backoff_s: float
    patient: bool
    used: int = 0
    outages: int = 0

    def count(self, state: RetryCallState) -> None:
        self.used += not self._is_left_to_caller(_failure(state))
        self.outages += _failure(state).kind in _OUTAGES

    def stop(self, state: RetryCallState) -> bool:
        is_hopeless = self.outages > 1 or (_failure(state).retry_after or 0) > _LONGEST_IMPATIENT_WAIT_S
        return self.used >= self.attempts or (is_hopeless and not self.patient)

    def wait(self, state: RetryCallState) -> float:
        failure = _failure(state)
        if self._is_left_to_caller(failure):
            return random.uniform(0, _JITTER_S)
        ceiling = min(self.backoff_s * 2.0 ** min(self.used - 1, 64), MAX_BACKOFF_S)
        return min(failure.retry_after or 0, MAX_RETRY_AFTER_S) + random.uniform(ceiling / 2, ceiling)

    def _is_left_to_caller(self, failure: RequestError) -> bool:
        return self.patient and failure.kind in _RATE_LIMITED


def _failure(state: RetryCallState) -> RequestError:
    return cast("RequestError", state.outcome and state.outcome.exception())


def _is_retryable(error: BaseException) -> bool:
    return isinstance(error, RequestError) and error.kind.retryable


async def with_retries(
    attempt: Callable[[], Awaitable[T]], attempts: int, backoff_s: float, patient: bool = True
) -> T:
    """Calls `attempt` until it succeeds or has failed `attempts` times, and then raises its last error.

    For a `patient` caller, being throttled or finding the server unreachable uses up no attempt, so `attempt`
    must bound those.
    """
    try:
        return await attempt()
    except RequestError as error:
        first_failure = [error]

    async def replay_then_attempt() -> T:
        # To keep success cheap, tenacity is set up only after a failure. This replays that failure to it.
        if first_failure:
            raise first_failure.pop()
        return await attempt()

    policy = _Policy(attempts, backoff_s, patient)
    retrying = AsyncRetrying(
        sleep=asyncio.sleep,
        retry=retry_if_exception(_is_retryable),
        after=policy.count,
        stop=policy.stop,
        wait=policy.wait,
        reraise=True,
    )
    return await retrying(replay_then_attempt)
