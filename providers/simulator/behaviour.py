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
    seed: int = 0  #: Seeds the replies.
    latency_s: Seconds = 0.0  #: The mean wait for the first token.
    latency_spread: Annotated[float, Meta(ge=0, le=5)] = 0.0  #: The sigma of that wait's log-normal spread.
    token_s: Seconds = 0.0  #: Seconds for each output token.
    chunk_tokens: Count = 8  #: Tokens in each event of a stream.
    context: Count | None = None  #: The prompt plus the output cap must fit, or the answer is 400.
    prompt_cache: bool = False  #: Usage reports the tokens read from a cache and written to it.
    faults: Mapping[str, Any] = field(default_factory=dict)  #: The model's own mistakes.

    server_errors: Share = 0.0  #: The share of requests that get a 500.
    resets: Share = 0.0  #: The share whose connection is dropped halfway.
    stalls: Share = 0.0  #: The share that go silent halfway, until the client hangs up.
    cut_streams: Share = 0.0  #: The share that end halfway, with no sign of it in HTTP.
    errors_in_200: Share = 0.0  #: The share that carry an error inside a 200.

    empty_replies: Share = 0.0  #: The share that get no text and no tokens.
    aborted: Share = 0.0  #: The share that end halfway with the finish reason abort.
    unparsed_calls: Share = 0.0  #: The share of replies with a tool call that get Ollama's 500.
    filtered: Share = 0.0  #: The share of prompts whose reply a filter ends halfway, on a retry too.
    window: Count | None = None  #: A longer prompt is cut to half of this with no error, as on Ollama.
    max_output: Count | None = None  #: A higher output cap gets a 400.
    served_model: str | None = None  #: The name that replies give, in place of the one asked for.
    #: as_text leaves calls in the text, swallowed drops them, ignored hides the tools, and refused is a 400.
    tools: Literal["parsed", "as_text", "swallowed", "ignored", "refused"] = "parsed"
    schemas: Literal["enforced", "ignored", "refused"] = "enforced"  #: What it does with a schema.
    #: Moves reasoning into the text: in think tags, with those opened by the template, in [THINK] brackets,
    #: or in gpt-oss's harmony channels.
    reasoning_format: Literal["apart", "think", "opened", "brackets", "harmony"] = "apart"
    ignores_temperature: bool = False  #: Gives the same reply at any temperature.
    out_of_quota: bool = False  #: Answers 429 for a daily quota.

    rpm: Positive | None = None  #: Requests a minute, refilled continuously. Refused requests are free.
    tpm: Positive | None = None  #: Tokens a minute. The prompt and the reply are charged on admission.
    concurrency: Count | None = None  #: The most requests in flight.
    slots: Count | None = None  #: Requests that are served at once. The rest wait, and /metrics counts both.
    start_s: Seconds = 0.0  #: Seconds before it listens.
    burst_s: Positive = 1.0  #: The seconds' worth of rpm and tpm that may be spent at once.
    retry_after: bool = True  #: Whether a 429 for rpm or tpm says how long to wait.
    rate_headers: bool = False  #: Whether replies announce rpm and tpm.
    api_key: str | None = field(default=None, repr=False)  #: The key that requests must carry.

    batch_s: Seconds = 0.0  #: How long a batch takes.
    batch_queue: Count | None = None  #: The most requests that may wait in batches.
    #: The requests of other jobs that count against batch_queue.
    batch_others: Annotated[int, Meta(ge=0)] = 0
    file_s: Seconds = 0.0  #: How long an uploaded file is pending, as at Azure.
    batch_expired: Share = 0.0  #: The share of requests that expire, or for Gemini of whole batches.
    lost_creates: Share = 0.0  #: The share of batches that are created although the connection breaks.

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
