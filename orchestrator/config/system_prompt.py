"""Puts a model's system prompt before a request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from orchestrator.config.schema import ModelConfig
from providers.messages import Message, Request
from suites.errors import InputError

_PART_TYPES = ("text", "thinking")


def check_system_prompt(config: ModelConfig, key: str) -> None:
    for part in config.system if isinstance(config.system, tuple) else ():
        if part.get("type") not in _PART_TYPES or not isinstance(part.get(part["type"]), str):
            raise InputError(
                f"{key} takes text, or a list of parts like {{type: text, text: ...}} and "
                "{type: thinking, thinking: ...}. In YAML, put quotes around text that holds a colon."
            )


def with_system_prompt(request: Request, config: ModelConfig) -> Request:
    """Many chat templates take one system message only, so the request's own is joined to the model's."""
    if not (system := config.sent_system):
        return request
    has_own = request.messages[0].role == "system"
    own = f"\n\n{request.messages[0].content}" if has_own else ""
    if isinstance(system, str):
        message = Message("system", system + own)
    else:
        parts = [*system, *([{"type": "text", "text": own}] if own else ())]
        native = {"role": "system", "content": parts} if config.provider == "openai" else None
        message = Message("system", "".join(map(_text_of, parts)), native=native)
    return replace(request, messages=(message, *request.messages[has_own:]))


def _text_of(part: Mapping[str, Any]) -> str:
    return f"[THINK]{part['thinking']}[/THINK]" if part["type"] == "thinking" else str(part["text"])
