import asyncio

import pytest

from providers.failures import Failure, RequestError
from providers.retry import MAX_BACKOFF_S, MAX_RETRY_AFTER_S, with_retries
from tests.providers.servers import ANSWER, CAP, QUESTION, client, simulator


@pytest.fixture
def waits(monkeypatch):
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    return asked


def failing(*errors):
    left = list(errors)

    async def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


def errors(kind, count, retry_after=None):
    return [RequestError(kind, str(number), retry_after) for number in range(1, count + 1)]


@pytest.mark.parametrize("attempts", [1, 2, 5])
async def test_the_last_error_is_raised_once_attempts_run_out(waits, attempts):
    with pytest.raises(RequestError, match=f"^{attempts}$"):
        await with_retries(failing(*errors(Failure.TIMEOUT, 9)), attempts, 1)
    assert len(waits) == attempts - 1


async def test_backoff_doubles_with_jitter_up_to_a_bound(waits):
    assert await with_retries(failing(*errors(Failure.SERVER_ERROR, 12)), 13, 0.5) == "done"
    ceilings = [min(0.5 * 2**power, MAX_BACKOFF_S) for power in range(12)]
    assert all(ceiling / 2 <= wait <= ceiling for wait, ceiling in zip(waits, ceilings, strict=True))
    assert len(set(waits)) == 12


async def test_retry_after_is_honoured_within_reason(waits):
    await with_retries(failing(*errors(Failure.OVERLOADED, 1, 30), *errors(Failure.OVERLOADED, 1, 1e9)), 3, 0)
    assert waits == [30, MAX_RETRY_AFTER_S]


@pytest.mark.parametrize("kind", [Failure.THROTTLED, Failure.UNREACHABLE])
async def test_paced_failures_use_no_attempt_and_leave_the_pause_to_the_limiter(waits, kind):
    assert await with_retries(failing(*errors(kind, 50, retry_after=30)), 1, 10) == "done"
    assert len(waits) == 50 and max(waits) < 0.1


@pytest.mark.parametrize("earlier", [0, 1])
@pytest.mark.parametrize(
    "error",
    [
        *(RequestError(kind, "") for kind in Failure if not kind.retryable),
        KeyError(),
        asyncio.CancelledError(),
    ],
)
async def test_other_errors_pass_straight_through(waits, earlier, error):
    with pytest.raises(type(error)) as caught:
        await with_retries(failing(*errors(Failure.TIMEOUT, earlier), error), 5, 1)
    assert caught.value is error and len(waits) == earlier


@pytest.mark.parametrize("stream", [False, True])
async def test_every_reply_from_a_faulty_server_ends_up_whole(stream):
    faults = dict.fromkeys(("server_errors", "resets", "cut_streams", "errors_in_200"), 0.1)
    async with simulator(chunk_tokens=1, **faults) as url, client(stream=stream) as model:
        sends = (with_retries(lambda: model.send(url, QUESTION, CAP, 20), 50, 0) for _ in range(100))
        assert {reply.text for reply in await asyncio.gather(*sends)} == {ANSWER}
