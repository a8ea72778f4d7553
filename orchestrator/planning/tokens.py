"""Token counts for a prompt, where the model's tokenizer is not at hand."""

from dataclasses import dataclass

from orchestrator.config.schema import ModelConfig
from providers.endpoint import Decoding
from providers.messages import Request
from providers.tokens import likely_tokens

# A chat template may add a system prompt of its own.
_TEMPLATE_TOKENS = 256
_DECODING_TOKENS_PER_S, _QUEUE_S = 5, 300


@dataclass(slots=True)
class PromptSize:
    likely: int  # on the high side: many tokenizers give every digit a token
    most: int  # no token is shorter than a byte


def prompt_size(request: Request) -> PromptSize:
    parts = [message.content for message in request.messages]
    if len(parts) > 1 or request.tools or request.schema:
        # Replayed turns carry their calls and their thinking, and each has a header of its own.
        parts += [f"{message.role} {message.native or message.tool_calls}" for message in request.messages]
        parts.append(f"{request.tools}{request.schema}")
    content = "".join(parts).encode(errors="replace")
    return PromptSize(likely_tokens(content), len(content) + _TEMPLATE_TOKENS * (1 + 2 * bool(request.tools)))


def fitted_cap(max_tokens: int, context: int | None, prompt_tokens: int) -> int:
    if context is None:
        return max_tokens
    room = context - prompt_tokens - min(_TEMPLATE_TOKENS, context // 8)
    # With less room than this a reply is worthless, so ask for it and let the server's true count decide.
    return min(max_tokens, max(room, context // 16, 1))


def decoding_for(config: ModelConfig, size: PromptSize, repeat: int) -> Decoding:
    wanted = config.decoding
    cap = fitted_cap(wanted.max_tokens, config.context, size.likely)
    # With one seed for all, every repeat would be the same sample.
    seed = None if wanted.seed is None else wanted.seed + repeat
    return Decoding(cap, wanted.temperature, wanted.top_p, seed, wanted.stop)


def deadline_for(cap: int) -> float:
    return _QUEUE_S + cap / _DECODING_TOKENS_PER_S
