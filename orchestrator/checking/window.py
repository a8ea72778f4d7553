"""Finds a server's real context window, and sets it against the config and the grid."""

import re
import time
from dataclasses import dataclass
from itertools import cycle, islice

from orchestrator.checking.caller import Caller
from orchestrator.checking.results import Mark, Remark
from orchestrator.reply_validation.prompt_cuts import was_cut
from providers.failures import RequestError
from providers.messages import Request

TOPIC = "context"
_FLAGS = (
    "vLLM: --max-model-len; SGLang: --context-length; llama.cpp: --ctx-size, which its --parallel slots "
    "share; Ollama: OLLAMA_CONTEXT_LENGTH"
)
# With its space, each is one token to common tokenizers.
_WORDS = ("cat", "dog", "sun", "red", "map", "box", "sea", "cup", "run", "day", "old")
_FIRST_SIZE, _GROWTH, _CAP = 600, 4, 16
# Prompts grow past what the grid needs only this far, and only while the next is likely to be this quick.
_LARGEST, _QUICK_S = 9_600, 15
# A window that the config claims is tried further, where requests cost nothing.
_LARGEST_CLAIMED = 38_400
_TEMPLATE_TOKENS = 256
_TOO_LONG = re.compile(r"context|too (long|large)|token|length", re.IGNORECASE)
_WINDOW_IN_ERROR = re.compile(
    r"(?:context (?:length|size|window|limit)|max_model_len|max_total_tokens|tokens allowed|tokens >)"
    r"(?: is| of)?(?: only)?[ (=:]*(\d[\d,]{2,})",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ContextWindow:
    tokens: int
    how: str
    is_whole: bool = True  # or else the window is at least this large


def window_in(error: RequestError) -> ContextWindow | None:
    found = _WINDOW_IN_ERROR.search(str(error))
    return ContextWindow(int(found[1].replace(",", "")), "as its refusal states") if found else None


async def measured_window(caller: Caller, needed: int) -> ContextWindow:
    """Sends ever longer prompts, until one is refused or cut."""
    config = caller.config
    is_free = not config.api_key_env and not config.price.known
    largest = max(needed, _LARGEST_CLAIMED if config.context and is_free else _LARGEST)
    if config.context:
        largest = min(largest, config.context - min(_TEMPLATE_TOKENS, config.context // 8))
    size, held = min(_FIRST_SIZE, largest), 0
    while True:
        began = time.monotonic()
        try:
            tokens, is_cut = await _read_of(caller, size)
        except RequestError as error:
            if not error.kind.refused or not _TOO_LONG.search(str(error)):
                raise
            return window_in(error) or ContextWindow(
                held, f"or somewhat more: it refused a prompt of {size:,}"
            )
        if tokens is None:
            held, how = size, "if it cut none: with no token counts, that cannot be seen"
        elif is_cut:
            return await _window_that_cuts(caller, tokens)
        else:
            held, how = tokens, "and no longer prompt was tried"
        is_slow = (time.monotonic() - began) * _GROWTH > _QUICK_S
        # A server may count fewer tokens than it was sent, as when it leaves out those that were cached.
        if size >= largest or (is_slow and max(held, size) >= needed):
            return ContextWindow(held, how, is_whole=False)
        size = min(size * _GROWTH, needed if is_slow else largest, largest)


def judged(window: ContextWindow, caller: Caller, needed: int) -> Remark:
    config, key, tokens = caller.config, caller.model.key("context"), window.tokens
    said = f"{'' if window.is_whole else 'at least '}{tokens:,} tokens, {window.how}"
    longest = f"The longest item takes about {needed:,} with its reply"
    if window.is_whole and needed > tokens:
        fix = f"Raise the server's window ({_FLAGS}) and set {key} to match, or use shorter items"
        return Remark(TOPIC, Mark.FAILED, f"{said}. {longest}. {fix}")
    if window.is_whole and config.context and config.context > tokens:
        fix = f"Set {key}={tokens}, or raise the server's window ({_FLAGS})"
        return Remark(TOPIC, Mark.FAILED, f"{said}, but {key} is {config.context}. {fix}")
    if config.context and needed > config.context:
        return Remark(TOPIC, Mark.FAILED, f"{said}. {longest}, and {key} is {config.context}. Raise it")
    if window.is_whole and not config.context and needed + config.decoding.max_tokens > tokens:
        return Remark(TOPIC, Mark.WARNING, f"{said}. A reply could pass that. Set {key}={tokens}")
    return Remark(TOPIC, Mark.OK, said)


async def _read_of(caller: Caller, size: int) -> tuple[int | None, bool]:
    """How many tokens the server read of a prompt of about this size, and whether it cut the prompt."""
    request = Request.of(f"{' '.join(islice(cycle(_WORDS), size))}\n\nIgnore those words. Just say hello.")
    tokens = (await caller.ask(request, _CAP)).input_tokens or None
    return tokens, was_cut(request, tokens, None, None)


async def _window_that_cuts(caller: Caller, kept: int) -> ContextWindow:
    """Some servers keep a whole window of a long prompt. Others keep half of one, and two tokens."""
    _, is_cut = await _read_of(caller, kept * 3 // 2)
    return ContextWindow(kept if is_cut else 2 * (kept - 2), "and it cuts longer prompts with no error")
