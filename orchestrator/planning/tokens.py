"""Token counts for a prompt, where the model's tokenizer is not at hand."""

from dataclasses import dataclass, replace

from orchestrator.config.schema import ModelConfig
from providers.endpoint import Decoding
from providers.messages import Message, Request
from providers.tokens import letters_in, tokens_for

# A chat template may add a system prompt of its own.
_TEMPLATE_TOKENS = 256
_DECODING_TOKENS_PER_S, _QUEUE_S = 5, 300
# A 3B model that writes four replies at once on one core gives each about 2 tokens a second.
_CPU_TOKENS_PER_S = 0.5
# More than the most repeats, so that no vote has the seed of another repeat.
_SEEDS_BETWEEN_VOTES = 10_007


@dataclass(slots=True)
class PromptSize:
    likely: int  # on the high side: many tokenizers give every digit a token
    most: int  # no token is shorter than a byte


class PromptSizer:
    """Sizes the requests of one conversation, and reads only the messages that are new in each."""

    def __init__(self) -> None:
        self._counted: tuple[Message, ...] = ()
        self._bytes = self._letters = 0

    def size(self, request: Request) -> PromptSize:
        messages = request.messages
        if _is_plain(request):
            return _size(request, *_counts(messages[0].content))
        if messages[: len(self._counted)] != self._counted:
            self._counted, self._bytes, self._letters = (), 0, 0
        # Replayed turns carry their calls and their thinking, and each has a header of its own.
        new = messages[len(self._counted) :]
        size, letters = _counts("".join(f"{m.content}{m.role} {m.native or m.tool_calls}" for m in new))
        self._counted, self._bytes, self._letters = messages, self._bytes + size, self._letters + letters
        size, letters = _counts(f"{request.tools}{request.schema}")
        return _size(request, self._bytes + size, self._letters + letters)


def prompt_size(request: Request) -> PromptSize:
    return PromptSizer().size(request)


def most_tokens(request: Request) -> int:
    """Gives the `most` of `prompt_size`. For a plain question it is far quicker, as it counts no letters."""
    if _is_plain(request):
        return len(request.messages[0].content.encode(errors="replace")) + _TEMPLATE_TOKENS
    return prompt_size(request).most


def _is_plain(request: Request) -> bool:
    return len(request.messages) == 1 and not request.tools and not request.schema


def _counts(text: str) -> tuple[int, int]:
    """The text's bytes, and its letters."""
    content = text.encode(errors="replace")
    return len(content), letters_in(content)


def _size(request: Request, size: int, letters: int) -> PromptSize:
    return PromptSize(tokens_for(size, letters), size + _TEMPLATE_TOKENS * (3 if request.tools else 1))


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


def asked_again(decoding: Decoding, times_asked: int) -> Decoding:
    """The decoding for a request that was made so often before. With one seed, all votes would be alike."""
    if not times_asked or decoding.seed is None:
        return decoding
    return replace(decoding, seed=decoding.seed + times_asked * _SEEDS_BETWEEN_VOTES)


def deadline_for(cap: int, on_cpu: bool) -> float:
    return _QUEUE_S + cap / (_CPU_TOKENS_PER_S if on_cpu else _DECODING_TOKENS_PER_S)
