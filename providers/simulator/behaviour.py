"""How a simulated server and its models behave."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from providers.messages import SIMULATED_PREFIX

Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Positive = Annotated[float, Meta(gt=0, le=1e15)]
Count = Annotated[int, Meta(ge=1)]

# These belong to the whole server, so a request cannot change them.
SERVER_KEYS = frozenset(
    {
        "rpm",
        "tpm",
        "concurrency",
        "slots",
        "start_s",
        "burst_s",
        "retry_after",
        "rate_headers",
        "api_key",
        "batch_s",
        "batch_queue",
        "batch_others",
        "file_s",
        "batch_expired",
        "lost_creates",
    }
)
# Each is the share of admitted requests that fail in that way.
TRANSPORT_FAULTS = ("server_errors", "resets", "stalls", "cut_streams", "errors_in_200")


@dataclass(frozen=True)
class Behaviour:
    seed: int = 0
    latency_s: Seconds = 0.0  # the mean wait for the first token
    latency_spread: Annotated[float, Meta(ge=0, le=5)] = 0.0  # the sigma of its log-normal distribution
    token_s: Seconds = 0.0  # for each output token
    chunk_tokens: Count = 8  # in each event of a stream
    context: Count | None = None  # the prompt plus the output cap must fit
    prompt_cache: bool = False  # usage reports the tokens read from a cache and written to it
    faults: Mapping[str, Any] = field(default_factory=dict)  # handed to the responder

    server_errors: Share = 0.0
    resets: Share = 0.0
    stalls: Share = 0.0
    cut_streams: Share = 0.0
    errors_in_200: Share = 0.0

    empty_replies: Share = 0.0
    aborted: Share = 0.0  # of requests, which the server gives up halfway
    unparsed_calls: Share = 0.0  # of replies with a tool call, which get Ollama's 500
    filtered: Share = 0.0  # of prompts, so that a retry is filtered too
    window: Count | None = None  # a longer prompt is cut, with no error
    max_output: Count | None = None  # a higher output cap is refused
    served_model: str | None = None  # the name that replies give, in place of the one asked for
    tools: Literal["parsed", "as_text", "swallowed", "ignored", "refused"] = "parsed"
    schemas: Literal["enforced", "ignored", "refused"] = "enforced"
    reasoning_format: Literal["apart", "think", "opened", "brackets", "harmony"] = "apart"
    ignores_temperature: bool = False
    out_of_quota: bool = False

    rpm: Positive | None = None
    tpm: Positive | None = None
    concurrency: Count | None = None
    slots: Count | None = None  # requests that are served at once; the rest wait, and /metrics counts both
    start_s: Seconds = 0.0  # before it listens
    burst_s: Positive = 1.0  # the seconds' worth of rpm and tpm that may be spent at once
    retry_after: bool = True
    rate_headers: bool = False
    api_key: str | None = field(default=None, repr=False)

    batch_s: Seconds = 0.0  # how long a batch takes
    batch_queue: Count | None = None  # the most requests that may wait in batches
    batch_others: Annotated[int, Meta(ge=0)] = 0  # the requests of other jobs that count against it
    file_s: Seconds = 0.0  # how long an uploaded file is pending
    batch_expired: Share = 0.0  # of requests; for Gemini, of whole batches
    lost_creates: Share = 0.0  # of batches, which are created although the connection breaks

    def accepts(self, headers: Mapping[str, str]) -> bool:
        """Whether a request's headers hold the key, if one is needed."""
        names = ("Authorization", "api-key", "x-api-key", "x-goog-api-key")
        offered = (headers.get(name, "").removeprefix("Bearer ") for name in names)
        return not self.api_key or self.api_key in offered

    def changed(self, changes: Any) -> "Behaviour":
        """Raises ValueError, naming the key, for an unknown key or a value out of range."""
        if not isinstance(changes, Mapping):
            raise ValueError("The simulator's settings must be a mapping of keys to values.")
        names = [each.name for each in fields(self)]
        if unknown := [key for key in changes if key not in names]:
            nearest = get_close_matches(str(unknown[0]), names, n=3, cutoff=0)
            raise ValueError(
                f"The simulator has no setting {unknown[0]}. The nearest are {', '.join(nearest)}."
            )
        checked = msgspec.convert(changes, Behaviour)
        behaviour = replace(self, **{key: getattr(checked, key) for key in changes})
        if round(sum(getattr(behaviour, name) for name in TRANSPORT_FAULTS), 9) > 1:
            raise ValueError(f"The shares {', '.join(TRANSPORT_FAULTS)} add up to more than 1.")
        if behaviour.served_model is not None and not behaviour.served_model.startswith(SIMULATED_PREFIX):
            raise ValueError(
                f"served_model must start with {SIMULATED_PREFIX}, as every simulated name does."
            )
        return behaviour

    def for_model(self, changes: Any) -> "Behaviour":
        """The behaviour that a request's `simulate` object asks for."""
        behaviour = self.changed(changes)
        if shared := sorted(SERVER_KEYS.intersection(changes)):
            raise ValueError(
                f"simulate.{shared[0]} is the whole server's setting, so no request can change it."
            )
        return behaviour
