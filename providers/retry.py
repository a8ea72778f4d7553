"""The retry policy."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from providers.failures import Failure, RequestError

T = TypeVar("T")

MAX_BACKOFF_S = 60.0
MAX_RETRY_AFTER_S = 600.0
_JITTER_S = 0.02
# These use up no attempt: the caller's rate limiter does the waiting, and decides when to give up.
_RATE_LIMITED = (Failure.THROTTLED, Failure.UNREACHABLE)
# A caller that is not patient tries these twice, and refuses a wait of more than a minute.
_OUTAGES, _LONGEST_IMPATIENT_WAIT_S = (Failure.UNREACHABLE, Failure.TIMEOUT), 60


async def with_retries(
    attempt: Callable[[], Awaitable[T]], attempts: int, backoff_s: float, patient: bool = True
) -> T:
    """Calls `attempt` until it succeeds or has failed `attempts` times, and then raises its last error.

    For a `patient` caller, being throttled or finding the server unreachable uses up no attempt, so `attempt`
    must bound those.
    """
    used = outages = 0
    while True:
        try:
            return await attempt()
        except RequestError as failure:
            is_left_to_caller = patient and failure.kind in _RATE_LIMITED
            if not is_left_to_caller:
                used += 1
            if failure.kind in _OUTAGES:
                outages += 1
            asked_s = failure.retry_after or 0
            is_hopeless = not patient and (outages > 1 or asked_s > _LONGEST_IMPATIENT_WAIT_S)
            if not failure.kind.retryable or used >= attempts or is_hopeless:
                raise
        if is_left_to_caller:
            await asyncio.sleep(random.uniform(0, _JITTER_S))
        else:
            ceiling = min(backoff_s * 2.0 ** min(used - 1, 64), MAX_BACKOFF_S)
            await asyncio.sleep(min(asked_s, MAX_RETRY_AFTER_S) + random.uniform(ceiling / 2, ceiling))
