"""Reads a logged request or response: text, a message, or the whole body that a vendor's API has."""

import json
from collections.abc import Mapping
from typing import Any

from orchestrator.logs.sample import with_stop
from providers.protocols import PROTOCOLS
from providers.protocols.base import ReportedError
from providers.wire_json import MalformedReply
from suites.base import Generation
from suites.errors import InputError
from suites.importing import TOKENS, WARNING_COLUMN, text_of

_ASKED = ("messages", "input", "contents", "prompt")
_SAID = ("content", "text", "output_text", "completion")
_TAKEN_WHOLE = (
    "the response is an object, which was scored as the model's own JSON. If the reply is a part of it, "
    "import the log into a new run with log.response=PATH."
)
_THOUGHT = ("reasoning", "reasoning_content")
_COUNTS = dict(zip(TOKENS, (("prompt_tokens", "input"), ("completion_tokens", "output")), strict=True))


def body_of(logged: Any) -> Any:
    """Without the envelope that a log of HTTP puts around it."""
    return logged["body"] if isinstance(logged, dict) and isinstance(logged.get("body"), dict) else logged


def is_request(body: Any) -> bool:
    return isinstance(body, dict) and any(isinstance(body.get(key), str | list) for key in _ASKED)


def prompt_in(request: Any) -> Any:
    """Text, or chat messages."""
    asked = (
        next((request[key] for key in _ASKED if key in request), None)
        if isinstance(request, dict)
        else request
    )
    if not isinstance(asked, list):
        return asked if isinstance(asked, str) else None
    return [
        {"role": each.get("role", "user"), "content": each.get("content", each.get("parts"))}
        for each in asked
        if isinstance(each, dict)
    ]


def reply_cells(response: Any, request: Any) -> dict[str, Any]:
    """The columns of a table of generations. There is no `response` among them where it has only an error."""
    if isinstance(response, list):
        is_messages = bool(response) and isinstance(response[-1], dict) and "role" in response[-1]
        response = response[-1] if is_messages else {"content": response}
    if not isinstance(response, dict):
        return {} if response is None else {"response": response}
    if vendor := _vendor_of(response):
        return _of_vendor(vendor, response, request.get("stop") if isinstance(request, dict) else None)
    keys = ("message", *_SAID) if isinstance(response.get("message"), dict) else _SAID
    if (key := next((key for key in keys if key in response), None)) is None:
        if response.get("error"):
            return {"error": response["error"]}
        # A program that asks for JSON often logs it parsed.
        return {"response": json.dumps(response, ensure_ascii=False), WARNING_COLUMN: _TAKEN_WHOLE}
    if isinstance(said := response[key], dict):
        cells = reply_cells(said, request)
    elif isinstance(said, list) and not all(isinstance(part, str | dict) for part in said):
        raise InputError("its response is a list, and not one of messages or their parts.")
    else:
        cells = {"response": text_of(said)}
    thought = next(filter(None, map(response.get, _THOUGHT)), None)
    finish = response.get("finish_reason") or response.get("stop_reason") or response.get("done_reason")
    around = {"reasoning": thought, "finish_reason": finish, "error": response.get("error")}
    return {name: value for name, value in around.items() if value} | usage_cells(response) | cells


def usage_cells(holder: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(usage := holder.get("usage"), dict):
        return {}
    counts = ((ours, usage.get(name)) for ours, theirs in _COUNTS.items() for name in (*theirs, ours))
    return {name: count for name, count in counts if count is not None}


def _vendor_of(body: Mapping[str, Any]) -> str | None:
    if "choices" in body:
        return "openai_completions" if body.get("object") == "text_completion" else "openai"
    if "candidates" in body or "promptFeedback" in body:
        return "gemini"
    if isinstance(body.get("output"), list):
        return "openai_responses"
    return "anthropic" if body.get("type") == "message" and "stop_reason" in body else None


def _of_vendor(vendor: str, body: Mapping[str, Any], stop: Any) -> dict[str, Any]:
    if any(isinstance(body.get(key), list) and len(body[key]) > 1 for key in ("choices", "candidates")):
        raise InputError(
            "its response has several choices. Name the one that was used, with log.response=PATH."
        )
    try:
        reply = PROTOCOLS[vendor].parse(json.dumps(body).encode())
    except ReportedError as reported:
        return {"error": reported.error}
    except MalformedReply:
        raise InputError(f"its response is not laid out as the {vendor} API writes one.") from None
    generation = with_stop(Generation.of(reply), stop if isinstance(stop, str | list) else None)
    return {
        "response": generation.response,
        "reasoning": generation.reasoning,
        "finish_reason": generation.finish_reason,
        "input_tokens": reply.input_tokens,
        "output_tokens": reply.output_tokens,
        "served_model": reply.served_model,
    }
