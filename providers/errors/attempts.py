"""Reads the errors in which a server describes an attempt by the model, such as a malformed tool call."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from providers.finishes import MALFORMED_CALL, MALFORMED_JSON, MALFORMED_OUTPUT, UNPARSED_CALL
from providers.messages import FINISH_LENGTH, Reply

# The first that matches counts, since Groq reports a reply that the cap ended as malformed JSON.
_WORDINGS = {
    FINISH_LENGTH: (
        "max_tokens or model output limit was reached",  # OpenAI
        "could not finish the message because max_tokens was reached",
        "max completion tokens reached before generating a valid document",  # Groq
        "could not parse response content as the length limit was reached",  # OpenAI's package, in a log
    ),
    MALFORMED_CALL: (
        "tool_use_failed",  # Groq
        r"failed to call a function\. please adjust your prompt",
        "tool call validation failed",
        "tool choice is (none|required), but model",
        "failed to generate tool.calls?",  # Cerebras
        "invalid.tool.generation",  # Cohere
        "model produced invalid sequence as part of ToolUse",  # Bedrock
    ),
    MALFORMED_JSON: (
        "json_validate_failed",  # Groq
        r"failed to (generate|validate) JSON\. please adjust your prompt",
        "generated JSON does not match the expected schema",
    ),
    MALFORMED_OUTPUT: (
        "output_parse_failed",  # Groq
        "model generated output that could not be parsed",
        "the model produced invalid content",  # OpenAI and Azure
    ),
    UNPARSED_CALL: (
        "error parsing tool call",  # Ollama
        "tool call parsing failed",
        r"XML syntax error on line \d+",
        "failed to parse tool call",  # llama.cpp
        r"failed to parse input at pos \d+",
        r"model produced output that does not match the expected \S+ format",
        "unexpected tokens remaining in message header",  # gpt-oss on vLLM and SGLang
        r"unexpected token \d+ while expecting start token",
    ),
}
_FINISHES = {finish: re.compile("|".join(each), re.IGNORECASE) for finish, each in _WORDINGS.items()}
_RAW_TEXT = re.compile(r"raw='(.*)', err=|input at pos \d+: (.*)", re.DOTALL)
_MOST_WRAPPINGS = 8


def reply_in_error(body: str) -> Reply | None:
    """The model's attempt that an error describes, or None. It has no token counts, as no server gives any.

    `body` is an error's JSON, its message alone, or either inside a client library's own words.
    """
    error = list(_layers(_literal(body) or body, _MOST_WRAPPINGS))[-1]
    message, text = str(error.get("message") or ""), error.get("failed_generation") or ""
    text = text if isinstance(text, str) else json.dumps(text, default=str)
    if raw := _RAW_TEXT.search(message):
        start = raw.start(raw.lastindex or 0)
        message, text = message[:start], raw[1] or raw[2] or ""
    if _FINISHES[FINISH_LENGTH].fullmatch(text):
        message, text = text, ""
    # Only the server's own words are searched: the model's text or an echoed prompt could say anything.
    said = f"{error.get('code')} {error.get('error_type')} {message}"
    for finish, wording in _FINISHES.items():
        if wording.search(said):
            return Reply(text, finish_reason=finish, finish_detail=message or None)
    return None


def _layers(error: Any, depth: int) -> Iterator[dict[str, Any]]:
    """The error, and then each that a gateway or a client library wrapped in it."""
    if isinstance(error, list) and error:
        error = error[0]
    if not isinstance(error, dict):
        error = {"message": str(error)}
    yield error
    if not depth or "failed_generation" in error:
        return
    metadata = error.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter
    if inner := upstream or (None if "message" in error else error.get("error") or error.get("detail")):
        yield from _layers(inner, depth - 1)
    elif isinstance(error.get("error"), dict):
        yield from _layers(error["error"], depth - 1)
    elif isinstance(message := error.get("message"), str) and (quoted := _quoted_in(message)):
        yield from _layers(quoted, depth - 1)


def _quoted_in(message: str) -> Any:
    """The error that a message quotes, as JSON or as Python prints it, or None."""
    if exception := re.fullmatch(r"""[\w.]+\((['"].*['"])\)""", message.strip(), re.DOTALL):
        return _literal(exception[1])
    start = message.find("{")
    if start < 0 or _RAW_TEXT.search(message, 0, start + 1) or "raw='" in message[:start]:
        return None
    quoted = _literal(message[start : message.rfind("}") + 1])
    return quoted if isinstance(quoted, dict) and quoted.keys() & {"error", "message", "detail"} else None


def _literal(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of stray backslashes
        return ast.literal_eval(text)
    return None
