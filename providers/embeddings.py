"""The embeddings endpoint that suites search with."""

from collections.abc import Awaitable, Callable
from functools import partial

from providers.client import Client
from providers.endpoint import Endpoint
from providers.failures import Failure, RequestError
from providers.retry import with_retries

_DEADLINE_S, _ATTEMPTS, _BACKOFF_S = 300, 5, 0.5
Attempt = Callable[[], Awaitable[list[list[float]]]]


async def embed(
    base_url: str,
    model: str,
    key: str | None,
    texts: list[str],
    around: Callable[[Attempt], Awaitable[list[list[float]]]] | None = None,
) -> list[list[float]]:
    """`around` is handed each attempt to make, so that it can count the cost."""
    client = Client(Endpoint("openai", model, key))
    send = partial(client.embed, base_url, texts, _DEADLINE_S)

    async def attempt() -> list[list[float]]:
        try:
            return await (around(send) if around else send())
        except RequestError as error:
            # This endpoint has no rate limiter to wait in, so every kind of failure must use up an attempt.
            kind = Failure.SERVER_ERROR if error.kind.retryable else Failure.REJECTED
            raise RequestError(kind, f"embeddings.base_url: {error}", error.retry_after) from None

    try:
        return await with_retries(attempt, _ATTEMPTS, _BACKOFF_S)
    finally:
        await client.close()
