"""What a server says of itself, outside any reply."""

import re
from collections.abc import Iterator
from typing import Any

from orchestrator.checking.caller import Caller
from orchestrator.reply_validation.model_names import is_same_model

# By vLLM and SGLang; OpenRouter, Together and Ollama; Groq; Mistral; Anthropic; Gemini.
_WINDOW_FIELDS = (
    "max_model_len",
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
    "inputTokenLimit",
)
_QUANTIZATION = re.compile(r"[-_.:](i?q\d\w*|b?f16|f32)(\.gguf)?$", re.IGNORECASE)


async def listed_models(caller: Caller) -> dict[str, dict[str, Any]]:
    return dict(_entries(await caller.get("models")))


async def stated_window(caller: Caller, listed: dict[str, dict[str, Any]]) -> int | None:
    if window := _window_in(listed, caller.config.model):
        return window
    match await caller.get("props", from_root=True):
        case {"default_generation_settings": {"n_ctx": int(window)}} if window > 0:
            return window  # llama.cpp's, for one slot
    # Ollama states it only for the models that it has loaded.
    return _window_in(dict(_entries(await caller.get("api/ps", from_root=True))), caller.config.model)


def is_model(asked: str, name: str, aliases: tuple[str, ...] = ()) -> bool:
    """A file of weights is often named for its model and its quantization."""
    plain = (_QUANTIZATION.sub("", each) for each in (asked, name))
    return is_same_model(asked, name, aliases) or is_same_model(*plain)


def _entries(listing: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(listing, dict):
        listing = listing.get("data") or listing.get("models")
    for entry in listing if isinstance(listing, list) else ():
        if isinstance(entry, dict) and isinstance(name := entry.get("id") or entry.get("name"), str):
            yield name.removeprefix("models/"), entry


def _window_in(entries: dict[str, dict[str, Any]], model: str) -> int | None:
    entry = entries.get(model) or entries.get(f"{model}:latest") or {}
    stated = (entry.get(name) for name in _WINDOW_FIELDS)
    return next((window for window in stated if isinstance(window, int) and window > 0), None)
