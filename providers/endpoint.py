"""How to speak to one model, and how it should decode."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from providers.failures import Failure, RequestError
from providers.secret_finding import secrets_in

_SECRET_NAME = re.compile(
    r"(key|token|secret|sig(nature)?|code|pass(w(or)?d)?|auth(orization|entication)?|cookie|credentials?)"
    r"(?![a-z])",
    re.IGNORECASE,
)
# A long run of letters and digits is a secret under any name.
_RANDOM_TEXT = re.compile(r"(?=[A-Za-z]{0,15}\d)[A-Za-z0-9]{16}")


@dataclass(frozen=True)
class Endpoint:
    provider: str
    model: str
    api_key: str | None = field(default=None, repr=False)
    stream: bool = False
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    query: Mapping[str, str] = field(default_factory=dict)
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    api_key_header: str | None = None  # in place of the protocol's own, as Azure's api-key
    max_tokens_field: str = "max_tokens"
    ca_bundle: str | None = None
    max_reply_bytes: int = 64 * 2**20
    direct: bool = False  # never through a proxy

    def check_size(self, reply_bytes: int) -> None:
        if reply_bytes > (limit := self.max_reply_bytes):
            raise RequestError(Failure.TOO_LARGE, f"the reply is over max_reply_bytes ({limit:,})")

    def secrets(self) -> Iterator[str | None]:
        """The values sent with each request that must never be stored or shown."""
        yield self.api_key
        for name, value in (*self.headers.items(), *self.query.items()):
            if value.lower().startswith(("bearer ", "basic ", "token ")):
                yield from (value, value.partition(" ")[2])
            elif _SECRET_NAME.search(name) or _RANDOM_TEXT.search(value):
                yield value
        yield from (secret for _, secret in secrets_in(self.extra_body))


@dataclass(frozen=True, slots=True)
class Decoding:
    """A value of None is left out of the request."""

    max_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
