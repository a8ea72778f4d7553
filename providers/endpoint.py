"""How to speak to one model, and how it should decode."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

_SECRET_PARAMETER = re.compile(r"key|token|secret|sig|code|pass|auth", re.IGNORECASE)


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

    def secrets(self) -> Iterator[str | None]:
        """The values sent with each request that must never be stored or shown."""
        yield self.api_key
        for value in self.headers.values():
            yield value
            if value.lower().startswith(("bearer ", "basic ", "token ")):
                yield value.partition(" ")[2]
        yield from (value for name, value in self.query.items() if _SECRET_PARAMETER.search(name))


@dataclass(frozen=True, slots=True)
class Decoding:
    """A value of None is left out of the request."""

    max_tokens: int
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
