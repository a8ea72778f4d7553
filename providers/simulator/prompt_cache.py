"""Counts a prompt's tokens as a hosted service with a prompt cache bills them."""

from dataclasses import replace

from providers.messages import Reply
from providers.simulator.generation import ModelCall, count_tokens


class PromptCache:
    """A prompt's first messages are read from the cache if they were sent before. The rest are written."""

    def __init__(self) -> None:
        self._prefixes: set[int] = set()

    def counted(self, call: ModelCall, reply: Reply) -> Reply:
        prefix, tokens, cached = hash(call.model), 0, 0
        for message in call.request.messages:
            prefix = hash((prefix, message.content))
            tokens += count_tokens(message.content)
            if prefix in self._prefixes:
                cached = tokens
            self._prefixes.add(prefix)
        whole = reply.input_tokens or 0
        cached = min(cached, whole)
        return replace(reply, cached_tokens=cached, cache_write_tokens=whole - cached)
