"""The means by which a worker sends a request. `Client` does it over HTTP."""

from collections.abc import Callable
from typing import Protocol

from providers.endpoint import Decoding
from providers.failures import AnnouncedLimits
from providers.messages import Reply, Request

# Fed a stream's text as it comes. It returns True to hang up.
Watch = Callable[[str], bool]


class Transport(Protocol):
    """Speaks to one model. It makes one attempt at a time: retries and limits are the caller's."""

    announced: AnnouncedLimits | None  # the limits that the server last stated

    async def send(
        self,
        base_url: str,
        request: Request,
        decoding: Decoding,
        deadline_s: float,
        watch: Watch | None = None,
    ) -> Reply:
        """Raises RequestError or UnsupportedFeature."""

    async def close(self) -> None: ...
